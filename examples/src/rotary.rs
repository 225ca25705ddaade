use kernel_dsl::prelude::*;

/// Rotary embedding as in Llama: element `d` of a head turns together with element `d + D / 2`, by
/// the token's position times `base^(-2d / D)`.
#[gemm_kernel(target = [gfx942, gfx950])]
pub fn rotary<Q, H, D>(
    x: &Tensor<bf16, (Q, H, D)>,
    positions: &Tensor<i32, (Q,)>,
    base: f32,
    y: &mut Tensor<bf16, (Q, H, D)>,
) {
    let (d, half) = (index::<D>(), D::extent() / 2);
    let pair = select(d < half, d, d - half);
    let frequency = (pair.cast::<f32>() * -base.log2() / half.cast::<f32>()).exp2();
    let angle = positions.load().cast::<f32>() * frequency;
    let partner = x.at::<D>(select(d < half, d + half, pair)).load().cast::<f32>();
    let turned = select(d < half, -partner, partner);
    y.store((x.load().cast::<f32>() * angle.cos() + turned * angle.sin()).cast::<bf16>());
}
