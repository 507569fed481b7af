// A long sequence as overlapping windows, each of which the model takes as a sequence of its own. A token's row is the
// weighted mean of its rows in the windows that hold it. Every back end follows these definitions.
#pragma once

#include <stdint.h>

#ifdef __CUDACC__
#define RULE static inline __host__ __device__
#else
#define RULE static inline
#endif

enum { MOST_OVERLAPPING = 4 }; // windows that hold one token

// `count` windows of `size` tokens, spread evenly over a sequence's `tokens`. Special tokens count in neither. A
// sequence that is taken whole has one window.
struct windows {
    int32_t tokens, size, count;
    int32_t fade; // a window's weight rises over this many tokens from each edge that has a neighbour
};

// What one sequence of a packed batch is.
struct window {
    struct windows of;
    int32_t index;
    int32_t earlier; // how many windows of the same sequence ran straight before it, in this batch or those before
};

// The first token of a window. For the one after the last, it is the sequence's end.
RULE int32_t window_start(struct windows of, int32_t index) {
    return index == of.count ? of.tokens
           : index           ? (int32_t)((int64_t)(of.tokens - of.size) * index / (of.count - 1))
                             : 0;
}

// How many of a window's first tokens no later window holds. Blending finishes their rows in this window.
RULE int32_t window_finished(struct window window) {
    return window_start(window.of, window.index + 1) - window_start(window.of, window.index);
}

RULE float window_weight(struct windows of, int32_t index, int32_t at) {
    const int32_t rise = index > 0 ? at + 1 : of.fade, fall = index + 1 < of.count ? of.size - at : of.fade;
    const int32_t lower = rise < fall ? rise : fall;
    return (float)(lower < of.fade ? lower : of.fade);
}

// A blended row is the carried row, plus each weight times its row in this order, divided by `total`. Each step is
// rounded to fp32, so the result does not depend on where a batch ended.
struct blend {
    int32_t carried; // a row of what the batch before left, or -1
    int32_t count, rows[MOST_OVERLAPPING];
    float weights[MOST_OVERLAPPING], total;
};

// For token `at` of the window that is the batch's sequence number `sequence`. Rows are those of the batch.
RULE struct blend window_blend(struct window window, int32_t at, const int32_t *offsets, int32_t sequence,
                               int32_t lead) {
    const int32_t token = window_start(window.of, window.index) + at;
    struct blend blend = {-1, 0, {0}, {0}, 0};
    for (int32_t back = window.earlier < MOST_OVERLAPPING ? window.earlier : MOST_OVERLAPPING - 1; back >= 0; back--) {
        const int32_t there = token - window_start(window.of, window.index - back);
        if (there >= window.of.size)
            continue;
        const float weight = window_weight(window.of, window.index - back, there);
        blend.total += weight;
        if (back > sequence) {
            blend.carried = token - window_start(window.of, window.index - sequence);
        } else {
            blend.rows[blend.count] = offsets[sequence - back] + lead + there;
            blend.weights[blend.count++] = weight;
        }
    }
    return blend;
}

#undef RULE
