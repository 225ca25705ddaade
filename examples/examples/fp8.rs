//! An fp8 product with row and column scales, in each chip's own flavour.

use kernel_dsl::Result;
use kernel_dsl::prelude::*;
use kernel_dsl_examples::scaled_fp8::{scaled_fp8, scaled_fp8_fnuz};
use kernel_dsl_examples::support::{Matrix, compare, random, summarise};

type Launch<T> = fn(
    &Device,
    &Buffer<T>,
    &Buffer<T>,
    &Buffer<f32>,
    &Buffer<f32>,
    &mut Buffer<bf16>,
) -> Result<()>;

fn run<T: Number>(target: Target, launch: Launch<T>) -> Result<()> {
    let (gpu, (m, n, k)) = (Device::simulator(target), (70, 150, 300));
    let (a, b) = (random(&gpu, 1, &[m, k])?, random(&gpu, 2, &[n, k])?);
    let (rows, columns, mut d) =
        (random(&gpu, 3, &[m])?, random(&gpu, 4, &[n])?, gpu.zeros([m, n])?);
    launch(&gpu, &a, &b, &rows, &columns, &mut d)?;

    let (a, b, rows, columns) =
        (Matrix::of(&a)?, Matrix::of(&b)?, rows.values()?, columns.values()?);
    compare(&gpu, &d, 4e-3, |i| (0..n).map(|j| a.dot(i, &b, j) * rows[i] * columns[j]).collect())
}

fn main() -> Result<()> {
    let size = "M=8192,N=8192,K=8192";
    run(Target::Gfx942, scaled_fp8_fnuz::launch)?;
    summarise(scaled_fp8_fnuz::kernel(), Target::Gfx942, size)?;
    for &target in &scaled_fp8::kernel().source().targets {
        run(target, scaled_fp8::launch)?;
        summarise(scaled_fp8::kernel(), target, size)?;
    }
    Ok(())
}
