use kernel_dsl::prelude::*;

/// A linear layer with its bias and activation: `y = gelu(x · wᵀ + bias)`.
#[gemm_kernel(target = [gfx942, gfx90a, gfx950, gfx1100, gfx1201, gfx1250])]
pub fn linear_gelu<M, N, K>(
    x: &Tensor<bf16, (M, K)>,
    w: &Tensor<bf16, (N, K)>,
    bias: &Tensor<f32, (N,)>,
    y: &mut Tensor<bf16, (M, N)>,
) {
    let mut acc = zeros::<f32, (M, N)>();
    for k in K::tiles() {
        acc += dot::<K>(x.load(k), w.load(k));
    }
    y.store((acc + bias.load()).gelu().cast::<bf16>());
}
