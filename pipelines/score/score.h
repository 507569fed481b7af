// Scores mutations of a protein, or whole proteins, with the language-model head.
#pragma once

#include "pipelines/input/reading.h"
#include "pipelines/setup/loaded_model.h"

enum score_method { SCORE_MASKED, SCORE_WILDTYPE, SCORE_PERPLEXITY, SCORE_METHOD_COUNT };

extern const char *const SCORE_METHOD_NAMES[SCORE_METHOD_COUNT];

struct score_options {
    struct input_options inputs;
    struct request request;
    struct device_options devices;
    enum score_method method;
    const char *mutations; // a file; NULL for every substitution
    int64_t offset;        // the number that the mutations give the first residue
    int64_t mask_every;    // see `stride` in marginals.h

    // Gets each mutation and its score, or with SCORE_PERPLEXITY each id and its pseudo-perplexity. `beyond` says
    // that the protein is past the trained length.
    enum status (*report)(void *context, const char *name, double value, bool beyond, struct error *error);
    void *context;
};

enum status score(const struct score_options *options, const struct observer *observer, struct error *error);
