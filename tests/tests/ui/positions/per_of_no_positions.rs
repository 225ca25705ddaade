use kernel_dsl::prelude::*;

#[gemm_kernel(target = gfx942)]
fn kernel<K>(y: &mut Tensor<f32, (Per<K, 0>,)>) {
    y.store(1.0);
}

fn main() {}
