//! The simulator runs what clang compiles, rightly and without a finding.

use kernel_dsl::sim::formats::Dtype;
use kernel_dsl::sim::{self, Arch, Capture, Options, WaveOrder, llvm};
use kernel_dsl_tests::foreign::{CKernel, builtins, bytes, clang, encode};
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

fn assert_passes(name: &str, capture: &Capture, options: &Options) {
    let verdict = capture
        .run(options)
        .unwrap_or_else(|error| panic!("{name} for {}: {error}", capture.target));
    let findings: Vec<_> = verdict.findings.iter().map(sim::Finding::to_string).collect();
    assert!(
        verdict.passed() && findings.is_empty(),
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
fn atomics_add_in_every_format_that_a_chip_has() {
    // Workgroup 0 adds 2 and 3, and workgroup 1 adds 0 and 1, each 16 times.
    let table = bytes(&[2, 3, 2, 0]);
    let (single, integer) = (96f32.to_bits(), -96i32 as u32);
    let [halves, brains] = [Dtype::F16, Dtype::Bf16]
        .map(|dtype| u32::from_le_bytes(encode(&[96, -64], dtype).try_into().unwrap()));
    for target in Arch::ALL {
        let mut totals = [single, single, integer, integer, halves, halves, brains, 0, 0];
        match target {
            Arch::Gfx1100 => totals[4..].fill(0),
            Arch::Gfx90a => totals[6] = 0,
            _ => {}
        }
        let kernel = CKernel {
            file: "sums.c",
            defines: &[],
            grid: [2, 1],
            block: 32,
            inputs: &[&table],
            expected: (Dtype::I32, &bytes(&totals)),
            scalars: &[],
        };
        assert_passes("sums", &kernel.capture(target), &Options::default());
    }
}

/// The layout is that of AMD's matrix instruction calculator: each lane of A and of B holds a run
/// along K, and each pair of A's elements has two 2-bit positions among 4.
#[test]
fn sparse_products_skip_what_a_leaves_out() {
    let cases = [
        ("f32_16x16x32_f16", 16, Dtype::F16, "VECTOR(f16,4)", "VECTOR(f16,8)", 3),
        ("f32_32x32x16_bf16", 32, Dtype::Bf16, "VECTOR(i16,4)", "VECTOR(i16,8)", 0),
        ("i32_16x16x64_i8", 16, Dtype::I8, "VECTOR(i32,2)", "VECTOR(i32,4)", 1),
    ];
    let mut random = fastrand::Rng::with_seed(3);
    for (name, size, dtype, a_type, b_type, set) in cases {
        let run = 16 / dtype.size();
        let [a, b] = [run / 2, run].map(|n| Vec::from_iter((0..64 * n).map(|_| random.i32(-4..5))));
        let pairs = [0b0100, 0b1000, 0b1100, 0b1001, 0b1101, 0b1110];
        let mut word = |_| (0..8).fold(0, |word, _| word << 4 | pairs[random.usize(..6)]);
        let positions: Vec<u32> = (0..64).map(&mut word).collect();
        let product = |row: usize, column: usize| {
            let kept =
                (0..64 / size).flat_map(|group| (0..run / 2).map(move |at| (group * size, at)));
            let term = |(first, at): (usize, usize)| {
                let k = at / 2 * 4 + (positions[first + row] as usize >> (set * run + 2 * at) & 3);
                a[(first + row) * run / 2 + at] * b[(first + column) * run + k]
            };
            kept.map(term).sum()
        };
        let sums = size * size / 64;
        let at = |index: usize| {
            let (lane, element) = (index / sums, index % sums);
            product(element / 4 * 8 + lane / size * 4 + element % 4, lane % size)
        };
        let sum = if dtype == Dtype::I8 { Dtype::I32 } else { Dtype::F32 };
        let kernel = CKernel {
            file: "sparse.c",
            defines: &[
                format!("A={a_type}"),
                format!("B={b_type}"),
                format!("C=VECTOR({},{sums})", &name[..3]),
                format!("MMA(a,b,c,i)=__builtin_amdgcn_smfmac_{name}(a,b,c,i,0,{set})"),
            ],
            grid: [1, 1],
            block: 64,
            inputs: &[&encode(&a, dtype), &encode(&b, dtype), &bytes(&positions)],
            expected: (sum, &encode(&Vec::from_iter((0..size * size).map(at)), sum)),
            scalars: &[],
        };
        assert_passes(name, &kernel.capture(Arch::Gfx942), &Options::default());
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
