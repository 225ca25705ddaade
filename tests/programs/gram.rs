// M=70,N=150,D=64,E=50
#[gemm_kernel(target = [gfx942, gfx1250], tile(E = 64, D = 64))]
fn gram<N, D, E, M>(
    k: &Tensor<bf16, (N, D)>,
    v: &Tensor<bf16, (N, E)>,
    q: &Tensor<bf16, (M, D)>,
    o: &mut Tensor<f32, (M, E)>,
) {
    let mut kv = zeros::<f32, (D, E)>();
    for n in N::tiles() {
        kv += dot::<N>(k.load(n).relu(), v.load(n));
    }
    o.store(zeros::<f32, (M, E)>() + dot::<D>(q.load(), kv.cast::<bf16>()));
}
