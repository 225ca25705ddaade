// M=70,E=50,K=150,H=300
#[gemm_kernel(target = [gfx942, gfx1250])]
fn mlp<M, E, H, K>(
    x: &Tensor<bf16, (M, K)>,
    w1: &Tensor<bf16, (H, K)>,
    w2: &Tensor<bf16, (E, H)>,
    d: &mut Tensor<f32, (M, E)>,
) {
    let mut out = zeros::<f32, (M, E)>();
    for h in H::tiles() {
        let mut hid = zeros::<f32, (M, H)>();
        for k in K::tiles() {
            hid += dot::<K>(x.load(k), w1.load(h, k));
        }
        out += dot::<H>(hid.gelu().cast::<bf16>(), w2.load(h));
    }
    d.store(out);
}
