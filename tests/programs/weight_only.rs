// M=70,N=50,K=150
#[gemm_kernel(target = [gfx942, gfx1100])]
fn weight_only<M, N, K>(
    a: &Tensor<f16, (M, K)>,
    b: &Tensor<i8, (N, K)>,
    s: &Tensor<f16, (N,)>,
    d: &mut Tensor<f32, (M, N)>,
) {
    let mut acc = zeros::<f32, (M, N)>();
    for k in K::tiles() {
        acc += dot::<K>(a.load(k), b.load(k).cast::<f16>() * s.load());
    }
    d.store(acc);
}
