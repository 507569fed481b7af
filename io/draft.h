// A file that appears under its name only once it is whole.
#ifndef FATSEQ_IO_DRAFT_H
#define FATSEQ_IO_DRAFT_H

#include <stdio.h>

#include "base/system.h"

// Whether both name one file that is there.
bool path_is_same_file(const char *a, const char *b);

// Starts zeroed. Writes to `file` need no checks of their own: draft_check and draft_close see their failure.
struct draft {
    FILE *file;
    char path[PATH_MAX], temporary[PATH_MAX];
};

enum status draft_open(struct draft *draft, const char *path, struct error *error);
void draft_write(struct draft *draft, const void *bytes, size_t count);
enum status draft_check(const struct draft *draft, struct error *error);

// Gets it onto the disk. It is still not in place.
enum status draft_close(struct draft *draft, struct error *error);

enum status draft_publish(struct draft *draft, struct error *error);

// Removes it, unless it has been published.
void draft_discard(struct draft *draft);

#endif
