//! What a launch costs the host, beyond HIP's own call: `cargo bench -p kernel-dsl-tests --bench launch`.
//!
//! The runtime is the stand-in, whose launches return at once. Each launch has another size than the last:
//! one of a few that recur, as in the layers of a network, or any batch up to 512. The first launch of a
//! size also runs the family's formulas.

use kernel_dsl::prelude::*;
use kernel_dsl::{Argument, Result};
use kernel_dsl_tests::{example, fake_rocm};
use std::process::Command;
use std::time::Instant;

const RUNS: usize = 1001;
const LAUNCHES: usize = 100;
const SIZES: usize = 512;
const STEP: usize = 16;

/// Prints the median time of a launch. `shapes` gives those of the `bf16` tensors for each size.
fn bench(
    gpu: &Device,
    name: &str,
    scalar_at: Option<usize>,
    shapes: fn(usize) -> Vec<Vec<usize>>,
) -> Result<()> {
    let kernel = example(name, name).on(gpu.target()).compile()?;
    let buffers =
        (1..=SIZES).map(|size| shapes(size).iter().map(|shape| gpu.zeros(shape)).collect());
    let buffers: Vec<Vec<Buffer<bf16>>> = buffers.collect::<Result<_>>()?;
    let mut calls: Vec<Vec<Argument>> =
        buffers.iter().map(|buffers| buffers.iter().map(Argument::from).collect()).collect();
    if let Some(index) = scalar_at {
        calls.iter_mut().for_each(|arguments| arguments.insert(index, 1.0_f32.into()));
    }
    for (sizes, step) in [("a few", SIZES / 4), ("all", 1)] {
        let mut calls = calls.iter().step_by(step).cycle();
        let run = |_| {
            let start = Instant::now();
            calls
                .by_ref()
                .take(LAUNCHES)
                .try_for_each(|arguments| kernel.launch(gpu, arguments))?;
            Ok(start.elapsed() / LAUNCHES as u32)
        };
        let mut times = (0..RUNS).map(run).collect::<Result<Vec<_>>>()?;
        times.sort();
        println!("{name}, {sizes} sizes: {:?}", times[RUNS / 2]);
    }
    // Each thread starts with no choices in mind, and no two of these sizes share one.
    let first_launches = || {
        kernel.launch(gpu, &calls[0])?;
        let (mut unseen, start) = (calls[STEP..].iter().step_by(STEP), Instant::now());
        let count = unseen.len() as u32;
        unseen.try_for_each(|arguments| kernel.launch(gpu, arguments))?;
        Ok(start.elapsed() / count)
    };
    let on_new_thread = |_| std::thread::scope(|scope| scope.spawn(first_launches).join().unwrap());
    let mut times = (0..RUNS).map(on_new_thread).collect::<Result<Vec<_>>>()?;
    times.sort();
    println!("{name}, new sizes: {:?}", times[RUNS / 2]);
    Ok(())
}

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    if std::env::var_os("FAKE_HIP_IDLE").is_none() {
        let (mut again, rocm) = (Command::new(std::env::current_exe()?), fake_rocm());
        let status = again.env("ROCM_PATH", rocm.path()).env("FAKE_HIP_IDLE", "1").status()?;
        return if status.success() { Ok(()) } else { Err(status.to_string().into()) };
    }
    let gpu = Device::hip(0)?;
    bench(&gpu, "matmul", None, |m| vec![vec![m, 2048], vec![64, 2048], vec![m, 64]])?;
    Ok(bench(&gpu, "attention", Some(3), |length| vec![vec![1, length, 128]; 4])?)
}
