//! The simulator runs what clang compiles, rightly and without a finding.

use kernel_dsl::sim::formats::Dtype;
use kernel_dsl::sim::{self, Arch, Capture, Options, WaveOrder, llvm};
use kernel_dsl_tests::foreign::{CKernel, builtins, bytes, clang};
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

fn assert_passes(name: &str, capture: &Capture, options: &Options) {
    let verdict = capture
        .run(options)
        .unwrap_or_else(|error| panic!("{name} for {}: {error}", capture.target));
    let findings: Vec<_> = verdict.findings.iter().map(sim::Finding::to_string).collect();
    assert!(
        verdict.passed(),
        "{name} for {}: {}\n{}",
        capture.target,
        verdict.comparisons[0],
        findings.join("\n")
    );
}

#[test]
fn arithmetic_gives_the_hosts_bits() {
    const CASES: u32 = 1024;
    const EDGES: [u32; 16] = [
        0,
        1,
        31,
        0x3c00_bc00,
        0x007f_ffff,
        0x0080_0000,
        0x3f00_0000,
        0x3f80_0000,
        0x4020_0000,
        0x7f7f_ffff,
        0x7f80_0000,
        0x7fff_ffff,
        0x8000_0000,
        0xff80_0000,
        0x7ff0_0000,
        0xffff_ffff,
    ];
    let mut random = fastrand::Rng::with_seed(7);
    let mut word = || match random.u8(..4) {
        0 => EDGES[random.usize(..EDGES.len())],
        1 => (200.0 * random.f32() - 100.0).to_bits(),
        _ => random.u32(..),
    };
    let input = bytes(&(0..4 * CASES).map(|_| word()).collect::<Vec<_>>());

    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let (host, input_file) = (folder.join("arithmetic"), folder.join("arithmetic.in"));
    clang("arithmetic.c", &["-DRESULTS=200".into(), "-lm".into(), format!("-o{}", host.display())]);
    fs::write(&input_file, &input).unwrap();
    let expected =
        Command::new(host).stdin(File::open(input_file).unwrap()).output().unwrap().stdout;
    assert_eq!(expected.len(), 800 * CASES as usize);

    for target in Arch::ALL {
        for (uniform, block) in [(0, 64), (1, 1)] {
            let defines = &["RESULTS=200".into(), format!("UNIFORM={uniform}")];
            let kernel = CKernel {
                file: "arithmetic.c",
                defines,
                grid: [CASES / block, 1],
                block,
                inputs: &[&input],
                expected: (Dtype::I32, &expected),
                scalars: &[],
            };
            assert_passes(&defines[1], &kernel.capture(target), &Options::default());
        }
    }
}

#[test]
fn every_matrix_instruction_multiplies() {
    for builtin in builtins() {
        let capture = builtin.gemm();
        assert_passes(builtin.call, &capture, &Options::default());
        assert_passes(
            builtin.call,
            &capture,
            &Options { wave_order: WaveOrder::Reverse, completes_late: true, ..Options::default() },
        );
    }
}

#[test]
fn values_move_between_the_right_lanes() {
    for target in Arch::ALL {
        let lanes = target.wave_size() as u32;
        let sources: [&dyn Fn(u32) -> Option<u32>; 11] = [
            &|lane| Some(lane ^ 3),
            &|lane| (lane % 16 < 13).then_some(lane + 3),
            &|lane| (lane % 16 >= 2 && lane & 4 == 0).then(|| lane - 2),
            &|lane| (lane < 16).then_some((lane + 11) % 16),
            &|lane| Some(lane ^ 15),
            &|lane| Some(lane ^ 9),
            &|lane| Some(lane * 5 % lanes),
            &|lane| Some((lane + lanes - 1) % lanes),
            &|_| Some(7),
            &|lane| (lane > 10).then_some(11),
            &|lane| Some(lane ^ 16),
        ];
        let expected: Vec<_> = sources
            .iter()
            .flat_map(|source| (0..lanes).map(|lane| source(lane).unwrap_or(99)))
            .collect();
        let input = bytes(&(0..lanes).collect::<Vec<_>>());
        let kernel = CKernel {
            file: "lanes.c",
            defines: &[],
            grid: [1, 1],
            block: lanes,
            inputs: &[&input],
            expected: (Dtype::I32, &bytes(&expected)),
            scalars: &[],
        };
        assert_passes("lanes", &kernel.capture(target), &Options::default());
    }
}

#[test]
fn workgroups_can_wait_for_one_another() {
    const GROUPS: u32 = 24;
    let input: Vec<u32> = (0..256 * GROUPS).map(|index| index * 37 % 1001).collect();
    let total = input.iter().sum();
    let sums = input.chunks(256).map(|chunk| chunk.iter().sum());
    let expected =
        bytes(&[GROUPS, 1, total, total, 1000].into_iter().chain(sums).collect::<Vec<_>>());
    let kernel = CKernel {
        file: "atomics.c",
        defines: &[],
        grid: [GROUPS, 1],
        block: 256,
        inputs: &[&bytes(&input)],
        expected: (Dtype::I32, &expected),
        scalars: &[GROUPS],
    };
    for capture in Arch::ALL.map(|target| kernel.capture(target)) {
        for threads in [1, 4] {
            assert_passes("atomics", &capture, &Options { threads, ..Options::default() });
        }
    }
}

#[test]
fn a_disassembled_code_object_runs_like_its_source() {
    for target in Arch::ALL {
        let capture = builtins().iter().find(|builtin| builtin.target == target).unwrap().gemm();
        let asm = llvm::disassemble(&llvm::assemble(&capture.asm, target).unwrap()).unwrap();
        assert_passes("the disassembly", &Capture { asm, ..capture }, &Options::default());
    }
}
