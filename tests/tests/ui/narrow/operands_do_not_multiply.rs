use kernel_dsl::prelude::*;

#[gemm_kernel(target = gfx950)]
fn kernel<M, N, K>(a: &Tensor<f4e2m1, (M, K)>, b: &Tensor<f32, (N, K)>, d: &mut Tensor<f32, (M, N)>) {
    d.store(dot::<K>(a.load(), b.load()));
}

fn main() {}
