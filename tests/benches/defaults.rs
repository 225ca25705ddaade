//! How far kernels with no options are from the tuner's best, on random problems and the timing model.
//!
//! `cargo bench -p kernel-dsl-tests --bench defaults -- PROBLEMS BUDGET [FILTER..]`, where a filter is
//! a target or a group of kernels. Each line of standard error is one problem.

use fastrand::Rng;
use kernel_dsl::{Problem, Result, Source, Target, Tuner};
use kernel_dsl_tests::{example, root};

/// Change it after fitting the formula to these problems.
const SEED: u64 = 300;

/// A kernel, and how to draw a problem for it.
type Case = (Source, fn(&mut Rng) -> String);

/// Even in the logarithm, and rounded up to a multiple of `unit`.
fn extent(random: &mut Rng, least: u32, most: u32, unit: u32) -> u32 {
    let extent = f64::from(least) * (f64::from(most) / f64::from(least)).powf(random.f64());
    (extent as u32).next_multiple_of(unit)
}

fn product(random: &mut Rng) -> String {
    let [n, k] = [(); 2].map(|()| extent(random, 512, 32768, 128));
    format!("M={},N={n},K={k}", extent(random, 1, 16384, 1))
}

fn heads(random: &mut Rng) -> String {
    let (heads, length) = (extent(random, 8, 512, 4), extent(random, 128, 16384, 16));
    format!("H={heads},M={length},N={length},D=128,E=128")
}

fn rows(random: &mut Rng) -> String {
    format!("M={},N={}", extent(random, 1, 16384, 1), extent(random, 512, 65536, 128))
}

fn groups() -> Result<[(&'static str, Vec<Case>); 3]> {
    let row_wise = |name| Source::read(root().join("tests/benches/kernels/rows.rs"), Some(name));
    Ok([
        ("products", vec![(example("matmul", "matmul"), product)]),
        (
            "attention",
            vec![
                (example("attention", "attention"), heads),
                (example("causal", "causal_attention"), heads),
            ],
        ),
        (
            "row-wise",
            vec![
                (row_wise("rms_norm")?, rows),
                (row_wise("silu_mul")?, rows),
                (row_wise("argmax")?, rows),
                (row_wise("column_sums")?, rows),
            ],
        ),
    ])
}

fn main() -> Result<()> {
    let words: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let number = |index: usize| words.get(index).and_then(|word| word.parse().ok());
    let (count, budget) = (number(0).unwrap_or(200), number(1).unwrap_or(Tuner::default().budget));
    let is_wanted = |name: &str, all: &[&str]| {
        words.iter().any(|word| word == name) || !words.iter().any(|word| all.contains(&&**word))
    };
    let (targets, groups) = ([Target::Gfx90a, Target::Gfx942, Target::Gfx950], groups()?);
    let (target_names, group_names) = (targets.map(Target::name), groups.each_ref().map(|g| g.0));
    println!("| Target | Kernels | Problems | Mean | Worst |\n|---|---|--:|--:|--:|");
    for target in targets.into_iter().filter(|target| is_wanted(target.name(), &target_names)) {
        for (group, cases) in groups.iter().filter(|group| is_wanted(group.0, &group_names)) {
            let (mut random, mut ratios) = (Rng::with_seed(SEED + target as u64), Vec::new());
            for (source, draw) in cases.iter().cycle().take(count) {
                let problem: Problem = draw(&mut random).parse()?;
                let tuner = Tuner { budget, ..Tuner::default() };
                let tuning = tuner.run(source, target, std::slice::from_ref(&problem))?;
                let (untuned, best) = (tuning.untuned_microseconds, tuning.best());
                let (name, options) = (best.kernel.name(), best.kernel.source().options());
                ratios.push(untuned / best.microseconds);
                eprintln!(
                    "{:.3} {untuned:.1} µs {target} {name} {problem}: {options}",
                    untuned / best.microseconds
                );
            }
            let mean = ratios.iter().sum::<f64>() / count as f64;
            let worst = ratios.into_iter().fold(1.0, f64::max);
            println!("| {target} | {group} | {count} | {mean:.3} | {worst:.2} |");
        }
    }
    Ok(())
}
