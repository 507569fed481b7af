// What the files of the CPU back end share.
#pragma once

#include "kernels/backend.h"
#include "kernels/cpu/vector.h"

struct backend_norm {
    const float *weight, *bias; // NULL if it is absent
    float epsilon;
    bool centred;
};

struct backend_embedding {
    const float *tokens, *positions;
    struct backend_norm norm;
    int32_t dropped_token;
};

struct backend_linear {
    enum linear_role role;
    int inputs, outputs; // of one part
    const float *weight[3], *bias[3];
    float frequencies[64]; // zeros turn nothing
    struct backend_norm norms[2];
    float scale;
};

// Rows of one sequence that a thread takes at once. How a sequence is cut depends on its length alone, because BLAS
// may round differently for another shape.
struct tile {
    int row, rows;
    int start, length; // of the sequence
};

enum { TILE_ROWS = 480, BLOCK_COLUMNS = 640 };

struct cpu_backend {
    struct backend interface;
    struct backend_config config;
    const struct vector_kernels *kernels;
    struct error failure;
    struct allocation *allocations; // weights

    struct packed_batch batch;
    int rows, tile_count, longest;
    struct tile *tiles;

    // `narrow` holds NORMED or CONTEXT. `wide` holds HIDDEN, the rows being read out, or QKV as [3][heads][rows][size].
    float *activations, *stream, *narrow, *wide;
    size_t capacity;
    float *scratch; // cpu_scratch_floats() for each thread

    float *turns;               // [position][cosines, sines][head size / 2]
    int turn_rows;              // how many positions it has
    float turn_frequencies[64]; // what it was made from
};

static inline size_t cpu_scratch_floats(const struct backend_config *config) {
    return (size_t)TILE_ROWS *
           (attention_width(config->layer) > BLOCK_COLUMNS ? attention_width(config->layer) : BLOCK_COLUMNS);
}

static inline struct cpu_backend *cpu_of(struct backend *backend) {
    return (struct cpu_backend *)backend;
}

static inline bool cpu_interrupted(const struct cpu_backend *cpu) {
    return cpu->config.interrupt.requested && cpu->config.interrupt.requested(cpu->config.interrupt.context);
}

// Whether the batch has neither failed nor been told to stop.
static inline bool cpu_may_go_on(struct cpu_backend *cpu) {
    if (cpu->failure.status == STATUS_OK && cpu_interrupted(cpu))
        error_format(&cpu->failure, STATUS_STOPPED, "stopped");
    return cpu->failure.status == STATUS_OK;
}

// Where head `head` of part `part` (Q, K or V) of a row is.
static inline float *cpu_head_row(const struct cpu_backend *cpu, int part, int head, int row) {
    return cpu->wide +
           (((size_t)part * cpu->config.layer.heads + head) * cpu->rows + row) * cpu->config.layer.head_size;
}

// `out` may be `row`.
static inline void cpu_norm_row(const struct cpu_backend *cpu, const struct backend_norm *norm, const float *row,
                                int count, float *out) {
    cpu->kernels->normalize(row, norm->weight, norm->bias, norm->epsilon, norm->centred, count, out);
}

// attend.c
void cpu_attend(struct backend *backend);

// linear.c
void cpu_project(struct backend *backend, const struct backend_norm *norm, const struct backend_linear *linear);

// steps.c
void cpu_embed(struct backend *backend, const struct backend_embedding *embedding, const float *scales);
void cpu_normalize(struct backend *backend, const struct backend_norm *norm);
void cpu_emit(struct backend *backend, const struct backend_norm *norm, const struct readout *readout);
