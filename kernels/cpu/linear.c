// Linear layers on the CPU. Each thread makes single-threaded BLAS calls on tiles, and finishes a tile while it is
// still in its cache.
#include <cblas.h>
#include <math.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/cpu/state.h"

// Makes the cosines and sines of the batch's positions, unless the last layer's will do.
static bool prepare_turns(struct cpu_backend *cpu, const float *frequencies) {
    const int pairs = cpu->config.layer.head_size / 2;
    int known = cpu->turn_rows;
    for (int i = 0; i < pairs; i++)
        known = frequencies[i] == cpu->turn_frequencies[i] ? known : 0;
    if (known >= cpu->longest)
        return true;
    float *turns = realloc(cpu->turns, sizeof(float) * cpu->longest * cpu->config.layer.head_size);
    if (!turns)
        return false;
    cpu->turns = turns;
    cpu->turn_rows = cpu->longest;
    memcpy(cpu->turn_frequencies, frequencies, sizeof(float) * pairs);
#pragma omp parallel for num_threads(cpu->config.threads)
    for (int position = known; position < cpu->longest; position++) {
        float *row = turns + (size_t)position * cpu->config.layer.head_size;
        for (int i = 0; i < pairs; i++) {
            float angle = (float)position * frequencies[i]; // rounded to fp32, as in training
            row[i] = cosf(angle);
            row[pairs + i] = sinf(angle);
        }
    }
    return true;
}

// A tile's rows, and some columns of one part of a layer.
struct piece {
    const struct tile *tile;
    int part, column, columns;
};

static void rotate(const float *restrict x, const float *restrict turn, int pairs, float scale, float *restrict out) {
    for (int i = 0; i < pairs; i++, out += 2) {
        const float a = x[i] * scale, b = x[pairs + i] * scale;
        out[0] = a * turn[i] - b * turn[pairs + i];
        out[1] = b * turn[i] + a * turn[pairs + i];
    }
}

static void add_scaled(float *restrict row, const float *restrict bias, float scale, int count) {
#pragma omp simd
    for (int i = 0; i < count; i++)
        row[i] += scale * bias[i];
}

// Moves rows of Q, K or V into their heads, and rotates the first two.
static void scatter_heads(const struct cpu_backend *cpu, struct piece piece, const float *product) {
    const int size = cpu->config.layer.head_size;
    const float scale = piece.part == 0 ? (float)(M_LOG2E / sqrt(size)) : 1;
    for (int column = 0; column < piece.columns; column += size) {
        float *out = cpu_head_row(cpu, piece.part, (piece.column + column) / size, piece.tile->row);
        const float *turn = cpu->turns + (size_t)(piece.tile->row - piece.tile->start) * size;
        for (int row = 0; row < piece.tile->rows; row++, out += size, turn += size) {
            const float *x = product + (size_t)row * piece.columns + column;
            if (piece.part < 2)
                rotate(x, turn, size / 2, scale, out);
            else
                memcpy(out, x, sizeof(float) * size);
        }
    }
}

// out = scale * in weight^T + (accumulate ? out : 0)
static void multiply(const struct cpu_backend *cpu, const struct backend_linear *linear, struct piece piece,
                     float scale, bool accumulate, float *out, int stride) {
    const int inputs = linear->inputs;
    const float *in = (linear->role == LINEAR_DOWN ? cpu->wide : cpu->narrow) + (size_t)piece.tile->row * inputs;
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, piece.tile->rows, piece.columns, inputs, scale, in, inputs,
                linear->weight[piece.part] + (size_t)piece.column * inputs, inputs, accumulate, out, stride);
}

static float *own_scratch(const struct cpu_backend *cpu) {
    return cpu->scratch + omp_get_thread_num() * cpu_scratch_floats(&cpu->config);
}

static void project_heads(const struct cpu_backend *cpu, const struct backend_linear *linear, struct piece piece) {
    const struct backend_norm *norm = piece.part < 2 ? &linear->norms[piece.part] : NULL;
    float *product = own_scratch(cpu), *row = product;
    multiply(cpu, linear, piece, 1, false, product, piece.columns);
    for (int i = 0; i < piece.tile->rows; i++, row += piece.columns) {
        add_scaled(row, linear->bias[piece.part] + piece.column, 1, piece.columns);
        if (norm && norm->weight)
            cpu_norm_row(cpu, norm, row, piece.columns, row);
    }
    scatter_heads(cpu, piece, product);
}

static void project_hidden(const struct cpu_backend *cpu, const struct backend_linear *linear, struct piece piece) {
    float *out = cpu->wide + (size_t)piece.tile->row * linear->outputs + piece.column, *other = own_scratch(cpu);
    const float *bias = linear->bias[0] + piece.column;
    const bool gated = cpu->config.layer.activation == ACTIVATION_SWIGLU;
    multiply(cpu, linear, piece, 1, false, out, linear->outputs);
    piece.part = 1;
    if (gated)
        multiply(cpu, linear, piece, 1, false, other, piece.columns);
    for (int i = 0; i < piece.tile->rows; i++, out += linear->outputs, other += piece.columns) {
        if (gated)
            cpu->kernels->gate(out, bias, other, linear->bias[1] + piece.column, piece.columns);
        else
            cpu->kernels->gelu(out, bias, piece.columns);
    }
}

static void project_stream(const struct cpu_backend *cpu, const struct backend_linear *linear, struct piece piece) {
    float *out = cpu->stream + (size_t)piece.tile->row * linear->outputs + piece.column;
    multiply(cpu, linear, piece, linear->scale, true, out, linear->outputs);
    for (int i = 0; i < piece.tile->rows; i++, out += linear->outputs)
        add_scaled(out, linear->bias[0] + piece.column, linear->scale, piece.columns);
}

void cpu_project(struct backend *backend, const struct backend_norm *norm, const struct backend_linear *linear) {
    if (norm)
        cpu_normalize(backend, norm);
    struct cpu_backend *cpu = cpu_of(backend);
    if (!cpu_may_go_on(cpu))
        return;
    const bool qkv = linear->role == LINEAR_QKV, adds = linear->role == LINEAR_OUT || linear->role == LINEAR_DOWN;
    if (qkv && !prepare_turns(cpu, linear->frequencies)) {
        (void)FAIL_NO_MEMORY(&cpu->failure);
        return;
    }
    const int block = !qkv ? BLOCK_COLUMNS
                      : linear->norms[0].weight
                          ? linear->outputs // a norm needs whole rows
                          : BLOCK_COLUMNS / cpu->config.layer.head_size * cpu->config.layer.head_size;
    const int blocks = (linear->outputs + block - 1) / block, per_tile = blocks * (qkv ? 3 : 1);
#pragma omp parallel for schedule(dynamic) num_threads(cpu->config.threads)
    for (int i = 0; i < cpu->tile_count * per_tile; i++) {
        const int column = i % blocks * block, rest = linear->outputs - column;
        struct piece piece = {&cpu->tiles[i / per_tile], i % per_tile / blocks, column, rest < block ? rest : block};
        if (!cpu_interrupted(cpu))
            (qkv ? project_heads : adds ? project_stream : project_hidden)(cpu, linear, piece);
    }
}
