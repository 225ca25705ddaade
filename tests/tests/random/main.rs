//! Seeded random kernels: each is refused with a reason, or is right, has no finding, and assembles.
//!
//! `KERNEL_DSL_SEEDS=100..2000` tries other seeds. A failure prints the source and the sizes.

mod gathering;
mod identities;
mod options;
mod positions;
mod programs;
mod quantised;
mod sharing;
mod softmax;
mod spellings;
mod trimming;

use fastrand::Rng;
use kernel_dsl::sim::{Program, llvm};
use kernel_dsl::{Device, Error, Inputs, Kernel, Problem, Source, Target};
use kernel_dsl_tests::{ONE_MEMBER, judge};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn seeds(default: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("KERNEL_DSL_SEEDS") else { return default };
    let (start, end) = text.split_once("..").expect("KERNEL_DSL_SEEDS is a range, such as 0..500");
    start.parse().unwrap()..end.parse().unwrap()
}

/// An extent near a multiple of the tile, or anywhere below `tiles` of them.
fn extent(random: &mut Rng, tile: usize, tiles: usize) -> usize {
    match random.u8(..12) {
        0 => random.usize(..3),
        1..=3 => tile * random.usize(1..=tiles),
        4..=6 => (tile * random.usize(1..=tiles) + random.usize(..5)).saturating_sub(2),
        _ => random.usize(1..=tile * tiles),
    }
}

fn problem(random: &mut Rng, kernel: &Kernel, target: Target) -> Problem {
    use kernel_dsl_compiler::ir::{DimId, Role};
    let tiles = &kernel.compiled(target).unwrap().options.tile;
    let dims = kernel.source().kernel.dims.iter().enumerate().filter(|(_, dim)| dim.per.is_none());
    dims.map(|(index, dim)| {
        let tile = tiles.get(&DimId(index)).map_or(1, |&tile| tile as usize);
        let size = match dim.role {
            Role::Batch | Role::Stepped => random.usize(1..=3),
            Role::Bound if dim.name == "X" => random.usize(1..=3),
            Role::Bound => extent(random, 64, 4),
            Role::Spread => extent(random, tile, if tile > 64 { 2 } else { 3 }).min(tile + 70),
            Role::Walked => extent(random, tile, 6),
            Role::Whole => extent(random, tile, 1).min(tile),
        };
        (&*dim.name, size)
    })
    .collect()
}

/// What the seeds so far have come to.
#[derive(Default)]
struct Tally {
    accepted: u32,
    elements: usize,
    unbounded: usize,
    to_judge: Vec<(String, String)>,
}

/// Tries the kernel that `write` gives for each seed, and returns the share that compiled.
fn explore(default: Range<u64>, write: impl Fn(&mut Rng, Target) -> String) -> f64 {
    let (seeds, mut tally, mut failures) = (seeds(default), Tally::default(), Vec::new());
    for seed in seeds.clone() {
        let (random, target) =
            (&mut Rng::with_seed(seed), Target::ALL[seed as usize % Target::ALL.len()]);
        let text = write(random, target);
        let tried =
            catch_unwind(AssertUnwindSafe(|| try_kernel(&text, target, seed, random, &mut tally)));
        if let Err(what) = tried.unwrap_or_else(|_| Err("it panicked".into())) {
            failures.push(format!("seed {seed}: {what}\n{text}\n"));
        }
    }
    let Tally { accepted, elements, unbounded, to_judge } = tally;
    let additions = judge::additions(&to_judge);
    assert!(
        failures.is_empty() && additions.is_empty(),
        "{}\nLLVM adds:\n{additions}",
        failures.join("\n")
    );
    assert!(unbounded * 50 <= elements, "{unbounded} of {elements} elements were not checked");
    f64::from(accepted) / seeds.count() as f64
}

fn try_kernel(
    text: &str,
    target: Target,
    seed: u64,
    random: &mut Rng,
    tally: &mut Tally,
) -> Result<(), Box<dyn std::error::Error>> {
    let source = Source::parse(text)?;
    // A family takes several times as long to build, so one seed in seven gets it.
    let source = if seed.is_multiple_of(7) { source } else { source.with(ONE_MEMBER)? };
    let kernel = match source.compile() {
        Ok(kernel) => kernel,
        Err(error) if error.to_string().contains("internal error") => return Err(error.into()),
        Err(error) => {
            println!("seed {seed} is refused on {target}: {error}");
            return Ok(());
        }
    };
    tally.accepted += 1;
    // A fifth of them, which takes in every target.
    if seed.is_multiple_of(5) {
        tally.to_judge.push((format!("seed-{seed}"), kernel.compiled(target)?.asm.to_string()));
    }
    kernel_dsl_tests::reproduce(&kernel, target)?;
    round_trip(&kernel, target)?;
    for _ in 0..2 {
        let problem = problem(random, &kernel, target);
        let (padding, misalign) = (pick(random, &[0, 0, 1, 3, 8]), random.u8(..3) == 0);
        let inputs = Inputs { seed, padding, misalign, capture: None };
        match kernel.check(&Device::simulator(target), &problem, &inputs) {
            Ok(agreement) => {
                tally.elements += agreement.elements;
                tally.unbounded += agreement.unbounded;
            }
            // The one launch that a kernel with several outputs refuses.
            Err(Error::Argument { reason, .. }) if reason.contains("an empty dimension") => {}
            Err(error) => {
                let misalign = if misalign { " --misalign" } else { "" };
                return Err(format!(
                    "--size {problem} --seed {seed} --pad {padding}{misalign}\n{error}"
                )
                .into());
            }
        }
    }
    Ok(())
}

/// LLVM must assemble and link the text, and disassemble it to the same operands.
fn round_trip(kernel: &Kernel, target: Target) -> Result<(), Box<dyn std::error::Error>> {
    let compiled = kernel.compiled(target)?;
    let listing = llvm::disassemble(kernel.code_object(target)?)?;
    let [ours, theirs] =
        [&compiled.asm, &listing].map(|text| Program::parse(text, &compiled.abi.symbol));
    let (ours, theirs) = (ours?.instructions, theirs?.instructions);
    if theirs.len() < ours.len() {
        return Err(format!("{} instructions came back as {}", ours.len(), theirs.len()).into());
    }
    for (written, mut read) in ours.into_iter().zip(theirs) {
        let text = std::mem::replace(&mut read.text, written.text.clone());
        (read.line, read.address, read.comment) = (written.line, None, written.comment.clone());
        if format!("{written:?}") != format!("{read:?}") {
            return Err(format!("`{}` came back from LLVM as `{text}`", written.text).into());
        }
    }
    Ok(())
}
