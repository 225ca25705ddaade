//! Families: which member a launch gets, and that every member is right.

use crate::matmul::matmul;
use kernel_dsl::prelude::*;
use kernel_dsl::{Inputs, Instances, Kernel, Problem, Source};
use kernel_dsl_tests::{ONE_MEMBER, example, filled, root};

const TARGET: Target = Target::Gfx942;

fn product(options: &str) -> Kernel {
    matmul::kernel().source().on(TARGET).with(options).unwrap().compile().unwrap()
}

fn size(text: &str) -> Problem {
    text.parse().unwrap()
}

fn chosen(kernel: &Kernel, problem: &str) -> String {
    kernel.source_of(kernel.member(TARGET, &size(problem)).unwrap()).attribute()
}

#[test]
fn every_member_is_right_and_thin_problems_gain() {
    let argmax = Source::parse(include_str!("kernels/argmax.rs")).unwrap();
    let cases = [
        (matmul::kernel().source().clone(), "M=37,N=70,K=1100", "M=8,N=4096,K=8192"),
        (
            example("attention", "attention"),
            "H=1,M=37,N=150,D=70,E=40",
            "H=8,M=256,N=4096,D=128,E=128",
        ),
        (argmax, "M=5,V=4500", "M=1,V=128256"),
    ];
    for (source, small, thin) in cases {
        let kernel = source.on(TARGET).compile().unwrap();
        let members = kernel.members(TARGET).unwrap();
        assert!((2..=8).contains(&members.len()), "{}", members.len());
        for member in &members[1..] {
            let alone = kernel.source_of(member).compile().unwrap();
            alone.check(&Device::simulator(TARGET), &size(small), &Inputs::default()).unwrap();
        }
        let large = kernel.chosen(TARGET).unwrap().compile().unwrap();
        let [own, large] = [kernel, large].map(|kernel| kernel.model(TARGET, &size(thin)).unwrap());
        assert!(own.microseconds < large.microseconds / 1.5, "{thin}\n{own}\n{large}");
    }
}

#[test]
fn given_options_hold_in_every_member() {
    let kernel = product("tile(K = 32), lds_buffers = 1, split_k = 1");
    let members = kernel.members(TARGET).unwrap();
    assert!(members.len() > 2);
    for member in members {
        let text = kernel.source_of(member).attribute();
        assert!(
            ["K = 32", "lds_buffers = 1", "split_k = 1"].iter().all(|given| text.contains(given))
        );
    }
    let whole_rounds = size("M=9728,N=8192,K=8192");
    assert!(matmul::ASM == matmul::kernel().member(TARGET, &whole_rounds).unwrap().asm);
}

#[test]
fn a_tile_that_the_result_depends_on_is_the_same_in_every_member() {
    let blocks = include_str!("kernels/tile_dependent.rs").replace("K = 128, ", "");
    let maxima =
        include_str!("kernels/split_tolerance.rs").replace("tile(M = 32, K = 32), split_k = 2", "");
    for text in [blocks, maxima] {
        let kernel = Source::parse(&text).unwrap().compile().unwrap();
        let k =
            kernel.source().kernel.dim_ids().find(|&dim| kernel.source().kernel[dim].name == "K");
        let tiles: Vec<u32> = kernel
            .members(TARGET)
            .unwrap()
            .iter()
            .map(|member| member.options.tile[&k.unwrap()])
            .collect();
        assert!(tiles.len() > 1 && tiles.iter().all(|&tile| tile == tiles[0]), "{tiles:?}");
    }
}

#[test]
fn sizes_narrow_the_family_and_raise_a_limit() {
    let kernel = product("sizes(M = 1..=16, N = 6144, K = 4096)");
    assert!(kernel.members(TARGET).unwrap().len() <= 3);
    assert!(chosen(&kernel, "M=9,N=6144,K=4096").contains("tile(M = 16,"));
    kernel.check(&Device::simulator(TARGET), &size("M=300,N=20,K=70"), &Inputs::default()).unwrap();

    let rows = "#[gemm_kernel(target = gfx942, sizes(N = 600))]
        fn f<M, N>(x: &mut Tensor<f32, (M, N)>) { x.store(x.load() - x.load().max_over::<N>()); }";
    kernel_dsl_tests::check(rows, "M=5,N=600", &Inputs::default()).unwrap();
}

#[test]
fn the_first_variant_that_matches_is_used() {
    let kernel = product(
        "tile(K = 64), variants(M <= 16 && K > 512 => (tile(M = 16, N = 32), split_k = auto),
            M < 100 => (tile(M = 32, N = 32)), _ => (tile(M = 64, N = 64)))",
    );
    let cases = [
        ("M=16,N=40,K=513", 16),
        ("M=16,N=40,K=512", 32),
        ("M=99,N=9,K=600", 32),
        ("M=100,N=9,K=9", 64),
    ];
    for (problem, tile) in cases {
        assert!(chosen(&kernel, problem).contains(&format!("tile(M = {tile},")), "{problem}");
        kernel.check(&Device::simulator(TARGET), &size(problem), &Inputs::default()).unwrap();
    }
    assert!(kernel.chosen(TARGET).unwrap().attribute().contains("tile(M = 64,"));
    let attribute = kernel.source().attribute();
    let text = kernel_dsl_tests::gemm_source("", ["bf16"; 3], ["M, K", "N, K", "M, N"]);
    let pasted = Source::parse(&text.replace("#[gemm_kernel()]", &attribute)).unwrap();
    assert_eq!(pasted.options, kernel.source().options);
}

#[test]
fn mistakes_in_a_family_are_named() {
    let cases = [
        ("variants(_ => (), M < 4 => ())", "never used"),
        ("variants(M < 4 && M > 9 => ())", "no extent of `M`"),
        ("variants(M + 1 < 4 => ())", "compared with numbers"),
        ("variants(M < 4 => tile(M = 16))", "in parentheses"),
        ("variants(M < 4 => (target = gfx950))", "belong outside"),
        ("variants(M < 4 => (tile(M = 17)))", "in the variant `M <= 3`"),
        ("band = 2, variants(M < 4 => (band = 4))", "contradicts"),
        ("invariant(M), variants(M < 4 => ())", "`invariant(M)` forbids"),
        ("sizes(M = 9..=4)", "empty"),
        ("sizes(M = 9..)", "needs an end"),
        ("invariant(Q)", "unknown dimension"),
        ("min_tile(M = 64, N = 64)", "one dimension only"),
        ("min_tile(K = 16)", "not a dimension of a dot's result"),
        ("tile(M = 64), min_tile(M = 96)", "from 1 to the tile, 64"),
        ("min_tile(M = 64), schedule = [mfma(1)]", "use a preset"),
    ];
    for (options, expected) in cases {
        let source = matmul::kernel().source().on(TARGET).with(options);
        let message = source.and_then(|source| source.compile()).unwrap_err().to_string();
        assert!(message.contains(expected), "{options}: {message}");
    }
}

#[test]
fn an_invariant_row_does_not_depend_on_its_batch() {
    let attribute = "target = [gfx942, gfx950], invariant(M)";
    let text =
        kernel_dsl_tests::gemm_source(attribute, ["bf16", "bf16", "f32"], ["M, K", "N, K", "M, N"]);
    let kernel = Source::parse(&text).unwrap().compile().unwrap();
    for target in [Target::Gfx942, Target::Gfx950] {
        let gpu = Device::simulator(target);
        let last_row = |rows: usize| {
            let wavy = |at: usize| (at as f64).sin() * (at % 7) as f64;
            let (a, b) = (
                filled::<bf16>(&gpu, &[rows, 2100], |at| wavy(at % 2100)),
                filled::<bf16>(&gpu, &[24, 2100], wavy),
            );
            let d = gpu.zeros::<f32>([rows, 24]).unwrap();
            kernel.launch(&gpu, &[(&a).into(), (&b).into(), (&d).into()]).unwrap();
            d.to_vec().unwrap().split_off((rows - 1) * 24)
        };
        assert_eq!([last_row(64), last_row(301)], [last_row(1), last_row(1)]);
    }

    let sums = "#[gemm_kernel(target = gfx942, invariant(M))]
        fn f<M, N>(x: &Tensor<f32, (M, N)>, y: &mut Tensor<f32, (M,)>) {
            let mut sum = zeros::<f32, (M,)>();
            for n in N::tiles() { sum += x.load(n).sum_over::<N>(); }
            y.store(sum);
        }";
    let kernel = Source::parse(sums).unwrap().compile().unwrap();
    let workgroups = |rows| {
        let problem = size(&format!("M={rows},N=65536"));
        let tile = *kernel.member(TARGET, &problem).unwrap().options.tile.values().next().unwrap();
        (
            chosen(&kernel, &problem.to_string()),
            kernel.outline(TARGET, &problem).unwrap().0.launch.grid[0] / u32::div_ceil(rows, tile),
        )
    };
    assert_eq!(workgroups(1), workgroups(30000));
}

#[test]
fn only_the_last_round_of_tiles_is_split() {
    // An RX 9070 XT holds 32 of these workgroups, so a second round is small enough to simulate.
    let options =
        "target = gfx1201, tile(M = 32, N = 32, K = 128), lds_buffers = 4, split_k = auto";
    let kernel = matmul::kernel().source().with(options).unwrap().compile().unwrap();
    let problem = |tiles: u32| size(&format!("M=32,N={},K=4096", 32 * tiles - 3));
    let workgroups =
        |tiles| kernel.outline(Target::Gfx1201, &problem(tiles)).unwrap().0.launch.grid[0];
    let round = 32;
    let later = workgroups(round + 3) - round;
    assert!(
        workgroups(round) == round && later % 3 == 0 && (6..=round).contains(&later),
        "{later}"
    );
    kernel
        .check(&Device::simulator(Target::Gfx1201), &problem(round + 3), &Inputs::default())
        .unwrap();
}

#[test]
fn a_trimmed_tile_fills_the_chip_and_is_no_slower_than_a_fixed_one() {
    let [trimmed, fixed, whole] = ["256), min_tile(M = 160", "224", "256"]
        .map(|rows| format!("tile(N = 256, K = 64, M = {rows}), waves(M = 2, N = 4)"))
        .map(|options| product(&format!("{options}, {ONE_MEMBER}")))
        .map(|kernel| kernel.model(TARGET, &size("M=4096,N=4096,K=4096")).unwrap());
    assert_eq!([trimmed.workgroups, fixed.workgroups, whole.workgroups], [304, 304, 256]);
    assert_eq!(trimmed.flops.round(), fixed.flops.round());
    assert!(trimmed.microseconds < 1.02 * fixed.microseconds, "{trimmed}\n{fixed}");
    assert!(trimmed.microseconds < 0.95 * whole.microseconds, "{trimmed}\n{whole}");
}

#[test]
fn each_size_of_a_trimmed_tile_is_right_with_splits() {
    for (target, units) in [(Target::Gfx942, 304), (Target::Gfx950, 256), (Target::Gfx1201, 32)] {
        for rows in [32, 64, 96, 128] {
            // The choice is made for a problem that this size spreads over the whole chip.
            let options = format!(
                "target = {target}, tile(M = 128, N = 32, K = 32), min_tile(M = 32), waves(M = 2, N = 1),
                split_k = 2, invariant(M), sizes(M = {}), {ONE_MEMBER}",
                rows * units / 2
            );
            let kernel = matmul::kernel().source().with(&options).unwrap().compile().unwrap();
            let problem = size("M=381,N=29,K=200");
            let grid = kernel.outline(target, &problem).unwrap().0.launch.grid[0];
            assert_eq!(grid, 2 * u32::div_ceil(381, rows), "{target}");
            kernel.check(&Device::simulator(target), &problem, &Inputs::default()).unwrap();
        }
    }
}

#[test]
fn a_choice_does_not_depend_on_earlier_launches() {
    let kernels = [product("split_k = 1"), product("tile(N = 64)")];
    let launch = |(kernel, rows): (&Kernel, u32)| {
        let problem = size(&format!("M={rows},N=4096,K=4096"));
        let launch = kernel.outline(TARGET, &problem).unwrap().0.launch;
        (launch.grid, launch.block, launch.kernarg)
    };
    let all: Vec<_> = (1..200).flat_map(|n| kernels.iter().map(move |k| (k, n * n))).collect();
    let forwards: Vec<_> = all.iter().copied().map(launch).collect();
    assert!(all.into_iter().rev().map(launch).eq(forwards.into_iter().rev()));
}

#[test]
fn splits_fill_a_round_and_do_not_spill_over() {
    let kernel = product("target = gfx950, tile(M = 256, N = 256), split_k = auto");
    let problem = size("M=2048,N=4096,K=16384");
    assert_eq!(kernel.outline(Target::Gfx950, &problem).unwrap().0.launch.grid[0], 256);
}

#[test]
fn large_heads_get_no_tiny_tile() {
    let fp8 =
        Instances::read(root().join("examples/src/causal.rs"), Some("fp8_attention")).unwrap();
    let attention = example("attention", "attention");
    let cases = [
        (attention.on(TARGET).with("tile(D = 576, E = 512)").unwrap(), "M", 64),
        (example("serving", "latent_decode").on(Target::Gfx950), "H", 64),
        (fp8.first_for(Target::Gfx950).unwrap(), "M", 64),
    ];
    for (source, name, least) in cases {
        let kernel = source.with(ONE_MEMBER).unwrap().compile().unwrap();
        let large = kernel.compiled(source.targets[0]).unwrap();
        let rows = source.kernel.dim_ids().find(|&dim| source.kernel[dim].name == name).unwrap();
        let options = &large.options;
        assert!(options.tile[&rows] >= least && options.prefetch_global == Some(2), "{options:?}");
    }
}
