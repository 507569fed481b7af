// What a reader has to say about how it understood a file, kept until a thread that may print takes it.
#pragma once

#include "base/text.h"

// Adds one, which starts with the file and, unless it is 0, the line. `remarks` may be NULL.
void remarks_add(struct text *remarks, const char *path, int64_t line, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

// Gives each to an observer's function. `remarks` is the text's data, and may be NULL.
void remarks_tell(const char *remarks, void (*note)(const char *format, ...) __attribute__((format(printf, 1, 2))));
