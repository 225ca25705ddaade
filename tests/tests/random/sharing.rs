//! Loops in which one loaded tile feeds several dots, along either of its dimensions.

use crate::options::movers;
use crate::{explore, pick};
use fastrand::Rng;
use kernel_dsl::Target;

/// The dots that may use the `(N, D)` tile `k`, each with the variable that it adds to.
const USES: [&str; 5] = [
    "wide += dot::<N>((dot::<D>(q, k) * 0.1).cast::<T>(), k);",
    "wide += dot::<N>(p.load(n), k);",
    "wide -= dot::<N>(p.load(n), (k.cast::<f32>() * 0.5).cast::<T>());",
    "rows += dot::<D>(q, k).sum_over::<N>();",
    "rows += dot::<D>(k, -q).tanh().sum_over::<N>();",
];

fn program(random: &mut Rng, target: Target) -> String {
    let mut uses = USES;
    random.shuffle(&mut uses);
    let trip = uses[..random.usize(2..=3)].join("\n        ");
    let (ty, order) = (pick(random, &["bf16", "f16"]), pick(random, &["N, D", "N, D", "D, N"]));
    let [m, n, d] = [[32, 64, 128], [32, 32, 64], [32, 64, 128]].map(|sizes| pick(random, &sizes));
    let mover = pick(random, movers(target));
    format!(
        "#[gemm_kernel(target = {target}, tile(M = {m}, N = {n}, D = {d}), load(keys = {mover}))]
fn program<M, N, D>(q: &Tensor<T, (M, D)>, keys: &Tensor<T, ({order})>, p: &Tensor<T, (M, N)>,
    o: &mut Tensor<f32, (M, D)>) {{
    let q = q.load();
    let mut wide = zeros::<f32, (M, D)>();
    let mut rows = zeros::<f32, (M,)>();
    for n in N::tiles() {{
        let k = keys.load(n);
        {trip}
    }}
    o.store(wide + rows);
}}"
    )
    .replace("<T", &format!("<{ty}"))
}

#[test]
fn a_tile_may_feed_several_dots_by_any_mover() {
    let share = explore(0..18, program);
    assert!(share > 0.7, "only {share} of the programs compile");
}
