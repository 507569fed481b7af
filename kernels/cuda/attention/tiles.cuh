// The tile shapes of the attention kernels, by GPU and head size.
#pragma once

#include "kernels/cuda/attention/problem.cuh"

namespace fatseq::attention {

// GROUPS warpgroups take 64 queries each, through keys that come PARTS x STEP at a time. PACKED of every 16 pairs of
// scores go through packed_exp2. hopper_consumer.cuh explains PARTS and TURNS.
template <int D_, int GROUPS_, int STEP_, int PARTS_, int PACKED_, bool TURNS_, bool Q_IN_REGISTERS_>
struct HopperShape {
    static constexpr int D = D_, GROUPS = GROUPS_, STEP = STEP_, PARTS = PARTS_, PACKED = PACKED_;
    static constexpr bool TURNS = TURNS_, Q_IN_REGISTERS = Q_IN_REGISTERS_, TENSOR_SUM = D <= 64, ONLINE = false,
                          SPARSE = false, BIASED = false;
};

// WARPS warps take STRIPS x 16 queries each, through STEP keys at a time. BLOCKS share a multiprocessor.
template <int D_, int WARPS_, int STRIPS_, int STEP_, int PACKED_, int BLOCKS_> struct MmaShape {
    static constexpr int D = D_, WARPS = WARPS_, STRIPS = STRIPS_, STEP = STEP_, PACKED = PACKED_, BLOCKS = BLOCKS_;
    static constexpr bool TENSOR_SUM = D <= 64, ONLINE = false, SPARSE = false, BIASED = false, TURING = false;
};

template <int D, int WARPS, int STRIPS, int STEP, int BLOCKS>
struct TuringShape : MmaShape<D, WARPS, STRIPS, STEP, 0, BLOCKS> {
    static constexpr bool ONLINE = true, TURING = true;
};

// The same tiles, for queries that see only some of the keys; see `Keys`.
template <class Shape> struct SparseOf : Shape { static constexpr bool SPARSE = true; };

// The same again, with a position bias. No protein T5 has small heads, so those get only the online path.
template <class Shape> struct BiasedOf : SparseOf<Shape> {
    static constexpr bool BIASED = true, ONLINE = Shape::ONLINE || Shape::D < 64;
};

template <class Hopper_, class Mma_> struct Tiles {
    using Hopper = Hopper_;
    using Mma = Mma_;
};

// Calls `use` with the tiles for a head size, or returns an empty result.
template <class Use> auto with_tiles(int head_size, Use use) {
    // clang-format off
    switch (head_size) {
    //                                      D  groups step parts packed turns  Q in registers
    //                                                                                      D  warps strips step packed blocks
    case 16:  return use(Tiles<HopperShape< 16, 3,  64, 2, 9, false, false>, MmaShape< 16, 4, 2, 64, 8, 3>>());
    case 24:  return use(Tiles<HopperShape< 24, 3,  64, 2, 7, false, true >, MmaShape< 24, 4, 2, 64, 4, 3>>());
    case 32:  return use(Tiles<HopperShape< 32, 3,  64, 2, 8, false, true >, MmaShape< 32, 4, 2, 64, 4, 3>>());
    case 48:  return use(Tiles<HopperShape< 48, 4,  64, 1, 7, false, false>, MmaShape< 48, 4, 2, 64, 0, 2>>());
    case 64:  return use(Tiles<HopperShape< 64, 4,  64, 1, 6, false, false>, MmaShape< 64, 4, 2, 64, 0, 2>>());
    case 128: return use(Tiles<HopperShape<128, 3,  64, 1, 0, true,  false>, MmaShape<128, 4, 2, 32, 0, 2>>());
    default:  return Kernel();
    }
    // clang-format on
}

// Turing has 64 KiB of shared memory on a multiprocessor, and holds the next tile in registers.
template <class Use> auto with_turing_tiles(int head_size, Use use) {
    // clang-format off
    switch (head_size) {
    //                                D  warps strips step blocks
    case 16:  return use(TuringShape< 16, 4, 2, 64, 2>());
    case 24:  return use(TuringShape< 24, 4, 2, 64, 2>());
    case 32:  return use(TuringShape< 32, 4, 2, 64, 2>());
    case 48:  return use(TuringShape< 48, 4, 2, 64, 2>());
    case 64:  return use(TuringShape< 64, 4, 2, 32, 2>());
    case 128: return use(TuringShape<128, 8, 1, 32, 1>());
    default:  return Kernel();
    }
    // clang-format on
}

} // namespace fatseq::attention
