// The passes over a batch that are not matrix products. Each queues its work on `stream`.
#pragma once

#include "kernels/cuda/linear.cuh"

namespace fatseq {

// The batch, in GPU memory.
struct DeviceBatch {
    int sequences, rows, width, lead, trail;
    const int *offsets, *tokens;
    int *positions, *lengths; // for each row: its place in its sequence, and that sequence's length
};

struct DeviceNorm {
    const float *weight, *bias;
    float epsilon;
};

constexpr int WIDEST_ROW = 5120;

cudaError_t number_rows(const DeviceBatch &, cudaStream_t);

cudaError_t embed_rows(const DeviceBatch &, const float *table, float scale, float *out, cudaStream_t);

// FP8 rows are scaled to fill the type's range, and their statistics are written too.
cudaError_t normalize_rows(const DeviceBatch &, const float *in, const DeviceNorm &, Type, void *out, RowStatistics *,
                           cudaStream_t);

// out is [POOL_COUNT][sequences][width].
cudaError_t pool_rows(const DeviceBatch &, const float *in, float *out, cudaStream_t);

// Plain fp32 attention, from [rows][3][width] to [rows][width].
cudaError_t attend_fp32(const DeviceBatch &, int heads, const float *qkv, float *out, cudaStream_t);

} // namespace fatseq
