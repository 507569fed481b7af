// Reads the names of records from a list, from FASTA headers or from a column of a table.
#pragma once

#include "base/error.h"
#include "base/text.h"

struct id_list {
    const char *path;   // "-" is standard input
    const char *column; // a title or a number from 1; NULL to find it

    // An id may hold any character and be any word, so only the records tell one from two, or from a title.
    bool (*is_known)(void *context, const char *name);
    enum status (*take)(void *context, const char *name, struct error *error);
    void *context;

    struct text remarks, warnings; // for the caller to tell
};

enum status ids_read(struct id_list *list, struct error *error);
