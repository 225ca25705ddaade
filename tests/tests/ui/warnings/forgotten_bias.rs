#![deny(unused)]
use kernel_dsl::prelude::*;

#[gemm_kernel(target = gfx942)]
fn kernel<M, N>(bias: &Tensor<f32, (N,)>, _spare: f32, rows: Extent<M>, y: &mut Tensor<f32, (M, N)>) {
    y.store(y.load().relu());
}

fn main() {}
