// The cells of one row of a table, and finding a column among them by its title.
#pragma once

#include "base/array.h"
#include "io/text/lines.h"

enum { NO_COLUMN = -1 };

// Starts zeroed.
struct row {
    ARRAY(const char *) cells; // without outer spaces and a spreadsheet's quotes
    int count;                 // of the cells, up to the last that is not empty
    char separator;
    int64_t line;
    double offset; // how many bytes of the file have been taken
    struct text text;
};

// False without memory.
bool row_split(struct row *row, const struct line *line, char separator);

// Whether a quoted cell is open after a line, given whether one was before it.
bool row_ends_in_quotes(const char *line, bool open);

// "" for a column that the row lacks, and for NO_COLUMN.
const char *row_cell(const struct row *row, int column);

// Whether `text` is one of `words`, which are in lower case with spaces between them. Case and punctuation such as
// '_' do not count, so "seqid" stands for "Seq ID" too.
bool is_one_of(const char *text, const char *words);

// The column of the first of the `titles` that the row has, or NO_COLUMN. They are written as for is_one_of.
int row_find(const struct row *row, const char *titles);

// The column that a user means by a title or by a number from 1, or NO_COLUMN.
int row_find_named(const struct row *row, const char *name);

bool is_column_number(const char *name);

// Reads a whole number, also as pandas may write it: 100.0. An exponent is refused, since it may have been rounded.
bool parse_position(const char *cell, int64_t *position);

void row_free(struct row *row);
