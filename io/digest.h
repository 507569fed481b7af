// Checksums of files, in hexadecimal.
#ifndef FATSEQ_IO_DIGEST_H
#define FATSEQ_IO_DIGEST_H

#include <stdbool.h>

#include "base/error.h"

enum { SHA256_DIGITS = 64, GIT_DIGITS = 40 };

struct digest {
    char hex[SHA256_DIGITS + 1];
};

// Whether `text` is exactly this many lower-case hexadecimal digits.
bool is_hex(const char *text, int digits);

// The file's SHA-256, or its name as a Git blob.
enum status digest_file(const char *path, bool as_git_blob, struct digest *digest, struct error *error);

void digest_text(const char *text, struct digest *digest); // SHA-256

// SHA-256, remembered in the user's cache for as long as the file's identity, size and times stay the same.
enum status digest_file_once(const char *path, struct digest *digest, struct error *error);

#endif
