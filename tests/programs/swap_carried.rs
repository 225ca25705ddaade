// M=70,N=50,K=350
#[gemm_kernel(target = [gfx942, gfx950])]
fn swap_carried<M, N, K>(
    a: &Tensor<bf16, (M, K)>,
    b: &Tensor<bf16, (N, K)>,
    d: &mut Tensor<f32, (M, N)>,
) {
    let mut acc = zeros::<f32, (M, N)>();
    let mut o = zeros::<f32, (M, N)>();
    for k in K::tiles() {
        let t = acc + dot::<K>(a.load(k), b.load(k));
        acc = o;
        o = t;
    }
    d.store(acc * 2.0 + o);
}
