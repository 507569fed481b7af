// Instantiates the mma.sync attention kernel for each head size and softmax.
#include "kernels/cuda/attention/mma_kernel.cuh"
#include "kernels/cuda/attention/tiles.cuh"

namespace fatseq::attention {

Kernel mma_kernel(int head_size, Softmax softmax) {
    return with_tiles(head_size, [=](auto tiles) -> Kernel {
        using Shape = typename decltype(tiles)::Mma;
        constexpr int ROWS = MmaBlock<Shape, Softmax::AUTO>::ROWS;
        switch (softmax) {
        case Softmax::AUTO:
        case Softmax::ANCHORED:
            return {ROWS, launch_mma<Shape, Softmax::AUTO>, launch_mma<SparseOf<Shape>, Softmax::AUTO>};
        case Softmax::CLASSIC:
            return {ROWS, launch_mma<Shape, Softmax::CLASSIC>};
        case Softmax::FLASH_T:
            return {ROWS, launch_mma<Shape, Softmax::FLASH_T>};
        default:
            return {};
        }
    });
}

} // namespace fatseq::attention
