// Which vectors a run makes, and how.
#ifndef FATSEQ_PIPELINES_ENGINE_OUTPUTS_H
#define FATSEQ_PIPELINES_ENGINE_OUTPUTS_H

#include "model/model.h"
#include "pipelines/engine/context.h"

extern const char *const POOLING_NAMES[POOL_COUNT];
extern const char *const PRECISION_NAMES[PRECISION_COUNT];

// As the user gave them. NULL or false leaves the choice to the database, and then to the default.
struct output_request {
    const char *model, *precision, *layers, *pooling, *context, *top_keys, *trim, *window, *step, *strand;
    bool per_residue;
    const char *full_up_to; // only a database sets this
};

struct outputs {
    int layer_count, layers[MOST_LAYERS + 1]; // in rising order
    int pooling_count;
    enum pooling poolings[POOL_COUNT];
    bool per_residue;
    enum precision precision;
    bool rounds_scores; // the softmax variant is flash-t
    struct context_rule context;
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

// The floating-point operations of one window, and of all that a sequence of `tokens` takes.
double outputs_window_work(const struct outputs *outputs, const struct model_description *model,
                           struct windows windows);
double outputs_work(const struct outputs *outputs, const struct model_description *model, int64_t tokens);

#endif
