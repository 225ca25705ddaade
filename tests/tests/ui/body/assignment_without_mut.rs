use kernel_dsl::prelude::*;

#[gemm_kernel(target = gfx942)]
fn kernel<M, N>(x: &Tensor<f32, (M, N)>, y: &mut Tensor<f32, (M, N)>) {
    let t = x.load();
    t += 1.0;
    y.store(t);
}

fn main() {}
