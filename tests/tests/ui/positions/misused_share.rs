use kernel_dsl::prelude::*;

#[gemm_kernel(target = gfx942)]
fn kernel<M, N>(x: &Tensor<f32, (M, N)>, y: &mut Tensor<f32, (M, N)>, z: &mut Tensor<f32, (M,)>) {
    y.store(x.load());
    z.store_add(x.load());
}

fn main() {}
