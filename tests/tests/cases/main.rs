//! Small inputs that once went wrong, each standing for its kind. A module for each part of the product.

mod code_generation;
mod placement;
mod reading;

use kernel_dsl::{Device, Inputs, Source, Target};
use kernel_dsl_tests::{ONE_MEMBER, root};

/// The one kernel in `kernels/{name}.rs`.
fn case(name: &str) -> Source {
    Source::read(root().join(format!("tests/tests/cases/kernels/{name}.rs")), None).unwrap()
}

#[track_caller]
fn assert_right(source: &Source, target: Target, options: &str, size: &str) {
    let kernel =
        source.on(target).with(options).unwrap().with(ONE_MEMBER).unwrap().compile().unwrap();
    let (device, problem) = (Device::simulator(target), size.parse().unwrap());
    let checked = kernel.check(&device, &problem, &Inputs::default());
    let agreement = checked.unwrap_or_else(|error| panic!("{target}, {options}: {error}"));
    assert!(agreement.elements > 0 && agreement.unbounded == 0, "{agreement}");
}
