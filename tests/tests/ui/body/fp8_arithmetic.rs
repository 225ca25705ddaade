use kernel_dsl::prelude::*;

#[gemm_kernel(target = gfx942)]
fn kernel<M, N>(x: &Tensor<f32, (M, N)>, y: &mut Tensor<f32, (M, N)>) {
    y.store((x.load().cast::<f8e4m3fnuz>() + 1.0).cast::<f32>());
}

fn main() {}
