// M=70,N=50,K=50
#[gemm_kernel(target = [gfx942, gfx90a])]
fn f64_blas<M, N, K>(
    al: f64,
    a: &Tensor<f64, (M, K)>,
    b: &Tensor<f64, (K, N)>,
    d: &mut Tensor<f64, (M, N)>,
) {
    let mut acc = zeros::<f64, (M, N)>();
    for k in K::tiles() {
        acc += dot::<K>(a.load(k), b.load(k));
    }
    d.store((al * acc + d.load()).abs() / 3.0);
}
