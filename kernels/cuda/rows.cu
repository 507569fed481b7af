// Embedding, LayerNorm and pooling.
#include "kernels/cuda/rows.cuh"

namespace fatseq {
namespace {

constexpr int WARPS = 8;

__global__ void number_kernel(DeviceBatch batch) {
    const int start = batch.offsets[blockIdx.x], length = batch.offsets[blockIdx.x + 1] - start;
    for (int i = threadIdx.x; i < length; i += blockDim.x)
        batch.positions[start + i] = i, batch.lengths[start + i] = length;
}

__global__ void embed_kernel(DeviceBatch batch, const float4 *table, float scale, float4 *out) {
    const int row = blockIdx.x * WARPS + threadIdx.x / 32, across = batch.width / 4;
    if (row >= batch.rows)
        return;
    const float4 *from = table + batch.tokens[row] * across;
    for (int i = threadIdx.x % 32; i < across; i += 32)
        out[size_t(row) * across + i] = {from[i].x * scale, from[i].y * scale, from[i].z * scale, from[i].w * scale};
}

template <class Combine> DEVICE float across_warp(float x, Combine combine) {
    UNROLL for (int lanes = 16; lanes > 0; lanes /= 2) x = combine(x, __shfl_xor_sync(ALL_LANES, x, lanes));
    return x;
}

DEVICE float warp_sum(float x) {
    return across_warp(x, [](float a, float b) { return a + b; });
}

DEVICE float squares(float4 x) {
    return x.x * x.x + x.y * x.y + x.z * x.z + x.w * x.w;
}

// A warp holds a row in registers, QUADS x 4 values to a lane. Rows are taken last first: the product before this
// pass has just left the last rows in L2, and the one after it starts with the first.
template <int QUADS, Type TYPE>
__global__ void __launch_bounds__(32 * WARPS)
    normalize_kernel(int rows, int width, const float4 *in, DeviceNorm norm, void *out, RowStatistics *statistics) {
    const int row = rows - 1 - int(blockIdx.x * WARPS + threadIdx.x / 32), lane = threadIdx.x % 32, across = width / 4;
    if (row < 0)
        return;
    const size_t first = size_t(row) * across + lane;
    auto each = [&](auto use) {
        UNROLL for (int i = 0; i < QUADS; i++) {
            if (32 * i + lane < across)
                use(i);
        }
    };

    float4 x[QUADS] = {};
    float sum = 0, spread = 0, largest = 0, length = 0;
    each([&](int i) { x[i] = __ldcs(in + first + 32 * i); });
    UNROLL for (float4 quad : x) sum += quad.x + quad.y + quad.z + quad.w;
    const float mean = warp_sum(sum) / float(width);
    each([&](int i) {
        x[i] = {x[i].x - mean, x[i].y - mean, x[i].z - mean, x[i].w - mean};
        spread += squares(x[i]);
    });
    const float by = rsqrtf(warp_sum(spread) / float(width) + norm.epsilon);
    each([&](int i) {
        const float4 w = __ldg(reinterpret_cast<const float4 *>(norm.weight) + 32 * i + lane);
        const float4 b = __ldg(reinterpret_cast<const float4 *>(norm.bias) + 32 * i + lane);
        x[i] = {x[i].x * by * w.x + b.x, x[i].y * by * w.y + b.y, x[i].z * by * w.z + b.z, x[i].w * by * w.w + b.w};
        if (TYPE == Type::FP32) {
            static_cast<float4 *>(out)[first + 32 * i] = x[i];
        } else if (TYPE == Type::FP16) {
            static_cast<uint2 *>(out)[first + 32 * i] = {pack_fp16(x[i].x, x[i].y), pack_fp16(x[i].z, x[i].w)};
        } else {
            largest = fmaxf(fmaxf(largest, fmaxf(fabsf(x[i].x), fabsf(x[i].y))), fmaxf(fabsf(x[i].z), fabsf(x[i].w)));
            length += squares(x[i]);
        }
    });

    if (TYPE == Type::FP8) {
        const RowStatistics mine = {across_warp(largest, [](float a, float b) { return fmaxf(a, b); }),
                                    sqrtf(warp_sum(length))};
        const float f = 1 / RowScale{1 / FP8_LARGEST}.of(mine);
        if (lane == 0)
            statistics[row] = mine;
        each([&](int i) {
            static_cast<ushort2 *>(out)[first + 32 * i] = {pack_fp8({x[i].x * f, x[i].y * f}),
                                                           pack_fp8({x[i].z * f, x[i].w * f})};
        });
    }
}

template <Type TYPE> auto normalize_kernel_for(int width) {
    return width <= 512    ? normalize_kernel<4, TYPE>
           : width <= 640  ? normalize_kernel<5, TYPE>
           : width <= 1280 ? normalize_kernel<10, TYPE>
           : width <= 2560 ? normalize_kernel<20, TYPE>
                           : normalize_kernel<WIDEST_ROW / 128, TYPE>;
}

// Unlike fmaxf, this passes a NaN on.
DEVICE float strict_max(float a, float b) {
    return a > b || a != a ? a : b;
}

// A block takes 16 columns of one sequence, in 32 interleaved runs of rows that it then combines in order.
__global__ void pool_kernel(DeviceBatch batch, const float *in, float *out) {
    __shared__ float sums[32][16], tops[32][16];
    const int start = batch.offsets[blockIdx.x], stop = batch.offsets[blockIdx.x + 1] - batch.trail;
    const int column = blockIdx.y * 16 + threadIdx.x;
    float sum = 0, top = -INFINITY;
#pragma unroll 8
    for (int row = start + batch.lead + threadIdx.y; row < stop; row += 32) {
        const float x = in[size_t(row) * batch.width + column];
        sum += x, top = strict_max(top, x);
    }
    sums[threadIdx.y][threadIdx.x] = sum, tops[threadIdx.y][threadIdx.x] = top;
    __syncthreads();
    if (threadIdx.y > 0)
        return;
    for (int run = 1; run < 32; run++)
        sum += sums[run][threadIdx.x], top = strict_max(top, tops[run][threadIdx.x]);
    const size_t each = size_t(batch.sequences) * batch.width;
    out += size_t(blockIdx.x) * batch.width + column;
    out[POOL_MEAN * each] = sum / float(stop - start - batch.lead);
    out[POOL_CLS * each] = in[size_t(start) * batch.width + column];
    out[POOL_MAX * each] = top;
}

} // namespace

cudaError_t number_rows(const DeviceBatch &batch, cudaStream_t stream) {
    number_kernel<<<batch.sequences, 256, 0, stream>>>(batch);
    return cudaGetLastError();
}

cudaError_t embed_rows(const DeviceBatch &batch, const float *table, float scale, float *out, cudaStream_t stream) {
    embed_kernel<<<ceil_div(batch.rows, WARPS), 32 * WARPS, 0, stream>>>(batch, reinterpret_cast<const float4 *>(table),
                                                                         scale, reinterpret_cast<float4 *>(out));
    return cudaGetLastError();
}

cudaError_t normalize_rows(const DeviceBatch &batch, const float *in, const DeviceNorm &norm, Type type, void *out,
                           RowStatistics *statistics, cudaStream_t stream) {
    const auto kernel = type == Type::FP32   ? normalize_kernel_for<Type::FP32>(batch.width)
                        : type == Type::FP16 ? normalize_kernel_for<Type::FP16>(batch.width)
                                             : normalize_kernel_for<Type::FP8>(batch.width);
    kernel<<<ceil_div(batch.rows, WARPS), 32 * WARPS, 0, stream>>>(
        batch.rows, batch.width, reinterpret_cast<const float4 *>(in), norm, out, statistics);
    return cudaGetLastError();
}

cudaError_t pool_rows(const DeviceBatch &batch, const float *in, float *out, cudaStream_t stream) {
    pool_kernel<<<dim3(batch.sequences, batch.width / 16), dim3(16, 32), 0, stream>>>(batch, in, out);
    return cudaGetLastError();
}

} // namespace fatseq
