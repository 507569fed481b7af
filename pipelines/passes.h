// Runs sequences that take several passes through the model: both strands, overlapping windows, or both.
#ifndef FATSEQ_PIPELINES_PASSES_H
#define FATSEQ_PIPELINES_PASSES_H

#include "model/encoder.h"
#include "pipelines/batch.h"

// Fills the results of items `first` to `stop` - 1, with up to `token_limit` tokens of passes on the device at once.
enum status passes_forward(struct encoder *encoder, struct batch *batch, int first, int stop, int32_t token_limit,
                           struct error *error);

#endif
