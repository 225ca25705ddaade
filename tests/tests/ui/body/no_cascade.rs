use kernel_dsl::prelude::*;

#[gemm_kernel(target = gfx942)]
fn kernel<M, N, K>(a: &Tensor<bf16, (M, K)>, b: &Tensor<bf16, (N, K)>, d: &mut Tensor<f32, (M, N)>) {
    let mut acc = zeros::<f32, (M, N)>();
    for k in K::tiles() {
        acc += dot::<K>(a.load(k), b.load(k));
    }
    d.store(acc.cast::<f33>());
}

fn main() -> kernel_dsl::Result<()> {
    let gpu = Device::simulator(Target::Gfx942);
    let (a, mut d) = (gpu.zeros::<bf16>([1, 1])?, gpu.zeros([1, 1])?);
    println!("{} {}", kernel::ASM, kernel::kernel().name());
    kernel::launch(&gpu, &a, &a, &mut d)
}
