// A file that is mapped for as long as a run lasts, and is watched so that a change to it is never taken for its bytes.
#pragma once

#include <stddef.h>

#include "io/file/digest.h"

struct mapped_file;

// `path` must outlive the file. One that is empty or not a regular file has no bytes.
enum status mapped_file_open(const char *path, struct mapped_file **opened, const char **bytes, size_t *size,
                             struct error *error);

// Waits until the file system's clock has moved on from the file's last change, so that the next one will show.
void mapped_file_settle(const struct mapped_file *file);

// The SHA-256 of the bytes that have been mapped all along. It is remembered in the user's cache.
enum status mapped_file_digest(struct mapped_file *file, struct digest *digest, struct error *error);

// Fails if any bytes read so far may not have been the file's as it was opened. Any thread may call it.
enum status mapped_file_check(struct mapped_file *file, struct error *error);

// For a handler of SIGBUS. If the address is in one of these files, zeros take the place of its bytes, so that the
// reader can go on to a check, which fails.
bool mapped_file_rescue(const void *address);

void mapped_file_close(struct mapped_file *file);
