// Splits a text stream into lines.
#include "io/text/lines.h"

#include <string.h>

#include "io/text/encoding.h"

static enum status gather(struct line_reader *r, bool *found, struct error *error) {
    for (r->raw.length = 0;;) {
        size_t length = r->end - r->at;
        if (!length)
            TRY(text_stream_read(r->stream, &r->at, &length, error));
        r->end = r->at + length;
        *found = length || r->raw.length;
        if (!length)
            return STATUS_OK;
        r->at += r->last_end == '\r' && *r->at == '\n';
        const unsigned char *from = r->at;
        while (r->at < r->end && *r->at != '\n' && *r->at != '\r')
            r->at++;
        text_add(&r->raw, from, r->at - from);
        if (r->raw.failed)
            return FAIL_NO_MEMORY(error);
        if (r->raw.length > r->longest)
            return FAIL(error, STATUS_BAD_INPUT, "the line is longer than %s", as_bytes((double)r->longest).text);
        r->last_end = r->at < r->end ? *r->at++ : 0;
        if (r->last_end)
            return STATUS_OK;
    }
}

enum status lines_next(struct line_reader *r, struct line *line, struct error *error) {
    bool found;
    *line = (struct line){.number = r->count + 1};
    TRY(gather(r, &found, error));
    if (!found)
        return STATUS_OK;
    const size_t mark = r->raw.length >= 3 && !memcmp(r->raw.data, "\xef\xbb\xbf", 3) ? 3 : 0;
    r->clean.length = 0;
    text_add_decoded(&r->clean, r->raw.data + mark, r->raw.length - mark);
    *line = (struct line){r->clean.data, r->clean.length, ++r->count, text_stream_offset(r->stream)};
    return r->clean.failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
}

void lines_free(struct line_reader *reader) {
    text_free(&reader->raw);
    text_free(&reader->clean);
}

enum status lines_read(const char *path, size_t longest, line_visitor *visit, void *context, struct error *error) {
    struct line_reader reader = {.longest = longest};
    struct line line;
    enum status status;
    TRY(text_stream_open(path, &reader.stream, error));
    while ((status = lines_next(&reader, &line, error)) == STATUS_OK && line.text &&
           (status = visit(context, &line, error)) == STATUS_OK)
        continue;
    text_stream_close(reader.stream);
    lines_free(&reader);
    return input_locate(status, path, line.number, error);
}
