// B=4,M=70,N=50,K=650
#[gemm_kernel(target = [gfx942, gfx950])]
fn varlen<B, M, N, K>(
    a: &Tensor<f16, (B, M, K)>,
    b: &Tensor<f16, (B, N, K)>,
    len: &Tensor<i32, (B,)>,
    s: &Tensor<f32, (B,)>,
    d: &mut Tensor<f32, (B, M, N)>,
) {
    let mut acc = zeros::<f32, (M, N)>();
    for k in K::tiles().until(len.load().abs()) {
        acc += dot::<K>(a.load(k), b.load(k));
    }
    if s.load() > 0.0 {
        acc = acc.relu();
    }
    d.store(acc);
}
