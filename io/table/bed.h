// Reads the regions of a BED file, or of a table that stands in for one.
#pragma once

#include "base/error.h"
#include "base/text.h"

// It is as the file has it, so it may be empty or start before its contig.
struct region {
    const char *contig;
    const char *name;    // may be NULL
    int64_t start, stop; // from 1, inclusive
    bool reverse;
    bool reread; // it is not what columns 1 to 6 mean in plain BED
    int64_t line;
    double offset; // how many bytes of the file have been taken
};

typedef enum status region_visitor(void *context, const struct region *region, struct error *error);

// "-" is standard input. A line that is no region is an error, and so is a file without regions.
enum status bed_read(const char *path, region_visitor *visit, void *context, struct text *remarks, struct error *error);
