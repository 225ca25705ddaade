use kernel_dsl::prelude::*;

#[gemm_kernel(target = gfx942)]
fn kernel<N>(y: &mut Tensor<i8, (N,)>) {
    y.store_add(1);
}

fn main() {}
