// A checkpoint, opened: its description, and its tensors by their role.
#ifndef FATSEQ_MODEL_MODEL_H
#define FATSEQ_MODEL_MODEL_H

#include "io/digest.h"
#include "io/safetensors.h"
#include "kernels/backend.h"
#include "model/catalog.h"

struct layer_weights {
    struct norm_weights attention_norm, feed_forward_norm;
    struct linear_weights qkv, attention_out, up, down;
    float frequencies[64];
};

struct model {
    struct model_source source;
    struct model_description description;
    char weights_path[PATH_MAX];
    struct safetensors *file; // where the tensors are,
    float *owned;             // or, for a synthetic model, here

    struct tensor embeddings;
    struct norm_weights final_norm;
    struct layer_weights *layers;
};

// Downloads what is missing, maps the weights, and checks that each tensor is there in the right shape.
enum status model_open(const struct model_source *source, const struct observer *observer, struct model **opened,
                       struct error *error);

// Gives the SHA-256 of the weights, and refuses a download that no longer has the one that it should.
enum status model_verify(const struct model *model, struct digest *digest, struct error *error);

void model_close(struct model *model);

#endif
