//! Options given at run time, and the hints for those that are refused.

use kernel_dsl::{Source, Target};
use kernel_dsl_tests::ONE_MEMBER;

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
    let attention = kernel_dsl_tests::example("attention", "attention").on(Target::Gfx942);
    let refusal = |options| attention.with(options).unwrap().compile().unwrap_err().to_string();
    let hint = refusal("tile(M = 1024, N = 64, D = 256, E = 256)");
    assert!(hint.contains("D = 256") && hint.ends_with("works"), "{hint}");
    assert!(!refusal("tile(D = 4096, E = 4096)").contains("works"));
}
