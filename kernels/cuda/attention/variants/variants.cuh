// The softmax variants that exist only for comparison. docs/attention.md describes each, and has their speeds.
#pragma once

#include "kernels/cuda/attention/problem.cuh"

namespace fatseq::attention {

enum class Variant { NONE, UNPACKED, ONLINE, CLASSIC, FLASH_T };

// Each gives a kernel with no `launch` for a variant that it lacks.
Kernel hopper_variant(int head_size, Variant);
Kernel mma_variant(int head_size, Variant);

} // namespace fatseq::attention
