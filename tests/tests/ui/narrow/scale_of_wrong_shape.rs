use kernel_dsl::prelude::*;

#[gemm_kernel(target = gfx950)]
fn kernel<M, N, K>(a: &Tensor<f4e2m1, (M, K)>, b: &Tensor<f4e2m1, (N, K)>, s: &Tensor<e8m0, (M, K)>, d: &mut Tensor<f32, (M, N)>) {
    d.store(dot::<K>(a.load().scaled(s.load()), b.load()));
}

fn main() {}
