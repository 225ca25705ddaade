use kernel_dsl::prelude::*;

/// A quantised product, with one scale for each row of `a` and one for each row of `b`.
#[gemm_kernel(target = [gfx950, gfx1201, gfx1250])]
pub fn scaled_fp8<M, N, K>(
    a: &Tensor<f8e4m3, (M, K)>,
    b: &Tensor<f8e4m3, (N, K)>,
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

/// The same for gfx942, whose fp8 is another type: the same byte is worth half as much.
#[gemm_kernel(target = gfx942)]
pub fn scaled_fp8_fnuz<M, N, K>(
    a: &Tensor<f8e4m3fnuz, (M, K)>,
    b: &Tensor<f8e4m3fnuz, (N, K)>,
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
