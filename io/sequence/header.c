// Makes headers into text that every SQLite client can decode.
#include "io/sequence/header.h"

#include <string.h>

// Decodes one character, and returns how many bytes it took.
static size_t decode(const unsigned char *at, size_t available, uint32_t *code_point) {
    static const uint32_t lowest[] = {0, 0x80, 0x800, 0x10000};
    const size_t more = (at[0] >= 0xc0) + (at[0] >= 0xe0) + (at[0] >= 0xf0);
    *code_point = at[0] ? at[0] : 0xfffd;
    if (!more || more >= available || at[0] > 0xf4)
        return 1;
    uint32_t value = at[0] & 0x3fU >> more;
    for (size_t i = 1; i <= more; i++) {
        if (at[i] >> 6 != 2)
            return 1;
        value = value << 6 | (at[i] & 0x3f);
    }
    if (value < lowest[more] || value > 0x10ffff || (value >= 0xd800 && value < 0xe000))
        return 1;
    *code_point = value;
    return more + 1;
}

void text_add_decoded(struct text *text, const char *raw, size_t length) {
    text_add(text, "", 0);
    for (size_t i = 0; i < length;) {
        size_t plain = 0;
        while (i + plain < length && (signed char)raw[i + plain] > 0)
            plain++;
        text_add(text, raw + i, plain);
        i += plain;
        if (i < length) {
            uint32_t c;
            i += decode((const unsigned char *)raw + i, length - i, &c);
            text_add_utf8(text, c);
        }
    }
}

size_t header_split(const char *raw, size_t length, struct text *out) {
    size_t description = 0, end = 0; // `end` follows the last character that is not a space
    out->length = 0;
    if (!text_reserve(out, 3 * length + 2))
        return 0;
    for (size_t i = 0; i < length;) {
        uint32_t c;
        i += decode((const unsigned char *)raw + i, length - i, &c);
        const bool space = c == ' ' || (c >= '\t' && c <= '\r') || c == 0xa0;
        if (space && out->length == description)
            continue;
        if (space && !description) {
            out->data[out->length++] = 0;
            description = out->length;
        } else if (c < 0x80) {
            out->data[out->length++] = (char)c;
        } else {
            text_add_utf8(out, c);
        }
        end = space ? end : out->length;
    }
    out->data[end] = 0;
    return description && end > description ? description : end;
}
