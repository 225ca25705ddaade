//! A 3x3 convolution, as a product whose rows are found by arithmetic on positions.

#[path = "../src/convolution.rs"]
mod kernels;

use kernel_dsl::prelude::*;
use kernel_dsl_examples::support::{CDNA, Matrix, compare, random, summarise};
use kernels::convolution;

fn main() -> kernel_dsl::Result<()> {
    let [images, height, width, channels, outputs] = [2, 9, 13, 72, 40];
    for gpu in CDNA.map(Device::simulator) {
        let x = random(&gpu, 1, &[images, height, width, channels])?;
        let filters = random(&gpu, 2, &[outputs, 9, channels])?;
        let mut y = gpu.zeros([images, height * width, outputs])?;
        convolution::launch(&gpu, &x, &filters, &mut y)?;

        let (x, filters) = (Matrix::of(&x)?, Matrix::of(&filters)?);
        compare("convolution", &gpu, &y, 3e-3, |pixel| {
            let (row, column) = (pixel / width % height, pixel % width);
            let is_inside = |&tap: &usize| {
                (1..=height).contains(&(row + tap / 3)) && (1..=width).contains(&(column + tap % 3))
            };
            let term = |filter: usize, tap: usize| {
                x.dot(pixel + tap / 3 * width + tap % 3 - width - 1, &filters, filter * 9 + tap)
            };
            let sum = |filter| (0..9).filter(is_inside).map(|tap| term(filter, tap)).sum();
            (0..outputs).map(sum).collect()
        })?;
        summarise(convolution::kernel(), gpu.target(), "B=64,H=56,W=56,P=3136,C=256,F=256,T=9")?;
    }
    Ok(())
}
