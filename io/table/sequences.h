// Reads a table that has a sequence in each row.
#pragma once

#include "io/table/table.h"

// Each is a title, a number from 1, or NULL to find the column by a usual title.
struct sequence_columns {
    const char *id, *sequence;
};

// The strings last until the next row is read.
struct sequence_row {
    int64_t line;       // 0 after the last row
    const char *header; // as FASTA would have it, without the '>'
    const char *sequence;
    const char *fault; // why the row cannot be trusted, or NULL
};

struct sequence_table {
    struct table table;
    struct sequence_columns named;
    int id, sequence, description;
    int64_t rows;
    bool told_of_spaces;
    struct text header;
};

// Reads from `stream`, which stays the caller's. Close the table even after a failure. `table.titles` is empty if no
// row names a column of sequences.
enum status sequence_table_open(struct sequence_table *table, const char *path, struct text_stream *stream,
                                struct sequence_columns named, struct text *remarks, struct error *error);

enum status sequence_table_next(struct sequence_table *table, struct sequence_row *row, struct error *error);

void sequence_table_close(struct sequence_table *table);
