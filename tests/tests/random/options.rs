//! Plain products, over types, layouts and options.

use crate::{explore, pick};
use fastrand::Rng;
use kernel_dsl::Target;
use kernel_dsl_tests::{LAYOUTS, fp8_types, gemm_source, is_cdna};

fn types(random: &mut Rng, target: Target) -> [&'static str; 3] {
    let float = pick(random, &["f32", "f16", "bf16"]);
    match (random.u8(..10), fp8_types(target)) {
        (0, _) => ["i8", "i8", pick(random, &["i32", "i32", "i8", "f32"])],
        (1 | 2, Some(fp8)) => {
            let out = pick(random, &[float, float, fp8[0]]);
            [pick(random, &fp8), pick(random, &fp8), out]
        }
        (3 | 4, _) if is_cdna(target) => ["f32", "f32", float],
        (5, _) if is_cdna(target) => ["f64"; 3],
        (even, _) if even % 2 == 0 => ["f16", "f16", float],
        _ => ["bf16", "bf16", float],
    }
}

pub fn movers(target: Target) -> &'static [&'static str] {
    match target {
        Target::Gfx1250 => &["staged", "direct_to_registers", "async_copy", "tdm"],
        _ if is_cdna(target) => &["staged", "direct_to_registers", "direct_to_lds"],
        _ => &["staged", "staged", "direct_to_registers"],
    }
}

fn attribute(random: &mut Rng, target: Target, input: &str) -> String {
    let mut options = vec![format!("target = {target}")];
    let precision = match (input, random.u8(..3)) {
        ("f32", 0) if target == Target::Gfx942 => "tf32",
        ("f32", 0 | 1) => "bf16x3",
        _ => "",
    };
    options.extend((!precision.is_empty()).then(|| format!("precision = {precision}")));
    // The K of the 16x16 instruction.
    let depth = match (input, precision, target) {
        ("f64", ..) | ("f32", "", _) => 4,
        (_, "tf32", _) => 8,
        (_, _, Target::Gfx90a | Target::Gfx1100 | Target::Gfx1201) => 16,
        ("f16" | "bf16" | "f32", _, Target::Gfx942) => 16,
        ("f16" | "bf16" | "f32", ..) | (_, _, Target::Gfx942) => 32,
        ("i8", ..) | (_, _, Target::Gfx1250) => 64,
        _ => pick(random, &[32, 128]),
    };
    let wide = is_cdna(target) && input != "f64" && random.u8(..4) == 0;
    let (side, depth) = if wide { (32, depth / 2) } else { (16, depth) };
    let waves =
        pick(random, &[[1, 1], [2, 2], [2, 2], [4, 1], [1, 4], [2, 1], [1, 2], [2, 4], [3, 1]]);
    let [m, n] = waves.map(|waves| waves * side * random.u32(1..=(192 / side / waves).clamp(1, 5)));
    let k = depth * pick(random, &[1, 1, 2, 2, 3, 4, 4, 8]);
    let [a, b] = [(); 2].map(|()| pick(random, movers(target)));
    let store =
        if target == Target::Gfx1250 { pick(random, &["tdm", "async_copy"]) } else { "staged" };
    // Each option, and its chance in 10.
    let optional = [
        (9, format!("tile(M = {m}, N = {n}, K = {k})")),
        (6, format!("waves(M = {}, N = {})", waves[0], waves[1])),
        (6, format!("mma = ({side}, {side}, {depth})")),
        (5, format!("prefetch_global = {}", random.u8(..=2))),
        (5, format!("prefetch_local = {}", pick(random, &[0, 1, 1, 2]))),
        (5, format!("lds_buffers = {}", random.u8(1..=2))),
        (3, format!("load(a = {a}, b = {b})")),
        (3, format!("store(d = {store})")),
        (1, format!("vector_width = {}", pick(random, &[1, 2, 4]))),
        (2, format!("split_k = {}", random.u8(2..=5))),
        (if waves == [1, 1] { 7 } else { 0 }, format!("split_waves = {}", random.u8(2..=4))),
        (2, format!("workgroups = {}", random.u8(1..=5))),
        (2, format!("band = {}", pick(random, &[1, 2, 8]))),
        (
            1,
            format!(
                "schedule = {}",
                pick(random, &["auto", "small_gemm", "small_gemm_single_wave"])
            ),
        ),
    ];
    options.extend(
        optional.into_iter().filter(|option| random.u8(..10) < option.0).map(|option| option.1),
    );
    options.join(", ")
}

pub fn product(random: &mut Rng, target: Target) -> String {
    let (types, [a, b]) = (types(random, target), pick(random, &LAYOUTS));
    let d = pick(random, &["M, N", "M, N", "N, M"]);
    gemm_source(&attribute(random, target, types[0]), types, [a, b, d])
}

#[test]
fn every_accepted_configuration_is_right() {
    let share = explore(0..90, product);
    assert!(share > 0.6, "only {share} of the configurations compile");
}

/// Accumulators of 64 to 512 registers reach AGPRs, and each window of gfx1250's VGPRs.
#[test]
fn every_mover_is_right_at_every_register_count() {
    let share = explore(0..18, |random, target| {
        let most = match target {
            Target::Gfx1250 => 512,
            _ if is_cdna(target) => 256,
            _ => 128,
        };
        let registers = pick(random, &[most / 2, most * 3 / 4, most, most]);
        let n = registers * target.wave_size() * 2 / 128;
        let [a, b] = [(); 2].map(|()| pick(random, movers(target)));
        let stores: &[_] = if most == 512 { &["staged", "tdm", "async_copy"] } else { &["staged"] };
        let attribute = format!(
            "target = {target}, tile(M = 128, N = {n}, K = 32), waves(M = 1, N = 2), \
             load(a = {a}, b = {b}), store(d = {})",
            pick(random, stores)
        );
        let [a, b] = pick(random, &LAYOUTS);
        gemm_source(&attribute, ["f16", "f16", pick(random, &["f16", "f32"])], [a, b, "M, N"])
    });
    assert!(share > 0.7, "only {share} of the configurations compile");
}
