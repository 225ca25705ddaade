use kernel_dsl::prelude::*;

#[kernels]
mod shared {
    fn widen(x: Tile<bf16>) -> Tile<f32> {
        x.cast::<f32>()
    }

    #[gemm_kernel(target = gfx942)]
    fn kernel<N>(x: &mut Tensor<f32, (N,)>) {
        x.store(widen(x.load()));
    }
}

fn main() {}
