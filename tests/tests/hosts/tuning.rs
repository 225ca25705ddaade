//! The tuner.

use crate::matmul::matmul;
use kernel_dsl::{Device, Inputs, Source, Target, Tuner};
use std::sync::atomic::{AtomicUsize, Ordering};

#[test]
fn tuning_is_repeatable_and_keeps_a_pinned_option() {
    let source = matmul::kernel().source().with("prefetch_global = 1").unwrap();
    let problems = ["M=16,N=2048,K=8192".parse().unwrap()];
    let done = AtomicUsize::new(0);
    let count = || _ = done.fetch_add(1, Ordering::Relaxed);
    let tune = |threads| {
        Tuner { budget: 20, threads, progress: Some(&count) }
            .run(&source, Target::Gfx942, &problems)
            .unwrap()
    };
    let tuning = tune(2);
    assert_eq!((tuning.tried, done.load(Ordering::Relaxed)), (20, 20));
    assert!(tuning.best().microseconds <= tuning.untuned_microseconds);

    let attribute = tuning.best().kernel.source().attribute();
    assert!(attribute.contains("prefetch_global = 1"));
    assert_eq!(attribute, tune(1).best().kernel.source().attribute());
    let text = kernel_dsl_tests::gemm_source("", ["bf16"; 3], ["M, K", "N, K", "M, N"]);
    let pasted =
        Source::parse(&text.replace("#[gemm_kernel()]", &attribute)).unwrap().compile().unwrap();
    assert_eq!(
        pasted.model(Target::Gfx942, &problems[0]).unwrap().microseconds,
        tuning.best().microseconds
    );
    let small = "M=16,N=100,K=900".parse().unwrap();
    pasted.check(&Device::simulator(Target::Gfx942), &small, &Inputs::default()).unwrap();
}

#[test]
fn problems_that_do_not_fit_the_kernel_are_named() {
    let refusal = |size: &str| {
        let tune =
            |problem| Tuner::default().run(matmul::kernel().source(), Target::Gfx942, &[problem]);
        size.parse().and_then(tune).unwrap_err().to_string()
    };
    assert!(refusal("M=1,N=1").contains("`K` is missing"));
    assert!(refusal("M=1,N=1,K=1,Q=2").contains("scalar or integer tensor `Q`"));
    assert!(refusal("M=1,N=1,K=0.5").contains("whole number"));
    assert!(refusal("M=1,N=1,K").contains("`K` is not a name and a number"));
    assert!(refusal("M=0,N=1,K=1").contains("empty"));
}

#[test]
fn fresh_tuning_keeps_a_tile_that_the_result_depends_on() {
    let source = Source::parse(include_str!("kernels/tile_dependent.rs")).unwrap().unpinned();
    let problem = "M=16,N=7168,K=7168,KB=56".parse().unwrap();
    let tuning =
        Tuner { budget: 12, ..Tuner::default() }.run(&source, Target::Gfx942, &[problem]).unwrap();
    assert!(tuning.candidates.len() > 1);
    for candidate in tuning.candidates {
        assert!(candidate.kernel.source().attribute().contains("K = 128, KB = 64"));
    }
}

#[test]
fn an_argmax_gets_the_tile_that_a_person_would_choose() {
    let source = Source::parse(include_str!("kernels/argmax.rs")).unwrap().on(Target::Gfx942);
    let problem: kernel_dsl::Problem = "M=1,V=128256".parse().unwrap();
    let by_hand = source.with("tile(M = 1, V = 4096)").unwrap().compile().unwrap();
    let limit = by_hand.model(Target::Gfx942, &problem).unwrap().microseconds;
    let tuning =
        Tuner { budget: 8, ..Tuner::default() }.run(&source, Target::Gfx942, &[problem]).unwrap();
    assert!(tuning.best().microseconds <= limit);
}

#[test]
fn a_range_of_sizes_gives_variants_to_paste() {
    let source = matmul::kernel().source().with("sizes(M = 33..=128, N = 2048, K = 512)").unwrap();
    let tuner = Tuner { budget: 1, ..Tuner::default() };
    let tuning = tuner.run_sizes(&source, Target::Gfx942, &Default::default()).unwrap();
    let attribute = tuning.best().kernel.source().attribute();
    assert!(attribute.contains("variants(") && attribute.contains("_ => ("), "{attribute}");
    assert!(tuning.best().microseconds <= tuning.untuned_microseconds * 1.02, "{attribute}");
    let text = kernel_dsl_tests::gemm_source("", ["bf16"; 3], ["M, K", "N, K", "M, N"]);
    kernel_dsl_tests::check(
        &text.replace("#[gemm_kernel()]", &attribute),
        "M=40,N=30,K=200",
        &Inputs::default(),
    )
    .unwrap();
}
