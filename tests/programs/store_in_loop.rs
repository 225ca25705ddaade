// M=70,N=50,K=150
#[gemm_kernel(target = [gfx942, gfx1250])]
fn store_in_loop<M, N, K>(
    a: &Tensor<bf16, (M, K)>,
    b: &Tensor<bf16, (N, K)>,
    d: &mut Tensor<f32, (M, N)>,
) {
    for k in K::tiles() {
        d.store(d.load() + dot::<K>(a.load(k), b.load(k)));
    }
}
