// docs/long.md has the measurements behind these rules.
#include "pipelines/engine/context.h"

#include <stdlib.h>
#include <string.h>

#include "model/families/family.h"

enum { FADE_PARTS = 8 }; // a window fades over this part of the trained length: 128 of 1,022 residues

const char *const CONTEXT_NAMES[CONTEXT_COUNT] = {
    [CONTEXT_AUTO] = "auto", [CONTEXT_FULL] = "full", [CONTEXT_LOCAL] = "local", [CONTEXT_WINDOWS] = "windows"};

// It goes by shape, so that the same weights get the same rule under any name, and so does a fine-tuned copy.
int32_t context_full_limit(const char *family, int32_t layers, int32_t width, int32_t span) {
    static const struct {
        int32_t layers, width, limit;
    } esm2[] = {{6, 320, 1800}, {12, 480, 1400}, {30, 640, 1500}, {33, 1280, 2100}};
    for (size_t i = 0; !strcmp(family, ESM2.name) && span == 1022 && i < sizeof esm2 / sizeof *esm2; i++) {
        if (esm2[i].layers == layers && esm2[i].width == width)
            return esm2[i].limit;
    }
    return 2 * span;
}

struct windows context_windows(struct context_rule rule, int64_t tokens) {
    const int32_t fade = rule.span / FADE_PARTS + 1;
    const bool halved = rule.kind == CONTEXT_WINDOWS && tokens > rule.span;
    if (!halved && (rule.kind != CONTEXT_AUTO || tokens <= rule.full_limit))
        return (struct windows){(int32_t)tokens, (int32_t)tokens, 1, fade};
    const int64_t stride = halved ? rule.span / 2 : rule.span - fade;
    const int64_t count = (tokens - rule.span + stride - 1) / stride + 1;
    return (struct windows){(int32_t)tokens, rule.span, (int32_t)count, fade};
}

static int64_t number_in(const char *text) {
    return text ? strtoll(text, NULL, 10) : 0;
}

// `family` reads "ESM-2, 33 layers".
int32_t settings_model_layers(const struct settings *settings) {
    const char *family = settings_get(settings, "family"), *comma = family ? strrchr(family, ',') : NULL;
    return comma ? (int32_t)number_in(comma + 1) : 0;
}

int64_t context_stored_limit(const struct settings *settings) {
    const char *stored = settings_get(settings, "full_up_to"), *family = settings_get(settings, "family");
    const char *comma = family ? strrchr(family, ',') : NULL;
    if (stored || !comma)
        return number_in(stored);
    return context_full_limit(phrase_format("%.*s", (int)(comma - family), family).text, (int32_t)number_in(comma + 1),
                              (int32_t)number_in(settings_get(settings, "dim")),
                              (int32_t)number_in(settings_get(settings, "trained_length")));
}

static int64_t whole_up_to(const struct settings *settings) {
    if (setting_is(settings, "context", CONTEXT_NAMES[CONTEXT_FULL]))
        return INT64_MAX;
    const bool automatic = setting_is(settings, "context", CONTEXT_NAMES[CONTEXT_AUTO]);
    return number_in(settings_get(settings, automatic ? "full_up_to" : "trained_length"));
}

int64_t context_agreement(const struct settings *a, const struct settings *b) {
    const char *context = settings_get(a, "context");
    const int64_t first = whole_up_to(a), second = whole_up_to(b);
    return context && setting_is(b, "context", context) && first == second ? INT64_MAX
           : first < second                                                ? first
                                                                           : second;
}

bool context_is_setting(const char *key) {
    return !strcmp(key, "context") || !strcmp(key, "reach") || !strcmp(key, "full_up_to");
}
