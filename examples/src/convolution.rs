use kernel_dsl::prelude::*;

/// A 3x3 convolution of `B` images with `C` channels by `F` filters, padded with zeros. `P` counts
/// an image's `H * W` pixels, and `T` the filter's 9 taps. An index outside the image loads 0, so
/// the padding needs no code.
#[gemm_kernel(target = [gfx942, gfx950])]
pub fn convolution<B, H, W, C, F, T, P>(
    x: &Tensor<bf16, (B, H, W, C)>,
    filters: &Tensor<bf16, (F, T, C)>,
    y: &mut Tensor<bf16, (B, P, F)>,
) {
    let (row, column) = (index::<P>() / W::extent(), index::<P>() % W::extent());
    let mut acc = zeros::<f32, (P, F)>();
    for t in T::each() {
        let (down, right) = (index::<T>() / 3 - 1, index::<T>() % 3 - 1);
        let shifted = x.at::<H>(row + down).at::<W>(column + right);
        for c in C::tiles() {
            acc += dot::<C>(shifted.load(c), filters.load(t, c));
        }
    }
    y.store(acc.cast::<bf16>());
}
