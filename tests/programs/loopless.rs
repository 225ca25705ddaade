// M=70,N=50,K=45
#[gemm_kernel(target = [gfx942, gfx1100], tile(K = 64))]
fn loopless<M, N, K>(
    a: &Tensor<bf16, (M, K)>,
    b: &Tensor<bf16, (N, K)>,
    d: &mut Tensor<f32, (M, N)>,
) {
    d.store(dot::<K>(a.load(), b.load()));
}
