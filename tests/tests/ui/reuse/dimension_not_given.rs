use kernel_dsl::prelude::*;

#[kernels]
mod shared {
    fn total<D>(x: Tile<f32>) -> Tile<f32> {
        x.sum_over::<D>()
    }

    #[gemm_kernel(target = gfx942)]
    fn kernel<N>(x: &mut Tensor<f32, (N,)>) {
        x.store(total(x.load()));
    }
}

fn main() {}
