// M=170,N=250
#[gemm_kernel(target = [gfx942, gfx1250])]
fn transpose<M, N>(x: &Tensor<f16, (N, M)>, d: &mut Tensor<f16, (M, N)>) {
    d.store(x.load());
}
