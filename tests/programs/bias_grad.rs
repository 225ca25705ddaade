// M=70,N=350,K=150
#[gemm_kernel(target = [gfx942, gfx1100])]
fn bias_grad<M, N, K>(
    a: &Tensor<bf16, (M, K)>,
    b: &Tensor<bf16, (N, K)>,
    d: &mut Tensor<f32, (M, N)>,
    g: &mut Tensor<f32, (M,)>,
) {
    let mut acc = zeros::<f32, (M, N)>();
    let mut s = zeros::<f32, (M,)>();
    for k in K::tiles() {
        let x = a.load(k);
        acc += dot::<K>(x, b.load(k));
        s += x.cast::<f32>().sum_over::<K>();
    }
    d.store(acc);
    g.store(s);
}
