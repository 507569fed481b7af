// Runs on seeded random data: the self-test of `doctor`, and the timings of `bench`.
#pragma once

#include "kernels/backend.h"
#include "model/description.h"

// The relative L2 error of a small model's per-token output on `config`'s device, against the portable CPU kernels.
enum status self_test(struct backend_config config, int head_size, double *relative_error, struct error *error);

struct attention_timing {
    char device[160];
    double seconds, teraflops;
    double relative_error, cosine, mean_squared_error; // of a sample of rows, against float64
    struct backend_usage usage;
};

// `config` has the shape too.
enum status benchmark_attention(struct backend_config config, int32_t length, int32_t sequences,
                                struct attention_timing *timing, struct error *error);

enum { TIMED_STEPS = 7 };

struct model_timing {
    char device[160];
    enum precision precision;
    int32_t sequences;
    struct {
        const char *name;
        double seconds, teraflops;
    } steps[TIMED_STEPS]; // one layer's, each alone, and last the whole model
    struct backend_usage usage;
};

// Times a batch of sequences of one length, as many as fit `tokens`, or the device's usual batch if that is 0.
enum status benchmark_model(struct backend_config config, const struct model_description *shape, int32_t length,
                            int32_t tokens, struct model_timing *timing, struct error *error);
