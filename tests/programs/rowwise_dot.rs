// M=70,K=150
#[gemm_kernel(target = [gfx942, gfx90a])]
fn rowwise_dot<M, K>(a: &Tensor<f16, (M, K)>, x: &Tensor<f16, (M, K)>, y: &mut Tensor<f32, (M,)>) {
    let mut acc = zeros::<f32, (M,)>();
    for k in K::tiles() {
        acc += dot::<K>(a.load(k), x.load(k));
    }
    y.store(acc);
}
