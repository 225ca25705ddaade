use kernel_dsl::prelude::*;

#[gemm_kernel(target = [gfx942, gfx90a], instances(T = [f8e4m3fnuz, f8e4m3]))]
fn kernel<T, N>(x: &mut Tensor<T, (N,)>) {
    x.store(x.load());
}

fn main() {}
