//! An f32 GEMM whose K tile is one MFMA deep, with and without prefetch by sub-iterations.

#[path = "../src/sub_iterations.rs"]
mod kernels;

use kernel_dsl::prelude::*;
use kernel_dsl_examples::support::{Matrix, compare, random, summarise};
use kernels::sgemm_bf16x3;

fn main() -> kernel_dsl::Result<()> {
    let (gpu, (m, n, k)) = (Device::simulator(Target::Gfx950), (70, 90, 1024));
    let (a, b) = (random::<f32>(&gpu, 1, &[m, k])?, random::<f32>(&gpu, 2, &[n, k])?);
    let (left, right) = (Matrix::of(&a)?, Matrix::of(&b)?);
    for option in ["prefetch_local = 1", "prefetch_local = 0"] {
        let (kernel, mut d) =
            (sgemm_bf16x3::kernel().source().with(option)?.compile()?, gpu.zeros::<f32>([m, n])?);
        kernel.launch(&gpu, &[(&a).into(), (&b).into(), (&mut d).into()])?;

        print!("{option} on ");
        compare("sgemm_bf16x3", &gpu, &d, 8e-6, |i| {
            (0..n).map(|j| left.dot(i, &right, j)).collect()
        })?;
        summarise(&kernel, gpu.target(), "M=4096,N=4096,K=4096")?;
    }
    Ok(())
}
