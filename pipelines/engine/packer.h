// Packs the strands and windows of a batch's sequences into forward passes, and puts their results together.
#ifndef FATSEQ_PIPELINES_ENGINE_PACKER_H
#define FATSEQ_PIPELINES_ENGINE_PACKER_H

#include "model/encoder.h"
#include "pipelines/engine/batch.h"

// Fills the results of items `first` to `stop` - 1. A pass has at most *token_limit tokens, or else one window. The
// limit is lowered when memory runs out, and an item that does not fit even so is marked failed. `progress` is told the
// floating-point operations of each layer that is done.
enum status packer_forward(struct encoder *encoder, struct batch *batch, int first, int stop, int32_t *token_limit,
                           struct layer_progress progress, struct error *error);

#endif
