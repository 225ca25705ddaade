// M=70,N=50,K=150
#[gemm_kernel(target = [gfx942, gfx1100])]
fn rmsnorm_gemm<M, N, K>(
    a: &Tensor<bf16, (M, K)>,
    b: &Tensor<bf16, (N, K)>,
    g: &Tensor<f32, (K,)>,
    d: &mut Tensor<f32, (M, N)>,
) {
    let mut acc = zeros::<f32, (M, N)>();
    let mut ss = zeros::<f32, (M,)>();
    for k in K::tiles() {
        let x = a.load(k).cast::<f32>();
        ss += (x * x).sum_over::<K>();
        acc += dot::<K>((x * g.load(k)).cast::<bf16>(), b.load(k));
    }
    d.store(acc * (ss / K::extent().cast::<f32>() + 1e-5).rsqrt());
}
