// M=70,N=350,K=150
#[gemm_kernel(target = [gfx942, gfx1250], tile(M = 128))]
fn colsum_extra<M, N, K>(
    a: &Tensor<bf16, (M, K)>,
    b: &Tensor<bf16, (N, K)>,
    d: &mut Tensor<f32, (M, N)>,
    amax: &mut Tensor<f32, (N,)>,
) {
    let mut acc = zeros::<f32, (M, N)>();
    for k in K::tiles() {
        acc += dot::<K>(a.load(k), b.load(k));
    }
    d.store(acc);
    amax.store(acc.abs().max_over::<M>());
}
