// Reads mutations such as H24C and A1G:K5R from a list, or from the column "mutant" of a table.
#pragma once

#include <stdint.h>

#include "base/array.h"
#include "base/error.h"

struct substitution {
    int64_t position; // as it was written
    char from, to;
};

// One without substitutions stands for the wild type.
struct mutation {
    char *name;
    int64_t line;
    size_t first, count; // of the list's substitutions
};

// Starts zeroed.
struct mutation_list {
    ARRAY(struct mutation) mutations;
    ARRAY(struct substitution) substitutions;
};

enum status mutations_read(const char *path, struct mutation_list *list, struct error *error);

void mutations_free(struct mutation_list *list);
