use kernel_dsl::prelude::*;

#[gemm_kernel(target = gfx1100)]
fn kernel<M, N, K>(a: &Tensor<f64, (M, K)>, b: &Tensor<f64, (N, K)>, d: &mut Tensor<f64, (M, N)>) {
    let mut acc = zeros::<f64, (M, N)>();
    for k in K::tiles() {
        acc += dot::<K>(a.load(k), b.load(k));
    }
    d.store(acc);
}

fn main() {}
