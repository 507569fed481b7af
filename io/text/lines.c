// Splits a text stream into lines, and lines into fields.
#include "io/text/lines.h"

#include <string.h>

#include "io/sequence/reader.h"
#include "io/text/encoding.h"
#include "io/text/stream.h"

struct splitter {
    struct text_stream *stream;
    struct text raw, clean;
    int64_t number;
    line_visitor *visit;
    void *context;
};

static enum status deliver(struct splitter *s, struct error *error) {
    const size_t mark = s->raw.length >= 3 && !memcmp(s->raw.data, "\xef\xbb\xbf", 3) ? 3 : 0;
    s->clean.length = 0;
    text_add_decoded(&s->clean, s->raw.data + mark, s->raw.length - mark);
    if (s->raw.failed || s->clean.failed)
        return FAIL_NO_MEMORY(error);
    s->raw.length = 0;
    TRY(s->visit(s->context, &(struct line){s->clean.data, s->clean.length, s->number, text_stream_offset(s->stream)},
                 error));
    s->number++;
    return STATUS_OK;
}

static enum status split(struct splitter *s, size_t longest, struct error *error) {
    for (int last_end = 0;;) {
        const unsigned char *at;
        size_t length;
        TRY(text_stream_read(s->stream, &at, &length, error));
        if (!length)
            return s->raw.length ? deliver(s, error) : STATUS_OK;
        for (const unsigned char *end = at + length, *from; at < end;) {
            at += last_end == '\r' && *at == '\n';
            for (from = at; at < end && *at != '\n' && *at != '\r';)
                at++;
            text_add(&s->raw, from, at - from);
            if (s->raw.length > longest)
                return FAIL(error, STATUS_BAD_INPUT, "the line is longer than %s", as_bytes((double)longest).text);
            last_end = at < end ? *at++ : 0;
            if (last_end)
                TRY(deliver(s, error));
        }
    }
}

enum status lines_read(const char *path, size_t longest, line_visitor *visit, void *context, struct error *error) {
    struct splitter s = {.number = 1, .visit = visit, .context = context};
    enum status status = text_stream_open(path, &s.stream, error);
    if (status != STATUS_OK)
        return FAIL(error, status, "%s: %s", input_name(path), error->text);
    status = split(&s, longest, error);
    text_stream_close(s.stream);
    text_free(&s.raw);
    text_free(&s.clean);
    return status == STATUS_BAD_INPUT
               ? FAIL(error, status, "%s:%lld: %s", input_name(path), (long long)s.number, error->text)
               : status;
}

// The bytes of a space or a no-break space at `at`.
static int space_at(const char *at) {
    return *at == ' ' ? 1 : at[0] == '\xc2' && at[1] == '\xa0' ? 2 : 0;
}

char *line_field(char **rest, char separator) {
    char *at = *rest;
    while (space_at(at))
        at += space_at(at);
    char *field = at, *to = at, *end = at; // `end` follows the last character that is not a space
    bool quoted = *at == '"' && strchr(at + 1, '"');
    for (at += quoted; *at && (quoted || *at != separator);) {
        if (quoted && *at == '"' && *++at != '"') {
            quoted = false;
            continue;
        }
        const int space = space_at(at);
        for (int i = 0; i < (space ? space : 1); i++)
            *to++ = *at++;
        end = space ? end : to;
    }
    *rest = *at ? at + 1 : NULL;
    *end = 0;
    return field;
}
