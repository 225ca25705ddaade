use kernel_dsl::prelude::*;

#[gemm_kernel(target = gfx942)]
fn kernel<M, N>(x: &Tensor<f32, (M, N)>, y: &mut Tensor<f32, (M,)>) {
    let mut sum = zeros::<f32, (M,)>();
    for n in N::tiles().merge(|earlier, later| (earlier + later).cast::<f16>()) {
        sum += x.load(n).sum_over::<N>();
    }
    y.store(sum);
}

fn main() {}
