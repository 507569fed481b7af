// Hands out the tiles of a product on Hopper, a pair at a time, to clusters of two blocks.
//
// Pairs go across the columns first, and to whichever cluster is free. Those that read the same rows of the input thus
// start together, and find them in L2. With fixed shares the clusters drift apart, and read much of it twice.
#pragma once

#include "kernels/cuda/hopper.cuh"
#include "kernels/cuda/linear.cuh"

namespace fatseq {

constexpr int TILE_ROWS = 128;

// In global memory, and zero at a launch.
struct ProductCounters {
    alignas(128) int pairs_taken;
    alignas(128) int rows_taken;     // by the warps of gemm_norm.cuh
    alignas(128) int rows_normed[1]; // and so on, for each TILE_ROWS rows
};

template <int TILE_COLUMNS> struct TileOrder {
    int across, count, rank;

    DEVICE explicit TileOrder(const Product &product)
        : across(ceil_div(product.outputs, TILE_COLUMNS)), count(across * ceil_div(product.rows, 2 * TILE_ROWS)),
          rank(blockIdx.x % 2) {}
    DEVICE int row(int pair) const { return (pair / across * 2 + rank) * TILE_ROWS; }
    DEVICE int column(int pair) const { return pair % across * TILE_COLUMNS; }

    // Each cluster starts with the pair of its own number.
    static DEVICE int first() { return blockIdx.x / 2; }
    static DEVICE int after(int taken) { return gridDim.x / 2 + taken; }
};

// In shared memory: the pair that the cluster has on each turn. One thread of its first block tells both. It cannot get
// further ahead of any reader than the stages of the pipeline allow, so a slot needs no release.
struct TurnList {
    static constexpr int SLOTS = 16;
    uint64_t told[SLOTS];
    int pairs[SLOTS];

    DEVICE void init() {
        if (threadIdx.x < SLOTS)
            barrier_init(shared_address(&told[threadIdx.x]), 1);
    }

    DEVICE void tell(int turn, int pair) {
        UNROLL for (int rank = 0; rank < 2; rank++)
            send_to(rank, shared_address(&pairs[turn % SLOTS]), pair, shared_address(&told[turn % SLOTS]));
    }

    DEVICE int await(int turn) {
        barrier_wait(shared_address(&told[turn % SLOTS]), turn / SLOTS % 2);
        return pairs[turn % SLOTS];
    }
};

} // namespace fatseq
