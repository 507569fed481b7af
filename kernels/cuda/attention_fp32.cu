// Attention in plain fp32, with an online softmax. A thread takes one query of one head through its sequence's keys,
// which its neighbours read at the same time, so they come from the cache.
#include "kernels/cuda/rows.cuh"

namespace fatseq {
namespace {

constexpr int THREADS = 128, KEYS = 4;

// LANES threads share a query, each with SHARE of its elements.
template <int SHARE, int LANES>
__global__ void __launch_bounds__(THREADS) attend_kernel(DeviceBatch batch, const float *qkv, float *out) {
    constexpr int QUADS = SHARE / 4;
    const int row = (blockIdx.x * THREADS + threadIdx.x) / LANES;
    if (row >= batch.rows)
        return;
    const int column = (blockIdx.y * LANES + threadIdx.x % LANES) * SHARE, length = batch.lengths[row];
    const int start = row - batch.positions[row];
    auto part = [&](int token, int which) {
        return reinterpret_cast<const float4 *>(qkv + (3 * size_t(token) + which) * batch.width + column);
    };

    float4 q[QUADS], o[QUADS] = {};
    UNROLL for (int i = 0; i < QUADS; i++) q[i] = part(row, 0)[i];
    float top = -INFINITY, sum = 0;
    for (int key = 0; key < length; key += KEYS) {
        float s[KEYS] = {};
        const float old_top = top;
        UNROLL for (int j = 0; j < KEYS; j++) {
            const float4 *k = part(start + min(key + j, length - 1), 1);
            UNROLL for (int i = 0; i < QUADS; i++) {
                const float4 x = __ldg(k + i);
                s[j] += q[i].x * x.x + q[i].y * x.y + q[i].z * x.z + q[i].w * x.w;
            }
            if (LANES == 2)
                s[j] += __shfl_xor_sync(3u << (threadIdx.x % 32 / 2 * 2), s[j], 1);
            top = fmaxf(top, s[j]);
        }
        if (top > old_top) {
            const float shrink = exp2f(old_top - top);
            sum *= shrink;
            UNROLL for (float4 &x : o) x = {x.x * shrink, x.y * shrink, x.z * shrink, x.w * shrink};
        }
        UNROLL for (int j = 0; j < KEYS; j++) {
            const float4 *v = part(start + min(key + j, length - 1), 2);
            const float p = key + j < length ? exp2f(s[j] - top) : 0;
            sum += p;
            UNROLL for (int i = 0; i < QUADS; i++) {
                const float4 x = __ldg(v + i);
                o[i] = {o[i].x + p * x.x, o[i].y + p * x.y, o[i].z + p * x.z, o[i].w + p * x.w};
            }
        }
    }
    auto *to = reinterpret_cast<float4 *>(out + size_t(row) * batch.width + column);
    UNROLL for (int i = 0; i < QUADS; i++) to[i] = {o[i].x / sum, o[i].y / sum, o[i].z / sum, o[i].w / sum};
}

} // namespace

cudaError_t attend_fp32(const DeviceBatch &batch, int heads, const float *qkv, float *out, cudaStream_t stream) {
    const int size = batch.width / heads, lanes = size == 128 ? 2 : 1;
    const auto kernel = size == 16   ? attend_kernel<16, 1>
                        : size == 24 ? attend_kernel<24, 1>
                        : size == 32 ? attend_kernel<32, 1>
                        : size == 48 ? attend_kernel<48, 1>
                        : size == 64 ? attend_kernel<64, 1>
                                     : attend_kernel<64, 2>;
    kernel<<<dim3(ceil_div(batch.rows, THREADS / lanes), heads), THREADS, 0, stream>>>(batch, qkv, out);
    return cudaGetLastError();
}

} // namespace fatseq
