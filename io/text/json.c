// jansson refuses strings that are not UTF-8, and numbers that are not finite.
#include "io/text/json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/text/encoding.h"
#include "io/text/lines.h"

enum { LARGEST_FILE = 1 << 26 };

json_t *json_text(const char *text) {
    struct text decoded = {0};
    if (text)
        text_add_decoded(&decoded, text, strlen(text));
    json_t *string = decoded.failed ? NULL : json_string(decoded.data);
    text_free(&decoded);
    return string;
}

void text_add_json(struct text *text, const char *string) {
    json_t *value = json_text(string);
    char *written = json_dumps(value, JSON_ENCODE_ANY);
    text->failed |= !written;
    if (written)
        text_add(text, written, strlen(written));
    free(written);
    json_decref(value);
}

void text_add_floats(struct text *text, const void *floats, size_t count) {
    text_add(text, "[", 1);
    for (size_t i = 0; i < count; i++) {
        float value;
        memcpy(&value, (const char *)floats + sizeof value * i, sizeof value);
        text_printf(text, "%s%s", i ? "," : "", isfinite(value) ? as_float(value).text : "null");
    }
    text_add(text, "]", 1);
}

// No string goes over a line's end.
static enum status add_line(void *text, struct line *line, struct error *error) {
    static const char *const words[] = {"NaN", "Infinity", "-Infinity"};
    const char *from = line->text;
    bool in_string = false;
    for (const char *at = from; *at; at += 1 + (in_string && at[0] == '\\' && at[1])) {
        in_string ^= *at == '"';
        for (size_t i = 0; !in_string && i < sizeof words / sizeof *words; i++) {
            if (*at == *words[i] && !strncmp(at, words[i], strlen(words[i]))) {
                text_printf(text, "%.*s\"%s\"", (int)(at - from), from, words[i]);
                from = at + strlen(words[i]);
                at = from - 1;
            }
        }
    }
    text_printf(text, "%s\n", from);
    return ((struct text *)text)->failed                  ? FAIL_NO_MEMORY(error)
           : ((struct text *)text)->length > LARGEST_FILE ? FAIL(error, STATUS_BAD_INPUT, "it is larger than 64 MiB")
                                                          : STATUS_OK;
}

enum status json_read(const char *path, size_t flags, json_t **value, struct error *error) {
    struct text text = {0};
    json_error_t cause;
    enum status status = lines_read(path, LARGEST_FILE, add_line, &text, error);
    if (status == STATUS_OK &&
        !(*value = json_loadb(text.length ? text.data : "", text.length - !!text.length, flags, &cause)))
        status = FAIL(error, STATUS_BAD_INPUT, "%s:%d: not valid JSON: %s", path, cause.line, cause.text);
    text_free(&text);
    return status;
}
