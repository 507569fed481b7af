// jansson refuses strings that are not UTF-8.
#include "io/json.h"

#include "base/text.h"

json_t *json_text(const char *text) {
    json_t *string = json_string(text);
    if (string || !text)
        return string;
    struct text decoded = {0};
    for (; *text; text++)
        text_add_utf8(&decoded, (unsigned char)*text);
    string = decoded.failed ? NULL : json_string(decoded.data);
    text_free(&decoded);
    return string;
}
