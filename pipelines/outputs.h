// Which vectors a run makes, and how.
#ifndef FATSEQ_PIPELINES_OUTPUTS_H
#define FATSEQ_PIPELINES_OUTPUTS_H

#include "model/model.h"

enum context { CONTEXT_FULL, CONTEXT_LOCAL, CONTEXT_WINDOWS, CONTEXT_COUNT };

extern const char *const POOLING_NAMES[POOL_COUNT];
extern const char *const PRECISION_NAMES[PRECISION_COUNT];
extern const char *const CONTEXT_NAMES[CONTEXT_COUNT];

// As the user gave them. NULL or false leaves the choice to the database, and then to the default.
struct output_request {
    const char *model, *precision, *layers, *pooling, *context, *top_keys, *trim, *window, *step, *strand;
    bool per_residue;
};

struct outputs {
    int layer_count, layers[MOST_LAYERS + 1]; // in rising order
    int pooling_count;
    enum pooling poolings[POOL_COUNT];
    bool per_residue;
    enum precision precision;
    enum context context;
    struct attention_rule attention;
    int64_t window, step; // letters in a region, and between the starts of two; 0 for whole sequences
    bool both_strands;
};

static inline int outputs_depth(const struct outputs *outputs) {
    return outputs->layers[outputs->layer_count - 1];
}

enum status precision_parse(const char *name, enum precision *precision, struct error *error);

enum status outputs_parse(const struct output_request *request, const struct model_description *model,
                          struct outputs *outputs, struct error *error);

// How many times the model runs on each strand of a sequence: more than once only with CONTEXT_WINDOWS. Here and below,
// `tokens` leaves out the special ones.
int64_t outputs_windows(const struct outputs *outputs, const struct model_description *model, int64_t tokens);

// The tokens of all those passes, and their floating-point operations.
int64_t outputs_load(const struct outputs *outputs, const struct model_description *model, int64_t tokens);
double outputs_work(const struct outputs *outputs, const struct model_description *model, int64_t tokens);

#endif
