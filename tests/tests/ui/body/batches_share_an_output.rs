use kernel_dsl::prelude::*;

#[gemm_kernel(target = gfx942)]
fn kernel<B, N>(x: &Tensor<f32, (B, N)>, y: &mut Tensor<f32, (B, N)>, z: &mut Tensor<f32, (N,)>) {
    let t = x.load() + zeros::<f32, (N,)>();
    y.store(t);
    z.store(t);
}

fn main() {}
