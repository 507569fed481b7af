// Builds the descriptors that Hopper's copy engine reads tensors through.
#pragma once

#include <cuda.h>
#include <cuda_runtime.h>

namespace fatseq {

// Dimensions come innermost first, and `strides` are the bytes between steps of all but the first. A row of the box
// takes 32, 64 or 128 bytes of shared memory, and is swizzled by that width. A shorter one leaves the rest as it was.
inline cudaError_t make_tensor_map(CUtensorMap *map, const void *data, int element_bytes, int rank,
                                   const cuuint64_t *sizes, const cuuint64_t *strides, const cuuint32_t *box) {
    static const auto encode = [] {
        void *function = nullptr;
#if CUDART_VERSION >= 12050
        cudaError_t found =
            cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault);
#else
        cudaError_t found = cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &function, cudaEnableDefault);
#endif
        return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(found == cudaSuccess ? function : nullptr);
    }();
    if (!encode)
        return cudaErrorCallRequiresNewerDriver;

    const auto type = element_bytes == 4   ? CU_TENSOR_MAP_DATA_TYPE_FLOAT32
                      : element_bytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                           : CU_TENSOR_MAP_DATA_TYPE_UINT8;
    const unsigned row_bytes = box[0] * element_bytes;
    const auto swizzle = row_bytes > 64   ? CU_TENSOR_MAP_SWIZZLE_128B
                         : row_bytes > 32 ? CU_TENSOR_MAP_SWIZZLE_64B
                                          : CU_TENSOR_MAP_SWIZZLE_32B;
    const cuuint32_t steps[] = {1, 1, 1, 1, 1};
    CUresult result =
        encode(map, type, rank, const_cast<void *>(data), sizes, strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
               swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    return result == CUDA_SUCCESS ? cudaSuccess : cudaErrorInvalidValue;
}

// A dense row-major matrix, copied in boxes of box_rows x box_columns.
inline cudaError_t make_matrix_map(CUtensorMap *map, const void *data, int element_bytes, int rows, int columns,
                                   int box_rows, int box_columns) {
    const cuuint64_t sizes[] = {cuuint64_t(columns), cuuint64_t(rows)};
    const cuuint64_t strides[] = {cuuint64_t(columns) * element_bytes};
    const cuuint32_t box[] = {cuuint32_t(box_columns), cuuint32_t(box_rows)};
    return make_tensor_map(map, data, element_bytes, 2, sizes, strides, box);
}

} // namespace fatseq
