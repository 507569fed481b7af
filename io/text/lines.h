// The lines of a text file, however it was saved: compressed or not, UTF-8 or UTF-16, with any line ends.
#pragma once

#include "base/text.h"
#include "io/text/stream.h"

struct line {
    char *text; // valid UTF-8 without the line end; the taker may change it
    size_t length;
    int64_t number;
    double offset; // how many bytes of the file have been taken
};

// Starts zeroed, apart from the first two. The stream stays the caller's.
struct line_reader {
    struct text_stream *stream;
    size_t longest;

    int64_t count; // of the lines so far
    const unsigned char *at, *end;
    int last_end;
    struct text raw, clean;
};

// The text lasts until the next call, and is NULL after the last line. Messages leave it to the caller to say where.
enum status lines_next(struct line_reader *reader, struct line *line, struct error *error);

void lines_free(struct line_reader *reader);

typedef enum status line_visitor(void *context, struct line *line, struct error *error);

// "-" is standard input. Puts the file and the line in front of a message about bad input, also of the visitor's.
enum status lines_read(const char *path, size_t longest, line_visitor *visit, void *context, struct error *error);
