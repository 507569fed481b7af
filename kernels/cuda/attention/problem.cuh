// What the attention kernels are given, and how it divides into work items.
#pragma once

#include <cuda_runtime.h>

#include "kernels/cuda/attention/fatseq_attention.h"
#include "kernels/cuda/ptx.cuh"

namespace fatseq::attention {

// docs/attention.md describes each.
enum class Softmax { AUTO, AUTO_UNPACKED, ANCHORED, ANCHORED_UNPACKED, ONLINE, CLASSIC, FLASH_T };

// A sequence has one of these for each tile of its queries, all alike. The longest sequence comes first.
struct alignas(16) PlanEntry {
    int start, length; // in tokens
    int first, tiles;  // which entries are this sequence's
};

// One tile of queries of one head. Items that share keys have consecutive indices, so they meet in L2.
struct Item {
    int start, length, head, row, index;
};

// Zero between launches, apart from the tallies.
struct Counters {
    unsigned taken, finished, redo_count;
    unsigned long long anchored_scores, online_scores;
};

struct Problem {
    fatseq_attention_tensor q, k, v, out;
    float scale; // turns a dot product into log2 units
    bool allow_bounded;
    int heads, items, multiprocessors;
    const PlanEntry *plan;
    Counters *counters;
    int *redo_list, *redo_marks; // items whose fast path failed; the marks are zero between launches

    template <int ROWS> DEVICE Item item(int index) const {
        const PlanEntry entry = plan[index / heads];
        const int within = index - entry.first * heads;
        return {entry.start, entry.length, within / entry.tiles, within % entry.tiles * ROWS, index};
    }
};

template <class T> DEVICE T *row_of(const fatseq_attention_tensor &tensor, int token, int head) {
    return static_cast<T *>(tensor.data) + token * tensor.token_stride + head * tensor.head_stride;
}

struct Kernel {
    int rows = 0; // queries in an item
    cudaError_t (*launch)(const Problem &, cudaStream_t) = nullptr;
};

// Each gives a kernel with no `launch` for a head size or a softmax that it lacks.
Kernel hopper_kernel(int head_size, Softmax);
Kernel mma_kernel(int head_size, Softmax);

} // namespace fatseq::attention
