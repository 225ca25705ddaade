//! A hand-written schedule beside the compiler's own. The results agree to the bit.

#[path = "../src/scheduled.rs"]
mod kernels;

use kernel_dsl::prelude::*;
use kernel_dsl_examples::support::{Matrix, compare, random, summarise};
use kernels::matmul_scheduled;

fn main() -> kernel_dsl::Result<()> {
    let (gpu, (m, n, k)) = (Device::simulator(Target::Gfx942), (130, 100, 500));
    let (a, b) = (random(&gpu, 1, &[m, k])?, random(&gpu, 2, &[n, k])?);
    let (mut d, mut again) = (gpu.zeros([m, n])?, gpu.zeros::<bf16>([m, n])?);
    let automatic = matmul_scheduled::kernel().source().with("schedule = auto")?.compile()?;
    matmul_scheduled::launch(&gpu, &a, &b, &mut d)?;
    automatic.launch(&gpu, &[(&a).into(), (&b).into(), (&mut again).into()])?;
    assert_eq!(d.to_vec()?, again.to_vec()?);

    let (a, b) = (Matrix::of(&a)?, Matrix::of(&b)?);
    compare("matmul_scheduled", &gpu, &d, 3e-3, |i| a.times(i, &b))?;
    for (name, kernel) in [("by hand", matmul_scheduled::kernel()), ("auto", &automatic)] {
        println!("{name}:");
        summarise(kernel, gpu.target(), "M=4096,N=4096,K=4096")?;
    }
    Ok(())
}
