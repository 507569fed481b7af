// On Hopper, a variant is the production kernel with other constants.
#include "kernels/cuda/attention/hopper_kernel.cuh"
#include "kernels/cuda/attention/tiles.cuh"
#include "kernels/cuda/attention/variants/variants.cuh"

namespace fatseq::attention {

template <class Shape> struct UnpackedOf : Shape { static constexpr int PACKED = 0; };

template <class Shape> struct ClassicOf : OnlineOf<Shape> { static constexpr bool TENSOR_SUM = false; };

// The same constants under another name, so that no kernel is in two files of the library.
template <class Shape> struct CopyOf : Shape {};

Kernel hopper_variant(int head_size, Variant variant) {
    return with_tiles(head_size, [=](auto tiles) -> Kernel {
        using Shape = CopyOf<typename decltype(tiles)::Hopper>;
        using Online = OnlineOf<Shape>;
        using Classic = std::conditional_t<Shape::TENSOR_SUM, ClassicOf<Shape>, Online>;
        return {HopperLayout<Shape>::ROWS, variant == Variant::UNPACKED  ? launch_hopper<UnpackedOf<Shape>, Online>
                                           : variant == Variant::ONLINE  ? launch_hopper<Online, Online>
                                           : variant == Variant::CLASSIC ? launch_hopper<Classic, Classic>
                                                                         : nullptr};
    });
}

} // namespace fatseq::attention
