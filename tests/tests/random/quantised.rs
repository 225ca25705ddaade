//! Narrow types and blocks: scaled and dequantised operands, block reductions and running sums.

use crate::options::movers;
use crate::{explore, pick};
use fastrand::Rng;
use kernel_dsl::Target;
use kernel_dsl_tests::fp8_types;

/// Mostly the usual blocks, and some that divide no tile.
const BLOCKS: [u32; 9] = [32, 32, 32, 32, 128, 128, 16, 64, 48];

fn shape(random: &mut Rng, mut dims: Vec<String>) -> String {
    if random.u8(..4) == 0 {
        dims.reverse();
    }
    dims.iter().map(|dim| format!("{dim},")).collect()
}

/// The shape of a tensor with an entry for each block of K, or for some or all rows.
fn blocks(random: &mut Rng, own: &str) -> String {
    let (rows, k) = (
        format!("Per<{own}, {}>", pick(random, &BLOCKS)),
        format!("Per<K, {}>", pick(random, &BLOCKS)),
    );
    let dims = match random.u8(..10) {
        0 => vec![own.into()],
        1 => vec![k],
        2 | 3 => vec![rows, k],
        _ => vec![own.into(), k],
    };
    shape(random, dims)
}

/// The loop over K, with bounds that may cut a block or a byte.
fn walk(random: &mut Rng) -> &'static str {
    pick(random, &["", "", "", "", ".until(K::extent() - 37)", ".from(21)", ".from(64).until(301)"])
}

/// The parameters and the expression of one operand, whose tile is multiplied as `ty`.
fn operand(random: &mut Rng, target: Target, name: &str, own: &str, ty: &str) -> (String, String) {
    let (shape, per) = (shape(random, vec![own.into(), "K".into()]), blocks(random, own));
    let (fp8, k) = (
        fp8_types(target).map_or("f16", |types| types[0]),
        if per.contains('K') { "k" } else { "" },
    );
    let (x, s, z) =
        (format!("{name}.load(k)"), format!("{name}_s.load({k})"), format!("{name}_z.load({k})"));
    let is_half = ty == "f16" || ty == "bf16";
    let (stored, scale, expression) = match random.u8(..10) {
        0 | 1 => (ty, "f32", x),
        2..=4 if is_half => {
            let zero = pick(random, &[&format!(" - {z}.cast::<{ty}>()"), " - 8.0", ""]).to_string();
            (
                pick(random, &["u4", "u4", "i4", "i8", "u8"]),
                ty,
                format!("({x}.cast::<{ty}>(){zero}) * {s}"),
            )
        }
        5 if is_half => (
            pick(random, &["f4e2m1", fp8]),
            "e8m0",
            format!("{x}.cast::<{ty}>() * {s}.cast::<{ty}>()"),
        ),
        5 if ty == "f4e2m1" => {
            let scale = format!("({x}.abs().max_per::<K, 32>() / 6.0).cast::<e8m0>()");
            (
                "f32",
                "f32",
                format!("({x} / {scale}.cast::<f32>()).cast::<f4e2m1>().scaled({scale})"),
            )
        }
        _ => (
            ty,
            pick(random, &["e8m0", "e8m0", "e8m0", "f32", "f16", fp8]),
            format!("{x}.scaled({s})"),
        ),
    };
    let parameters = format!(
        "{name}: &Tensor<{stored}, ({shape})>, {name}_s: &Tensor<{scale}, ({per})>, {name}_z: &Tensor<u4, ({per})>"
    );
    (parameters, expression)
}

pub fn product(random: &mut Rng, target: Target) -> String {
    let [e4m3, e5m2] = fp8_types(target).unwrap_or(["f4e2m1"; 2]);
    let (half, narrow) = (pick(random, &["bf16", "f16"]), ["f4e2m1", "f4e2m1", e4m3, e5m2]);
    let mut types = match random.u8(..8) {
        0 => [half; 2],
        1 | 2 => [half, pick(random, &["f4e2m1", "f4e2m1", e4m3, "i4", "u8"])],
        3 => [pick(random, &["i8", "u4", "i4"]); 2],
        _ => [(); 2].map(|()| pick(random, &narrow)),
    };
    random.shuffle(&mut types);
    let ((a, x), (b, y)) =
        (operand(random, target, "a", "M", types[0]), operand(random, target, "b", "N", types[1]));
    let [m, n] = [(); 2].map(|()| pick(random, &[16, 32, 64, 64, 96, 128]));
    let k = pick(random, &["", "", "", "K = 64", "K = 128", "K = 128", "K = 192", "K = 256"]);
    let mover = format!("load({} = {})", pick(random, &["a", "b"]), pick(random, movers(target)));
    let option = pick(
        random,
        &["", "", "", &mover, &mover, "split_k = 2", "lds_buffers = 1", "prefetch_global = 1"],
    );
    format!(
        "#[gemm_kernel(target = {target}, tile(M = {m}, N = {n}, {k}), {option})]
fn program<M, N, K>({a},
    {b}, d: &mut Tensor<f32, (M, N)>) {{
    let mut acc = zeros::<f32, (M, N)>();
    for k in K::tiles(){} {{
        acc += dot::<K>({x}, {y}).cast::<f32>();
    }}
    d.store(acc);
}}",
        walk(random)
    )
}

#[test]
fn scaled_and_mixed_operands_multiply_rightly() {
    let share = explore(0..48, product);
    assert!(share > 0.7, "only {share} of the programs compile");
}

/// Quantises a tile that is loaded or is a product, tile by tile of K or all at once.
fn quantiser(random: &mut Rng, target: Target) -> String {
    let (block, is_walked, multiplies) =
        (pick(random, &[32, 32, 128, 16, 48, 6, 2]), random.u8(..3) == 0, random.u8(..3) == 0);
    let (k, then) = if is_walked { ("k", "k, ") } else { ("", "") };
    let input = pick(random, &["bf16", "f32", "i8", "f4e2m1", "u4", "i4"]);
    let fp8 = fp8_types(target).map_or("i8", |types| types[0]);
    let (output, scale) = (
        pick(random, &["f4e2m1", "f4e2m1", "u4", "i4", fp8, "f32"]),
        pick(random, &["e8m0", "f32", "bf16"]),
    );
    let x = match (multiplies, random.u8(..4)) {
        (true, _) => format!("dot::<D>(p.load(), w.load({k})).cast::<f32>()"),
        (_, 0) => format!("x.at::<K>(index::<K>() * 3 - 50).load({k}).cast::<f32>()"),
        _ => format!("x.load({k}).cast::<f32>()"),
    };
    let x = if random.u8(..4) == 0 { format!("{x}.cumsum_over::<K>()") } else { x };
    let size = pick(
        random,
        &[
            "v.abs().max_per",
            "v.abs().max_per",
            "v.abs().sum_per",
            "(v * 8.0).cast::<i32>().abs().sum_per",
        ],
    );
    let [rows, stored, per] = ["K", "K", &format!("Per<K, {block}>")]
        .map(|dim| shape(random, vec!["M".into(), dim.into()]));
    let unit = if multiplies && block % 16 != 0 { block * 16 } else { block };
    let tiles = format!(
        "M = {}, K = {}",
        pick(random, &[16, 32, 48, 64]),
        unit * random.u32(1..=(192 / unit).clamp(1, 8))
    );
    let (open, close) = if is_walked {
        (format!("for k in K::tiles(){} {{", walk(random)), "}")
    } else {
        Default::default()
    };
    format!(
        "#[gemm_kernel(target = {target}, tile({tiles}, D = 64))]
fn program<M, K, D>(x: &Tensor<{input}, ({rows})>, p: &Tensor<i8, (M, D)>, w: &Tensor<i8, (K, D)>,
    q: &mut Tensor<{output}, ({stored})>, s: &mut Tensor<{scale}, ({per})>) {{
    {open}
    let v = {x};
    let scale = ({size}::<K, {block}>().cast::<f32>() / 6.0 + 0.01).cast::<{scale}>();
    q.store({then}(v / scale.cast::<f32>()).cast::<{output}>());
    s.store({then}scale);
    {close}
}}"
    )
}

#[test]
fn blocks_are_reduced_and_stored_rightly() {
    let share = explore(0..30, quantiser);
    assert!(share > 0.7, "only {share} of the programs compile");
}
