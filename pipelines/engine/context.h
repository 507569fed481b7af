// What a token attends to in a sequence that is longer than the model was trained on.
#ifndef FATSEQ_PIPELINES_ENGINE_CONTEXT_H
#define FATSEQ_PIPELINES_ENGINE_CONTEXT_H

#include "io/store/store.h"
#include "kernels/windows.h"

enum context { CONTEXT_AUTO, CONTEXT_FULL, CONTEXT_LOCAL, CONTEXT_WINDOWS, CONTEXT_COUNT };

extern const char *const CONTEXT_NAMES[CONTEXT_COUNT];

// Lengths leave out the special tokens.
struct context_rule {
    enum context kind;
    int32_t span;       // the trained length
    int32_t full_limit; // the length past which full attention gives poor results
};

// The limit that was measured for a model of this shape, or else twice its trained length.
int32_t context_full_limit(const char *family, int32_t layers, int32_t width, int32_t span);

struct windows context_windows(struct context_rule rule, int64_t tokens);

// The rest work on a database's settings, in letters.

int32_t settings_model_layers(const struct settings *settings);

// The longest record whose full attention is still sound.
int64_t context_stored_limit(const struct settings *settings);

// The longest record that two databases of one model treat alike; INT64_MAX if their rules are the same.
int64_t context_agreement(const struct settings *a, const struct settings *b);

bool context_is_setting(const char *key);

#endif
