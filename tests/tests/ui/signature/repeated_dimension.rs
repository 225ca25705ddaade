use kernel_dsl::prelude::*;

#[gemm_kernel(target = gfx942)]
fn kernel<M, N>(y: &mut Tensor<f32, (M, N, N)>) {
    y.store(1.0);
}

fn main() {}
