// The main loop of the Hopper attention kernel: one warpgroup takes 64 queries through all the keys of a sequence.
#pragma once

#include "kernels/cuda/attention/hopper_layout.cuh"
#include "kernels/cuda/attention/softmax.cuh"
#include "kernels/cuda/wgmma.cuh"

namespace fatseq::attention {

template <class L> class Consumer {
public:
    DEVICE Consumer(const Problem &problem, typename L::Shared &shared, int group)
        : problem(problem), shared(shared), group(group) {}

    DEVICE void run() {
        if (group == L::GROUPS - 1)
            pass_turn();
        for (;; q_ring.advance()) {
            barrier_wait(shared_address(&shared.q_full[q_ring.stage]), q_ring.parity);
            const Item item = shared.items[q_ring.stage];
            const int length = __shfl_sync(ALL_LANES, item.length, 0);
            if (length == 0)
                break;
            const Keys span = problem.keys<L::ROWS, L::SPARSE>(item);
            const int keys = L::SPARSE ? __shfl_sync(ALL_LANES, span.stop - span.first, 0) : length;
            if (L::SPARSE)
                keys_end = span.stop - item.row - threadIdx.x / 32 * 16, reach = span.reach;
            if (L::BIASED)
                biased = span, head = item.head;
            if (__shfl_sync(ALL_LANES, item.row, 0) + 64 * group < length)
                attend(item, keys);
            else
                sit_out(keys);
        }
        if (group == 0)
            await_turn(); // leaves no barrier half reached
    }

private:
    static constexpr int QK_STEPS = ceil_div(L::D, 16), TURN_BARRIERS = 1, VOTE_BARRIERS = 8;

    const Problem &problem;
    typename L::Shared &shared;
    const int group;
    Ring<L::Q_STAGES> q_ring;
    Ring<L::STAGES> ring;

    uint32_t q[4 * QK_STEPS];
    float s[L::PARTS][L::STEP / 2];
    uint32_t p[L::PARTS][L::STEP / 4];
    float o[L::OUTPUTS];
    float sums[4]; // with ONES_IN_PADDING, from the last tile on
    Rows rows;
    int keys_end, reach; // in a band: how far the end of the item's keys is ahead of the warp's first row
    Keys biased;         // with a position bias: those keys, and the item's head
    int head;

    // Buffers

    DEVICE void await_stage() { barrier_wait(shared_address(&shared.full[ring.stage]), ring.parity); }

    DEVICE void release_stage() {
        barrier_arrive(shared_address(&shared.empty[ring.stage]), threadIdx.x % 32 == 0);
        ring.advance();
    }

    // Every thread has read the item, so every thread arrives.
    DEVICE void release_queries() { barrier_arrive(shared_address(&shared.q_empty[q_ring.stage])); }

    // With TURNS the warpgroups issue their products in rotation, so that one's softmax meets another's products.

    DEVICE void await_turn() {
        if (L::TURNS)
            named_sync(TURN_BARRIERS + group, 256);
    }

    DEVICE void pass_turn() {
        if (L::TURNS)
            named_arrive(TURN_BARRIERS + (group + 1) % L::GROUPS, 256);
    }

    // Products

    DEVICE uint32_t query_rows() const { return shared_address(shared.q[q_ring.stage]) + 64 * group * L::ROW_BYTES; }

    DEVICE void load_queries() {
        const int row = threadIdx.x % 128 / 32 * 16 + threadIdx.x % 16, half = threadIdx.x % 32 / 16;
        UNROLL for (int i = 0; i < QK_STEPS; i++) {
            const uint32_t within = swizzled<L::ROW_BYTES>(row * L::ROW_BYTES + i % 4 * 32 + half * 16);
            load_matrices(q + 4 * i, query_rows() + i / 4 * L::Q_PANEL + within);
        }
    }

    DEVICE void issue_scores(int part) {
        const uint64_t queries = tile_descriptor<L::ROW_BYTES>(query_rows());
        const uint64_t keys = tile_descriptor<L::ROW_BYTES>(shared_address(shared.k[ring.stage]));
        UNROLL for (int i = 0; i < QK_STEPS; i++) {
            const uint64_t b = keys + (part * L::STEP * L::ROW_BYTES + i / 4 * L::KV_PANEL + i % 4 * 32) / 16;
            if constexpr (L::Q_IN_REGISTERS)
                wgmma_fp16(s[part], q + 4 * i, b, i > 0);
            else
                wgmma_fp16(s[part], queries + (i / 4 * L::Q_PANEL + i % 4 * 32) / 16, b, i > 0);
        }
    }

    // `keys` of the stage's L::KEYS belong to the sequence.
    DEVICE uint32_t ones_for(int keys) const { return shared_address(shared.ones) + (L::KEYS - keys) * L::ROW_BYTES; }

    template <int N> DEVICE void issue_weighted(float (&to)[N], int part, uint64_t tile) {
        UNROLL for (int i = 0; i < L::STEP / 16; i++) {
            wgmma_bf16_transposed(to, p[part] + 4 * i, tile + (part * L::STEP + 16 * i) * L::ROW_BYTES / 16, true);
        }
    }

    DEVICE void issue_values(int part, int keys = L::KEYS) {
        const uint32_t v = shared_address(shared.v[ring.stage]);
        issue_weighted(o, part, tile_descriptor<L::ROW_BYTES>(v, L::TENSOR_SUM ? ones_for(keys) - v : L::KV_PANEL));
    }

    // Starts the scores of the stage's tile, and the values of the tile before.
    DEVICE void issue_both(int part) {
        pin(p[part]), pin(o);
        wgmma_fence();
        issue_scores(part);
        issue_values(part);
        wgmma_commit();
    }

    DEVICE void await_products(int part) {
        wgmma_wait<0>();
        pin(s[part]), pin(p[part]), pin(o);
    }

    // `keys` is how many the item has from the tile's start on. Keys past its end score 0 and have zero values and
    // zero ones, so the bounded path needs no mask.
    template <Path PATH, bool WHOLE = false> DEVICE void softmax(int part, int keys) {
        const bool masked = !WHOLE && (PATH != Path::BOUNDED || !L::TENSOR_SUM);
        if (L::BIASED) {
            const int key = biased.stop - keys + part * L::STEP, first_row = biased.stop - keys_end;
            add_bias(s[part], problem, head, biased.position(key) - first_row);
        }
        if (L::SPARSE)
            mask_band(s[part], keys_end - keys + part * L::STEP, reach);
        rows.step<PATH, L::PACKED, !L::TENSOR_SUM>(s[part], p[part], o, problem.scale,
                                                   masked ? keys - part * L::STEP : L::STEP);
        pin(p[part]);
    }

    // Goes on from the scores of the first tile. With two parts, each one's softmax runs under the other's products.
    template <Path PATH> DEVICE void sweep(int keys) {
        static_assert(L::PARTS == 1 || PATH != Path::ONLINE, "rescaling cannot overlap a product into the outputs");
        constexpr int LAST = L::PARTS - 1;
        UNROLL for (float &value : o) value = 0;
        pin(o);
        if (L::PARTS == 2)
            softmax<PATH>(0, keys);
        for (; keys > L::KEYS; keys -= L::KEYS) {
            if (L::PARTS == 1)
                softmax<PATH, true>(0, keys);
            await_stage();
            await_turn();
            issue_both(0);
            pass_turn();
            if (L::PARTS == 2) {
                softmax<PATH, true>(LAST, keys);
                await_products(0);
                issue_both(LAST);
                softmax<PATH>(0, keys - L::KEYS);
            }
            await_products(LAST);
            release_stage();
        }
        if (!L::Q_IN_REGISTERS)
            release_queries();
        softmax<PATH>(LAST, keys);
        await_stage();
        if (L::ONES_IN_PADDING) {
            UNROLL for (int i = 0; i < 4; i++) sums[i] = o[L::OUTPUTS - 4 + i];
            pin(sums);
        }
        pin(o);
        wgmma_fence();
        UNROLL for (int part = 0; part < L::PARTS; part++) {
            issue_values(part, keys);
            if (L::ONES_IN_PADDING)
                issue_weighted(sums, part, tile_descriptor<L::ROW_BYTES>(ones_for(keys)));
        }
        wgmma_commit();
        wgmma_wait<0>();
        UNROLL for (int part = 0; part < L::PARTS; part++) pin(p[part]);
        pin(o);
        if (L::ONES_IN_PADDING)
            pin(sums);
        release_stage();
        write_outputs();
    }

    // Items

    DEVICE void attend(const Item &item, int keys) {
        const int first_row = item.row + 64 * group;
        const bool reporter = threadIdx.x % 128 == 0;
        if (threadIdx.x % 32 == 0)
            shared.held[threadIdx.x / 32] = item;
        if (L::Q_IN_REGISTERS) {
            load_queries();
            pin(q);
            release_queries();
        }
        await_stage();
        wgmma_fence();
        UNROLL for (int part = 0; part < L::PARTS; part++) issue_scores(part);
        wgmma_commit();
        wgmma_wait<0>();
        UNROLL for (int part = 0; part < L::PARTS; part++) pin(s[part]);
        release_stage();

        rows = Rows();
        if constexpr (L::ONLINE) {
            if (reporter)
                count_scores(&problem.counters->online_scores, item, first_row, 64);
            sweep<Path::ONLINE>(keys);
        } else if (named_all(VOTE_BARRIERS + group, 128, rows.anchor(s[0], problem.scale) && problem.allow_bounded)) {
            sweep<Path::BOUNDED>(keys);
        } else {
            if (reporter)
                count_scores(&problem.counters->anchored_scores, item, first_row, 64);
            sweep<Path::ANCHORED>(keys);
        }
    }

    DEVICE void write_outputs() {
        __syncwarp();
        const Item item = shared.held[threadIdx.x / 32];
        float total[2];
        UNROLL for (int r = 0; r < 2; r++) {
            total[r] = L::ONES_IN_PADDING ? sums[2 * r]
                       : L::TENSOR_SUM    ? o[L::OUTPUTS - 4 + 2 * r]
                                          : quad_sum(rows.sum[r]);
        }
        const bool good = write_rows<L::D>(problem, item, item.row + threadIdx.x / 32 * 16, o, total);
        if (!L::ONLINE && !good && atomicExch(problem.redo_marks + item.index, 1) == 0)
            problem.redo_list[atomicAdd(&problem.counters->redo_count, 1)] = item.index;
        __syncwarp();
    }

    // Keeps the buffers and the turns moving for an item whose sequence ends before this warpgroup's queries.
    DEVICE void sit_out(int keys) {
        release_queries();
        const int tiles = ceil_div(keys, L::KEYS);
#pragma unroll 1
        for (int t = 0; t <= tiles; t++) {
            await_stage();
            if (t > 0 && t < tiles)
                await_turn(), pass_turn();
            __syncwarp();
            release_stage();
        }
    }
};

} // namespace fatseq::attention
