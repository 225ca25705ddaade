// M=300,N=300,K=50
#[gemm_kernel(target = [gfx942, gfx1100])]
fn syrk<M, N, K>(a: &Tensor<bf16, (M, K)>, b: &Tensor<bf16, (N, K)>, d: &mut Tensor<f32, (M, N)>) {
    let mut acc = zeros::<f32, (M, N)>();
    if N::tile_start() < M::tile_end() {
        for k in K::tiles() {
            acc += dot::<K>(a.load(k), b.load(k));
        }
        d.store(select(index::<N>() <= index::<M>(), acc, d.load()));
    }
}
