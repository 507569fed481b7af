// jansson refuses strings that are not UTF-8.
#include "io/text/json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/text/encoding.h"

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
