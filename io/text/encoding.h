// Turns bytes into valid UTF-8, which every SQLite client and JSON parser can decode.
#pragma once

#include "base/text.h"

// Bytes that are not UTF-8 are read as Latin-1, and a NUL becomes U+FFFD.
void text_add_decoded(struct text *text, const char *bytes, size_t length);

// A lone surrogate becomes U+FFFD. Returns how many bytes at the end are left, because they start a character.
size_t text_add_utf16(struct text *text, const char *bytes, size_t length, bool big_endian);

// The bytes of the space, no-break space or line end that valid text starts with; otherwise 0.
static inline int space_length(const char *text) {
    return *text == ' ' || (*text >= '\t' && *text <= '\r') ? 1 : text[0] == '\xc2' && text[1] == '\xa0' ? 2 : 0;
}
