use kernel_dsl::prelude::*;

#[gemm_kernel(target = gfx942)]
fn kernel<M, N>(x: &Tensor<f32, (M, N)>, y: &mut Tensor<f32, (M,)>) {
    let (mut sum, mut top) = (0.0, 0.0);
    for n in N::tiles().merge(max) {
        sum += x.load(n).sum_over::<N>();
        top = top.max(x.load(n).max_over::<N>());
    }
    y.store(sum / top);
}

fn main() {}
