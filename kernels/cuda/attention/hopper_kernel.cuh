// The Hopper attention kernel: a persistent block on each multiprocessor, in which one thread fetches items and their
// tiles for the warpgroups of hopper_consumer.cuh.
#pragma once

#include "kernels/cuda/attention/hopper_consumer.cuh"
#include "kernels/cuda/check.cuh"
#include "kernels/cuda/tensor_map.cuh"

namespace fatseq::attention {

template <class L>
DEVICE void load_tile(char *to, int panel_bytes, const CUtensorMap &map, uint32_t barrier, const Item &item, int row) {
    UNROLL for (int panel = 0; panel < L::PANELS; panel++) {
        tma_load(shared_address(to) + panel * panel_bytes, &map, barrier, panel * L::PANEL_COLUMNS,
                 RAGGED - item.length + row, item.head, item.start + item.length, RAGGED);
    }
}

// Takes `count` items from a queue that all blocks share: the plan's, or those on the redo list.
template <class L>
DEVICE void produce(const HopperMaps &maps, const Problem &problem, typename L::Shared &shared, int count, bool redo) {
    Ring<L::Q_STAGES> q_ring;
    Ring<L::STAGES> ring;
    for (int next = blockIdx.x;; next = gridDim.x + atomicAdd(&problem.counters->taken, 1), q_ring.advance()) {
        Item item = {};
        if (next < count)
            item = problem.item<L::ROWS>(redo ? problem.redo_list[next] : next);
        const uint32_t q_full = shared_address(&shared.q_full[q_ring.stage]);
        barrier_wait(shared_address(&shared.q_empty[q_ring.stage]), q_ring.parity ^ 1);
        shared.items[q_ring.stage] = item;
        if (next >= count) {
            barrier_arrive(q_full);
            return;
        }
        if (redo)
            problem.redo_marks[item.index] = 0;
        barrier_expect(q_full, L::Q_BYTES);
        load_tile<L>(shared.q[q_ring.stage], L::Q_PANEL, maps.q, q_full, item, item.row);

        const Keys keys = problem.keys<L::ROWS, L::SPARSE>(item);
        item.length = keys.end;
#pragma unroll 1
        for (int key = keys.first; key < keys.stop + L::KEYS; key += L::KEYS, ring.advance()) {
            const uint32_t full = shared_address(&shared.full[ring.stage]);
            const bool has_keys = key < keys.stop, has_values = key != keys.first;
            barrier_wait(shared_address(&shared.empty[ring.stage]), ring.parity ^ 1);
            barrier_expect(full, has_keys * L::KV_BYTES + has_values * L::V_BYTES);
            if (has_keys)
                load_tile<L>(shared.k[ring.stage], L::KV_PANEL, maps.k, full, item, keys.position(key));
            if (has_values)
                load_tile<L>(shared.v[ring.stage], L::KV_PANEL, maps.v, full, item, keys.position(key - L::KEYS));
        }
    }
}

template <class L>
__global__ void __launch_bounds__(L::THREADS, 1)
    hopper_attention(const __grid_constant__ HopperMaps maps, const __grid_constant__ Problem problem, bool redo) {
    extern __shared__ __align__(1024) char memory[];
    auto &shared = *reinterpret_cast<typename L::Shared *>(memory);
    const int count = redo ? problem.counters->redo_count : problem.items;
    if (count == 0)
        return;

    const auto fill = [](char *first, int bytes, uint32_t pair) {
        for (int i = threadIdx.x; i < bytes / 16; i += L::THREADS)
            reinterpret_cast<uint4 *>(first)[i] = {pair, pair, pair, pair};
    };
    constexpr uint32_t ONES = 0x3f803f80;
    fill(shared.v[0], L::ONES_IN_PADDING ? sizeof shared.v : 0, ONES);
    fill(shared.ones, L::ONES_BYTES / 2, ONES);
    fill(shared.ones + L::ONES_BYTES / 2, L::ONES_BYTES / 2, 0);
    if (threadIdx.x < L::Q_STAGES) {
        barrier_init(shared_address(&shared.q_full[threadIdx.x]), 1);
        barrier_init(shared_address(&shared.q_empty[threadIdx.x]), 128 * L::GROUPS);
    }
    if (threadIdx.x < L::STAGES) {
        barrier_init(shared_address(&shared.full[threadIdx.x]), 1);
        barrier_init(shared_address(&shared.empty[threadIdx.x]), 4 * L::GROUPS);
    }
    fence_async();
    __syncthreads();

    const int group = __shfl_sync(ALL_LANES, threadIdx.x / 128, 0);
    if (group == L::GROUPS) {
        give_up_registers<L::PRODUCER_REGISTERS>();
        if (threadIdx.x % 128 == 0) {
            produce<L>(maps, problem, shared, count, redo);
            __threadfence();
            if (atomicInc(&problem.counters->finished, gridDim.x - 1) == gridDim.x - 1) { // the last block tidies up
                problem.counters->taken = 0;
                if (redo)
                    problem.counters->redo_count = 0;
            }
        }
    } else {
        claim_registers<L::CONSUMER_REGISTERS>();
        Consumer<L>(problem, shared, group).run();
    }
}

// See RAGGED.
template <class L>
cudaError_t make_ragged_map(CUtensorMap *map, const fatseq_attention_tensor &tensor, int heads, int box_rows,
                            int box_columns = L::PANEL_COLUMNS) {
    const cuuint64_t token = 2 * tensor.token_stride, head = 2 * tensor.head_stride;
    const cuuint64_t sizes[] = {L::D, RAGGED, cuuint64_t(heads), RAGGED + 1, RAGGED + 1};
    const cuuint64_t strides[] = {token, head, token, (cuuint64_t(1) << 34) - token};
    const cuuint32_t box[] = {cuuint32_t(box_columns), cuuint32_t(box_rows), 1, 1, 1};
    return make_tensor_map(map, tensor.data, 2, 5, sizes, strides, box);
}

template <class Shape> cudaError_t launch_hopper_pass(const Problem &problem, cudaStream_t stream, bool redo) {
    using L = HopperLayout<Shape>;
    HopperMaps maps;
    CUDA_TRY(make_ragged_map<L>(&maps.q, problem.q, problem.heads, L::ROWS));
    CUDA_TRY(make_ragged_map<L>(&maps.k, problem.k, problem.heads, L::KEYS));
    CUDA_TRY(make_ragged_map<L>(&maps.v, problem.v, problem.heads, L::KEYS, L::V_COLUMNS));
    constexpr int BYTES = sizeof(typename L::Shared);
    CUDA_TRY(cudaFuncSetAttribute(hopper_attention<L>, cudaFuncAttributeMaxDynamicSharedMemorySize, BYTES));
    const int blocks = std::min(problem.items, problem.multiprocessors);
    hopper_attention<L><<<blocks, L::THREADS, BYTES, stream>>>(maps, problem, redo);
    return cudaGetLastError();
}

// A shape's fallback: the same items, on the online path.
template <class Shape> struct OnlineOf : Shape {
    static constexpr bool ONLINE = true;
    static constexpr int STEP = Shape::D > 32 ? 64 : 128, PARTS = 1, PACKED = 0;
    static constexpr bool TURNS = true, Q_IN_REGISTERS = Shape::D <= 32;
};

// A fast shape runs all items, and then its fallback runs those that failed, which is usually none.
template <class Shape, class Fallback = OnlineOf<Shape>>
cudaError_t launch_hopper(const Problem &problem, cudaStream_t stream) {
    CUDA_TRY(launch_hopper_pass<Shape>(problem, stream, false));
    return Shape::ONLINE ? cudaSuccess : launch_hopper_pass<Fallback>(problem, stream, true);
}

} // namespace fatseq::attention
