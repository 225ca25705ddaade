use kernel_dsl::prelude::*;

#[gemm_kernel(target = gfx942)]
fn kernel<M, N, K>(a: &Tensor<f8e4m3fnuz, (M, K)>, b: &Tensor<f8e4m3fnuz, (N, K)>, d: &mut Tensor<f32, (M, N)>) {
    let mut acc = zeros::<f32, (M, N)>();
    for k in K::tiles() {
        acc += dot::<K>(a.load(k), b.load(k));
    }
    d.store(acc);
}

fn main() -> kernel_dsl::Result<()> {
    let gpu = Device::simulator(Target::Gfx942);
    let (a, b) = (gpu.zeros::<f8e4m3>([1, 1])?, gpu.zeros::<f8e4m3fnuz>([1, 1])?);
    kernel::launch(&gpu, &a, &b, &mut gpu.zeros([1, 1])?)
}
