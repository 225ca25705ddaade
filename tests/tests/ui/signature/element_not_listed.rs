use kernel_dsl::prelude::*;

#[gemm_kernel(target = gfx942)]
fn kernel<T, N>(y: &mut Tensor<T, (N,)>) {
    y.store(y.load());
}

fn main() {}
