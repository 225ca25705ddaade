// N=500
#[gemm_kernel(target = [gfx942, gfx1201])]
fn half_scalars<N>(
    x: f16,
    y: bf16,
    d: &mut Tensor<f16, (N,)>,
    e: &mut Tensor<bf16, (N,)>,
    c: &mut Tensor<i8, (N,)>,
) {
    d.store((d.load() * x + 1.0).sigmoid());
    e.store((e.load() / y).max(0.25));
    c.store(c.load() * 3 - (d.load() > 0.5).cast::<i8>());
}
