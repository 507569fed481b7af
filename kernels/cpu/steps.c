// The CPU's passes over rows: embedding, norms, blending and pooling.
#include <math.h>
#include <string.h>

#include "kernels/cpu/state.h"

void cpu_embed(struct backend *backend, const struct backend_embedding *embedding, const float *scales) {
    struct cpu_backend *cpu = cpu_of(backend);
    if (!cpu_may_go_on(cpu))
        return;
    const size_t width = cpu->config.layer.width;
    const struct backend_norm *norm = &embedding->norm;
#pragma omp parallel for schedule(dynamic) num_threads(cpu->config.threads)
    for (int sequence = 0; sequence < cpu->batch.sequences; sequence++) {
        const int start = cpu->batch.offsets[sequence];
        for (int row = start; row < cpu->batch.offsets[sequence + 1]; row++) {
            const int32_t token = cpu->batch.tokens[row];
            float *out = cpu->stream + row * width;
            for (size_t i = 0; i < width; i++)
                out[i] =
                    token == embedding->dropped_token ? 0 : embedding->tokens[token * width + i] * scales[sequence];
            for (size_t i = 0; embedding->positions && i < width; i++)
                out[i] += embedding->positions[(row - start) * width + i];
            if (norm->weight)
                cpu_norm_row(cpu, norm, out, (int)width, out);
        }
    }
}

static void normalize_into(struct cpu_backend *cpu, const struct backend_norm *norm, float *out) {
    const int width = cpu->config.layer.width;
#pragma omp parallel for num_threads(cpu->config.threads)
    for (int row = 0; row < cpu->rows; row++) {
        const size_t at = (size_t)row * width;
        cpu_norm_row(cpu, norm, cpu->stream + at, width, out + at);
    }
}

void cpu_normalize(struct backend *backend, const struct backend_norm *norm) {
    struct cpu_backend *cpu = cpu_of(backend);
    if (cpu_may_go_on(cpu))
        normalize_into(cpu, norm, cpu->narrow);
}

// A row that a later window will finish is left as it is, except in the batch's last window, whose sums are carried.
static void blend_row(const struct cpu_backend *cpu, const float *in, int sequence, int row,
                      const struct readout *readout) {
    const struct packed_batch *batch = &cpu->batch;
    const struct window window = batch->windows[sequence];
    const size_t width = cpu->config.layer.width;
    const int at = row - batch->offsets[sequence] - batch->lead, finished = window_finished(window);
    float *out = cpu->wide + row * width;
    if (window.of.count == 1 || at < 0 || at >= window.of.size) {
        memmove(out, in + row * width, sizeof(float) * width);
        return;
    }
    if (at >= finished && sequence + 1 < batch->sequences)
        return;
    const struct blend blend = window_blend(window, at, batch->offsets, sequence, batch->lead);
    for (size_t i = 0; i < width; i++) {
        float sum = blend.carried < 0 ? 0 : readout->carried[blend.carried * width + i];
        for (int term = 0; term < blend.count; term++)
            sum += blend.weights[term] * in[blend.rows[term] * width + i];
        if (at < finished)
            out[i] = sum / blend.total;
        else
            readout->carry[(at - finished) * width + i] = sum;
    }
}

// Writes to `wide`, which may be `in`: no window reads the rows that another one finishes.
static void blend_windows(const struct cpu_backend *cpu, const float *in, const struct readout *readout) {
#pragma omp parallel num_threads(cpu->config.threads)
    for (int sequence = 0; sequence < cpu->batch.sequences; sequence++) {
#pragma omp for nowait
        for (int row = cpu->batch.offsets[sequence]; row < cpu->batch.offsets[sequence + 1]; row++)
            blend_row(cpu, in, sequence, row, readout);
    }
}

enum { POOL_COLUMNS = 16 };

// Pools POOL_COLUMNS columns of one sequence.
static void pool(const struct cpu_backend *cpu, const float *rows, int sequence, size_t column,
                 const struct readout *readout) {
    const size_t width = cpu->config.layer.width;
    const int start = cpu->batch.offsets[sequence], first = start + cpu->batch.lead;
    const int stop = cpu->batch.windows ? first + window_finished(cpu->batch.windows[sequence])
                                        : cpu->batch.offsets[sequence + 1] - cpu->batch.trail;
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
    if (cpu->batch.windows)
        memcpy(readout->sums + sequence * width + column, sum, sizeof sum);
}

void cpu_emit(struct backend *backend, const struct backend_norm *norm, const struct readout *readout) {
    struct cpu_backend *cpu = cpu_of(backend);
    if (!cpu_may_go_on(cpu))
        return;
    const float *rows = norm ? cpu->wide : cpu->stream;
    if (norm)
        normalize_into(cpu, norm, cpu->wide);
    if (cpu->batch.windows) {
        blend_windows(cpu, rows, readout);
        rows = cpu->wide;
    }
    const int across = cpu->config.layer.width / POOL_COLUMNS;
#pragma omp parallel for schedule(dynamic, 4) num_threads(cpu->config.threads)
    for (int i = 0; i < cpu->batch.sequences * across; i++)
        pool(cpu, rows, i / across, (size_t)(i % across) * POOL_COLUMNS, readout);

    const struct row_range all = {0, cpu->rows}, *kept = cpu->batch.kept ? cpu->batch.kept : &all;
    const size_t width = cpu->config.layer.width;
    float *to = readout->tokens;
    for (int i = 0; to && i < (cpu->batch.kept ? cpu->batch.kept_ranges : 1); to += kept[i++].count * width)
        memcpy(to, rows + kept[i].first * width, sizeof(float) * kept[i].count * width);
}
