//! Attention, plain and causal, compiled again at run time for every target.

use kernel_dsl::prelude::*;
use kernel_dsl::{Kernel, Result};
use kernel_dsl_examples::support::{Matrix, attend, compare, random, summarise};
use kernel_dsl_examples::{attention::attention, causal::causal_attention};

const HEADS: usize = 2;
const LENGTH: usize = 150;
const HEAD_SIZE: usize = 128;

/// `visible` gives the number of keys that the query at a position sees.
fn run(kernel: &Kernel, target: Target, visible: fn(usize) -> usize) -> Result<()> {
    let (kernel, gpu) = (kernel.source().on(target).compile()?, Device::simulator(target));
    let tensor = |seed| random::<bf16>(&gpu, seed, &[HEADS, LENGTH, HEAD_SIZE]);
    let (q, k, v, mut o) = (tensor(1)?, tensor(2)?, tensor(3)?, tensor(4)?);
    let scale = std::f32::consts::LOG2_E / (HEAD_SIZE as f32).sqrt();
    kernel.launch(&gpu, &[(&q).into(), (&k).into(), (&v).into(), scale.into(), (&mut o).into()])?;

    let inputs = [Matrix::of(&q)?, Matrix::of(&k)?, Matrix::of(&v)?];
    print!("{} on ", kernel.name());
    compare(&gpu, &o, 5e-3, |query| {
        let first = query / LENGTH * LENGTH;
        attend(&inputs, query, first..first + visible(query % LENGTH))
    })?;
    summarise(&kernel, target, "H=32,M=8192,N=8192,D=128,E=128")
}

fn main() -> Result<()> {
    for &target in Target::ALL {
        run(attention::kernel(), target, |_| LENGTH)?;
        run(causal_attention::kernel(), target, |position| position + 1)?;
    }
    Ok(())
}
