//! An fp8 product with row and column scales, in each chip's own flavour.

#[path = "../src/scaled_fp8.rs"]
mod kernels;

use kernel_dsl::Result;
use kernel_dsl::prelude::*;
use kernel_dsl_examples::support::{Matrix, compare, random, summarise};
use kernels::scaled_fp8;

fn run<T: Number>(target: Target) -> Result<()> {
    let (gpu, (m, n, k)) = (Device::simulator(target), (70, 150, 300));
    let (a, b) = (random(&gpu, 1, &[m, k])?, random(&gpu, 2, &[n, k])?);
    let (rows, columns, mut d) =
        (random(&gpu, 3, &[m])?, random(&gpu, 4, &[n])?, gpu.zeros([m, n])?);
    scaled_fp8::launch::<T>(&gpu, &a, &b, &rows, &columns, &mut d)?;

    let (a, b, rows, columns) =
        (Matrix::of(&a)?, Matrix::of(&b)?, rows.values()?, columns.values()?);
    compare("scaled_fp8", &gpu, &d, 4e-3, |i| {
        (0..n).map(|j| a.dot(i, &b, j) * rows[i] * columns[j]).collect()
    })?;
    summarise(scaled_fp8::kernel::<T>(), target, "M=8192,N=8192,K=8192")
}

fn main() -> Result<()> {
    run::<f8e4m3fnuz>(Target::Gfx942)?;
    [Target::Gfx950, Target::Gfx1201, Target::Gfx1250].into_iter().try_for_each(run::<f8e4m3>)
}
