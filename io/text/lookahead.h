// Reads a file or a pipe in order, and can look far ahead in either without using memory.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

struct lookahead {
    int descriptor;
    int64_t origin;        // where reading began in a regular file, or -1 for a pipe
    int64_t taken, peeked; // bytes from there

    // What has been peeked from a pipe waits in a temporary file.
    int copy;
    int64_t copy_start, copy_end;
    bool is_full;
};

// "-" is standard input. Close it even after a failure. Messages leave it to the caller to name the file.
enum status lookahead_open(struct lookahead *input, const char *path, struct error *error);

// Gives up to `size` bytes, and none at the end.
enum status lookahead_read(struct lookahead *input, unsigned char *bytes, size_t size, size_t *count,
                           struct error *error);

// Makes peeking start from the next byte to be read.
void lookahead_begin(struct lookahead *input);

// Like reading, but the bytes will be read again. It also gives none if no more of a pipe can be kept.
enum status lookahead_peek(struct lookahead *input, unsigned char *bytes, size_t size, size_t *count,
                           struct error *error);

// Whether that is why peeking ended.
bool lookahead_is_full(const struct lookahead *input);

void lookahead_close(struct lookahead *input);
