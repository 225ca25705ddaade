//! Running softmaxes with many masks and scales. The compiler thins these out of the steady loop.

use crate::{explore, pick};
use fastrand::Rng;
use kernel_dsl::Target;

fn mask(random: &mut Rng) -> String {
    let shift =
        pick(random, &["", "", " + 17", " - 40", " + window", " + N::extent() - M::extent()"]);
    let causal = match random.u8(..4) {
        0 => format!("index::<M>(){shift} >= index::<N>()"),
        1 => format!("!(index::<N>() > index::<M>(){shift})"),
        _ => format!("index::<N>() {} index::<M>(){shift}", pick(random, &["<=", "<"])),
    };
    let also =
        pick(random, &["", "", " && index::<N>() > index::<M>() - window", " || index::<N>() < 5"]);
    causal + also
}

pub fn program(random: &mut Rng, target: Target) -> String {
    let ty = pick(random, &["bf16", "f16"]);
    let [q, k, v, o] = [["M, D", "D, M"], ["N, D", "D, N"], ["N, E", "E, N"], ["M, E", "E, M"]]
        .map(|[usual, other]| pick(random, &[usual, usual, other]));
    let until = pick(
        random,
        &["", ".until(M::tile_end())", ".until(M::tile_end() + window)", ".until(window * 3)"],
    );
    let scale =
        pick(random, &["scale", "scale", "0.125", "-scale", "(scale * 0.0)", "(scale * 6.0)"]);
    let mut scores = format!("dot::<D>(q, k.load(n)) * {scale}");
    // Scores that climb along the walk make the loop rescale again and again.
    scores += pick(random, &["", "", "", " + index::<N>().cast::<f32>() * 0.07"]);
    if random.u8(..4) > 0 {
        let hidden = pick(random, &["f32::NEG_INFINITY", "f32::NEG_INFINITY", "-1e30"]);
        scores = format!("select({}, {scores}, {hidden})", mask(random));
    }
    let (exp, lowest) =
        (pick(random, &["exp2", "exp2", "exp"]), pick(random, &["f32::MIN", "-1e30"]));
    let guarded = format!("select(new_top == {lowest}, 0.0, new_top)");
    let (base, unit) = (
        pick(random, &["new_top", "new_top", &guarded]),
        pick(random, &["", "", " * scale.abs()"]),
    );
    let summed = pick(random, &["weights", "narrow.cast::<f32>()"]);
    let [d, e] = [(); 2].map(|()| pick(random, &[32, 64, 64, 96, 128]));
    let tiles = format!("M = {}, N = {}, ", pick(random, &[32, 64, 128]), pick(random, &[32, 64]));
    let tiles = pick(random, &["", &tiles, &tiles]);
    let option = pick(
        random,
        &[
            "",
            "",
            "",
            "schedule = mfma_exp",
            "schedule = mfma_exp_simple",
            "prefetch_global = 1",
            "lds_buffers = 2",
            "skew = 0",
            "workgroups = 2",
            "load(q = held_in_lds)",
        ],
    );
    format!(
        "#[gemm_kernel(target = {target}, tile({tiles}D = {d}, E = {e}), {option})]
fn program<M, N, D, E>(q: &Tensor<{ty}, ({q})>, k: &Tensor<{ty}, ({k})>, v: &Tensor<{ty}, ({v})>,
    scale: f32, window: i32, o: &mut Tensor<f32, ({o})>, tops: &mut Tensor<f32, (M,)>,
    totals: &mut Tensor<f32, (M,)>) {{
    let q = q.load();
    let mut top = full::<f32, (M,)>({lowest});
    let mut total = zeros::<f32, (M,)>();
    let mut acc = zeros::<f32, (M, E)>();
    for n in N::tiles(){until} {{
        let scores = {scores};
        let new_top = top.max(scores.max_over::<N>());
        let weights = ((scores - {base}){unit}).{exp}();
        let narrow = weights.cast::<{ty}>();
        let decay = ((top - {base}){unit}).{exp}();
        total = total * decay + {summed}.sum_over::<N>();
        acc = acc * decay + dot::<N>(narrow, v.load(n));
        top = new_top;
    }}
    o.store(select(total == 0.0, 0.0, acc / total));
    tops.store(top);
    totals.store(total);
}}"
    )
}

#[test]
fn masks_and_scales_change_nothing_but_speed() {
    let share = explore(0..18, program);
    assert!(share > 0.7, "only {share} of the programs compile");
}
