// What a model is, apart from its weights.
#ifndef FATSEQ_MODEL_DESCRIPTION_H
#define FATSEQ_MODEL_DESCRIPTION_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "model/tokenizer.h"

enum { MOST_LAYERS = 255 };

// A family's checkpoints name their tensors alike. Norms and linear layers add ".weight" and ".bias" to these names,
// and those within a layer follow `layer` and its number.
struct model_family {
    const char *name;
    const struct tokenizer *tokenizer;
    int32_t trained_length; // in residues
    const char *prefix;     // which a checkpoint without a head leaves out
    const char *embeddings, *final_norm, *layer;
    const char *attention_norm, *query, *key, *value, *attention_out, *feed_forward_norm, *up, *down;
    const char *layer_frequencies, *shared_frequencies;
};

extern const struct model_family ESM2;

struct model_description {
    const struct model_family *family;
    int32_t layers, width, heads, hidden;
    float norm_epsilon, embedding_scale, rotary_base;
};

// Reads a config.json, and refuses an architecture that the forward pass does not run.
enum status description_read(const char *path, struct model_description *description, struct error *error);

// Floating-point operations for one sequence, through the first `layers` layers.
double description_work(const struct model_description *description, int layers, int64_t residues);

double description_parameters(const struct model_description *description);

#endif
