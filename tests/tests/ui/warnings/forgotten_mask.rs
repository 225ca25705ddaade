#![deny(unused)]
use kernel_dsl::prelude::*;

#[gemm_kernel(target = gfx942, instances(SHIFT = [false]))]
fn kernel<const SHIFT: bool, M, N>(shift: f32, y: &mut Tensor<f32, (M, N)>) {
    let scores = y.load();
    let masked = select(index::<N>() <= index::<M>(), scores, 0.0);
    #[allow(unused_variables)]
    let allowed = scores * 2.0;
    y.store(if SHIFT { scores + shift } else { scores });
}

fn main() {}
