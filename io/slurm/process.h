// Runs another program, with no shell in between.
#pragma once

#include "base/array.h"
#include "base/error.h"
#include "base/text.h"

// Starts zeroed. A failed allocation sets `failed`, so one check at the end is enough.
struct words {
    ARRAY(char *) list;
    bool failed;
};

void words_add(struct words *words, const char *format, ...) __attribute__((format(printf, 2, 3)));
void words_add_all(struct words *words, const struct words *more);
void words_free(struct words *words);

// Adds them as a shell would need them, each after a space.
void text_add_words(struct text *text, const struct words *words);

// Frees the words. `output` gets standard output, unless it is NULL. If the program fails, the error has what it said
// on standard error. Variables that start with one of `hidden`, a list that ends in NULL, are kept from it.
enum status process_run(struct words *words, const char *const *hidden, struct text *output, struct error *error);
