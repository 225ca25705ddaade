//! What the integration tests share.

use kernel_dsl::{Agreement, Device, Inputs, Result, Source};

/// Compiles the one kernel in `source`, runs it on the simulator for each of its targets at `size`
/// (`"M=33,N=17,K=8,beta=0"`), and compares it with the interpreter.
pub fn check(source: &str, size: &str, inputs: &Inputs) -> Result<Vec<Agreement>> {
    let (kernel, problem) = (Source::parse(source)?.compile()?, size.parse()?);
    let on = |&target| kernel.check(&Device::simulator(target), &problem, inputs);
    kernel.source().targets.iter().map(on).collect()
}
