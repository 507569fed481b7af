// The lines of a text file, however it was saved: compressed or not, UTF-8 or UTF-16, with any line ends.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

struct line {
    char *text; // valid UTF-8 without the line end; the visitor may change it
    size_t length;
    int64_t number;
    double offset; // how many bytes of the file have been taken
};

typedef enum status line_visitor(void *context, struct line *line, struct error *error);

// "-" is standard input. Puts the file and the line in front of a message about bad input, also of the visitor's.
enum status lines_read(const char *path, size_t longest, line_visitor *visit, void *context, struct error *error);

// Takes the next field off *rest, which is NULL after the last. Outer spaces and a spreadsheet's quotes are removed.
char *line_field(char **rest, char separator);
