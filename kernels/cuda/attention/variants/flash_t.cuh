// The softmax of FlashAttention-T (PPoPP 2026, doi 10.1145/3774934.3786425), which gives part of its work to TF32 MMAs.
//
// An accumulator's four registers are fed back in as operand A, and operand B holds a pattern. B is common to all 16
// rows, so they share one surrogate maximum. TF32 keeps 10 bits of a score, so this softmax is not exact.
#pragma once

#include "kernels/cuda/attention/softmax.cuh"

namespace fatseq::attention {

// x = x * factor + addend for the four registers of an accumulator. `factor` is the same in every lane.
DEVICE void tensor_multiply_add(float *x, float factor, float addend) {
    const int lane = threadIdx.x % 32;
    const uint32_t bits = __float_as_uint(factor);
    const uint32_t a[] = {__float_as_uint(x[0]), __float_as_uint(x[1]), __float_as_uint(x[2]), __float_as_uint(x[3])};
    float d[] = {addend, addend, addend, addend};
    mma_tf32(d, a, lane % 9 == 0 ? bits : 0, lane % 9 == 4 ? bits : 0);
    x[0] = d[0], x[1] = d[2], x[2] = d[1], x[3] = d[3]; // the middle two come back exchanged
}

struct FlashTRows {
    static constexpr float MASKED = -1e30f; // finite, since a score also meets the zeros of the pattern

    float surrogate = MASKED;
    float vector_sum[2] = {0, 0}; // this thread's part
    float tensor_sum[4] = {};     // whole rows: elements 0 and 2 add up to the upper row's, 1 and 3 to the lower's

    // Even groups of 8 columns go to the tensor cores and odd ones to the vector units, which run side by side.
    template <int N, int OUTPUTS>
    DEVICE void step(float (&s)[N], uint32_t (&p)[N / 2], float (&o)[OUTPUTS], float scale, int keys) {
        if (keys < 2 * N)
            mask_keys(s, keys, MASKED);
        scale = __uint_as_float((__float_as_uint(scale) + 0x1000) & 0xffffe000); // both halves use the TF32 value
        float top = fmaxf(row_max<2 * N>(s, 0), row_max<2 * N>(s, 1));
        UNROLL for (int lanes = 4; lanes < 32; lanes *= 2) top = fmaxf(top, __shfl_xor_sync(ALL_LANES, top, lanes));
        top = ceilf(top * scale); // whole, so that the factor below is a power of two, which TF32 holds exactly
        if (top > surrogate) {
            const float shrink = fast_exp2(surrogate - top);
            surrogate = top;
            UNROLL for (float &sum : vector_sum) sum *= shrink;
            UNROLL for (float &sum : tensor_sum) sum *= shrink;
            UNROLL for (int i = 0; i < OUTPUTS / 4; i++) {
                if (i % 2 == 0) {
                    tensor_multiply_add(o + 4 * i, shrink, 0);
                } else {
                    UNROLL for (int j = 0; j < 4; j++) o[4 * i + j] *= shrink;
                }
            }
        }

        const bool even_column = threadIdx.x / 4 % 2 == 0;
        const uint32_t one = __float_as_uint(1);
        UNROLL for (int i = 0; i < N / 4; i++) {
            float *x = s + 4 * i;
            if (i % 2 == 0) {
                uint32_t weights[4];
                tensor_multiply_add(x, scale, -surrogate);
                UNROLL for (int j = 0; j < 4; j++) x[j] = fast_exp2(x[j]), weights[j] = __float_as_uint(x[j]);
                mma_tf32(tensor_sum, weights, even_column ? one : 0, even_column ? 0 : one);
            } else {
                UNROLL for (int j = 0; j < 4; j++) {
                    x[j] = fast_exp2(fmaf(x[j], scale, -surrogate));
                    vector_sum[j / 2] += x[j];
                }
            }
            p[2 * i] = pack_bf16(x[0], x[1]), p[2 * i + 1] = pack_bf16(x[2], x[3]);
        }
    }

    DEVICE float total(int row) const { return quad_sum(vector_sum[row]) + tensor_sum[row] + tensor_sum[row + 2]; }
};

} // namespace fatseq::attention
