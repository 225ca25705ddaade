/// Dequantises the rows that a table names, times the extent of `R`.
#[gemm_kernel(target = gfx942)]
fn lookup<P, M, R, K>(
    codes: &Tensor<u4, (P, K)>,
    scales: &Tensor<e8m0, (P, Per<K, 32>)>,
    rows: &Tensor<i32, (M,)>,
    repeats: Extent<R>,
    y: &mut Tensor<f32, (M, K)>,
) {
    let (codes, scales) = (codes.at::<P>(rows.load()), scales.at::<P>(rows.load()));
    let times = R::extent().cast::<f32>();
    y.store(codes.load().cast::<f32>() * scales.load().cast::<f32>() * times);
}
