use kernel_dsl::prelude::*;

#[kernels]
mod shared {
    struct Pair(Tile<f32>, Tile<f32>);

    impl Default for Pair {}

    #[gemm_kernel(target = gfx942)]
    fn kernel<N>(x: &mut Tensor<f32, (N,)>) {
        x.store(1.0);
    }
}

fn main() {}
