// The rows that a list of names stands for, as `get` and `export` give them.
#pragma once

#include "pipelines/query/collection.h"

struct lookup {
    const struct collection *collection;
    bool mean;           // one row for each name
    bool ranges_as_rows; // a name with a range gives per-residue rows, if there are any, even where others give vectors
    rows_visitor *take_rows;
    entry_visitor *end_record; // may be NULL
    void *context;
    bool only_whole; // a range within a record is refused

    int64_t records, beyond, left_out; // so far
};

// Refuses the names that lookup_name would, without reading any vector.
enum status lookup_check(const struct lookup *lookup, const char *name, struct error *error);

enum status lookup_name(struct lookup *lookup, const char *name, struct error *error);
enum status lookup_all(struct lookup *lookup, struct error *error);
