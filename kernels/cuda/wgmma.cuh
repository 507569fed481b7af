// Hopper's warpgroup matrix products. The size of the accumulator array picks the instruction.
//
// A product has 64 rows, 16 to a warp. Within a warp, d[4i] to d[4i + 3] are laid out as for mma.sync (see ptx.cuh),
// for columns 8i to 8i + 7.
#pragma once

#include "kernels/cuda/ptx.cuh"

namespace fatseq {

// Describes a swizzled tile in shared memory whose rows have ROW_BYTES (32, 64 or 128). Adding n moves it 16n bytes.
// `panel_distance` matters for transposed operands only: it leads to the columns past the end of a row.
template <int ROW_BYTES> DEVICE uint64_t tile_descriptor(uint32_t address, uint32_t panel_distance = 16) {
    constexpr uint64_t swizzle = ROW_BYTES == 128 ? 1 : ROW_BYTES == 64 ? 2 : 3;
    return ((address & 0x3ffff) >> 4 | panel_distance << 12) | uint64_t(8 * ROW_BYTES / 16) << 32 | swizzle << 62;
}

// Keeps the compiler from moving uses of these registers across a fence or a wait.
template <int N> DEVICE void pin(float (&registers)[N]) {
    UNROLL for (int i = 0; i < N; i++) asm volatile("" : "+f"(registers[i])::"memory");
}

template <class Integer, int N> DEVICE void pin(Integer (&registers)[N]) {
    UNROLL for (int i = 0; i < N; i++) asm volatile("" : "+r"(registers[i])::"memory");
}

DEVICE void wgmma_fence() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

DEVICE void wgmma_commit() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int PENDING> DEVICE void wgmma_wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// clang-format off
#define NAMES_4 "%0,%1,%2,%3"
#define NAMES_8 NAMES_4 ",%4,%5,%6,%7"
#define NAMES_12 NAMES_8 ",%8,%9,%10,%11"
#define NAMES_16 NAMES_12 ",%12,%13,%14,%15"
#define NAMES_20 NAMES_16 ",%16,%17,%18,%19"
#define NAMES_28 NAMES_20 ",%20,%21,%22,%23,%24,%25,%26,%27"
#define NAMES_32 NAMES_28 ",%28,%29,%30,%31"
#define NAMES_36 NAMES_32 ",%32,%33,%34,%35"
#define NAMES_48 NAMES_36 ",%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47"
#define NAMES_64 NAMES_48 ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define NAMES_80 NAMES_64 ",%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79"
#define NAMES_96 NAMES_80 ",%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95"
#define FOUR(c, i) c(d[i]), c(d[i + 1]), c(d[i + 2]), c(d[i + 3])
#define SIXTEEN(c, i) FOUR(c, i), FOUR(c, i + 4), FOUR(c, i + 8), FOUR(c, i + 12)
#define VALUES_4(c) FOUR(c, 0)
#define VALUES_8(c) FOUR(c, 0), FOUR(c, 4)
#define VALUES_12(c) VALUES_8(c), FOUR(c, 8)
#define VALUES_16(c) SIXTEEN(c, 0)
#define VALUES_20(c) VALUES_16(c), FOUR(c, 16)
#define VALUES_28(c) VALUES_20(c), FOUR(c, 20), FOUR(c, 24)
#define VALUES_32(c) VALUES_16(c), SIXTEEN(c, 16)
#define VALUES_36(c) VALUES_32(c), FOUR(c, 32)
#define VALUES_48(c) VALUES_32(c), SIXTEEN(c, 32)
#define VALUES_64(c) VALUES_48(c), SIXTEEN(c, 48)
#define VALUES_80(c) VALUES_64(c), SIXTEEN(c, 64)
#define VALUES_96(c) VALUES_80(c), SIXTEEN(c, 80)

// d = a b + (add ? d : 0). `add` is known at compile time, and without it the compiler is told that d's old values
// are dead. `operands` names a and b in the instruction.
#define PRODUCT(name, Sum, sum, A, shape_and_types, count, operands, flags, ...)                                       \
    DEVICE void name(Sum (&d)[count], A a, uint64_t b, bool add) {                                                     \
        if (add)                                                                                                       \
            asm volatile("wgmma.mma_async.sync.aligned." shape_and_types " {" NAMES_##count "}, " operands ", 1"       \
                         flags ";" : VALUES_##count("+" sum) : __VA_ARGS__, "l"(b));                                   \
        else                                                                                                           \
            asm volatile("wgmma.mma_async.sync.aligned." shape_and_types " {" NAMES_##count "}, " operands ", 0"       \
                         flags ";" : VALUES_##count("=" sum) : __VA_ARGS__, "l"(b));                                   \
    }

// a is a descriptor, or four registers laid out as for mma.sync.
#define FROM_SHARED(name, shape_and_types, flags, count, b_at)                                                         \
    PRODUCT(name, float, "f", uint64_t, shape_and_types, count, "%" #count ", %" #b_at, ", " flags, "l"(a))
#define INTEGERS_FROM_SHARED(name, shape_and_types, count, b_at)                                                       \
    PRODUCT(name, int32_t, "r", uint64_t, shape_and_types, count, "%" #count ", %" #b_at, "", "l"(a))
#define FROM_REGISTERS(name, shape_and_types, flags, count, a1_at, a2_at, a3_at, b_at)                                 \
    PRODUCT(name, float, "f", const uint32_t *, shape_and_types, count,                                                \
            "{%" #count ", %" #a1_at ", %" #a2_at ", %" #a3_at "}, %" #b_at, ", " flags,                               \
            "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))

// b holds one row for each column of d.
FROM_SHARED(wgmma_fp16, "m64n64k16.f32.f16.f16", "1, 1, 0, 0", 32, 33)
FROM_SHARED(wgmma_fp16, "m64n96k16.f32.f16.f16", "1, 1, 0, 0", 48, 49)
FROM_SHARED(wgmma_fp16, "m64n128k16.f32.f16.f16", "1, 1, 0, 0", 64, 65)
FROM_SHARED(wgmma_fp16, "m64n160k16.f32.f16.f16", "1, 1, 0, 0", 80, 81)
FROM_SHARED(wgmma_fp16, "m64n192k16.f32.f16.f16", "1, 1, 0, 0", 96, 97)
FROM_SHARED(wgmma_fp8, "m64n128k32.f32.e4m3.e4m3", "1, 1", 64, 65)
FROM_SHARED(wgmma_fp8, "m64n160k32.f32.e4m3.e4m3", "1, 1", 80, 81)
INTEGERS_FROM_SHARED(wgmma_int8, "m64n128k32.s32.s8.s8", 64, 65)
INTEGERS_FROM_SHARED(wgmma_int8, "m64n160k32.s32.s8.s8", 80, 81)
FROM_REGISTERS(wgmma_fp16, "m64n32k16.f32.f16.f16", "1, 1, 0", 16, 17, 18, 19, 20)
FROM_REGISTERS(wgmma_fp16, "m64n64k16.f32.f16.f16", "1, 1, 0", 32, 33, 34, 35, 36)
FROM_REGISTERS(wgmma_fp16, "m64n96k16.f32.f16.f16", "1, 1, 0", 48, 49, 50, 51, 52)
FROM_REGISTERS(wgmma_fp16, "m64n128k16.f32.f16.f16", "1, 1, 0", 64, 65, 66, 67, 68)
FROM_REGISTERS(wgmma_fp16, "m64n160k16.f32.f16.f16", "1, 1, 0", 80, 81, 82, 83, 84)

// b is transposed: it holds one row for each column of a.
FROM_REGISTERS(wgmma_bf16_transposed, "m64n8k16.f32.bf16.bf16", "1, 1, 1", 4, 5, 6, 7, 8)
FROM_REGISTERS(wgmma_bf16_transposed, "m64n16k16.f32.bf16.bf16", "1, 1, 1", 8, 9, 10, 11, 12)
FROM_REGISTERS(wgmma_bf16_transposed, "m64n24k16.f32.bf16.bf16", "1, 1, 1", 12, 13, 14, 15, 16)
FROM_REGISTERS(wgmma_bf16_transposed, "m64n32k16.f32.bf16.bf16", "1, 1, 1", 16, 17, 18, 19, 20)
FROM_REGISTERS(wgmma_bf16_transposed, "m64n40k16.f32.bf16.bf16", "1, 1, 1", 20, 21, 22, 23, 24)
FROM_REGISTERS(wgmma_bf16_transposed, "m64n56k16.f32.bf16.bf16", "1, 1, 1", 28, 29, 30, 31, 32)
FROM_REGISTERS(wgmma_bf16_transposed, "m64n64k16.f32.bf16.bf16", "1, 1, 1", 32, 33, 34, 35, 36)
FROM_REGISTERS(wgmma_bf16_transposed, "m64n72k16.f32.bf16.bf16", "1, 1, 1", 36, 37, 38, 39, 40)
FROM_REGISTERS(wgmma_bf16_transposed, "m64n128k16.f32.bf16.bf16", "1, 1, 1", 64, 65, 66, 67, 68)
// clang-format on

} // namespace fatseq
