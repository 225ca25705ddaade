// M=70,N=50,K=150,R=12
#[gemm_kernel(target = [gfx942, gfx90a], tile(R = 32))]
fn lora<M, N, K, R>(
    a: &Tensor<bf16, (M, K)>,
    b: &Tensor<bf16, (N, K)>,
    down: &Tensor<bf16, (R, K)>,
    up: &Tensor<bf16, (N, R)>,
    d: &mut Tensor<f32, (M, N)>,
) {
    let mut acc = zeros::<f32, (M, N)>();
    let mut low = zeros::<f32, (M, R)>();
    for k in K::tiles() {
        let x = a.load(k);
        acc += dot::<K>(x, b.load(k));
        low += dot::<K>(x, down.load(k));
    }
    d.store(acc + dot::<R>(low.cast::<bf16>(), up.load()));
}
