// Instantiates the Hopper attention kernel for each head size and softmax.
#include "kernels/cuda/attention/hopper_kernel.cuh"
#include "kernels/cuda/attention/tiles.cuh"

namespace fatseq::attention {

template <class Shape> struct UnpackedOf : Shape { static constexpr int PACKED = 0; };

template <class Shape> struct ClassicOf : OnlineOf<Shape> { static constexpr bool TENSOR_SUM = false; };

Kernel hopper_kernel(int head_size, Softmax softmax) {
    return with_tiles(head_size, [=](auto tiles) -> Kernel {
        using Shape = typename decltype(tiles)::Hopper;
        using Online = OnlineOf<Shape>;
        using Unpacked = std::conditional_t<Shape::PACKED != 0, UnpackedOf<Shape>, Shape>;
        using Classic = std::conditional_t<Shape::TENSOR_SUM, ClassicOf<Shape>, Online>;
        constexpr int ROWS = HopperLayout<Shape>::ROWS;
        switch (softmax) {
        case Softmax::AUTO:
        case Softmax::ANCHORED:
            return {ROWS, launch_hopper<Shape, Online>, launch_hopper<SparseOf<Shape>>};
        case Softmax::AUTO_UNPACKED:
        case Softmax::ANCHORED_UNPACKED:
            return {ROWS, launch_hopper<Unpacked, Online>};
        case Softmax::ONLINE:
            return {ROWS, launch_hopper<Online, Online>};
        case Softmax::CLASSIC:
            return {ROWS, launch_hopper<Classic, Classic>};
        default:
            return {};
        }
    });
}

} // namespace fatseq::attention
