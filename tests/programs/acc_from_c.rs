// M=70,N=50,K=150
#[gemm_kernel(target = [gfx942, gfx950])]
fn acc_from_c<M, N, K>(
    a: &Tensor<bf16, (M, K)>,
    b: &Tensor<bf16, (N, K)>,
    d: &mut Tensor<f32, (M, N)>,
) {
    let mut acc = d.load();
    for k in K::tiles() {
        acc += dot::<K>(a.load(k), b.load(k));
    }
    d.store(acc);
}
