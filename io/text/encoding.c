// Text decoding through iconv.
#include "io/text/encoding.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>

#define REPLACEMENT "\xef\xbf\xbd"

// `unit` is the bytes in a code unit of `from`. An invalid byte goes into UTF-32 as it is, which is what Latin-1 means.
static size_t convert(struct text *text, const char *to, const char *from, size_t unit, const char *bytes,
                      size_t left) {
    size_t room = 4 * left;
    iconv_t converter = text_reserve(text, room) ? iconv_open(to, from) : NULL;
    text->failed |= (intptr_t)converter == -1;
    if (!converter || (intptr_t)converter == -1)
        return 0;
    char *in = (char *)bytes, *out = text->data + text->length;
    while (iconv(converter, &in, &left, &out, &room) == (size_t)-1 && (unit == 1 || errno == EILSEQ)) {
        out = unit == 1 ? mempcpy(out, (char[4]){*in}, 4) : mempcpy(out, REPLACEMENT, 3);
        in += unit, left -= unit, room -= 4;
    }
    *out = 0;
    text->length = out - text->data;
    (void)iconv_close(converter); // cannot fail for an open one
    return left;
}

// The way leads through UTF-32, since glibc's UTF-8 alone lets code points past U+10FFFF through.
void text_add_decoded(struct text *text, const char *bytes, size_t length) {
    for (size_t count, plain = 0;; bytes += count + 1, length -= count + 1, plain = 0) {
        struct text wide = {0};
        for (count = strnlen(bytes, length); plain < count && (signed char)bytes[plain] > 0;)
            plain++;
        text_add(text, bytes, plain);
        if (plain < count && !convert(&wide, "UTF-32LE", "UTF-8", 1, bytes + plain, count - plain))
            (void)convert(text, "UTF-8", "UTF-32LE", 4, wide.data, wide.length); // leaves nothing
        text->failed |= wide.failed;
        text_free(&wide);
        if (count == length)
            return;
        text_add(text, REPLACEMENT, 3);
    }
}

size_t text_add_utf16(struct text *text, const char *bytes, size_t length, bool big_endian) {
    return convert(text, "UTF-8", big_endian ? "UTF-16BE" : "UTF-16LE", 2, bytes, length);
}
