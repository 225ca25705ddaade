//! Every weakened wait, barrier and no-op is reported, or shown not to have been needed.

use kernel_dsl::sim::{Capture, Options};
use kernel_dsl_tests::foreign::{builtins, triton_captures};
use kernel_dsl_tests::mutation::{Fate, Kind, Mutant, mutate_captures};

fn explained_mutants(name: &str, captures: &[Capture]) -> Vec<Mutant> {
    let mutants = mutate_captures(captures);
    if let Some(mutant) = mutants.iter().find(|mutant| mutant.fate == Fate::Unexplained) {
        panic!("{name} for {}: {mutant}", captures[0].target);
    }
    mutants
}

fn share_reported(mutants: &[Mutant], kind: Kind) -> f64 {
    let executed: Vec<_> = mutants
        .iter()
        .filter(|mutant| mutant.kind == kind && mutant.fate != Fate::NotExecuted)
        .collect();
    executed.iter().filter(|mutant| mutant.fate == Fate::Reported).count() as f64
        / executed.len() as f64
}

#[test]
fn tritons_kernels() {
    let sound = triton_captures()
        .into_iter()
        .filter(|(_, capture)| capture.run(&Options::default()).unwrap().findings.is_empty());
    let mutants: Vec<_> =
        sound.flat_map(|(name, capture)| explained_mutants(&name, &[capture])).collect();
    for (kind, least) in [(Kind::Wait, 0.95), (Kind::Nop, 0.8), (Kind::Barrier, 0.7)] {
        assert!(share_reported(&mutants, kind) > least, "{kind:?}");
    }
}

/// As the originals are silent, this pins the distance after each matrix instruction to LLVM's.
#[test]
fn clangs_kernels() {
    let mutants: Vec<_> = builtins()
        .iter()
        .flat_map(|builtin| explained_mutants(builtin.call, &[builtin.gemm()]))
        .collect();
    for kind in [Kind::Wait, Kind::Nop, Kind::Barrier] {
        assert!(share_reported(&mutants, kind) > 0.8, "{kind:?}");
    }
}
