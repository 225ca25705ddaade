//! SwiGLU, compiled again at run time for every target.

#[path = "../src/fused.rs"]
mod kernels;

use kernel_dsl::prelude::*;
use kernel_dsl_examples::support::{Matrix, compare, random, summarise};
use kernels::swiglu;

fn main() -> kernel_dsl::Result<()> {
    for &target in Target::ALL {
        let kernel = swiglu::kernel().source().on(target).compile()?;
        let (gpu, (m, n, k)) = (Device::simulator(target), (70, 150, 100));
        let x: Buffer<bf16> = random(&gpu, 1, &[m, k])?;
        let (gate, up) = (random::<bf16>(&gpu, 2, &[n, k])?, random::<bf16>(&gpu, 3, &[n, k])?);
        let (bias, mut y) = (random::<f32>(&gpu, 4, &[n])?, gpu.zeros::<bf16>([m, n])?);
        kernel.launch(
            &gpu,
            &[(&x).into(), (&gate).into(), (&up).into(), (&bias).into(), (&mut y).into()],
        )?;

        let (x, gate, up, bias) =
            (Matrix::of(&x)?, Matrix::of(&gate)?, Matrix::of(&up)?, bias.values()?);
        let silu = |x: f64| x / (1.0 + (-x).exp());
        let element = |i, j| silu(x.dot(i, &gate, j)) * (x.dot(i, &up, j) + bias[j]);
        compare("swiglu", &gpu, &y, 4e-3, |i| (0..n).map(|j| element(i, j)).collect())?;
        summarise(&kernel, target, "M=4096,N=4096,K=4096")?;
    }
    Ok(())
}
