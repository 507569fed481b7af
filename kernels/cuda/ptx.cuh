// Thin wrappers over the PTX that Ampere and later GPUs share. Shared-memory addresses are 32-bit offsets.
#pragma once

#include <cstdint>
#include <cuda_fp16.h>

#define DEVICE __device__ __forceinline__
#define UNROLL _Pragma("unroll")

namespace fatseq {

constexpr unsigned ALL_LANES = 0xffffffff;

__host__ __device__ constexpr int ceil_div(int a, int b) {
    return (a + b - 1) / b;
}

DEVICE uint32_t shared_address(const void *pointer) {
    return uint32_t(__cvta_generic_to_shared(pointer));
}

// 2^x on the special-function unit. Results below 2^-126 are zero.
DEVICE float fast_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// Two rounded values in one register, `low` in the low half.
DEVICE uint32_t pack_bf16(float low, float high) {
    uint32_t packed;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(packed) : "f"(high), "f"(low));
    return packed;
}

DEVICE uint32_t pack_fp16(float low, float high) {
    uint32_t packed;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(packed) : "f"(high), "f"(low));
    return packed;
}

// Four 8x8 matrices of 16-bit values. Lanes 8i to 8i + 7 give the addresses of matrix i's rows.
DEVICE void load_matrices(uint32_t *to, uint32_t address) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(address)
                 : "memory");
}

DEVICE void load_matrices_transposed(uint32_t *to, uint32_t address) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(address)
                 : "memory");
}

// Starts copying 16 bytes, or writing 16 zeros where `valid` is false.
DEVICE void copy_async(uint32_t to, const void *from, bool valid) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(valid ? 16 : 0) : "memory");
}

DEVICE void copy_commit() {
    asm volatile("cp.async.commit_group;" ::: "memory");
}

template <int PENDING> DEVICE void copy_wait() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// d[16x8] += a[16xK] b[Kx8]. A thread holds columns 2 (lane % 4) and the next, of row lane / 4 in d[0] and d[1], and
// of the row 8 below in d[2] and d[3].
#define FATSEQ_MMA(name, shape_and_types)                                                                              \
    DEVICE void name(float *d, const uint32_t *a, uint32_t b0, uint32_t b1) {                                          \
        asm("mma.sync.aligned." shape_and_types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"     \
            : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                                                           \
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));                                           \
    }
FATSEQ_MMA(mma_fp16, "m16n8k16.row.col.f32.f16.f16.f32")
FATSEQ_MMA(mma_bf16, "m16n8k16.row.col.f32.bf16.bf16.f32")
FATSEQ_MMA(mma_tf32, "m16n8k8.row.col.f32.tf32.tf32.f32")
#undef FATSEQ_MMA

} // namespace fatseq
