//! Everything that runs on the device. No kernel has a tuning option: each launch picks the member
//! of its family that suits its sizes.

use kernel_dsl::prelude::*;

#[kernels]
pub mod llama {
    /// Tokens in a page of the cache.
    pub const PAGE: i32 = 16;

    /// Picks rows of a table: the tokens' embeddings, or the last token of each prompt.
    #[gemm_kernel(target = [gfx942, gfx950, gfx1201], instances(T = [bf16, f32]))]
    pub fn gather<T, R, M, K>(
        table: &Tensor<T, (R, K)>,
        rows: &Tensor<i32, (M,)>,
        y: &mut Tensor<f32, (M, K)>,
    ) {
        y.store(table.at::<R>(rows.load()).load().cast::<f32>());
    }

    #[gemm_kernel(target = [gfx942, gfx950, gfx1201])]
    pub fn rms_norm<M, K>(
        x: &Tensor<f32, (M, K)>,
        gain: &Tensor<f32, (K,)>,
        epsilon: f32,
        y: &mut Tensor<bf16, (M, K)>,
    ) {
        let mut squares = zeros::<f32, (M,)>();
        for k in K::tiles() {
            squares += (x.load(k) * x.load(k)).sum_over::<K>();
        }
        let factor = (squares / K::extent().cast::<f32>() + epsilon).rsqrt();
        for k in K::tiles() {
            y.store(k, (x.load(k) * factor * gain.load(k)).cast::<bf16>());
        }
    }

    /// `y = x · wᵀ + beta · y`. With a `beta` of 1, it adds to the residual stream.
    #[gemm_kernel(target = [gfx942, gfx950, gfx1201])]
    pub fn linear<M, N, K>(
        x: &Tensor<bf16, (M, K)>,
        w: &Tensor<bf16, (N, K)>,
        beta: f32,
        y: &mut Tensor<f32, (M, N)>,
    ) {
        let mut acc = zeros::<f32, (M, N)>();
        for k in K::tiles() {
            acc += dot::<K>(x.load(k), w.load(k));
        }
        update(y, beta, acc);
    }

    #[gemm_kernel(target = [gfx942, gfx950, gfx1201])]
    pub fn linear_mxfp4<M, N, K>(
        x: &Tensor<bf16, (M, K)>,
        w: &Tensor<f4e2m1, (N, K)>,
        scales: &Tensor<e8m0, (N, Per<K, 32>)>,
        beta: f32,
        y: &mut Tensor<f32, (M, N)>,
    ) {
        let mut acc = zeros::<f32, (M, N)>();
        for k in K::tiles() {
            acc += dot::<K>(x.load(k), w.load(k).scaled(scales.load(k)));
        }
        update(y, beta, acc);
    }

    fn update<M, N>(y: &mut Tensor<f32, (M, N)>, beta: f32, product: Tile<f32>) {
        y.store(if beta == 0.0 { product } else { product + beta * y.load() });
    }

    /// The first half of the MLP: `y = silu(x · gateᵀ) * (x · upᵀ)`.
    #[gemm_kernel(target = [gfx942, gfx950, gfx1201])]
    pub fn swiglu<M, N, K>(
        x: &Tensor<bf16, (M, K)>,
        gate: &Tensor<bf16, (N, K)>,
        up: &Tensor<bf16, (N, K)>,
        y: &mut Tensor<bf16, (M, N)>,
    ) {
        let (mut gated, mut plain) = (zeros::<f32, (M, N)>(), zeros::<f32, (M, N)>());
        for k in K::tiles() {
            gated += dot::<K>(x.load(k), gate.load(k));
            plain += dot::<K>(x.load(k), up.load(k));
        }
        y.store((gated.silu() * plain).cast::<bf16>());
    }

    #[gemm_kernel(target = [gfx942, gfx950, gfx1201])]
    pub fn swiglu_mxfp4<M, N, K>(
        x: &Tensor<bf16, (M, K)>,
        gate: &Tensor<f4e2m1, (N, K)>,
        gate_scales: &Tensor<e8m0, (N, Per<K, 32>)>,
        up: &Tensor<f4e2m1, (N, K)>,
        up_scales: &Tensor<e8m0, (N, Per<K, 32>)>,
        y: &mut Tensor<bf16, (M, N)>,
    ) {
        let (mut gated, mut plain) = (zeros::<f32, (M, N)>(), zeros::<f32, (M, N)>());
        for k in K::tiles() {
            gated += dot::<K>(x.load(k), gate.load(k).scaled(gate_scales.load(k)));
            plain += dot::<K>(x.load(k), up.load(k).scaled(up_scales.load(k)));
        }
        y.store((gated.silu() * plain).cast::<bf16>());
    }

    /// Makes MXFP4. The cast to `e8m0` rounds up, so no weight is clipped.
    #[gemm_kernel(target = [gfx942, gfx950, gfx1201])]
    pub fn quantise<N, K>(
        w: &Tensor<bf16, (N, K)>,
        codes: &mut Tensor<f4e2m1, (N, K)>,
        scales: &mut Tensor<e8m0, (N, Per<K, 32>)>,
    ) {
        let w = w.load().cast::<f32>();
        let scale = (w.abs().max_per::<K, 32>() / f4e2m1::MAX.cast::<f32>()).cast::<e8m0>();
        codes.store((w / scale.cast::<f32>()).cast::<f4e2m1>());
        scales.store(scale);
    }

    /// Takes each token's `A` heads: its queries, then its keys, then its values. It adds their
    /// bias, turns the queries and keys by the token's position, and puts the keys and values in the
    /// token's slot of the cache. Element `f` of a head turns together with element `f + F`.
    #[gemm_kernel(target = [gfx942, gfx950, gfx1201])]
    pub fn rotate_and_append<M, A, J, H, S, D, F>(
        heads: &Tensor<f32, (M, A, D)>,
        bias: &Tensor<f32, (A, D)>,
        positions: &Tensor<i32, (M,)>,
        frequencies: &Tensor<f32, (F,)>,
        slots: &Tensor<i32, (M,)>,
        queries: &mut Tensor<bf16, (M, J, D)>,
        keys: &mut Tensor<bf16, (S, H, D)>,
        values: &mut Tensor<bf16, (S, H, D)>,
    ) {
        let (low, high) = (index::<F>(), index::<F>() + F::extent());
        let half = |at| heads.at::<D>(at).load() + bias.at::<D>(at).load();
        let (x, y) = (half(low), half(high));
        let angle = positions.load().cast::<f32>() * frequencies.load();
        let (cos, sin) = (angle.cos(), angle.sin());
        let turned = (x * cos - y * sin, y * cos + x * sin);

        // Each head is in range for one of the three, and is not stored to the others.
        let (query, slot) = (index::<A>(), slots.load());
        let (key, value) = (query - J::extent(), query - J::extent() - H::extent());
        let store = |at, turned: Tile<f32>, plain: Tile<f32>| {
            queries.at::<J>(query).at::<D>(at).store(turned.cast::<bf16>());
            keys.at::<S>(slot).at::<H>(key).at::<D>(at).store(turned.cast::<bf16>());
            values.at::<S>(slot).at::<H>(value).at::<D>(at).store(plain.cast::<bf16>());
        };
        store(low, turned.0, x);
        store(high, turned.1, y);
    }

    /// Causal attention over packed prompts. Prompt `b` has `lengths[b]` rows, from `starts[b]`.
    /// `G` query heads share each of `H` key heads, and `scale` includes log₂ e.
    #[gemm_kernel(target = [gfx942, gfx950, gfx1201])]
    pub fn prefill<Q, B, H, G, M, N, P, S, D, E>(
        queries: &Tensor<bf16, (Q, H, G, D)>,
        starts: &Tensor<i32, (B,)>,
        longest: Extent<M>,
        keys: &Tensor<bf16, (P, S, H, D)>,
        values: &Tensor<bf16, (P, S, H, E)>,
        table: &Tensor<i32, (B, Per<N, PAGE>)>,
        lengths: &Tensor<i32, (B,)>,
        scale: f32,
        y: &mut Tensor<bf16, (Q, H, G, E)>,
    ) {
        let length = lengths.load();
        if M::tile_start() < length {
            let rows = select(index::<M>() < length, starts.load() + index::<M>(), -1);
            let queries = queries.at::<Q>(rows).load();
            let mut mix = Mix::empty::<M, E>();
            for n in N::tiles().until(min(M::tile_end(), length)) {
                let (page, row) = (table.load(n), index::<N>() % PAGE);
                let scores = dot::<D>(queries, keys.at::<P>(page).at::<S>(row).load()) * scale;
                let scores = select(index::<N>() <= index::<M>(), scores, f32::NEG_INFINITY);
                mix = mix.with::<N>(scores, values.at::<P>(page).at::<S>(row).load());
            }
            y.at::<Q>(rows).store(mix.mean());
        }
    }

    /// Attention for the newest token of each sequence.
    #[gemm_kernel(target = [gfx942, gfx950, gfx1201])]
    pub fn decode<B, H, G, N, P, S, D, E>(
        queries: &Tensor<bf16, (B, H, G, D)>,
        keys: &Tensor<bf16, (P, S, H, D)>,
        values: &Tensor<bf16, (P, S, H, E)>,
        table: &Tensor<i32, (B, Per<N, PAGE>)>,
        lengths: &Tensor<i32, (B,)>,
        scale: f32,
        y: &mut Tensor<bf16, (B, H, G, E)>,
    ) {
        let mut mix = Mix::empty::<G, E>();
        for n in N::tiles().until(lengths.load()).merge(Mix::then) {
            let (page, row) = (table.load(n), index::<N>() % PAGE);
            let scores = dot::<D>(queries.load(), keys.at::<P>(page).at::<S>(row).load()) * scale;
            mix = mix.with::<N>(scores, values.at::<P>(page).at::<S>(row).load());
        }
        y.store(mix.mean());
    }

    /// Values weighted by `2^(score - top)`, and the sum of those weights.
    struct Mix {
        top: Tile<f32>,
        weight: Tile<f32>,
        sum: Tile<f32>,
    }

    impl Mix {
        fn empty<M, E>() -> Self {
            let top = full::<f32, (M,)>(f32::MIN);
            Self { top, weight: zeros::<f32, (M,)>(), sum: zeros::<f32, (M, E)>() }
        }

        fn rescaled(self, top: Tile<f32>) -> Self {
            let decay = (self.top - top).exp2();
            Self { top, weight: self.weight * decay, sum: self.sum * decay }
        }

        fn with<N>(self, scores: Tile<f32>, values: Tile<bf16>) -> Self {
            let Self { top, weight, sum } = self.rescaled(self.top.max(scores.max_over::<N>()));
            let weights = (scores - top).exp2();
            let sum = sum + dot::<N>(weights.cast::<bf16>(), values);
            Self { top, weight: weight + weights.sum_over::<N>(), sum }
        }

        fn then(self, later: Self) -> Self {
            let top = self.top.max(later.top);
            let (earlier, later) = (self.rescaled(top), later.rescaled(top));
            Self { top, weight: earlier.weight + later.weight, sum: earlier.sum + later.sum }
        }

        fn mean(self) -> Tile<bf16> {
            (self.sum / self.weight).cast::<bf16>()
        }
    }

    /// The first position of each row's greatest logit, or -1 if that is infinite or any is NaN.
    #[gemm_kernel(target = [gfx942, gfx950, gfx1201])]
    pub fn argmax<M, N>(logits: &Tensor<f32, (M, N)>, tokens: &mut Tensor<i32, (M,)>) {
        let better = |a: (f32, i32), b: (f32, i32)| (a.0.max(b.0), select(b.0 > a.0, b.1, a.1));
        let mut best = (full::<f32, (M,)>(f32::NEG_INFINITY), full::<i32, (M,)>(-1));
        for n in N::tiles().merge(better) {
            let logits = logits.load(n);
            let logits = select(logits == logits, logits, f32::INFINITY);
            let top = logits.max_over::<N>();
            best =
                better(best, (top, select(logits == top, index::<N>(), i32::MAX).min_over::<N>()));
        }
        tokens.store(select(best.0 < f32::INFINITY, best.1, -1));
    }
}
