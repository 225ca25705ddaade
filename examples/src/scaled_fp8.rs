use kernel_dsl::prelude::*;

/// A quantised product, with one scale for each row of `a` and one for each row of `b`. The first
/// instance is for gfx942, whose fp8 is another type: the same byte is worth half as much.
#[gemm_kernel(target = [gfx942, gfx950, gfx1201, gfx1250], instances(F8 = [f8e4m3fnuz, f8e4m3]))]
pub fn scaled_fp8<F8, M, N, K>(
    a: &Tensor<F8, (M, K)>,
    b: &Tensor<F8, (N, K)>,
    row_scale: &Tensor<f32, (M,)>,
    column_scale: &Tensor<f32, (N,)>,
    d: &mut Tensor<bf16, (M, N)>,
) {
    let mut acc = zeros::<f32, (M, N)>();
    for k in K::tiles() {
        acc += dot::<K>(a.load(k), b.load(k));
    }
    d.store((acc * row_scale.load() * column_scale.load()).cast::<bf16>());
}
