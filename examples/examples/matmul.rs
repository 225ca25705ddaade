//! A GEMM, compiled when this was built, run on the simulator, checked and summarised.

#[path = "../src/matmul.rs"]
mod kernels;

use kernel_dsl::prelude::*;
use kernel_dsl_examples::support::{Matrix, compare, random, summarise};
use kernels::matmul;

fn main() -> kernel_dsl::Result<()> {
    let gpu = Device::simulator(Target::Gfx942);
    let (m, n, k) = (300, 200, 333);
    let a: Buffer<bf16> = random(&gpu, 1, &[m, k])?;
    let b: Buffer<bf16> = random(&gpu, 2, &[n, k])?;
    let mut d = gpu.zeros([m, n])?;
    matmul::launch(&gpu, &a, &b, &mut d)?;

    let (a, b) = (Matrix::of(&a)?, Matrix::of(&b)?);
    compare("matmul", &gpu, &d, 3e-3, |i| a.times(i, &b))?;
    summarise(matmul::kernel(), gpu.target(), "M=8192,N=8192,K=8192")
}
