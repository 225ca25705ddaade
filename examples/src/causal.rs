use kernel_dsl::prelude::*;

/// Attention in which query `i` sees keys 0 to `i`. `scale` includes log2(e).
///
/// The loop stops at the diagonal, and the compiler keeps the mask only for the tiles on it.
#[gemm_kernel(target = [gfx942, gfx950], tile(D = 128, E = 128))]
pub fn causal_attention<H, M, N, D, E>(
    q: &Tensor<bf16, (H, M, D)>,
    k: &Tensor<bf16, (H, N, D)>,
    v: &Tensor<bf16, (H, N, E)>,
    scale: f32,
    o: &mut Tensor<bf16, (H, M, E)>,
) {
    let q = q.load();
    let mut top = full::<f32, (M,)>(f32::MIN);
    let mut total = zeros::<f32, (M,)>();
    let mut acc = zeros::<f32, (M, E)>();
    for n in N::tiles().until(M::tile_end()) {
        let scores = dot::<D>(q, k.load(n)) * scale;
        let scores = select(index::<N>() <= index::<M>(), scores, f32::NEG_INFINITY);
        let new_top = top.max(scores.max_over::<N>());
        let weights = (scores - new_top).exp2();
        let decay = (top - new_top).exp2();
        total = total * decay + weights.sum_over::<N>();
        acc = acc * decay + dot::<N>(weights.cast::<bf16>(), v.load(n));
        top = new_top;
    }
    o.store(select(total == 0.0, 0.0, acc / total).cast::<bf16>());
}
