//! What a launch costs the host, beyond HIP's own call: `cargo bench -p kernel-dsl-tests --bench launch`.
//!
//! The runtime is the stand-in, whose launches return at once. Each launch has another size than the last.

use kernel_dsl::prelude::*;
use kernel_dsl::{Argument, Result};
use kernel_dsl_tests::{example, fake_rocm};
use std::process::Command;
use std::time::Instant;

const RUNS: usize = 1001;
const LAUNCHES: usize = 100;

/// Prints the median time of a launch. The tensors of each problem are `bf16`.
fn bench(
    gpu: &Device,
    name: &str,
    scalar_at: Option<usize>,
    problems: &[Vec<Vec<usize>>],
) -> Result<()> {
    let kernel = example(name, name).on(gpu.target()).compile()?;
    let buffers =
        problems.iter().map(|shapes| shapes.iter().map(|shape| gpu.zeros(shape)).collect());
    let buffers: Vec<Vec<Buffer<bf16>>> = buffers.collect::<Result<_>>()?;
    let mut calls: Vec<Vec<Argument>> =
        buffers.iter().map(|buffers| buffers.iter().map(Argument::from).collect()).collect();
    if let Some(index) = scalar_at {
        calls.iter_mut().for_each(|arguments| arguments.insert(index, 1.0_f32.into()));
    }
    let run = |_| {
        let start = Instant::now();
        calls
            .iter()
            .cycle()
            .take(LAUNCHES)
            .try_for_each(|arguments| kernel.launch(gpu, arguments))?;
        Ok(start.elapsed() / LAUNCHES as u32)
    };
    let mut times = (0..RUNS).map(run).collect::<Result<Vec<_>>>()?;
    times.sort();
    println!("{name}, {} members: {:?}", kernel.members(gpu.target())?.len(), times[RUNS / 2]);
    Ok(())
}

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    if std::env::var_os("FAKE_HIP_IDLE").is_none() {
        let (mut again, rocm) = (Command::new(std::env::current_exe()?), fake_rocm());
        let status = again.env("ROCM_PATH", rocm.path()).env("FAKE_HIP_IDLE", "1").status()?;
        return if status.success() { Ok(()) } else { Err(status.to_string().into()) };
    }
    let gpu = Device::hip(0)?;
    let products = [1, 48, 500, 4096].map(|m| vec![vec![m, 8192], vec![1024, 8192], vec![m, 1024]]);
    bench(&gpu, "matmul", None, &products)?;
    let heads = [128, 1000, 4096].map(|length| vec![vec![32, length, 128]; 4]);
    Ok(bench(&gpu, "attention", Some(3), &heads)?)
}
