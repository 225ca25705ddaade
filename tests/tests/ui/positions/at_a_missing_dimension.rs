use kernel_dsl::prelude::*;

#[gemm_kernel(target = gfx942)]
fn kernel<P, N, D>(t: &Tensor<f32, (P, D)>, ids: &Tensor<i32, (N,)>, y: &mut Tensor<f32, (N, D)>) {
    y.store(t.at::<N>(ids.load()).load());
}

fn main() {}
