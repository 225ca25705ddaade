use kernel_dsl::prelude::*;

#[gemm_kernel(target = gfx942)]
fn kernel<const CAUSAL: bool, N>(y: &mut Tensor<f32, (N,)>) {
    y.store(if CAUSAL { 1.0 } else { 0.0 });
}

fn main() {}
