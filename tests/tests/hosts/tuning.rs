//! The tuner.

use crate::matmul::matmul;
use kernel_dsl::{Device, Inputs, Source, Target, Tuner};
use std::sync::atomic::{AtomicUsize, Ordering};

#[test]
fn a_skinny_problem_gets_faster_and_keeps_its_pinned_option() {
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
    assert!(tuning.best().microseconds < tuning.untuned_microseconds / 2.0);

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
    assert!(refusal("M=1,N=1,K=1,Q=2").contains("no dimension or scalar `Q`"));
    assert!(refusal("M=1,N=1,K=0.5").contains("whole number"));
    assert!(refusal("M=1,N=1,K").contains("`K` is not a name and a number"));
    assert!(refusal("M=0,N=1,K=1").contains("empty"));
}
