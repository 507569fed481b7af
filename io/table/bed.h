// Reads the regions of a BED file.
#pragma once

#include <stdbool.h>

#include "io/text/lines.h"

struct region {
    const char *contig;
    const char *name;    // may be NULL
    int64_t start, stop; // from 1, inclusive
    bool reverse;
    const struct line *line;
};

typedef enum status region_visitor(void *context, const struct region *region, struct error *error);

// As lines_read. A file without regions is an error.
enum status bed_read(const char *path, region_visitor *visit, void *context, struct error *error);
