use kernel_dsl::prelude::*;

#[gemm_kernel(target = gfx942, instances(T = [bf16, f16]))]
fn kernel<T, N>(x: &mut Tensor<T, (N,)>) {
    x.store(x.load() * 1e6);
}

fn main() {}
