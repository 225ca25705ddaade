//! `mutate CAPTURE...`: tries every mutant of each capture, lists those that survive, and counts them all.

use kernel_dsl::sim::{Capture, Options, Result};
use kernel_dsl_tests::mutation::{Fate, mutate_capture, tally};

fn main() -> Result<()> {
    let mut all = Vec::new();
    for path in std::env::args().skip(1) {
        let capture = Capture::load(&path)?;
        if !capture.run(&Options::default())?.findings.is_empty() {
            println!("{path}: left out, as it has a finding already");
            continue;
        }
        let mutants = mutate_capture(&capture, 1);
        mutants
            .iter()
            .filter(|mutant| mutant.fate != Fate::Reported)
            .for_each(|mutant| println!("{path}: {mutant}"));
        all.extend(mutants);
    }
    tally(&all).iter().for_each(|((kind, fate), count)| println!("{count:6} {kind:?} {fate:?}"));
    Ok(())
}
