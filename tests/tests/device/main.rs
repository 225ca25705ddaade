//! The device-independent suite. It runs on simulators, or with `KERNEL_DSL_DEVICE=hip` on a GPU.

mod arithmetic;
mod attention;
mod backward;
mod formats;
mod language;
mod positions;
mod programs;
mod quantised;
mod refusals;
mod reuse;
mod runner;
mod serving;
mod shapes;
mod speed;

use kernel_dsl::{AnyBuffer, Device, Kernel, Source};
use kernel_dsl_tests::gemm_source;
use runner::Runner;

const NAN: fn(usize) -> f64 = |_| f64::NAN;

/// Small integers in no pattern that a transposition or a shifted tile would keep.
fn small(index: usize) -> f64 {
    ((index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as f64 % 7.0 - 3.0
}

fn compile(device: &Device, source: &Source, options: &str) -> Kernel {
    let kernel = source.on(device.target()).with(options).and_then(|source| source.compile());
    kernel.unwrap_or_else(|error| panic!("{device:?}, {options}: {error}"))
}

fn from_text(device: &Device, text: &str) -> Kernel {
    compile(device, &Source::parse(&format!("#[gemm_kernel(target = gfx942)] {text}")).unwrap(), "")
}

/// A plain product into a row-major D.
fn gemm(device: &Device, types: [&str; 3], [a, b]: [&str; 2], options: &str) -> Kernel {
    let source = Source::parse(&gemm_source("target = gfx942", types, [a, b, "M, N"])).unwrap();
    compile(device, &source, options)
}

#[track_caller]
fn assert_values(device: &Device, buffer: &AnyBuffer, want: impl Fn(usize) -> f64) {
    assert_near(device, buffer, 0.0, want);
}

/// Each element is within `tolerance`, times the wanted value's size if that is over 1.
#[track_caller]
fn assert_near(device: &Device, buffer: &AnyBuffer, tolerance: f64, want: impl Fn(usize) -> f64) {
    for (index, got) in buffer.values().unwrap().into_iter().enumerate() {
        let (want, shape) = (want(index), buffer.shape());
        let is_near = want.is_finite() && (got - want).abs() <= tolerance * want.abs().max(1.0);
        let same = is_near || got == want || got.is_nan() && want.is_nan();
        assert!(same, "{device:?}: element {index} of {shape:?} is {got}, expected {want}");
    }
}

#[test]
fn part_of_this_suite_passes_through_hip() {
    let rocm = kernel_dsl_tests::fake_rocm();
    let tests = [
        "shapes::half_a_dword",
        "shapes::output_rows_past_2_gib",
        "shapes::alpha_zero_ignores_nan_in_a_and_b",
        "shapes::short_odd_and_empty_sizes_nt",
        "refusals::shapes_types_and_aliases",
    ];
    let variables = [("KERNEL_DSL_DEVICE", "hip".as_ref()), ("ROCM_PATH", rocm.path().as_os_str())];
    kernel_dsl_tests::rerun(&tests, &variables);
}
