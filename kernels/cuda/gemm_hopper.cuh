// Linear layers on Hopper, with everything that follows the product fused into it.
#pragma once

#include "kernels/cuda/linear.cuh"

namespace fatseq {

// The type is FP16 or FP8, and a third of the outputs of LINEAR_QKV is a multiple of 32.
cudaError_t hopper_product(const Product &product, int multiprocessors, cudaStream_t stream);

} // namespace fatseq
