use kernel_dsl::prelude::*;

/// Causal attention in several forms, which share one online softmax.
#[kernels]
pub mod causal {
    use std::f32::consts::{LN_2, LOG2_E};

    /// For each query: the sum so far of `2^(score - top)`, alone and times the values.
    struct Running {
        top: Tile<f32>,
        total: Tile<f32>,
        acc: Tile<f32>,
    }

    impl Running {
        fn new<M, E>() -> Self {
            Self::starting::<M, E>(f32::MIN, 0.0)
        }

        fn starting<M, E>(top: f32, total: f32) -> Self {
            let (top, total) = (full::<f32, (M,)>(top), full::<f32, (M,)>(total));
            Self { top, total, acc: zeros::<f32, (M, E)>() }
        }

        /// Takes in a tile of keys. `peak` is the greatest of each query's scores, or near it.
        fn add_below<N, T>(&mut self, peak: Tile<f32>, scores: Tile<f32>, values: Tile<T>) {
            let top = self.top.max(peak);
            let weights = (scores - top).exp2();
            let decay = (self.top - top).exp2();
            self.total = self.total * decay + weights.sum_over::<N>();
            self.acc = self.acc * decay + dot::<N>(weights.cast::<T>(), values);
            self.top = top;
        }

        fn add<N>(&mut self, scores: Tile<f32>, values: Tile<bf16>) {
            self.add_below::<N, bf16>(scores.max_over::<N>(), scores, values);
        }

        /// A query with no keys gives zeros.
        fn output(self) -> Tile<f32> {
            select(self.total == 0.0, 0.0, self.acc / self.total)
        }
    }

    fn masked<M, N>(scores: Tile<f32>) -> Tile<f32> {
        select(index::<N>() <= index::<M>(), scores, f32::NEG_INFINITY)
    }

    /// ALiBi: a key's score falls with its distance from the query.
    fn alibi<M, N>(scores: Tile<f32>, slope: f32) -> Tile<f32> {
        scores + slope * (index::<N>() - index::<M>()).cast::<f32>()
    }

    /// Squeezes the scores to within `cap` of zero.
    fn soft_cap(scores: Tile<f32>, cap: f32) -> Tile<f32> {
        (scores * (1.0 / cap)).tanh() * cap
    }

    /// Starts with one more score, which has no value, and so soaks up weight.
    fn sink<M, E>(score: f32) -> Running {
        Running::starting::<M, E>(score, 1.0)
    }

    /// Query `i` sees keys 0 to `i`. `scale` includes log2(e).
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
        let (q, mut softmax) = (q.load(), Running::new::<M, E>());
        for n in N::tiles().until(M::tile_end()) {
            softmax.add::<N>(masked::<M, N>(dot::<D>(q, k.load(n)) * scale), v.load(n));
        }
        o.store(softmax.output().cast::<bf16>());
    }

    /// With a soft cap, and with ALiBi and a sink for each head.
    #[gemm_kernel(target = [gfx942, gfx950], tile(D = 128, E = 128))]
    pub fn adjusted_attention<H, M, N, D, E>(
        q: &Tensor<bf16, (H, M, D)>,
        k: &Tensor<bf16, (H, N, D)>,
        v: &Tensor<bf16, (H, N, E)>,
        scale: f32,
        cap: f32,
        slopes: &Tensor<f32, (H,)>,
        sinks: &Tensor<f32, (H,)>,
        o: &mut Tensor<bf16, (H, M, E)>,
    ) {
        let (q, mut softmax) = (q.load(), sink::<M, E>(sinks.load() * LOG2_E));
        for n in N::tiles().until(M::tile_end()) {
            let scores = soft_cap(dot::<D>(q, k.load(n)) * scale, cap);
            softmax
                .add::<N>(masked::<M, N>(alibi::<M, N>(scores, slopes.load()) * LOG2_E), v.load(n));
        }
        o.store(softmax.output().cast::<bf16>());
    }

    /// Both products in fp8. `scale` includes log2(e) and the scales of `q` and `k`.
    #[gemm_kernel(
        target = [gfx942, gfx950],
        instances(F8 = [f8e4m3fnuz, f8e4m3]),
        tile(D = 128, E = 128)
    )]
    pub fn fp8_attention<F8, H, M, N, D, E>(
        q: &Tensor<F8, (H, M, D)>,
        k: &Tensor<F8, (H, N, D)>,
        v: &Tensor<F8, (H, N, E)>,
        scale: f32,
        value_scale: f32,
        o: &mut Tensor<bf16, (H, M, E)>,
    ) {
        let (q, mut softmax) = (q.load(), Running::new::<M, E>());
        for n in N::tiles().until(M::tile_end()) {
            let scores = masked::<M, N>(dot::<D>(q, k.load(n)) * scale);
            // The weights then reach 2^7, so that fewer of the small ones round to zero.
            softmax.add_below::<N, F8>(scores.max_over::<N>() - 7.0, scores, v.load(n));
        }
        o.store((softmax.output() * value_scale).cast::<bf16>());
    }

    /// The forward pass for training, with `G` query heads to each of `H` key heads. It saves each
    /// query's natural log-sum-exp for the backward pass.
    #[gemm_kernel(target = [gfx942, gfx950], instances(CAUSAL = [false, true]), tile(D = 128, E = 128))]
    pub fn attention_forward<const CAUSAL: bool, H, G, M, N, D, E>(
        q: &Tensor<bf16, (H, G, M, D)>,
        k: &Tensor<bf16, (H, N, D)>,
        v: &Tensor<bf16, (H, N, E)>,
        scale: f32,
        o: &mut Tensor<bf16, (H, G, M, E)>,
        log_total: &mut Tensor<f32, (H, G, M)>,
    ) {
        let (q, mut softmax) = (q.load(), Running::new::<M, E>());
        for n in N::tiles().until(if CAUSAL { M::tile_end() } else { N::extent() }) {
            let scores = dot::<D>(q, k.load(n)) * (scale * LOG2_E);
            softmax.add::<N>(if CAUSAL { masked::<M, N>(scores) } else { scores }, v.load(n));
        }
        log_total.store((softmax.top + softmax.total.log2()) * LN_2);
        o.store(softmax.output().cast::<bf16>());
    }
}
