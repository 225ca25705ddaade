use kernel_dsl::prelude::*;

/// Each token's `C` best experts, the lowest number first among equals, and their softmax weights.
#[gemm_kernel(target = [gfx942, gfx950], tile(X = 64))]
pub fn top_k<Q, X, C>(
    logits: &Tensor<f32, (Q, X)>,
    choices: &mut Tensor<i32, (Q, C)>,
    weights: &mut Tensor<f32, (Q, C)>,
) {
    let logits = logits.load();
    let powers = (logits - logits.max_over::<X>()).exp();
    let total = powers.sum_over::<X>();
    let mut left = logits;
    for c in C::each() {
        let best = select(left == left.max_over::<X>(), index::<X>(), i32::MAX).min_over::<X>();
        let is_best = index::<X>() == best;
        choices.store(c, best);
        weights.store(c, select(is_best, powers, 0.0).sum_over::<X>() / total);
        left = select(is_best, f32::NEG_INFINITY, left);
    }
}

/// How many of the `S` choices went to each expert. `counts` starts as zeros.
#[gemm_kernel(target = [gfx942, gfx950])]
pub fn count<S, X>(choices: &Tensor<i32, (S,)>, counts: &mut Tensor<i32, (X,)>) {
    counts.at::<X>(choices.load()).store_add(1);
}

/// Sorts the choices by expert into `G` blocks of `M` slots, keeping their order, as
/// `experts_up` in serving.rs takes them. One workgroup places each
/// expert's choices. `slots` starts as `S` throughout, and `experts` as -1.
#[gemm_kernel(target = [gfx942, gfx950])]
pub fn sort<S, X, G, M>(
    choices: &Tensor<i32, (S,)>,
    counts: &Tensor<i32, (X,)>,
    slots: &mut Tensor<i32, (G, M)>,
    experts: &mut Tensor<i32, (G,)>,
) {
    let (expert, height) = (index::<X>(), M::extent());
    let mut first_block = 0;
    for earlier in 0..expert {
        first_block += (counts.at::<X>(earlier).load() + height - 1) / height;
    }
    let mut placed = 0;
    for s in S::tiles() {
        let is_mine = choices.load(s) == expert;
        let rank = placed + is_mine.cast::<i32>().cumsum_over::<S>() - 1;
        let block = select(is_mine, first_block + rank / height, -1);
        slots.at::<G>(block).at::<M>(rank % height).store(index::<S>());
        experts.at::<G>(block).store(expert);
        placed += is_mine.cast::<i32>().sum_over::<S>();
    }
}
