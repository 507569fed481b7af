// The softmax paths, on the 16 query rows that one warp holds in the accumulator layout of ptx.cuh.
//
// Scores are in log2 units. Weights are bf16, which has the range of fp32, so a row needs no running maximum as long
// as its sum stays in that range. The bounded and anchored paths assume so, and `Rows::in_range` checks it afterwards.
// Turing has only fp16, and so only the online path.
#pragma once

#include <cfloat>

#include "kernels/cuda/attention/problem.cuh"

namespace fatseq::attention {

enum class Path {
    BOUNDED,  // subtracts nothing
    ANCHORED, // subtracts one value for the whole row, taken from its first scores
    ONLINE,   // subtracts the running maximum; right for any scores
};

constexpr int ANCHOR_KEYS = 32;
constexpr float HEADROOM = 60;

// 2^(a - shift) and 2^(b - shift) as two bf16, without the special-function unit. `shift` is a whole number.
//
// Multiplying into the subnormals leaves the integer 128 (x - shift + 127) in a float's bits, and those are the bits
// of a bf16 power of two with a linear mantissa, 2^e (1 + m). Packing saturates, so underflow gives -0 and overflow
// gives NaN. One multiply-add then makes 2^e ((1 + m)^2 / 2 + 1), which is within 0.3% of 1.501 times 2^(e + m). That
// factor is 2^(75/128), and comes off beforehand.
DEVICE uint32_t packed_exp2(float a, float b, float shift) {
    const float bias = (127 - 75.f / 128 - shift) * 0x1p-142f;
    const int low = __float_as_int(fmaf(a, 0x1p-142f, bias)), high = __float_as_int(fmaf(b, 0x1p-142f, bias));
    uint32_t line, half_mantissa, curve;
    asm("cvt.pack.sat.s16.s32 %0, %1, %2;" : "=r"(line) : "r"(high), "r"(low));
    asm("lop3.b32 %0, %1, 0x007f007f, 0x3f003f00, 0xea;" : "=r"(half_mantissa) : "r"(line)); // (line & first) | second
    asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(curve) : "r"(line), "r"(half_mantissa), "r"(line & 0xff80ff80));
    return curve;
}

// The largest of the first KEYS scores of this thread's upper (0) or lower (1) row.
template <int KEYS, int N> DEVICE float row_max(const float (&s)[N], int row) {
    float top = fmaxf(s[2 * row], s[2 * row + 1]);
    UNROLL for (int i = 1; i < KEYS / 8; i++) top = fmaxf(top, fmaxf(s[4 * i + 2 * row], s[4 * i + 2 * row + 1]));
    return quad_max(top);
}

// Sets the scores of all but the first `keys` keys to `nothing`.
template <int N> DEVICE void mask_keys(float (&s)[N], int keys, float nothing = -INFINITY) {
    const int limit = keys - threadIdx.x % 4 * 2;
    UNROLL for (int i = 0; i < N; i++) s[i] = i / 4 * 8 + i % 2 < limit ? s[i] : nothing;
}

// Hides the keys that are out of each row's reach. The tile's first key is `ahead` of the warp's first row.
template <int N> DEVICE void mask_band(float (&s)[N], int ahead, int reach) {
    if (ahead - 15 >= -reach && ahead + 2 * N - 1 <= reach)
        return;
    const int mine = ahead + int(threadIdx.x % 4) * 2 - int(threadIdx.x % 32 / 4) + reach;
    UNROLL for (int i = 0; i < N; i++) {
        s[i] = unsigned(mine + i / 4 * 8 + i % 2 - i / 2 % 2 * 8) <= 2u * reach ? s[i] : -INFINITY;
    }
}

// Adds the head's position bias to scores that have yet to be scaled. `ahead` is as for mask_band.
template <int N> DEVICE void add_bias(float (&s)[N], const Problem &problem, int head, int ahead) {
    const int farthest = problem.farthest;
    const float *middle = problem.bias + head * (2 * farthest + 1) + farthest;
    const float unscale = __fdividef(1, problem.scale);
    const auto bias_at = [&](int distance) { return __ldg(middle + min(max(distance, -farthest), farthest)); };
    if (ahead - 15 >= farthest || ahead + 2 * N - 1 <= -farthest) {
        const float bias = bias_at(ahead);
        UNROLL for (float &score : s) score = fmaf(bias, unscale, score);
        return;
    }
    const int mine = ahead + int(threadIdx.x % 4) * 2 - int(threadIdx.x % 32 / 4);
    UNROLL for (int column = 0; column < 2; column++) {
        float lower = bias_at(mine + column - 8); // what the upper row had 8 keys before
        UNROLL for (int i = column; i < N; i += 4) {
            const float upper = bias_at(mine + column + i / 4 * 8);
            s[i] = fmaf(upper, unscale, s[i]), s[i + 2] = fmaf(lower, unscale, s[i + 2]);
            lower = upper;
        }
    }
}

// What a thread knows of its two rows.
struct Rows {
    float shift[2] = {-FLT_MAX, -FLT_MAX};
    float sum[2] = {0, 0}; // this thread's part, where the vector units add the weights

    // Sets the anchored path's shift. Returns whether the rows look fit for the bounded path.
    template <int N> DEVICE bool anchor(const float (&s)[N], float scale) {
        bool near_zero = true;
        UNROLL for (int r = 0; r < 2; r++) {
            const float top = row_max<ANCHOR_KEYS>(s, r) * scale;
            near_zero &= fabsf(top) <= HEADROOM;
            shift[r] = rintf(top) + HEADROOM; // later scores can only raise the maximum, so leave them the room
        }
        return near_zero;
    }

    // Raises the shift to the running maximum, and shrinks what has been summed so far to match.
    template <int N, int OUTPUTS> DEVICE void track_maximum(const float (&s)[N], float (&o)[OUTPUTS]) {
        UNROLL for (int r = 0; r < 2; r++) {
            const float top = fmaxf(shift[r], row_max<2 * N>(s, r)), shrink = fast_exp2(shift[r] - top);
            shift[r] = top, sum[r] *= shrink;
            UNROLL for (int i = 0; i < OUTPUTS / 4; i++) o[4 * i + 2 * r] *= shrink, o[4 * i + 2 * r + 1] *= shrink;
        }
    }

    // Turns scores into weights. PACKED of every 16 pairs go through packed_exp2.
    template <Path PATH, int PACKED, bool VECTOR_SUM, bool IN_FP16, int N>
    DEVICE void exponentiate(const float (&s)[N], uint32_t (&p)[N / 2]) {
        static_assert(PACKED == 0 || (!VECTOR_SUM && PATH != Path::ONLINE));
        static_assert(!IN_FP16 || PATH == Path::ONLINE);
        UNROLL for (int i = 0; i < N / 2; i++) {
            const float by = PATH == Path::BOUNDED ? 0 : shift[i % 2];
            if (i * PACKED % 16 < PACKED) {
                p[i] = packed_exp2(s[2 * i], s[2 * i + 1], by);
            } else {
                const float a = fast_exp2(s[2 * i] - by), b = fast_exp2(s[2 * i + 1] - by);
                if (VECTOR_SUM)
                    sum[i % 2] += a + b;
                p[i] = IN_FP16 ? pack_fp16(a, b) : pack_bf16(a, b);
            }
        }
    }

    // One step of a path: scales and masks the scores as needed, then turns them into weights.
    template <Path PATH, int PACKED, bool VECTOR_SUM, bool IN_FP16 = false, int N, int OUTPUTS>
    DEVICE void step(float (&s)[N], uint32_t (&p)[N / 2], float (&o)[OUTPUTS], float scale, int keys) {
        if (PATH != Path::BOUNDED && scale != 1) {
            UNROLL for (int i = 0; i < N; i++) s[i] *= scale;
        }
        if (keys < 2 * N)
            mask_keys(s, keys);
        if (PATH == Path::ONLINE)
            track_maximum(s, o);
        exponentiate<PATH, PACKED, VECTOR_SUM, IN_FP16>(s, p);
    }

    // Whether a row with this sum lost nothing. Under the upper limit, no output that fits fp16 can have overflowed;
    // over the lower, the weights that were flushed to zero add up to less than 2^-16 of the sum. NaN fails.
    static DEVICE bool in_range(float total) { return total >= 0x1p-80f && total < 0x1p110f; }
};

// Divides a warp's 16 rows of D outputs by their sums, and writes those that the sequence has. `first_row` counts from
// the sequence's start. Returns whether this thread's rows were in range.
template <int D, int OUTPUTS>
DEVICE bool write_rows(const Problem &problem, const Item &item, int first_row, const float (&o)[OUTPUTS],
                       const float (&total)[2]) {
    const int lane = threadIdx.x % 32;
    bool good = true;
    UNROLL for (int r = 0; r < 2; r++) {
        const int row = first_row + lane / 4 + 8 * r;
        if (row < item.length) {
            const float inverse = __fdividef(1, total[r]);
            auto *to = reinterpret_cast<uint32_t *>(row_of<__half>(problem.out, item.start + row, item.head));
            UNROLL for (int i = 0; i < D / 8; i++) {
                to[4 * i + lane % 4] = pack_fp16(o[4 * i + 2 * r] * inverse, o[4 * i + 2 * r + 1] * inverse);
            }
            good &= Rows::in_range(total[r]);
        }
    }
    return good;
}

// Adds `rows` queries from `first_row` on to a count of scores. One thread calls it.
DEVICE void count_scores(unsigned long long *scores, const Item &item, int first_row, int rows) {
    atomicAdd(scores, static_cast<unsigned long long>(min(rows, item.length - first_row)) * item.length);
}

} // namespace fatseq::attention
