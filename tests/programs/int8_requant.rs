// M=70,N=50,K=150
#[gemm_kernel(target = [gfx942, gfx1250])]
fn int8_requant<M, N, K>(
    a: &Tensor<i8, (M, K)>,
    b: &Tensor<i8, (K, N)>,
    z: &Tensor<i32, (N,)>,
    s: &Tensor<f32, (N,)>,
    d: &mut Tensor<i8, (M, N)>,
) {
    let mut acc = zeros::<i32, (M, N)>();
    for k in K::tiles() {
        acc += dot::<K>(a.load(k), b.load(k));
    }
    d.store(((acc - z.load() * 3).cast::<f32>() * s.load() * 0.001).cast::<i8>());
}
