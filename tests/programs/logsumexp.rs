// M=70,N=250,D=50
#[gemm_kernel(target = [gfx942, gfx950], tile(D = 64))]
fn logsumexp<M, N, D>(q: &Tensor<f16, (M, D)>, k: &Tensor<f16, (N, D)>, y: &mut Tensor<f32, (M,)>) {
    let q = q.load();
    let mut top = full::<f32, (M,)>(f32::MIN);
    let mut s = zeros::<f32, (M,)>();
    for n in N::tiles() {
        let x = dot::<D>(q, k.load(n));
        let t = top.max(x.max_over::<N>());
        s = s * (top - t).exp() + (x - t).exp().sum_over::<N>();
        top = t;
    }
    y.store(top + s.log2() * std::f32::consts::LN_2);
}
