// Runs a user's own SQL, which can only read, with functions for vectors.
#pragma once

#include "io/store/store.h"

struct cell {
    enum { CELL_NULL, CELL_NUMBER, CELL_TEXT, CELL_BLOB } type;
    const char *bytes; // a number is written out in full, and all but a blob end in a NUL
    size_t length;
};

// It gets the columns' names first, and then each row.
typedef enum status cells_visitor(void *context, const struct cell *cells, int count, struct error *error);

enum status store_run_statement(struct store *store, const char *sql, cells_visitor *visit, void *context,
                                struct error *error);
