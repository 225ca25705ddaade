use kernel_dsl::prelude::*;

#[kernels]
mod shared {
    fn shifted<T>(x: Tile<T>) -> Tile<T> {
        x + 1
    }

    #[gemm_kernel(target = gfx942)]
    fn kernel<N>(x: &mut Tensor<f32, (N,)>) {
        x.store(shifted(x.load()));
    }
}

fn main() {}
