// M=70,N=50,K=150,L=90
#[gemm_kernel(target = [gfx942, gfx1201])]
fn two_loops<M, N, K, L>(
    a: &Tensor<bf16, (M, K)>,
    b: &Tensor<bf16, (N, K)>,
    x: &Tensor<f16, (L, M)>,
    y: &Tensor<f16, (L, N)>,
    d: &mut Tensor<f32, (M, N)>,
) {
    let mut acc = zeros::<f32, (M, N)>();
    for k in K::tiles() {
        acc += dot::<K>(a.load(k), b.load(k));
    }
    for l in L::tiles() {
        acc += dot::<L>(x.load(l), y.load(l));
    }
    d.store(acc);
}
