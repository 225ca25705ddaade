// B=3,M=70,N=50,K=150
#[gemm_kernel(target = [gfx942, gfx950])]
fn rank3_tile<B, M, N, K>(
    a: &Tensor<f16, (B, M, K)>,
    b: &Tensor<f16, (B, N, K)>,
    d: &mut Tensor<f32, (B, M, N)>,
) {
    let mut acc = zeros::<f32, (B, M, N)>();
    for k in K::tiles() {
        acc += dot::<K>(a.load(k), b.load(k));
    }
    d.store(acc);
}
