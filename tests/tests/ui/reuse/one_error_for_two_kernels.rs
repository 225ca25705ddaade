use kernel_dsl::prelude::*;

#[kernels]
mod shared {
    fn twice(x: Tile<f32>) -> Tile<f32> {
        x * TWO
    }

    #[gemm_kernel(target = gfx942)]
    pub fn first<N>(x: &mut Tensor<f32, (N,)>) {
        x.store(twice(x.load()));
    }

    #[gemm_kernel(target = gfx942, instances(T = [f16, bf16]))]
    pub fn second<T, N>(x: &mut Tensor<T, (N,)>) {
        x.store(twice(x.load().cast::<f32>()).cast::<T>());
    }
}

pub fn run(gpu: &Device, x: &mut Buffer<f16>) -> kernel_dsl::Result<()> {
    shared::second::launch::<f16>(gpu, x)
}

fn main() {}
