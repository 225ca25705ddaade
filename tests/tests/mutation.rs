//! Every weakened wait, barrier and no-op is reported, or shown not to have been needed.

use kernel_dsl::sim::{Capture, Options};
use kernel_dsl::{Device, Inputs, Source};
use kernel_dsl_tests::foreign::{builtins, triton_captures};
use kernel_dsl_tests::gemm_source;
use kernel_dsl_tests::mutation::{Fate, Kind, Mutant, mutate_captures, tally};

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

/// Launches of one of our kernels that between them take its paths.
fn our_captures(source: &str, sizes: &[&str]) -> Vec<Capture> {
    let (kernel, folder) = (
        Source::parse(source)
            .unwrap()
            .with(kernel_dsl_tests::ONE_MEMBER)
            .unwrap()
            .compile()
            .unwrap(),
        tempfile::tempdir().unwrap(),
    );
    let device = Device::simulator(kernel.source().targets[0]);
    let capture = |(size, misalign): (&str, bool)| {
        let inputs = Inputs { misalign, capture: Some(folder.path().into()), ..Inputs::default() };
        kernel.check(&device, &size.parse().unwrap(), &inputs).unwrap();
        Capture::load(&folder).unwrap()
    };
    sizes.iter().map(|&size| (size, false)).chain([(sizes[0], true)]).map(capture).collect()
}

/// What survives here is a wait that is one short of its counter's largest value, or that guards a
/// path which the branches before it rule out.
#[test]
fn our_kernels() {
    let sizes = [
        "M=64,N=64,K=320",
        "M=64,N=64,K=64",
        "M=64,N=64,K=128",
        "M=64,N=64,K=0",
        "M=37,N=21,K=203",
        "M=37,N=21,K=7",
    ];
    for options in [
        "target = gfx90a, lds_buffers = 1",
        "target = gfx942, lds_buffers = 2",
        "target = gfx950, load(a = direct_to_lds, b = direct_to_lds)",
        "target = gfx1201",
    ] {
        let source = gemm_source(
            &format!("{options}, tile(M = 64, N = 64, K = 64)"),
            ["bf16"; 3],
            ["M, K", "N, K", "M, N"],
        );
        let mutants = explained_mutants(options, &our_captures(&source, &sizes));
        for kind in [Kind::Wait, Kind::Barrier] {
            assert!(share_reported(&mutants, kind) > 0.8, "{options}: {:?}", tally(&mutants));
        }
    }
}
