// The attention kernel for GPUs other than Hopper, on mma.sync. A block takes one item.
//
// Turing has neither cp.async nor bf16. There a tile comes through registers, and its values become fp16 on the way.
#pragma once

#include "kernels/cuda/attention/softmax.cuh"
#include "kernels/cuda/check.cuh"

namespace fatseq::attention {

template <class Shape> class MmaBlock {
    static constexpr int D = Shape::D, STEP = Shape::STEP, STRIPS = Shape::STRIPS, QK_STEPS = ceil_div(D, 16);
    static constexpr int ROW_BYTES = 32 * QK_STEPS + 16; // the padding spreads ldmatrix over the banks
    static constexpr int TILE_BYTES = STEP * ROW_BYTES, STAGES = D <= 64 && !Shape::TURING ? 3 : 2;
    static constexpr int PIECES = 2 * QK_STEPS,
                         COPIES = STEP * PIECES / (32 * Shape::WARPS); // of 16 bytes: in a row, for a thread
    static_assert(STEP * PIECES == COPIES * 32 * Shape::WARPS);
    // Registers hold this many steps of the queries. A thread keeps the rest of its share in shared memory.
    static constexpr int HELD_STEPS = STRIPS * QK_STEPS > 8 ? 8 / STRIPS : QK_STEPS;
    static constexpr bool TENSOR_SUM = Shape::TENSOR_SUM;
    static constexpr int OUTPUTS = D / 2 + (TENSOR_SUM ? 4 : 0);

public:
    static constexpr int THREADS = 32 * Shape::WARPS, BLOCKS = Shape::BLOCKS, ROWS = 16 * STRIPS * Shape::WARPS;
    static constexpr int SHARED_BYTES = 2 * STAGES * TILE_BYTES + 32 * ROWS * (QK_STEPS - HELD_STEPS);
    static_assert(SHARED_BYTES <= 99 * 1024, "the most that a block gets on compute capability 8.6 and 8.9");
    static_assert(!Shape::TURING || SHARED_BYTES * BLOCKS <= 64 * 1024);

    DEVICE MmaBlock(const Problem &problem, uint32_t shared)
        : problem(problem), item(problem.item<ROWS>(blockIdx.x)), span(problem.keys<ROWS, Shape::SPARSE>(item)),
          shared(shared) {}

    DEVICE void run() {
        load_queries();
        if constexpr (!Shape::ONLINE) {
            start();
            if (__syncthreads_and(anchor() && problem.allow_bounded)) {
                sweep<Path::BOUNDED>();
            } else {
                if (threadIdx.x == 0)
                    count_scores(&problem.counters->anchored_scores, item, item.row, ROWS);
                sweep<Path::ANCHORED>();
            }
            if (__syncthreads_and(write()))
                return;
        }
        run_online();
    }

protected:
    const Problem &problem;
    const Item item;
    const Keys span;
    const uint32_t shared;
    const int lane = threadIdx.x % 32;

    uint32_t q[STRIPS][4 * QK_STEPS];
    float s[STRIPS][STEP / 2];
    uint32_t p[STRIPS][STEP / 4];
    float o[STRIPS][OUTPUTS];
    Rows rows[STRIPS];
    uint4 next_keys[COPIES], next_values[COPIES]; // on Turing

    DEVICE int first_row(int strip) const { return item.row + 16 * (threadIdx.x / 32 * STRIPS + strip); }

    DEVICE uint32_t place_of_queries(int strip, int step) const {
        return shared + 2 * STAGES * TILE_BYTES + 16 * (((step - HELD_STEPS) * STRIPS + strip) * THREADS + threadIdx.x);
    }

    DEVICE void load_queries() {
        UNROLL for (int strip = 0; strip < STRIPS; strip++) {
            UNROLL for (int i = 0; i < 4 * QK_STEPS; i++) {
                // Rows past the end repeat the last, so that they disturb no maximum that rows share.
                const int row = min(first_row(strip) + lane / 4 + i % 2 * 8, item.length - 1);
                const auto *from = reinterpret_cast<uint32_t *>(row_of<__half>(problem.q, item.start + row, item.head));
                q[strip][i] = i / 2 * 8 < D ? __ldg(from + i / 2 * 4 + lane % 4) : 0;
            }
            UNROLL for (int i = HELD_STEPS; i < QK_STEPS; i++) {
                const uint32_t *four = q[strip] + 4 * i;
                store_shared(place_of_queries(strip, i), {four[0], four[1], four[2], four[3]});
            }
        }
    }

    static DEVICE int row_of_copy(int i) { return (i * THREADS + threadIdx.x) / PIECES; }
    static DEVICE int column_of_copy(int i) { return (i * THREADS + threadIdx.x) % PIECES * 8; }

    DEVICE uint32_t place_of_copy(int i, int stage) const {
        return shared + 2 * stage * TILE_BYTES + row_of_copy(i) * ROW_BYTES + 2 * column_of_copy(i);
    }

    static DEVICE void copy(uint32_t to, uint4 &on_the_way, const __half *from, bool valid) {
        if constexpr (Shape::TURING)
            on_the_way = valid ? __ldg(reinterpret_cast<const uint4 *>(from)) : uint4{};
        else
            copy_async(to, from, valid);
    }

    // Starts copying the keys and values from `key` on. What lies past the sequence's end or the head's is zero.
    DEVICE void fetch(int key, int stage) {
        if (key < span.stop) {
            const __half *keys = row_of<__half>(problem.k, item.start + span.position(key), item.head);
            const __half *values = row_of<__half>(problem.v, item.start + span.position(key), item.head);
            UNROLL for (int i = 0; i < COPIES; i++) {
                const int row = row_of_copy(i), column = column_of_copy(i);
                const bool valid = row < span.stop - key && (D % 16 == 0 || column < D);
                const uint32_t to = place_of_copy(i, stage);
                const auto piece = [&](const __half *first, int64_t stride) {
                    return first + (valid ? row * int(stride) + column : 0);
                };
                copy(to, next_keys[i], piece(keys, problem.k.token_stride), valid);
                copy(to + TILE_BYTES, next_values[i], piece(values, problem.v.token_stride), valid);
            }
        }
        if constexpr (!Shape::TURING)
            copy_commit();
    }

    DEVICE void store_next(int stage) const {
        const auto as_fp16 = [](uint32_t two) {
            return pack_fp16(__uint_as_float(two << 16), __uint_as_float(two & 0xffff0000));
        };
        UNROLL for (int i = 0; i < COPIES; i++) {
            const uint4 v = next_values[i];
            store_shared(place_of_copy(i, stage), next_keys[i]);
            store_shared(place_of_copy(i, stage) + TILE_BYTES,
                         {as_fp16(v.x), as_fp16(v.y), as_fp16(v.z), as_fp16(v.w)});
        }
    }

    // Waits for the tile in `stage`, and refills the stage before it.
    DEVICE void advance(int key, int stage) {
        if constexpr (Shape::TURING)
            store_next(stage);
        else
            copy_wait<STAGES - 2>();
        __syncthreads();
        fetch(key + (STAGES - 1) * STEP, stage == 0 ? STAGES - 1 : stage - 1);
    }

    DEVICE void scores(int stage) {
        const uint32_t keys =
            shared + 2 * stage * TILE_BYTES + (lane / 16 * 8 + lane % 8) * ROW_BYTES + lane / 8 % 2 * 16;
        UNROLL for (auto &strip : s) {
            UNROLL for (float &score : strip) score = 0;
        }
        UNROLL for (int i = 0; i < QK_STEPS; i++) {
            UNROLL for (int strip = 0; strip < STRIPS; strip++) {
                if (i >= HELD_STEPS)
                    load_shared(q[strip] + 4 * i, place_of_queries(strip, i));
            }
            UNROLL for (int n = 0; n < STEP / 16; n++) {
                uint32_t b[4];
                load_matrices(b, keys + 16 * n * ROW_BYTES + 32 * i);
                UNROLL for (int strip = 0; strip < STRIPS; strip++) {
                    mma_fp16(s[strip] + 8 * n, q[strip] + 4 * i, b[0], b[1]);
                    mma_fp16(s[strip] + 8 * n + 4, q[strip] + 4 * i, b[2], b[3]);
                }
            }
        }
    }

    static DEVICE void add_values(float *outputs, const uint32_t *weights, uint32_t b0, uint32_t b1) {
        if constexpr (Shape::TURING)
            mma_fp16(outputs, weights, b0, b1);
        else
            mma_bf16(outputs, weights, b0, b1);
    }

    DEVICE void values(int stage) {
        constexpr uint32_t ONES = Shape::TURING ? 0x3c003c00 : 0x3f803f80;
        const uint32_t values = shared + (2 * stage + 1) * TILE_BYTES + lane % 16 * ROW_BYTES + lane / 16 * 16;
        UNROLL for (int i = 0; i < STEP / 16; i++) {
            UNROLL for (int n = 0; n < QK_STEPS; n++) {
                uint32_t b[4];
                load_matrices_transposed(b, values + 16 * i * ROW_BYTES + 32 * n);
                UNROLL for (int strip = 0; strip < STRIPS; strip++) {
                    add_values(o[strip] + 8 * n, p[strip] + 4 * i, b[0], b[1]);
                    if (16 * n + 8 < D)
                        add_values(o[strip] + 8 * n + 4, p[strip] + 4 * i, b[2], b[3]);
                }
            }
            if constexpr (TENSOR_SUM) {
                UNROLL for (int strip = 0; strip < STRIPS; strip++) {
                    add_values(o[strip] + D / 2, p[strip] + 4 * i, ONES, ONES);
                }
            }
        }
    }

    // Clears the state and computes the scores of the first tile.
    DEVICE void start() {
        UNROLL for (int stage = 0; stage < STAGES - 1; stage++) fetch(span.first + stage * STEP, stage);
        UNROLL for (int strip = 0; strip < STRIPS; strip++) {
            rows[strip] = Rows();
            UNROLL for (float &value : o[strip]) value = 0;
        }
        advance(span.first, 0);
        scores(0);
    }

    DEVICE bool anchor() {
        bool near_zero = true;
        UNROLL for (int strip = 0; strip < STRIPS; strip++) near_zero &= rows[strip].anchor(s[strip], problem.scale);
        return near_zero;
    }

    // `step(strip, keys)` turns a strip's scores into weights.
    template <class Step> DEVICE void softmax(Step step, int key, int keys) {
        UNROLL for (int i = 0; i < STRIPS; i++) {
            if (Shape::BIASED)
                add_bias(s[i], problem, item.head, span.position(key) - first_row(i));
            if (Shape::SPARSE)
                mask_band(s[i], key - first_row(i), span.reach);
            step(i, keys);
        }
    }

    // Goes on from the scores of the first tile. The loop's body holds no barrier between the scores and their softmax,
    // so that the compiler can interleave tensor and vector work.
    template <class Step> DEVICE void sweep(Step step) {
        softmax(step, span.first, span.stop - span.first);
        values(0);
        int key = span.first + STEP, stage = 1;
        for (; key + STEP <= span.stop; key += STEP, stage = stage == STAGES - 1 ? 0 : stage + 1) {
            advance(key, stage);
            scores(stage);
            softmax(step, key, STEP);
            values(stage);
        }
        if (key < span.stop) {
            advance(key, stage);
            scores(stage);
            softmax(step, key, span.stop - key);
            values(stage);
        }
    }

    template <Path PATH> DEVICE void sweep() {
        constexpr int PACKED = PATH == Path::ONLINE ? 0 : Shape::PACKED;
        sweep([&](int i, int keys) {
            rows[i].template step<PATH, PACKED, !TENSOR_SUM, Shape::TURING>(s[i], p[i], o[i], problem.scale, keys);
        });
    }

    // `sum(strip, row)` gives a row's sum. Returns whether this thread's rows were in range.
    template <class Sum> DEVICE bool write(Sum sum) {
        bool good = true;
        UNROLL for (int i = 0; i < STRIPS; i++) good &=
            write_rows<D>(problem, item, first_row(i), o[i], {sum(i, 0), sum(i, 1)});
        return good;
    }

    DEVICE bool write() {
        return write([&](int i, int r) { return TENSOR_SUM ? o[i][OUTPUTS - 4 + 2 * r] : quad_sum(rows[i].sum[r]); });
    }

    DEVICE void run_online() {
        if (threadIdx.x == 0)
            count_scores(&problem.counters->online_scores, item, item.row, ROWS);
        start();
        sweep<Path::ONLINE>();
        write();
    }
};

template <class Block>
__global__ void __launch_bounds__(Block::THREADS, Block::BLOCKS)
    mma_attention(const __grid_constant__ Problem problem) {
    extern __shared__ __align__(1024) char memory[];
    Block(problem, shared_address(memory)).run();
}

template <class Block> cudaError_t launch_mma(const Problem &problem, cudaStream_t stream) {
    constexpr auto kernel = mma_attention<Block>;
    CUDA_TRY(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, Block::SHARED_BYTES));
    kernel<<<problem.items, Block::THREADS, Block::SHARED_BYTES, stream>>>(problem);
    return cudaGetLastError();
}

} // namespace fatseq::attention
