// Thin wrappers over the PTX that GPUs from Turing on share. Shared-memory addresses are 32-bit offsets.
#pragma once

#include <cstdint>
#include <cuda_bf16.h>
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

// Over the four lanes that hold one row of a product.
DEVICE float quad_sum(float x) {
    x += __shfl_xor_sync(ALL_LANES, x, 1);
    return x + __shfl_xor_sync(ALL_LANES, x, 2);
}

DEVICE float quad_max(float x) {
    x = fmaxf(x, __shfl_xor_sync(ALL_LANES, x, 1));
    return fmaxf(x, __shfl_xor_sync(ALL_LANES, x, 2));
}

// 2^x on the special-function unit. Results below 2^-126 are zero.
DEVICE float fast_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// Two rounded values in one register, `low` in the low half.
DEVICE uint32_t pack_bf16(float low, float high) {
    const __nv_bfloat162 pair = __floats2bfloat162_rn(low, high);
    return reinterpret_cast<const uint32_t &>(pair);
}

DEVICE uint32_t pack_fp16(float low, float high) {
    const __half2 pair = __floats2half2_rn(low, high);
    return reinterpret_cast<const uint32_t &>(pair);
}

DEVICE float2 unpack_fp16(uint32_t pair) {
    return __half22float2(reinterpret_cast<const __half2 &>(pair));
}

// Where byte `offset` of a swizzled tile lives. The tile is aligned to 8 rows of ROW_BYTES (32, 64 or 128).
template <int ROW_BYTES> DEVICE uint32_t swizzled(uint32_t offset) {
    return offset ^ (offset >> 3 & (ROW_BYTES - 16));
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

DEVICE void load_shared(uint32_t *four, uint32_t from) {
    asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(four[0]), "=r"(four[1]), "=r"(four[2]), "=r"(four[3])
                 : "r"(from)
                 : "memory");
}

DEVICE void store_shared(uint32_t to, uint4 x) {
    asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"r"(to), "r"(x.x), "r"(x.y), "r"(x.z), "r"(x.w)
                 : "memory");
}

// Starts copying 16 bytes, or writing 16 zeros where `valid` is false. Turing lacks this.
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
DEVICE void mma_fp16_k8(float *d, uint32_t a0, uint32_t a1, uint32_t b) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(a0), "r"(a1), "r"(b));
}

// The same, with 32 bytes in a row of a.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
DEVICE void mma_fp16(float *d, const uint32_t *a, uint32_t b0, uint32_t b1) {
    mma_fp16_k8(d, a[0], a[1], b0);
    mma_fp16_k8(d, a[2], a[3], b1);
}

DEVICE void mma_int8(int32_t *d, const uint32_t *a, uint32_t b0, uint32_t b1) {
    UNROLL for (int i = 0; i < 4; i++) {
        asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
            : "+r"(d[i % 2 * 2]), "+r"(d[i % 2 * 2 + 1])
            : "r"(a[i]), "r"(i < 2 ? b0 : b1));
    }
}

__device__ void mma_bf16(float *d, const uint32_t *a, uint32_t b0, uint32_t b1); // Turing has none
#else
#define FATSEQ_MMA(name, Sum, sum, shape_and_types)                                                                    \
    DEVICE void name(Sum *d, const uint32_t *a, uint32_t b0, uint32_t b1) {                                            \
        asm("mma.sync.aligned." shape_and_types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"     \
            : sum(d[0]), sum(d[1]), sum(d[2]), sum(d[3])                                                               \
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));                                           \
    }
FATSEQ_MMA(mma_fp16, float, "+f", "m16n8k16.row.col.f32.f16.f16.f32")
FATSEQ_MMA(mma_bf16, float, "+f", "m16n8k16.row.col.f32.bf16.bf16.f32")
FATSEQ_MMA(mma_tf32, float, "+f", "m16n8k8.row.col.f32.tf32.tf32.f32")
FATSEQ_MMA(mma_int8, int32_t, "+r", "m16n8k32.row.col.s32.s8.s8.s32")
#undef FATSEQ_MMA
#endif

} // namespace fatseq
