use kernel_dsl::prelude::*;

#[gemm_kernel(target = gfx942)]
fn kernel<M, K>(x: &Tensor<f32, (M, K)>, y: &mut Tensor<f32, (M, Per<K, 32>)>) {
    y.store(x.load().abs());
}

fn main() {}
