use kernel_dsl::prelude::*;

#[gemm_kernel(target = gfx942)]
fn kernel<M, N>(x: &Tensor<f32, (M, N)>, y: &mut Tensor<f32, (M, N)>) {
    y.store(x.load());
    #[cfg(any())]
    y.store(-1.0);
}

fn main() {}
