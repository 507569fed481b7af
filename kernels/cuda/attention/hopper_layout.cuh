// How a block of the Hopper attention kernel divides its registers and shared memory.
#pragma once

#include <algorithm>

#include "kernels/cuda/attention/problem.cuh"
#include "kernels/cuda/hopper.cuh"

namespace fatseq::attention {

// `Shape` is a row of the table in tiles.cuh.
template <class Shape> struct HopperLayout : Shape {
    using Shape::D, Shape::GROUPS, Shape::STEP, Shape::PARTS;

    static constexpr int ROWS = 64 * GROUPS, THREADS = 128 * (GROUPS + 1), KEYS = STEP * PARTS;
    static constexpr int CONSUMER_REGISTERS = GROUPS == 2 ? 240 : GROUPS == 3 ? 160 : 112;
    static constexpr int PRODUCER_REGISTERS = GROUPS == 2 ? 24 : 32;

    // Tiles are stored as panels of up to 64 columns. The copy engine pads 24 and 48 with zeros.
    static constexpr int PANEL_COLUMNS = D <= 16 ? 16 : D <= 32 ? 32 : 64, PANELS = ceil_div(D, PANEL_COLUMNS);
    static constexpr int ROW_BYTES = 2 * PANEL_COLUMNS;
    static constexpr int Q_PANEL = ROWS * ROW_BYTES, Q_BYTES = PANELS * Q_PANEL;
    static constexpr int KV_PANEL = KEYS * ROW_BYTES, KV_BYTES = PANELS * KV_PANEL;

    // With TENSOR_SUM, V gets a second panel, of ones, and the product's last 8 columns are the row sums. KEYS rows
    // of ones are followed by as many of zeros, so sliding the panel down leaves out the keys past a sequence's end.
    static_assert(!Shape::TENSOR_SUM || PANELS == 1);
    static constexpr int ONES_BYTES = Shape::TENSOR_SUM ? 2 * KV_PANEL : 0;

    // Where V's panel has room, its padding holds ones too, which makes the product narrower. Those cannot slide, so
    // the last tile's sums are a product of their own.
    static constexpr bool ONES_IN_PADDING = Shape::TENSOR_SUM && D < PANEL_COLUMNS;
    static constexpr int V_COLUMNS = ONES_IN_PADDING ? D : PANEL_COLUMNS, V_BYTES = PANELS * KEYS * 2 * V_COLUMNS;
    static constexpr int OUTPUTS = (PANELS * V_COLUMNS + (Shape::TENSOR_SUM ? 8 : 0)) / 2;

    static constexpr int Q_STAGES = Shape::Q_IN_REGISTERS ? 1 : 2;
    static constexpr int STAGES = std::min(8, (226 * 1024 - Q_STAGES * Q_BYTES - ONES_BYTES) / (2 * KV_BYTES));
    static_assert(STAGES >= 2);

    // Stage t of an item holds the keys of tile t and the values of tile t - 1, which are used together.
    struct alignas(1024) Shared {
        char q[Q_STAGES][Q_BYTES];
        char k[STAGES][KV_BYTES], v[STAGES][KV_BYTES];
        char ones[ONES_BYTES + 16];
        uint64_t q_full[Q_STAGES], q_empty[Q_STAGES], full[STAGES], empty[STAGES];
        Item items[Q_STAGES];  // a length of 0 ends the work
        Item held[4 * GROUPS]; // each warp's current item, kept here to spare registers
    };
};

// A tensor map cannot know where each sequence ends, so the maps have two more dimensions than the tensors:
//
//     (column, x, head, y, z)  is at token  x + y - z        x < RAGGED
//
// With x = RAGGED - length + row, y = start + length and z = RAGGED, that is token start + row, and x is out of bounds
// exactly when the row is past the sequence's end. Those rows arrive as zeros, and a neighbour is never read. Strides
// cannot be negative, so z's is 2^34 less a token's, and z 2^34 wraps around to zero.
constexpr int RAGGED = 1 << 30;

struct HopperMaps {
    CUtensorMap q, k, v;
};

} // namespace fatseq::attention
