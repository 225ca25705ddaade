use kernel_dsl::prelude::*;

#[gemm_kernel(target = gfx942, split_k = 2)]
fn kernel<M, N, K>(a: &Tensor<bf16, (M, K)>, b: &Tensor<bf16, (N, K)>, d: &mut Tensor<f32, (M, N)>) {
    let mut acc = zeros::<f32, (M, N)>();
    for k in K::tiles() {
        acc = acc * 0.5 + dot::<K>(a.load(k), b.load(k));
    }
    d.store(acc);
}

fn main() {}
