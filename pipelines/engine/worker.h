// Computes a batch on one device, and gives each of its sequences an outcome.
#ifndef FATSEQ_PIPELINES_ENGINE_WORKER_H
#define FATSEQ_PIPELINES_ENGINE_WORKER_H

#include "model/encoder.h"
#include "pipelines/engine/batch.h"

// Starts zeroed, apart from the first three.
struct computer {
    const struct model *model;
    struct backend_config config;
    int depth;

    struct encoder *encoder;
    struct encoder *careful; // fp32, opened when a result is not finite
    int32_t token_limit;     // of a pass; it falls when memory runs out
    _Atomic double work;     // floating-point operations so far, for other threads to read
};

// A sequence that cannot be computed is marked failed. Only a stop or a fault of the device is an error.
enum status compute_batch(struct computer *computer, struct batch *batch, struct error *error);

#endif
