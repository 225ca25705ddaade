//! Random inputs, references in f64, and the summary that each example prints.

use kernel_dsl::prelude::*;
use kernel_dsl::{AnyBuffer, Error, Kernel, Result};

/// The chips that most of the examples' kernels are built for.
pub const CDNA: [Target; 2] = [Target::Gfx942, Target::Gfx950];

/// A matrix on the host, in f64.
pub struct Matrix {
    /// The length of a row.
    pub columns: usize,
    /// The elements, row by row.
    pub values: Vec<f64>,
}

impl Matrix {
    /// A buffer's elements, with its last dimension as the row.
    pub fn of(buffer: &AnyBuffer) -> Result<Self> {
        Ok(Self { columns: buffer.shape().last().map_or(1, |&n| n), values: buffer.values()? })
    }

    /// One row.
    pub fn row(&self, index: usize) -> &[f64] {
        &self.values[index * self.columns..][..self.columns]
    }

    /// The product of a row of this with a row of another.
    pub fn dot(&self, row: usize, other: &Self, other_row: usize) -> f64 {
        self.row(row).iter().zip(other.row(other_row)).map(|(x, y)| x * y).sum()
    }

    /// The sum of some rows, each times its weight.
    pub fn mix(&self, rows: impl IntoIterator<Item = (usize, f64)>) -> Vec<f64> {
        let mut sum = vec![0.0; self.columns];
        for (row, weight) in rows {
            sum.iter_mut().zip(self.row(row)).for_each(|(sum, x)| *sum += weight * x);
        }
        sum
    }

    /// Each element times the scale of its block of `rows` by `columns`.
    pub fn scaled(mut self, scales: &Self, [rows, columns]: [usize; 2]) -> Self {
        for (at, x) in self.values.iter_mut().enumerate() {
            *x *= scales.row(at / self.columns / rows)[at % self.columns / columns];
        }
        self
    }

    /// A row of this times the transpose of another.
    pub fn times(&self, row: usize, other: &Self) -> Vec<f64> {
        (0..other.values.len() / other.columns).map(|its| self.dot(row, other, its)).collect()
    }
}

/// A buffer of roughly normal numbers, the same on every run.
pub fn random<T: Number>(gpu: &Device, seed: u64, shape: &[usize]) -> Result<Buffer<T>> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut normal = || (0..12).map(|_| random.f64()).sum::<f64>() - 6.0;
    let data: Vec<T> = (0..shape.iter().product()).map(|_| T::nearest(normal())).collect();
    gpu.upload(&data, shape)
}

/// The softmax of some scores, by the textbook.
pub fn softmax(scores: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let powers: Vec<f64> = scores.into_iter().map(f64::exp).collect();
    let total: f64 = powers.iter().sum();
    powers.into_iter().map(|power| power / total).collect()
}

/// Fails unless every row of `got` is within `tolerance` of the reference's, relative to its norm.
pub fn compare(
    name: &str,
    gpu: &Device,
    got: &AnyBuffer,
    tolerance: f64,
    reference: impl Fn(usize) -> Vec<f64>,
) -> Result<()> {
    let (matrix, mut worst) = (Matrix::of(got)?, 0.0_f64);
    for row in 0..got.len() / matrix.columns {
        let want = reference(row);
        let miss: f64 = matrix.row(row).iter().zip(&want).map(|(x, y)| (x - y).powi(2)).sum();
        let size: f64 = want.iter().map(|y| y * y).sum();
        let error = if miss == 0.0 { 0.0 } else { (miss / size).sqrt() };
        if want.len() != matrix.columns || error.is_nan() || error > tolerance {
            return Err(Error::WrongResult(format!(
                "{name} on {gpu:?}: row {row} has a relative error of {error:.1e}"
            )));
        }
        worst = worst.max(error);
    }
    println!(
        "{name} on {gpu:?}: {:?} matches the f64 reference; relative error {worst:.1e}",
        got.shape()
    );
    Ok(())
}

/// Prints a kernel's resources, and its modelled time at `size` if the chip has a model.
pub fn summarise(kernel: &Kernel, target: Target, size: &str) -> Result<()> {
    println!("  {}", kernel.compiled(target)?.report.to_string().replace('\n', "\n  "));
    if let Ok(chip) = kernel.chip(target) {
        let timing = kernel.model(target, &size.parse()?)?;
        let (name, time, busy) = (chip.name, timing.microseconds, 100.0 * timing.matrix_use);
        println!("  modelled on {name} at {size}: {time:.1} µs, matrix pipe {busy:.1}% busy");
        if let Some(steady) = timing.steady {
            let (cycles, busy) = (steady.cycles_per_trip, 100.0 * steady.matrix_use);
            println!(
                "  modelled steady loop: {cycles:.0} cycles a trip, matrix pipe {busy:.1}% busy"
            );
        }
    }
    Ok(())
}
