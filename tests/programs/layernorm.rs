// M=70,N=250,K=150
#[gemm_kernel(target = [gfx942, gfx1201], tile(N = 256))]
fn layernorm<M, N, K>(
    a: &Tensor<bf16, (M, K)>,
    b: &Tensor<bf16, (N, K)>,
    d: &mut Tensor<bf16, (M, N)>,
) {
    let mut acc = zeros::<f32, (M, N)>();
    for k in K::tiles() {
        acc += dot::<K>(a.load(k), b.load(k));
    }
    let n = N::extent().cast::<f32>();
    let c = acc - acc.sum_over::<N>() / n;
    d.store((c * ((c * c).sum_over::<N>() / n + 1e-5).rsqrt()).cast::<bf16>());
}
