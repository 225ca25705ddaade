use kernel_dsl::prelude::*;

#[kernels]
mod shared {
    fn halve(x: Tile<f32>) -> Tile<f32> {
        again(x * 0.5)
    }

    fn again(x: Tile<f32>) -> Tile<f32> {
        halve(x)
    }

    #[gemm_kernel(target = gfx942)]
    fn kernel<N>(x: &mut Tensor<f32, (N,)>) {
        x.store(halve(x.load()));
    }
}

fn main() {}
