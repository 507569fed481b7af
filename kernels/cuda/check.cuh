// Passes a CUDA failure up to the caller.
#pragma once

#include <cuda_runtime.h>

#define CUDA_TRY(call)                                                                                                 \
    do {                                                                                                               \
        cudaError_t tried = (call);                                                                                    \
        if (tried != cudaSuccess)                                                                                      \
            return tried;                                                                                              \
    } while (0)
