//! Dropout, with a mask that the host can make too.

#[path = "../src/dropout.rs"]
mod kernels;

use kernel_dsl::prelude::*;
use kernel_dsl_examples::support::{CDNA, Matrix, compare, random, summarise};
use kernels::dropout::in_place;

const SEED: u32 = 2024;
const RATE: f32 = 0.25;

fn is_dropped(row: usize, column: usize) -> bool {
    let finalise = |bits: u32| {
        let steps = [(16, 0x85eb_ca6b), (13, 0xc2b2_ae35), (16, 1)];
        steps
            .iter()
            .fold(bits, |bits, &(shift, factor)| (bits ^ bits >> shift).wrapping_mul(factor))
    };
    let bits = finalise(finalise(SEED ^ row as u32) ^ column as u32);
    f64::from(bits) < f64::from(RATE) * 2_f64.powi(32)
}

fn main() -> kernel_dsl::Result<()> {
    for gpu in CDNA.map(Device::simulator) {
        let mut x = random(&gpu, 1, &[70, 333])?;
        let before = Matrix::of(&x)?;
        in_place::launch(&gpu, SEED, RATE, &mut x)?;

        compare("dropout", &gpu, &x, 3e-3, |row| {
            let factor = |column| if is_dropped(row, column) { 0.0 } else { 1.0 / (1.0 - RATE) };
            before.row(row).iter().zip((0..).map(factor)).map(|(x, by)| x * f64::from(by)).collect()
        })?;
        let share = x.values()?.iter().filter(|&&x| x == 0.0).count() as f32 / x.len() as f32;
        assert!((share - RATE).abs() < 0.01, "{share} of the elements were dropped");
        summarise(in_place::kernel(), gpu.target(), "M=8192,N=8192")?;
    }
    Ok(())
}
