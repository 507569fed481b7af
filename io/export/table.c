// Text goes through text_add_cell, so a line always has its columns and never holds a formula.
#include "io/export/table.h"

#include <inttypes.h>
#include <string.h>

void table_add_titles(struct text *text, struct table_shape shape) {
    text_printf(text, "id\tordinal\tstart\tstop\tbeyond_trained_length%s",
                shape.dna ? "\tstrand\tname\tunknown_fraction" : "");
    for (int i = 0; i < shape.width; i++)
        text_printf(text, "\td%d", i);
    text_add(text, "\n", 1);
}

void table_add_rows(struct text *text, struct table_shape shape, const struct entry *entry, struct rows rows) {
    for (int64_t row = 0, start = rows.start; row < rows.count; row++, start += rows.span) {
        text_add_cell(text, entry->id, "");
        text_printf(text, "\t%" PRId64 "\t%" PRId64 "\t%" PRId64 "\t%d", entry->ordinal, start, start + rows.span - 1,
                    entry->beyond);
        if (shape.dna) {
            text_printf(text, "\t%s\t", entry->strand ? entry->strand : "");
            text_add_cell(text, entry->name ? entry->name : "", "");
            text_printf(text, "\t%.6g", entry->unknown_fraction);
        }
        for (int i = 0; i < shape.width; i++) {
            float value;
            memcpy(&value, (const char *)rows.values + sizeof value * (row * rows.width + i), sizeof value);
            const struct phrase number = as_float(value);
            text_add(text, "\t", 1);
            text_add(text, number.text, strlen(number.text));
        }
        text_add(text, "\n", 1);
    }
}
