// M=70,N=150,D=256,E=250
#[gemm_kernel(target = [gfx942, gfx950], tile(D = 256, E = 256))]
fn head256<M, N, D, E>(
    q: &Tensor<bf16, (M, D)>,
    k: &Tensor<bf16, (N, D)>,
    v: &Tensor<bf16, (N, E)>,
    o: &mut Tensor<f32, (M, E)>,
) {
    let q = q.load();
    let mut acc = zeros::<f32, (M, E)>();
    for n in N::tiles() {
        acc += dot::<N>((dot::<D>(q, k.load(n)) * 0.1).sigmoid().cast::<bf16>(), v.load(n));
    }
    o.store(acc);
}
