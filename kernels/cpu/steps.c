// The CPU's steps other than linear layers: shares rows out among the threads.
#include <math.h>
#include <string.h>

#include "kernels/cpu/state.h"

void cpu_embed(struct backend *backend, const struct backend_table *table, float scale) {
    struct cpu_backend *cpu = cpu_of(backend);
    if (!cpu_may_go_on(cpu))
        return;
    const size_t width = cpu->config.width;
#pragma omp parallel for num_threads(cpu->config.threads)
    for (int row = 0; row < cpu->rows; row++) {
        const float *from = table->rows + cpu->batch.tokens[row] * width;
        for (size_t i = 0; i < width; i++)
            cpu->stream[row * width + i] = from[i] * scale;
    }
}

static void normalize_into(struct cpu_backend *cpu, const struct backend_norm *norm, float *out) {
    const int width = cpu->config.width;
#pragma omp parallel for num_threads(cpu->config.threads)
    for (int row = 0; row < cpu->rows; row++) {
        const size_t at = (size_t)row * width;
        cpu->kernels->layer_norm(cpu->stream + at, norm->weight, norm->bias, norm->epsilon, width, out + at);
    }
}

void cpu_normalize(struct backend *backend, const struct backend_norm *norm) {
    struct cpu_backend *cpu = cpu_of(backend);
    if (cpu_may_go_on(cpu))
        normalize_into(cpu, norm, cpu->narrow);
}

void cpu_attend(struct backend *backend) {
    struct cpu_backend *cpu = cpu_of(backend);
    if (!cpu_may_go_on(cpu))
        return;
    const size_t width = cpu->config.width;
#pragma omp parallel for schedule(dynamic) num_threads(cpu->config.threads)
    for (int i = 0; i < cpu->config.heads * cpu->tile_count; i++) {
        const int h = i / cpu->tile_count;
        const struct tile *tile = &cpu->tiles[i % cpu->tile_count];
        const struct head head = {
            .q = cpu_head_row(cpu, 0, h, tile->start),
            .k = cpu_head_row(cpu, 1, h, tile->start),
            .v = cpu_head_row(cpu, 2, h, tile->start),
            .out = cpu->narrow + tile->start * width + (size_t)h * cpu->head_size,
            .out_stride = width,
            .size = cpu->head_size,
            .length = tile->length,
        };
        for (int done = 0; done < tile->rows && !cpu_interrupted(cpu); done += QUERY_GRAIN) {
            const int rest = tile->rows - done;
            cpu->kernels->attend(&head, tile->row - tile->start + done, rest < QUERY_GRAIN ? rest : QUERY_GRAIN);
        }
    }
}

enum { POOL_COLUMNS = 16 };

// Pools POOL_COLUMNS columns of one sequence.
static void pool(const struct cpu_backend *cpu, const float *rows, int sequence, size_t column,
                 const struct readout *readout) {
    const size_t width = cpu->config.width;
    const int start = cpu->batch.offsets[sequence], first = start + cpu->batch.lead;
    const int stop = cpu->batch.offsets[sequence + 1] - cpu->batch.trail;
    double sum[POOL_COLUMNS] = {0};
    float result[POOL_COUNT][POOL_COLUMNS], *top = result[POOL_MAX];
    for (int i = 0; i < POOL_COLUMNS; i++)
        top[i] = -INFINITY;
    for (int row = first; row < stop; row++) {
        const float *x = rows + row * width + column;
        for (int i = 0; i < POOL_COLUMNS; i++) {
            sum[i] += x[i];
            top[i] = x[i] > top[i] ? x[i] : top[i];
        }
    }
    for (int i = 0; i < POOL_COLUMNS; i++) {
        result[POOL_MEAN][i] = (float)(sum[i] / (stop - first));
        result[POOL_CLS][i] = rows[start * width + column + i];
        top[i] = isnan(sum[i]) ? NAN : top[i];
    }
    for (int kind = 0; kind < POOL_COUNT; kind++) {
        if (readout->pooled[kind])
            memcpy(readout->pooled[kind] + sequence * width + column, result[kind], sizeof result[kind]);
    }
}

void cpu_emit(struct backend *backend, const struct backend_norm *norm, const struct readout *readout) {
    struct cpu_backend *cpu = cpu_of(backend);
    if (!cpu_may_go_on(cpu))
        return;
    const float *rows = norm ? cpu->wide : cpu->stream;
    if (norm)
        normalize_into(cpu, norm, cpu->wide);
    const int across = cpu->config.width / POOL_COLUMNS;
#pragma omp parallel for schedule(dynamic, 4) num_threads(cpu->config.threads)
    for (int i = 0; i < cpu->batch.sequences * across; i++)
        pool(cpu, rows, i / across, (size_t)(i % across) * POOL_COLUMNS, readout);
    if (readout->tokens)
        memcpy(readout->tokens, rows, sizeof(float) * cpu->rows * cpu->config.width);
}
