//! Options given at run time, and the hints for those that are refused.

use kernel_dsl::{Device, Inputs, Source, Target};
use kernel_dsl_tests::{ONE_MEMBER, example, reproduce, root};
use std::collections::BTreeSet;

const BATCHED: &str = "#[gemm_kernel(target = gfx942, OPTIONS)]
    fn f<B, M, N>(x: &Tensor<f32, (B, N)>, w: &Tensor<f32, (M, N)>, y: &mut Tensor<f32, (B, M)>) {
        let mut sum = zeros::<f32, (M,)>();
        for n in N::tiles() { sum += (w.load(n) * x.load(n)).sum_over::<N>(); }
        y.store(sum);
    }";

const ROWS: &str = "#[gemm_kernel(target = gfx942, OPTIONS)]
    fn f<B, N>(x: &mut Tensor<f32, (B, N)>) { x.store(x.load() + zeros::<f32, (N,)>()); }";

/// The assembly, or the last part of the refusal, after its place.
fn outcome(source: kernel_dsl::Result<Source>) -> Result<String, String> {
    let kernel = source.and_then(|source| source.with(ONE_MEMBER)?.compile());
    let message = |error: kernel_dsl::Error| match error {
        kernel_dsl::Error::Source(error) => error.message,
        other => other.to_string(),
    };
    kernel.map(|kernel| kernel.compiled(Target::Gfx942).unwrap().asm.clone()).map_err(message)
}

#[test]
fn options_set_later_mean_what_the_attribute_means() {
    let cases = [
        (ROWS, "tile(N = 256)", "tile(B = 4)", "tile(B = 4, N = 256)"),
        (ROWS, "tile(B = 4, N = 256)", "tile(B = 1)", "tile(B = 1, N = 256)"),
        (BATCHED, "tile(M = 16)", "tile(N = 64), split_k = 2", "tile(M = 16, N = 64), split_k = 2"),
        (BATCHED, "split_k = 2", "split_k = auto", "split_k = auto"),
        (BATCHED, "tile(M = 16)", "tile(B = 4)", "tile(B = 4, M = 16)"),
    ];
    for (text, first, later, together) in cases {
        let parse = |options| Source::parse(&text.replace("OPTIONS", options));
        let set = outcome(parse(first).and_then(|source| source.with(later)));
        assert_eq!(set, outcome(parse(together)), "{later}");
        assert_ne!(set, outcome(parse(first)), "{later}");
    }
}

#[test]
fn a_hint_never_shrinks_a_dimension_that_must_fit() {
    let attention = example("attention", "attention").on(Target::Gfx942);
    let refusal = |options| attention.with(options).unwrap().compile().unwrap_err().to_string();
    let hint = refusal("tile(M = 1024, N = 64, D = 256, E = 256)");
    assert!(hint.contains("D = 256") && hint.ends_with("works"), "{hint}");
    assert!(!refusal("tile(D = 4096, E = 4096)").contains("works"));
}

#[test]
fn printed_options_reproduce_every_member() {
    let programs = std::fs::read_dir(root().join("tests/programs")).unwrap();
    let programs = programs.map(|entry| Source::read(entry.unwrap().path(), None).unwrap());
    for source in programs.chain([example("causal", "causal_attention")]) {
        for &target in &source.targets {
            let kernel = source.on(target).compile().unwrap();
            assert_eq!(reproduce(&kernel, target), Ok(()), "{} on {target}", kernel.name());
        }
    }
}

#[test]
fn each_finer_choice_can_be_pinned_and_leaves_the_result() {
    let pinned = "tile(M = 64, N = 64), waves(M = 4), variants(_ => ())";
    let causal = example("causal", "causal_attention").on(Target::Gfx942).with(pinned).unwrap();
    let mut seen = BTreeSet::new();
    for option in [
        "skew = 1",
        "skew = 0",
        "read_ahead = 2",
        "main_loop = unmasked",
        "main_loop = none",
        "fallback_loop = serial",
        "fallback_loop = none",
        "tile(M = 128), mma = (32, 32, _)",
    ] {
        let kernel = causal.with(option).unwrap().compile().unwrap();
        let problem = "H=1,M=200,N=200,D=40,E=24".parse().unwrap();
        let inputs = Inputs { misalign: option.contains("fallback"), ..Inputs::default() };
        kernel.check(&Device::simulator(Target::Gfx942), &problem, &inputs).unwrap();
        let asm = &kernel.compiled(Target::Gfx942).unwrap().asm;
        assert!(seen.insert(asm.lines().skip(2).collect::<String>()), "{option} changes nothing");
    }
    for (options, cause) in [
        ("skew = 1, prefetch_global = 0", "`prefetch_global` above 0"),
        ("main_loop = none, lds_buffers = 2", "leaves none"),
        ("fallback_loop = quick", "unknown kind of loop"),
    ] {
        let refusal = causal.with(options).and_then(|source| source.compile()).unwrap_err();
        assert!(refusal.to_string().contains(cause), "{refusal}");
    }
}

#[test]
fn printed_movers_reproduce_a_loop_whose_first_tile_is_peeled() {
    let text = "#[gemm_kernel(target = gfx942, tile(M = 32, N = 32, K = 64), split_k = 1)]
        fn f<M, N, K, P>(a: &Tensor<bf16, (M, K)>, b: &Tensor<bf16, (P, N)>, first: i32, d: &mut Tensor<f32, (M, N)>) {
            let mut acc = zeros::<f32, (M, N)>();
            for k in K::tiles().from(first) {
                acc += dot::<K>(a.load(k), b.at::<P>(index::<K>() % 8 + first / 8).load());
            }
            d.store(acc);
        }";
    assert_eq!(reproduce(&Source::parse(text).unwrap().compile().unwrap(), Target::Gfx942), Ok(()));
}
