// A model's shape filled with seeded random weights, for timing and self-tests. It is never used to embed.
#pragma once

#include "model/model.h"

// All layers share one set of weights. model_close frees it.
enum status synthetic_model(const struct model_description *description, struct model **made, struct error *error);

// A shape that has all the parts that a family can have.
struct model_description synthetic_shape(const struct model_family *family, int32_t layers, int32_t heads,
                                         int32_t head_size);

// Sequences of random residues, whose numbers of tokens go round the `kinds` lengths given.
// free(batch) frees it all; NULL without memory.
struct packed_batch *synthetic_batch(const struct tokenizer *tokenizer, const int32_t *lengths, int32_t kinds,
                                     int32_t sequences);
