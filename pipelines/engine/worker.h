// Computes a batch on one device, and gives each of its sequences a result.
#pragma once

#include <pthread.h>

#include "model/encoder.h"
#include "pipelines/engine/batch.h"

// Starts zeroed, apart from the first four.
struct worker {
    struct engine *engine;
    const struct model *model;
    struct backend_config config;
    int depth;

    pthread_t thread;
    struct error failure; // of loading
    struct encoder *encoder;
    struct encoder *fp32_encoder; // opened when a result is not finite
    int32_t token_limit;          // of a pass; it falls when memory runs out
    _Atomic double work;          // floating-point operations so far, for other threads to read
};

// A sequence that cannot be computed is marked failed. Only a stop or a fault of the device is an error.
enum status worker_compute(struct worker *worker, struct batch *batch, struct error *error);
