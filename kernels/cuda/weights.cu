// Converts stored weights into the types and row order that the kernels want.
#include "kernels/cuda/weights.cuh"

#include <cmath>
#include <cuda_bf16.h>

namespace fatseq {
namespace {

// The stored row that becomes row `row`. Within a head of Q or K, rotary partners become neighbours.
__host__ __device__ int source_row(int row, int rotary_size) {
    if (!rotary_size)
        return row;
    const int within = row % rotary_size;
    return row - within + within / 2 + within % 2 * rotary_size / 2;
}

// A warp converts one row. An FP8 row is scaled to fill the range: that scale goes into `scales`, and `longest` is
// raised to the row's Euclidean norm.
__global__ void convert_row(const void *from, dtype stored, int columns, int rotary_size, Type type, void *to,
                            float *scales, float *longest) {
    const int row = blockIdx.x;
    const size_t first = size_t(source_row(row, rotary_size)) * columns;
    auto value = [&](int i) {
        return stored == DTYPE_F32   ? static_cast<const float *>(from)[first + i]
               : stored == DTYPE_F16 ? __half2float(static_cast<const __half *>(from)[first + i])
                                     : __bfloat162float(static_cast<const __nv_bfloat16 *>(from)[first + i]);
    };

    float largest = 1e-30f, squares = 0;
    if (type == Type::FP8) {
        for (int i = threadIdx.x; i < columns; i += 32)
            largest = fmaxf(largest, fabsf(value(i))), squares += value(i) * value(i);
        for (int lanes = 16; lanes > 0; lanes /= 2) {
            largest = fmaxf(largest, __shfl_xor_sync(ALL_LANES, largest, lanes));
            squares += __shfl_xor_sync(ALL_LANES, squares, lanes);
        }
        if (threadIdx.x == 0) {
            scales[row] *= largest / FP8_LARGEST;
            atomicMax(reinterpret_cast<int *>(longest), __float_as_int(sqrtf(squares)));
        }
    }
    for (int i = 2 * threadIdx.x; i < columns; i += 64) {
        const size_t at = (size_t(row) * columns + i) / 2;
        const float2 pair = {value(i), value(i + 1)};
        if (type == Type::FP32)
            static_cast<float2 *>(to)[at] = pair;
        else if (type == Type::FP16)
            static_cast<uint32_t *>(to)[at] = pack_fp16(pair.x, pair.y);
        else
            static_cast<uint16_t *>(to)[at] =
                pack_fp8({pair.x / largest * FP8_LARGEST, pair.y / largest * FP8_LARGEST});
    }
}

std::vector<float> floats_of(const tensor &from) {
    std::vector<float> values(tensor_count(&from));
    tensor_to_floats(&from, values.data());
    return values;
}

} // namespace

cudaError_t WeightLoader::upload(const std::vector<float> &from, const float **to, cudaStream_t stream) {
    float *piece;
    CUDA_TRY(arena.take(&piece, from.size() * sizeof(float)));
    *to = piece;
    return cudaMemcpyAsync(piece, from.data(), from.size() * sizeof(float), cudaMemcpyHostToDevice, stream);
}

cudaError_t WeightLoader::load_floats(const tensor &from, const float **to, cudaStream_t stream) {
    return upload(floats_of(from), to, stream);
}

cudaError_t WeightLoader::load_linear(const linear_weights &from, Type type, int head_size, DeviceLinear *to,
                                      cudaStream_t stream) {
    const int parts = from.role == LINEAR_QKV ? 3 : 1;
    const int rows = int(from.weight[0].rows), inputs = int(from.weight[0].columns), outputs = parts * rows;
    auto rotary_size = [&](int part) { return from.role == LINEAR_QKV && part < 2 ? head_size : 0; };

    // Scales, biases and frequencies for each column, then the longest row's norm.
    std::vector<float> columns(3 * size_t(outputs) + 1);
    float largest_bias = 0;
    for (int part = 0; part < parts; part++) {
        const std::vector<float> bias = floats_of(from.bias[part]);
        const float scale = from.role == LINEAR_QKV && part == 0 ? float(M_LOG2E / std::sqrt(head_size)) : 1;
        for (int row = 0, at = part * rows; row < rows; row++, at++) {
            columns[at] = scale;
            columns[outputs + at] = scale * bias[source_row(row, rotary_size(part))];
            columns[2 * outputs + at] = rotary_size(part) ? from.frequencies[row % head_size / 2] : 0;
            largest_bias = std::max(largest_bias, std::fabs(bias[row]));
        }
    }

    Product &product = to->product = {from.role, type, 0, outputs, inputs};
    char *weight;
    CUDA_TRY(upload(columns, &product.column_scales, stream));
    CUDA_TRY(arena.take(&weight, size_t(outputs) * inputs * size_of(type)));
    product.weight = weight;
    product.biases = product.column_scales + outputs;
    product.frequencies = product.biases + outputs;
    float *scales = const_cast<float *>(product.column_scales), *longest = scales + 3 * outputs;

    for (int part = 0; part < parts; part++) {
        const tensor &stored = from.weight[part];
        CUDA_TRY(staging.reserve(tensor_bytes(&stored)));
        CUDA_TRY(cudaMemcpyAsync(staging.bytes(), stored.data, tensor_bytes(&stored), cudaMemcpyHostToDevice, stream));
        convert_row<<<rows, 32, 0, stream>>>(staging.bytes(), stored.dtype, inputs, rotary_size(part), type,
                                             weight + size_t(part) * rows * inputs * size_of(type),
                                             scales + part * rows, longest);
        CUDA_TRY(cudaGetLastError());
    }

    if (type == Type::FP8 && from.role == LINEAR_UP) { // |GELU(w . x + b)| <= |w| |x| + |b|
        float norm;
        CUDA_TRY(cudaMemcpyAsync(&norm, longest, sizeof norm, cudaMemcpyDeviceToHost, stream));
        CUDA_TRY(cudaStreamSynchronize(stream));
        to->hidden_bound = {0, norm / FP8_LARGEST, largest_bias / FP8_LARGEST};
    }
    return cudaSuccess;
}

} // namespace fatseq
