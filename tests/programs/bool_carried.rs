// M=70,K=350
#[gemm_kernel(target = [gfx942, gfx90a])]
fn bool_carried<M, K>(a: &Tensor<f32, (M, K)>, y: &mut Tensor<i8, (M,)>) {
    let mut any = full::<bool, (M,)>(false);
    for k in K::tiles() {
        any |= a.load(k).max_over::<K>() > 2.5;
    }
    y.store(any.cast::<i8>());
}
