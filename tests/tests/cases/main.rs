//! Small inputs that once went wrong, each standing for its kind. A module for each part of the product.

mod code_generation;
mod reading;

use kernel_dsl::Source;
use kernel_dsl_tests::root;

/// The one kernel in `kernels/{name}.rs`.
fn case(name: &str) -> Source {
    Source::read(root().join(format!("tests/tests/cases/kernels/{name}.rs")), None).unwrap()
}
