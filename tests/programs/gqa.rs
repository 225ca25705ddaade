// B=2,H=2,G=2,M=70,N=150,D=64,E=40
#[gemm_kernel(target = [gfx942, gfx90a], tile(D = 64, E = 64))]
fn gqa<B, H, G, M, N, D, E>(
    q: &Tensor<f16, (B, M, H, G, D)>,
    k: &Tensor<f16, (B, N, H, D)>,
    v: &Tensor<f16, (B, H, E, N)>,
    bias: &Tensor<f32, (H, M, N)>,
    o: &mut Tensor<f16, (B, M, H, G, E)>,
    lse: &mut Tensor<f32, (B, H, G, M)>,
) {
    let q = q.load();
    let mut top = full::<f32, (M,)>(f32::MIN);
    let mut total = zeros::<f32, (M,)>();
    let mut acc = zeros::<f32, (M, E)>();
    for n in N::tiles() {
        let s = (dot::<D>(q, k.load(n)) * 0.01).tanh() * 10.0 + bias.load(n);
        let s = select(index::<N>() > index::<M>() - 40, s, f32::NEG_INFINITY);
        let t = top.max(s.max_over::<N>());
        let w = (s - t).exp();
        let c = (top - t).exp();
        total = total * c + w.sum_over::<N>();
        acc = acc * c + dot::<N>(w.cast::<f16>(), v.load(n));
        top = t;
    }
    o.store((acc / total).cast::<f16>());
    lse.store(top + total.log2());
}
