//! Products with a running reduction beside them, which each thread keeps a part of.

use crate::{explore, pick};
use fastrand::Rng;
use kernel_dsl::Target;
use kernel_dsl_tests::LAYOUTS;

pub fn program(random: &mut Rng, target: Target) -> String {
    let (input, sum) = pick(random, &[("bf16", "f32"), ("f16", "f32"), ("i8", "i32")]);
    let [a, b] = pick(random, &LAYOUTS);
    let (source, kept) = pick(random, &[("x", "M"), ("x", "M"), ("y", "N"), ("c.load(k)", "M")]);
    let term = pick(random, &["t", "(t * t)", "t.abs()", "(t * w.load(k))"]);
    let half = if sum == "f32" { "s * 0.5" } else { "s" };
    let (update, adds) = pick(
        random,
        &[
            ("s + TERM.sum_over::<K>()", true),
            ("TERM.sum_over::<K>() + s + t.sum_over::<K>()", true),
            ("HALF + TERM.sum_over::<K>()", false),
            ("s.max(TERM.max_over::<K>())", false),
            ("TERM.min_over::<K>().min(s)", false),
        ],
    );
    let update = update.replace("TERM", term).replace("HALF", half);
    let option = pick(
        random,
        &["", "", "split_k = 3", "prefetch_global = 0", "prefetch_global = 1", "lds_buffers = 2"],
    );
    let option = if adds || !option.starts_with("split_k") { option } else { "" };
    let zeros = format!("zeros::<{sum}, ({kept},)>()");
    let initial = if option.starts_with("split_k") || random.bool() { &zeros } else { "r.load()" };
    let [m, n] = [(); 2].map(|()| pick(random, &[16, 32, 48, 64, 96, 128]));
    let k = pick(random, &[32, 64, 96, 128]) * if input == "i8" { 2 } else { 1 };
    format!(
        "#[gemm_kernel(target = {target}, tile(M = {m}, N = {n}, K = {k}), {option})]
fn program<M, N, K>(a: &Tensor<{input}, ({a})>, b: &Tensor<{input}, ({b})>, c: &Tensor<{input}, (M, K)>,
    w: &Tensor<{sum}, (K,)>, r: &Tensor<{sum}, ({kept},)>, d: &mut Tensor<{sum}, (M, N)>,
    e: &mut Tensor<{sum}, ({kept},)>) {{
    let mut acc = zeros::<{sum}, (M, N)>();
    let mut s = {initial};
    for k in K::tiles() {{
        let x = a.load(k);
        let y = b.load(k);
        let t = {source}.cast::<{sum}>();
        s = {update};
        acc += dot::<K>(x, y);
    }}
    d.store(acc + s);
    e.store(s);
}}"
    )
}

#[test]
fn threads_may_keep_parts_until_the_loop_ends() {
    let share = explore(0..18, program);
    assert!(share > 0.7, "only {share} of the programs compile");
}
