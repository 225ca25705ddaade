use kernel_dsl::prelude::*;

/// Attention backward in two kernels and seven products. With no atomics, its bits repeat.
/// The parameters are those of `attention_backward` in backward.rs.
#[kernels]
pub mod repeatable_backward {
    /// The softmax's weights, computed again from the saved log-sum.
    fn weights<const CAUSAL: bool, M, N>(scores: Tile<f32>, log_total: Tile<f32>) -> Tile<f32> {
        let weights = (scores - log_total).exp();
        if CAUSAL { select(index::<N>() <= index::<M>(), weights, 0.0) } else { weights }
    }

    /// The row sum of `d_o * o`, which both forms of the backward pass take.
    #[gemm_kernel(target = [gfx942, gfx950], tile(E = 128))]
    pub fn row_products<H, G, M, E>(
        o: &Tensor<bf16, (H, G, M, E)>,
        d_o: &Tensor<bf16, (H, G, M, E)>,
        delta: &mut Tensor<f32, (H, G, M)>,
    ) {
        delta.store((o.load().cast::<f32>() * d_o.load().cast::<f32>()).sum_over::<E>());
    }

    /// Each workgroup owns some keys, and walks the queries.
    #[gemm_kernel(target = [gfx942, gfx950], instances(CAUSAL = [false, true]), tile(D = 128, E = 128))]
    pub fn for_keys<const CAUSAL: bool, H, G, M, N, D, E>(
        q: &Tensor<bf16, (H, G, M, D)>,
        k: &Tensor<bf16, (H, N, D)>,
        v: &Tensor<bf16, (H, N, E)>,
        d_o: &Tensor<bf16, (H, G, M, E)>,
        log_total: &Tensor<f32, (H, G, M)>,
        delta: &Tensor<f32, (H, G, M)>,
        scale: f32,
        dk: &mut Tensor<bf16, (H, N, D)>,
        dv: &mut Tensor<bf16, (H, N, E)>,
    ) {
        let (k, v) = (k.load(), v.load());
        let (mut for_k, mut for_v) = (zeros::<f32, (N, D)>(), zeros::<f32, (N, E)>());
        for g in G::each() {
            for m in M::tiles().from(if CAUSAL { N::tile_start() } else { 0 }) {
                let (q, d_o) = (q.load(g, m), d_o.load(g, m));
                let weights = weights::<CAUSAL, M, N>(dot::<D>(q, k) * scale, log_total.load(g, m));
                let d_scores = weights * (dot::<E>(d_o, v) - delta.load(g, m));
                for_v += dot::<M>(weights.cast::<bf16>(), d_o);
                for_k += dot::<M>(d_scores.cast::<bf16>(), q);
            }
        }
        dk.store((for_k * scale).cast::<bf16>());
        dv.store(for_v.cast::<bf16>());
    }

    /// Each workgroup owns some queries, and walks the keys.
    #[gemm_kernel(target = [gfx942, gfx950], instances(CAUSAL = [false, true]), tile(D = 128, E = 128))]
    pub fn for_queries<const CAUSAL: bool, H, G, M, N, D, E>(
        q: &Tensor<bf16, (H, G, M, D)>,
        k: &Tensor<bf16, (H, N, D)>,
        v: &Tensor<bf16, (H, N, E)>,
        d_o: &Tensor<bf16, (H, G, M, E)>,
        log_total: &Tensor<f32, (H, G, M)>,
        delta: &Tensor<f32, (H, G, M)>,
        scale: f32,
        dq: &mut Tensor<f32, (H, G, M, D)>,
    ) {
        let (q, d_o, log_total, delta) = (q.load(), d_o.load(), log_total.load(), delta.load());
        let mut for_q = zeros::<f32, (M, D)>();
        for n in N::tiles().until(if CAUSAL { M::tile_end() } else { N::extent() }) {
            let k = k.load(n);
            let weights = weights::<CAUSAL, M, N>(dot::<D>(q, k) * scale, log_total);
            let d_scores = weights * (dot::<E>(d_o, v.load(n)) - delta);
            for_q += dot::<N>(d_scores.cast::<bf16>(), k);
        }
        dq.store(for_q * scale);
    }
}
