#![deny(unused)]
use kernel_dsl::prelude::*;

#[kernels]
mod shared {
    fn twice(x: Tile<f32>) -> Tile<f32> {
        x * 2.0
    }

    #[gemm_kernel(target = gfx942)]
    fn kernel<N>(x: &mut Tensor<f32, (N,)>) {
        x.store(x.load() * 2.0);
    }
}

fn main() {}
