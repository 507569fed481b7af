// LayerNorm inside a product on Hopper. Warps that would be idle make the input's rows just ahead of the tiles that
// read them, so the norm's traffic runs under the products, and its result is still in L2 when it is needed.
#pragma once

#include <cuda/atomic>

#include "kernels/cuda/gemm/queue.cuh"
#include "kernels/cuda/warp_row.cuh"

namespace fatseq {

constexpr int WIDEST_FUSED_NORM = 1280; // a row has to fit a warp's registers

using Counter = cuda::atomic_ref<int, cuda::thread_scope_device>;

// In shared memory, since waiting for rows empties L1.
struct NormWeights {
    alignas(16) float weight[WIDEST_FUSED_NORM], bias[WIDEST_FUSED_NORM];

    DEVICE void load(const DeviceNorm &norm, int width) {
        for (int i = threadIdx.x; i < width; i += blockDim.x)
            weight[i] = norm.weight[i], bias[i] = norm.bias[i];
    }
};

// Rows are taken in order by warps that are running, and a warp waits only while no tile has asked for its rows. So
// this cannot deadlock, even if some blocks of the grid have not started.
template <class Order>
DEVICE void make_rows(const Product &product, const NormWeights &weights, const Order &order,
                      ProductCounters &counters) {
    constexpr int ROWS_AT_ONCE = 2, LEAD = 1536;
    static_assert(TILE_ROWS % ROWS_AT_ONCE == 0 && LEAD >= 2 * TILE_ROWS);
    const bool speaker = threadIdx.x % 32 == 0;
    const DeviceNorm norm = {weights.weight, weights.bias, product.norm.epsilon, product.norm.centred};
    for (;;) {
        int first = 0;
        if (speaker) {
            first = atomicAdd(&counters.rows_taken, ROWS_AT_ONCE);
            while (first < product.rows &&
                   first >
                       order.row(order.after(Counter(counters.pairs_taken).load(cuda::memory_order_relaxed))) + LEAD)
                __nanosleep(1000);
        }
        first = __shfl_sync(ALL_LANES, first, 0);
        const int stop = min(first + ROWS_AT_ONCE, product.rows);
        if (first >= stop)
            return;
#pragma unroll 1
        for (int row = first; row < stop; row++) {
            const size_t start = size_t(row) * (product.inputs / 4);
            const float4 *in = reinterpret_cast<const float4 *>(product.unnormed) + start;
            uint2 *out = static_cast<uint2 *>(product.input) + start;
            WarpRow<WIDEST_FUSED_NORM / 128, true>{product.inputs}.normalize(
                norm, [&](int at) { return __ldcs(in + at); },
                [&](int at, float4 x) { store_quad<Type::FP16>(out, at, x); });
        }
        fence_async_global();
        __syncwarp();
        if (speaker)
            Counter(counters.rows_normed[first / TILE_ROWS]).fetch_add(stop - first, cuda::memory_order_release);
    }
}

// Returns once the copy engine may read the tile of rows that starts at `row`.
DEVICE void await_rows(const Product &product, int row, ProductCounters &counters) {
    const int needed = min(TILE_ROWS, product.rows - row);
    while (needed > 0 && Counter(counters.rows_normed[row / TILE_ROWS]).load(cuda::memory_order_acquire) < needed) {
    }
    fence_async_global();
}

} // namespace fatseq
