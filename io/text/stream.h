// The text of an input file, unpacked if it is gzip and, if it is UTF-16, turned into UTF-8.
#pragma once

#include <stddef.h>

#include "base/error.h"

struct text_stream;

// "-" is standard input. Messages leave it to the caller to name the file.
enum status text_stream_open(const char *path, struct text_stream **opened, struct error *error);

// Gives the next bytes, which last until the next call. A length of 0 is the end, and the file was whole.
enum status text_stream_read(struct text_stream *stream, const unsigned char **bytes, size_t *length,
                             struct error *error);

// How many bytes of the file itself have been taken.
double text_stream_offset(const struct text_stream *stream);

void text_stream_close(struct text_stream *stream);
