// Packs the strands and windows of a batch's sequences into forward passes, and puts their results together.
#pragma once

#include "model/encoder.h"
#include "pipelines/engine/batch.h"

// Fills consecutive results of one batch. A pass has at most *token_limit tokens, or else one window. The limit is
// lowered when memory runs out, and a sequence that does not fit even so is marked failed. `progress` is told the
// floating-point operations of each layer that is done.
enum status packer_forward(struct encoder *encoder, struct result *results, int count, int32_t *token_limit,
                           struct layer_progress progress, struct error *error);
