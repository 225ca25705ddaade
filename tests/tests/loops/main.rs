//! The quality of steady loops, on the timing model. Its figures are deterministic.

mod attribution;
mod busy;
mod schedules;
mod sub_iterations;

use kernel_dsl::sim::timing::SteadyLoop;
use kernel_dsl::{Device, Inputs, Kernel, LoopReport, Source};
use kernel_dsl_tests::{ONE_MEMBER, gemm_source};

const CUBE: &str = "M=4096,N=4096,K=4096";
const ATTENTION: &str = "H=32,M=4096,N=4096,D=128,E=128";

fn gemm(attribute: &str, input: &str, [a, b]: [&str; 2]) -> Source {
    let output = match input {
        "i8" => "i32",
        "f32" => "f32",
        _ => "bf16",
    };
    let text = gemm_source(attribute, [input, input, output], [a, b, "M, N"]);
    Source::parse(&text).unwrap().with(ONE_MEMBER).unwrap()
}

fn k_contiguous(attribute: &str, input: &str) -> Source {
    gemm(attribute, input, ["M, K", "N, K"])
}

fn steady(kernel: &Kernel, size: &str) -> SteadyLoop {
    kernel.model(kernel.source().targets[0], &size.parse().unwrap()).unwrap().steady.unwrap()
}

fn report(kernel: &Kernel) -> &LoopReport {
    &kernel.compiled(kernel.source().targets[0]).unwrap().report.loops[0]
}

fn assert_right(kernel: &Kernel, size: &str) {
    let device = Device::simulator(kernel.source().targets[0]);
    if let Err(error) = kernel.check(&device, &size.parse().unwrap(), &Inputs::default()) {
        panic!("{}\n{error}", kernel.source().attribute());
    }
}
