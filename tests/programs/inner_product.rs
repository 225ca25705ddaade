// K=1500
#[gemm_kernel(target = [gfx942, gfx90a])]
fn inner_product<K>(a: &Tensor<f32, (K,)>, x: &Tensor<f32, (K,)>, y: &mut Tensor<f32, ()>) {
    let mut acc = 0.0;
    for k in K::tiles() {
        acc += dot::<K>(a.load(k), x.load(k));
    }
    y.store(acc);
}
