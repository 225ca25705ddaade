use kernel_dsl::prelude::*;

#[gemm_kernel(target = gfx942)]
fn kernel<M, N, K>(a: &Tensor<bf16, (M, K)>, b: &Tensor<bf16, (N, K)>, d: &mut Tensor<f32, (M, N)>) {
    let mut acc = zeros::<f32, (M, N)>();
    for k in K::tiles() {
        acc += dot::<K>(a.load(k), acc.cast::<bf16>());
    }
    d.store(acc);
}

fn main() {}
