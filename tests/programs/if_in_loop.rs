// M=70,N=50,K=350
#[gemm_kernel(target = [gfx942, gfx1100])]
fn if_in_loop<M, N, K>(
    a: &Tensor<bf16, (M, K)>,
    b: &Tensor<bf16, (N, K)>,
    s: i32,
    d: &mut Tensor<f32, (M, N)>,
) {
    let mut acc = zeros::<f32, (M, N)>();
    for k in K::tiles() {
        if K::tile_start() >= s {
            acc += dot::<K>(a.load(k), b.load(k));
        } else {
            acc *= 0.5;
        }
    }
    d.store(acc);
}
