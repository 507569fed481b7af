// Vectors and their labels as lines of TSV.
#pragma once

#include "io/store/reading.h"

// Which columns a table has: the labels of every record, those of DNA, and this many numbers.
struct table_shape {
    bool dna;
    int width;
};

void table_add_titles(struct text *text, struct table_shape shape);

// Adds a line for each of the rows.
void table_add_rows(struct text *text, struct table_shape shape, const struct entry *entry, struct rows rows);
