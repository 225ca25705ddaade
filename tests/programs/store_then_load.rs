// M=70,N=50
#[gemm_kernel(target = [gfx942, gfx1201])]
fn store_then_load<M, N>(
    x: &Tensor<f32, (N, M)>,
    d: &mut Tensor<f32, (M, N)>,
    e: &mut Tensor<f32, (N, M)>,
) {
    d.store(x.load() * 2.0);
    e.store(d.load() + 1.0);
}
