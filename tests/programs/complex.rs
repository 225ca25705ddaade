// M=70,N=50,K=150
#[gemm_kernel(target = [gfx942, gfx1201])]
fn complex<M, N, K>(
    a: &Tensor<bf16, (M, K)>,
    b: &Tensor<bf16, (N, K)>,
    ai: &Tensor<bf16, (M, K)>,
    bi: &Tensor<bf16, (N, K)>,
    d: &mut Tensor<f32, (M, N)>,
    di: &mut Tensor<f32, (M, N)>,
) {
    let mut acc = zeros::<f32, (M, N)>();
    let mut im = zeros::<f32, (M, N)>();
    for k in K::tiles() {
        let x = a.load(k);
        let y = b.load(k);
        let u = ai.load(k);
        let v = bi.load(k);
        acc += dot::<K>(x, y) - dot::<K>(u, v);
        im += dot::<K>(x, v) + dot::<K>(u, y);
    }
    d.store(acc);
    di.store(im);
}
