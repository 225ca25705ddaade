// M=70,N=50,K=150
#[gemm_kernel(target = [gfx942, gfx950])]
fn dequantise<M, N, K>(
    a: &Tensor<bf16, (M, K)>,
    b: &Tensor<i8, (N, K)>,
    s: &Tensor<f32, (N,)>,
    d: &mut Tensor<bf16, (M, N)>,
) {
    let mut acc = zeros::<f32, (M, N)>();
    for k in K::tiles() {
        acc += dot::<K>(a.load(k), b.load(k).cast::<bf16>());
    }
    d.store((acc * s.load()).cast::<bf16>());
}
