// M=170,N=250
#[gemm_kernel(target = [gfx942, gfx90a])]
fn total_sum<M, N>(x: &Tensor<f32, (M, N)>, d: &mut Tensor<f32, ()>) {
    let mut s = 0.0;
    for m in M::tiles() {
        for n in N::tiles() {
            s += x.load(m, n).sum_over::<N>().sum_over::<M>();
        }
    }
    d.store(s);
}
