// A file that appears under its name only once it is whole.
#pragma once

#include <stdio.h>

#include "io/file/publish.h"

// Starts zeroed. Writes to `file` need no checks of their own: draft_check and draft_close see their failure.
struct draft {
    FILE *file;
    struct destination to;
    char path[PATH_MAX], temporary[PATH_MAX];
    int lock;
    bool is_locked;
};

// The inputs must outlive the draft. It takes the place of one that a killed run left.
enum status draft_open(struct draft *draft, struct destination to, struct error *error);
void draft_write(struct draft *draft, const void *bytes, size_t count);
enum status draft_check(const struct draft *draft, struct error *error);

// Gets it onto the disk. It is still not in place.
enum status draft_close(struct draft *draft, struct error *error);

enum status draft_publish(struct draft *draft, struct error *error);

// Removes it, unless it has been published, and releases its lock.
void draft_discard(struct draft *draft);

// All those steps for a small file of fatseq's own, with the folders that lead to it.
enum status file_replace(const char *path, const char *text, struct error *error);
