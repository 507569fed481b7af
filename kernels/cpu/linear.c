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
    const int pairs = cpu->head_size / 2;
    int known = cpu->turn_rows;
    for (int i = 0; i < pairs; i++)
        known = frequencies[i] == cpu->turn_frequencies[i] ? known : 0;
    if (known >= cpu->longest)
        return true;
    float *turns = realloc(cpu->turns, sizeof(float) * cpu->longest * cpu->head_size);
    if (!turns)
        return false;
    cpu->turns = turns;
    cpu->turn_rows = cpu->longest;
    memcpy(cpu->turn_frequencies, frequencies, sizeof(float) * pairs);
#pragma omp parallel for num_threads(cpu->config.threads)
    for (int position = known; position < cpu->longest; position++) {
        float *row = turns + (size_t)position * cpu->head_size;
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

static void rotate(const float *restrict x, const float *restrict bias, const float *restrict turn, int pairs,
                   float scale, float *restrict out) {
    for (int i = 0; i < pairs; i++, out += 2) {
        float a = (x[i] + bias[i]) * scale, b = (x[pairs + i] + bias[pairs + i]) * scale;
        out[0] = a * turn[i] - b * turn[pairs + i];
        out[1] = b * turn[i] + a * turn[pairs + i];
    }
}

static void add(const float *a, const float *restrict b, int count, float *out) {
#pragma omp simd
    for (int i = 0; i < count; i++)
        out[i] = a[i] + b[i];
}

static void scatter_heads(const struct cpu_backend *cpu, struct piece piece, const float *product, const float *bias) {
    const int size = cpu->head_size;
    const float scale = piece.part == 0 ? (float)(M_LOG2E / sqrt(size)) : 1;
    for (int column = 0; column < piece.columns; column += size) {
        float *out = cpu_head_row(cpu, piece.part, (piece.column + column) / size, piece.tile->row);
        const float *turn = cpu->turns + (size_t)(piece.tile->row - piece.tile->start) * size;
        for (int row = 0; row < piece.tile->rows; row++, out += size, turn += size) {
            const float *x = product + (size_t)row * piece.columns + column;
            if (piece.part < 2)
                rotate(x, bias + column, turn, size / 2, scale, out);
            else
                add(x, bias + column, size, out);
        }
    }
}

static void project_piece(const struct cpu_backend *cpu, const struct backend_linear *linear, struct piece piece) {
    const enum linear_role role = linear->role;
    const int inputs = linear->inputs, rows = piece.tile->rows;
    const float *in = (role == LINEAR_DOWN ? cpu->wide : cpu->narrow) + (size_t)piece.tile->row * inputs;
    const float *bias = linear->bias[piece.part] + piece.column;
    const bool accumulate = role == LINEAR_OUT || role == LINEAR_DOWN;
    const int stride = role == LINEAR_QKV ? piece.columns : linear->outputs;
    float *out = role == LINEAR_QKV
                     ? cpu->scratch + (size_t)omp_get_thread_num() * TILE_ROWS * BLOCK_COLUMNS
                     : (accumulate ? cpu->stream : cpu->wide) + (size_t)piece.tile->row * stride + piece.column;

    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, rows, piece.columns, inputs, 1, in, inputs,
                linear->weight[piece.part] + (size_t)piece.column * inputs, inputs, accumulate, out, stride);

    if (role == LINEAR_QKV) {
        scatter_heads(cpu, piece, out, bias);
        return;
    }
    for (int row = 0; row < rows; row++, out += stride) {
        if (accumulate)
            add(out, bias, piece.columns, out);
        else
            cpu->kernels->gelu(out, bias, piece.columns);
    }
}

void cpu_project(struct backend *backend, const struct backend_linear *linear) {
    struct cpu_backend *cpu = cpu_of(backend);
    if (!cpu_may_go_on(cpu))
        return;
    const bool qkv = linear->role == LINEAR_QKV;
    if (qkv && !prepare_turns(cpu, linear->frequencies)) {
        (void)FAIL_NO_MEMORY(&cpu->failure);
        return;
    }
    const int block = qkv ? BLOCK_COLUMNS / cpu->head_size * cpu->head_size : BLOCK_COLUMNS;
    const int blocks = (linear->outputs + block - 1) / block, per_tile = blocks * (qkv ? 3 : 1);
#pragma omp parallel for schedule(dynamic) num_threads(cpu->config.threads)
    for (int i = 0; i < cpu->tile_count * per_tile; i++) {
        const int column = i % blocks * block, rest = linear->outputs - column;
        struct piece piece = {&cpu->tiles[i / per_tile], i % per_tile / blocks, column, rest < block ? rest : block};
        if (!cpu_interrupted(cpu))
            project_piece(cpu, linear, piece);
    }
}
