use kernel_dsl::prelude::*;

#[gemm_kernel(target = gfx942, tile(M = 16, N = 16))]
fn kernel<M, N>(x: &Tensor<f32, (M, N)>, y: &mut Tensor<f32, (M, N)>) {
    if x.load() > 0.0 {
        y.store(1.0);
    }
}

fn main() {}
