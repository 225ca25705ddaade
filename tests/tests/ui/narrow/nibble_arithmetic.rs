use kernel_dsl::prelude::*;

#[gemm_kernel(target = gfx942)]
fn kernel<N>(x: &mut Tensor<u4, (N,)>) {
    x.store(x.load() + 1);
}

fn main() {}
