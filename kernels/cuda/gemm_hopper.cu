// A persistent GEMM. Two warpgroups take turns at the tensor cores, each with a tile of its own, so that one's epilogue
// runs under the other's products. The two blocks of a cluster take neighbouring rows and share each tile of weights.
// K is never split, so a row's result does not depend on the batch.
#include "kernels/cuda/gemm_hopper.cuh"

#include <algorithm>

#include "kernels/cuda/check.cuh"
#include "kernels/cuda/hopper.cuh"
#include "kernels/cuda/tensor_map.cuh"
#include "kernels/cuda/wgmma.cuh"

namespace fatseq {
namespace {

constexpr int TILE_ROWS = 128, WIDE_TILE = 160, NARROW_TILE = 128; // 160 divides the width of every ESM-2
constexpr int DEPTH_BYTES = 128, STAGES = 5, THREADS = 384;
constexpr int UNIT_ROWS = 16, UNIT_COLUMNS = 32; // what a warp stores at once
constexpr int STAGING_BYTES = 4096;

// How many columns of the product make one of the output.
__host__ __device__ constexpr int folding(linear_role role) {
    return role == LINEAR_GATED ? 2 : 1;
}

struct alignas(1024) Shared {
    char input[STAGES][TILE_ROWS * DEPTH_BYTES], weight[STAGES][WIDE_TILE * DEPTH_BYTES];
    char staging[8][STAGING_BYTES]; // a ring of units for each warp
    uint64_t full[STAGES], empty[STAGES];
};

struct Maps {
    CUtensorMap input, weight, output;
};

// Clusters take pairs of tiles in turn, across the columns first, so that a row of the input is read from memory once.
template <int TILE_COLUMNS> struct Schedule {
    int across, count, first, step, depth, rank;

    DEVICE explicit Schedule(const Product &product)
        : across(ceil_div(product.outputs, TILE_COLUMNS)), count(across * ceil_div(product.rows, 2 * TILE_ROWS)),
          first(blockIdx.x / 2), step(gridDim.x / 2),
          depth(ceil_div(product.inputs * size_of(product.type), DEPTH_BYTES)), rank(blockIdx.x % 2) {}
    DEVICE int row(int tile) const { return (tile / across * 2 + rank) * TILE_ROWS; }
    DEVICE int column(int tile) const { return tile % across * TILE_COLUMNS; }
};

template <Type TYPE, int TILE_COLUMNS>
DEVICE void produce(const Maps &maps, const Schedule<TILE_COLUMNS> &schedule, Shared &shared) {
    Ring<STAGES> ring;
    const int half = schedule.rank * TILE_COLUMNS / 2;
    for (int tile = schedule.first; tile < schedule.count; tile += schedule.step) {
        const int row = schedule.row(tile), column = schedule.column(tile);
        for (int i = 0; i < schedule.depth; i++, ring.advance()) {
            const uint32_t full = shared_address(&shared.full[ring.stage]);
            const int k = i * (DEPTH_BYTES / size_of(TYPE));
            barrier_wait(shared_address(&shared.empty[ring.stage]), ring.parity ^ 1);
            barrier_expect(full, (TILE_ROWS + TILE_COLUMNS) * DEPTH_BYTES);
            tma_load(shared_address(shared.input[ring.stage]), &maps.input, full, k, row);
            tma_load_to_pair(shared_address(shared.weight[ring.stage]) + half * DEPTH_BYTES, &maps.weight, full, k,
                             column + half);
        }
    }
}

// What the epilogue needs of a tile's rows and columns. It is fetched before the products, which hide the latency.
// A lane holds one column of each unit, and the others get it by a shuffle.
template <linear_role ROLE, Type TYPE, int TILE_COLUMNS> class Epilogue {
    static constexpr int UNITS_ACROSS = TILE_COLUMNS / UNIT_COLUMNS, FOLDING = folding(ROLE);
    static constexpr Type OUTPUT = output_type(ROLE, TYPE);
    static constexpr bool SCALED = TYPE == Type::FP8 || ROLE == LINEAR_QKV;
    static constexpr int ROW_BYTES = UNIT_COLUMNS / FOLDING * size_of(OUTPUT), UNIT_BYTES = UNIT_ROWS * ROW_BYTES;
    static constexpr int SLOTS = OUTPUT == Type::FP32 ? 2 : 4;
    static_assert(SLOTS * UNIT_BYTES <= STAGING_BYTES);

    const int lane = threadIdx.x % 32, first_row, first_column; // the warp has 16 rows there, and 16 more 64 below
    float scale[UNITS_ACROSS], bias[UNITS_ACROSS], frequency[UNITS_ACROSS];
    float position[4], input_scale[4], output_factor[4];

    static DEVICE float2 pair_of(float held, int column) {
        return {__shfl_sync(ALL_LANES, held, column), __shfl_sync(ALL_LANES, held, column + 1)};
    }

    DEVICE void stage(uint32_t to, float2 y, int r, bool is_v) const {
        if (OUTPUT == Type::FP32) {
            asm volatile("st.shared.v2.f32 [%0], {%1, %2};" ::"r"(to), "f"(y.x), "f"(y.y));
        } else if (OUTPUT == Type::FP16) {
            asm volatile("st.shared.b32 [%0], %1;" ::"r"(to), "r"(is_v ? pack_bf16(y.x, y.y) : pack_fp16(y.x, y.y)));
        } else {
            const uint16_t packed = pack_fp8({y.x * output_factor[r], y.y * output_factor[r]});
            asm volatile("st.shared.b16 [%0], %1;" ::"r"(to), "h"(packed));
        }
    }

    // Finishes 32 columns of the warp's rows, and sends them off as two units.
    template <bool IS_V>
    DEVICE void store_columns(float (&sums)[2][TILE_COLUMNS / 2], int u, const CUtensorMap &map, uint32_t staging,
                              int &slot) const {
        float2 scales[4], biases[4];
        float frequencies[4];
        UNROLL for (int g = 0; g < 4; g++) {
            const int column = 8 * g + lane % 4 * 2;
            biases[g] = pair_of(bias[u], column);
            if (SCALED)
                scales[g] = pair_of(scale[u], column);
            if (ROLE == LINEAR_QKV && !IS_V)
                frequencies[g] = __shfl_sync(ALL_LANES, frequency[u], column);
        }
        UNROLL for (int half = 0; half < 2; half++) {
            float2 ys[8];
            UNROLL for (int i = 0; i < 8; i++) {
                const int g = i / 2, r = 2 * half + i % 2;
                float2 y = {sums[half][16 * u + 2 * i], sums[half][16 * u + 2 * i + 1]};
                if (TYPE == Type::FP8)
                    y = {y.x * input_scale[r], y.y * input_scale[r]};
                y = {fmaf(y.x, SCALED ? scales[g].x : 1, biases[g].x),
                     fmaf(y.y, SCALED ? scales[g].y : 1, biases[g].y)};
                if (ROLE == LINEAR_QKV && !IS_V)
                    y = fast_rotate(y, __fmul_rn(position[r], frequencies[g]));
                ys[i] = ROLE == LINEAR_UP ? float2{fast_gelu(y.x), fast_gelu(y.y)} : y;
            }
            static_assert(GATE_GROUP == 8, "a thread holds a gate and its partner");
            UNROLL for (int i = 0; i < (ROLE == LINEAR_GATED ? 4 : 0); i++) {
                const float2 gate = ys[i / 2 * 4 + i % 2], other = ys[i / 2 * 4 + i % 2 + 2];
                ys[i] = {fast_gate(gate.x, other.x), fast_gate(gate.y, other.y)};
            }

            const uint32_t unit = staging + slot * UNIT_BYTES;
            slot = (slot + 1) % SLOTS;
            tma_store_wait<SLOTS - 1>();
            __syncwarp();
            UNROLL for (int i = 0; i < 8 / FOLDING; i++) {
                const int at = (lane / 4 + i % 2 * 8) * ROW_BYTES + (i / 2 * 8 + lane % 4 * 2) * size_of(OUTPUT);
                stage(unit + swizzled<ROW_BYTES>(at), ys[i], 2 * half + i % 2, IS_V);
            }
            fence_async();
            __syncwarp();
            if (lane == 0)
                (adds_to_stream(ROLE) ? tma_add : tma_store)(&map, unit, (first_column + UNIT_COLUMNS * u) / FOLDING,
                                                             first_row + 64 * half);
        }
    }

public:
    DEVICE Epilogue(const Product &product, int row, int column) : first_row(row), first_column(column) {
        UNROLL for (int u = 0; u < UNITS_ACROSS; u++) {
            const int at = min(column + UNIT_COLUMNS * u + lane, product.outputs - 1);
            bias[u] = product.biases[at];
            if (SCALED)
                scale[u] = product.column_scales[at];
            if (ROLE == LINEAR_QKV)
                frequency[u] = product.frequencies[at];
        }
        UNROLL for (int r = 0; r < 4; r++) {
            const int at = min(row + r / 2 * 64 + r % 2 * 8 + lane / 4, product.rows - 1);
            if (ROLE == LINEAR_QKV)
                position[r] = float(product.positions[at]);
            if (TYPE == Type::FP8)
                input_scale[r] = product.input_scale.of(product.statistics[at]);
            if (OUTPUT == Type::FP8)
                output_factor[r] = __fdividef(1, product.output_scale.of(product.statistics[at]));
        }
    }

    DEVICE void store(float (&sums)[2][TILE_COLUMNS / 2], const Product &product, const CUtensorMap &map,
                      uint32_t staging, int &slot) const {
        UNROLL for (int u = 0; u < UNITS_ACROSS; u++) {
            if (ROLE == LINEAR_QKV && 3 * (first_column + UNIT_COLUMNS * u) >= 2 * product.outputs)
                store_columns<true>(sums, u, map, staging, slot);
            else
                store_columns<false>(sums, u, map, staging, slot);
        }
    }
};

template <Type TYPE, int COUNT>
DEVICE void issue_stage(float (&sums)[2][COUNT], Shared &shared, const Ring<STAGES> &ring, bool add) {
    barrier_wait(shared_address(&shared.full[ring.stage]), ring.parity);
    const uint64_t input = tile_descriptor<DEPTH_BYTES>(shared_address(shared.input[ring.stage]));
    const uint64_t weight = tile_descriptor<DEPTH_BYTES>(shared_address(shared.weight[ring.stage]));
    wgmma_fence();
    UNROLL for (int k = 0; k < DEPTH_BYTES / 32; k++) {
        UNROLL for (int half = 0; half < 2; half++) {
            const uint64_t a = input + half * 64 * DEPTH_BYTES / 16 + 2 * k, b = weight + 2 * k;
            if (TYPE == Type::FP8)
                wgmma_fp8(sums[half], a, b, add || k > 0);
            else
                wgmma_fp16(sums[half], a, b, add || k > 0);
        }
    }
    wgmma_commit();
}

template <linear_role ROLE, Type TYPE, int TILE_COLUMNS>
DEVICE void consume(const Maps &maps, const Product &product, const Schedule<TILE_COLUMNS> &schedule, Shared &shared,
                    int group) {
    const int warp = __shfl_sync(ALL_LANES, threadIdx.x / 32, 0), lane = threadIdx.x % 32;
    Ring<STAGES> ring;
    ring.skip(group * schedule.depth);
    auto release = [&] { // in both blocks, since each fills half of the other's weights
        barrier_arrive_in(shared_address(&shared.empty[ring.stage]), lane, lane < 2);
        ring.advance();
    };

    int slot = 0;
    for (int tile = schedule.first + group * schedule.step; tile < schedule.count; tile += 2 * schedule.step) {
        const Epilogue<ROLE, TYPE, TILE_COLUMNS> epilogue(product, schedule.row(tile) + warp % 4 * UNIT_ROWS,
                                                          schedule.column(tile));
        float sums[2][TILE_COLUMNS / 2];
        if (tile != schedule.first)
            named_sync(1 + group, 256);
        issue_stage<TYPE>(sums, shared, ring, false);
#pragma unroll 1
        for (int i = 1; i < schedule.depth; i++) {
            Ring<STAGES> next = ring;
            next.advance();
            issue_stage<TYPE>(sums, shared, next, true);
            wgmma_wait<1>();
            release();
        }
        if (tile + schedule.step < schedule.count)
            named_arrive(2 - group, 256);
        wgmma_wait<0>();
        pin(sums[0]), pin(sums[1]);
        release();
        ring.skip(schedule.depth);
        epilogue.store(sums, product, maps.output, shared_address(shared.staging[warp]), slot);
    }
    tma_store_wait<0>();
}

template <linear_role ROLE, Type TYPE, int TILE_COLUMNS>
__global__ void __cluster_dims__(2) __launch_bounds__(THREADS, 1)
    hopper_gemm(const __grid_constant__ Maps maps, const __grid_constant__ Product product) {
    extern __shared__ __align__(1024) char memory[];
    auto &shared = *reinterpret_cast<Shared *>(memory);
    if (threadIdx.x < STAGES) {
        barrier_init(shared_address(&shared.full[threadIdx.x]), 1);
        barrier_init(shared_address(&shared.empty[threadIdx.x]), 8);
    }
    fence_async();
    cluster_sync();

    const Schedule<TILE_COLUMNS> schedule(product);
    const int group = __shfl_sync(ALL_LANES, threadIdx.x / 128, 0);
    if (group == 2) {
        give_up_registers<24>();
        if (threadIdx.x % 128 == 0)
            produce<TYPE>(maps, schedule, shared);
        __syncwarp();
    } else {
        claim_registers<240>();
        consume<ROLE, TYPE>(maps, product, schedule, shared, group);
    }
    cluster_sync(); // the other block may still signal this one's barriers
}

template <linear_role ROLE, Type TYPE, int TILE_COLUMNS>
cudaError_t launch(const Product &p, int multiprocessors, cudaStream_t stream) {
    constexpr int SIZE = size_of(TYPE), DEPTH = DEPTH_BYTES / SIZE;
    Maps maps;
    CUDA_TRY(make_matrix_map(&maps.input, p.input, SIZE, p.rows, p.inputs, TILE_ROWS, DEPTH));
    CUDA_TRY(make_matrix_map(&maps.weight, p.weight, SIZE, p.outputs, p.inputs, TILE_COLUMNS / 2, DEPTH));
    CUDA_TRY(make_matrix_map(&maps.output, p.output, size_of(output_type(ROLE, TYPE)), p.rows,
                             p.outputs / folding(ROLE), UNIT_ROWS, UNIT_COLUMNS / folding(ROLE)));
    constexpr auto kernel = hopper_gemm<ROLE, TYPE, TILE_COLUMNS>;
    CUDA_TRY(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, sizeof(Shared)));
    const int pairs = ceil_div(p.outputs, TILE_COLUMNS) * ceil_div(p.rows, 2 * TILE_ROWS);
    kernel<<<2 * std::min(pairs, multiprocessors / 2), THREADS, sizeof(Shared), stream>>>(maps, p);
    return cudaGetLastError();
}

template <Type TYPE> cudaError_t launch(const Product &product, int multiprocessors, cudaStream_t stream) {
    // Only the products into the stream have so few columns that a part-filled last tile matters.
    const bool narrow = product.outputs % WIDE_TILE && product.outputs % NARROW_TILE == 0;
    return (product.role == LINEAR_QKV     ? launch<LINEAR_QKV, TYPE, WIDE_TILE>
            : product.role == LINEAR_UP    ? launch<LINEAR_UP, TYPE, WIDE_TILE>
            : product.role == LINEAR_GATED ? launch<LINEAR_GATED, TYPE, WIDE_TILE>
            : narrow                       ? launch<LINEAR_DOWN, TYPE, NARROW_TILE>
                                           : launch<LINEAR_DOWN, TYPE, WIDE_TILE>)(product, multiprocessors, stream);
}

} // namespace

cudaError_t hopper_product(const Product &product, int multiprocessors, cudaStream_t stream) {
    return product.type == Type::FP8 ? launch<Type::FP8>(product, multiprocessors, stream)
                                     : launch<Type::FP16>(product, multiprocessors, stream);
}

} // namespace fatseq
