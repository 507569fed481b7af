// Without Hopper's instructions, a variant is the production block with another softmax.
#include "kernels/cuda/attention/mma_kernel.cuh"
#include "kernels/cuda/attention/tiles.cuh"
#include "kernels/cuda/attention/variants/flash_t.cuh"
#include "kernels/cuda/attention/variants/variants.cuh"

namespace fatseq::attention {

template <class Shape> struct VectorSumOf : Shape { static constexpr bool TENSOR_SUM = false; };

template <class Shape, bool FLASH_T> struct VariantBlock : MmaBlock<VectorSumOf<Shape>> {
    using MmaBlock<VectorSumOf<Shape>>::MmaBlock;

    DEVICE void run() {
        this->load_queries();
        if constexpr (FLASH_T) {
            FlashTRows rows[Shape::STRIPS];
            this->start();
            this->sweep(
                [&](int i, int keys) { rows[i].step(this->s[i], this->p[i], this->o[i], this->problem.scale, keys); });
            if (__syncthreads_and(this->write([&](int i, int r) { return rows[i].total(r); })))
                return;
        }
        this->run_online();
    }
};

Kernel mma_variant(int head_size, Variant variant) {
    return with_tiles(head_size, [=](auto tiles) -> Kernel {
        using Shape = typename decltype(tiles)::Mma;
        return {MmaBlock<Shape>::ROWS, variant == Variant::CLASSIC   ? launch_mma<VariantBlock<Shape, false>>
                                       : variant == Variant::FLASH_T ? launch_mma<VariantBlock<Shape, true>>
                                                                     : nullptr};
    });
}

} // namespace fatseq::attention
