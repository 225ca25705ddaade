//! `mutate CAPTURE...`: tries every mutant of each kernel, lists those that survive, and counts them all.
//!
//! Captures of the same kernel are judged together: a mutant survives only if it does so in them all.

use kernel_dsl::sim::{Capture, Options, Result};
use kernel_dsl_tests::mutation::{Fate, mutate_captures, tally};

fn main() -> Result<()> {
    let mut kernels: Vec<(String, Vec<Capture>)> = Vec::new();
    for path in std::env::args().skip(1) {
        let capture = Capture::load(&path)?;
        if !capture.run(&Options::default())?.findings.is_empty() {
            println!("{path}: left out, as it has a finding already");
        } else if let Some((_, same)) =
            kernels.iter_mut().find(|(_, same)| same[0].asm == capture.asm)
        {
            same.push(capture);
        } else {
            kernels.push((path, vec![capture]));
        }
    }
    let mut all = Vec::new();
    for (path, captures) in kernels {
        let mutants = mutate_captures(&captures);
        mutants
            .iter()
            .filter(|mutant| mutant.fate != Fate::Reported)
            .for_each(|mutant| println!("{path}: {mutant}"));
        all.extend(mutants);
    }
    tally(&all).iter().for_each(|((kind, fate), count)| println!("{count:6} {kind:?} {fate:?}"));
    Ok(())
}
