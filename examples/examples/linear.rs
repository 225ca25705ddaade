//! A linear layer with bias and GELU, on every target.

#[path = "../src/linear.rs"]
mod kernels;

use kernel_dsl::prelude::*;
use kernel_dsl_examples::support::{Matrix, compare, random, summarise};
use kernels::linear_gelu;

fn gelu(x: f64) -> f64 {
    x / 2.0 * (1.0 + ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh())
}

fn main() -> kernel_dsl::Result<()> {
    for &target in Target::ALL {
        let (gpu, (m, n, k)) = (Device::simulator(target), (70, 150, 100));
        let (x, w) = (random(&gpu, 1, &[m, k])?, random(&gpu, 2, &[n, k])?);
        let (bias, mut y) = (random(&gpu, 3, &[n])?, gpu.zeros([m, n])?);
        linear_gelu::launch(&gpu, &x, &w, &bias, &mut y)?;

        let (x, w, bias) = (Matrix::of(&x)?, Matrix::of(&w)?, bias.values()?);
        compare("linear_gelu", &gpu, &y, 3e-3, |i| {
            (0..n).map(|j| gelu(x.dot(i, &w, j) + bias[j])).collect()
        })?;
        summarise(linear_gelu::kernel(), target, "M=4096,N=4096,K=4096")?;
    }
    Ok(())
}
