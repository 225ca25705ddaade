// M=70,N=350,K=150
#[gemm_kernel(target = [gfx942, gfx1201])]
fn nearest<M, N, K>(a: &Tensor<bf16, (M, K)>, b: &Tensor<bf16, (N, K)>, y: &mut Tensor<i32, (M,)>) {
    let mut best = full::<f32, (M,)>(f32::MIN);
    let mut at = zeros::<i32, (M,)>();
    for n in N::tiles() {
        let mut acc = zeros::<f32, (M, N)>();
        for k in K::tiles() {
            acc += dot::<K>(a.load(k), b.load(n, k));
        }
        let t = acc.max_over::<N>();
        at = select(t > best, select(acc >= t - 0.01, index::<N>(), i32::MAX).min_over::<N>(), at);
        best = best.max(t);
    }
    y.store(at);
}
