//! What an inference engine runs around its GEMMs.

mod attention;
mod experts;
#[path = "../../src/serving.rs"]
mod kernels;
#[path = "../../src/rotary.rs"]
mod rotary;
#[path = "../../src/routing.rs"]
mod routing;

use kernel_dsl::Result;
use kernel_dsl::prelude::*;
use kernel_dsl_examples::support::{CDNA, Matrix, compare, random, summarise};
use kernels::serving::rms_norm;

fn normalise(gpu: &Device) -> Result<()> {
    let (rows, length) = (5, 1500);
    let (x, gain) = (random(gpu, 1, &[rows, length])?, random(gpu, 2, &[length])?);
    let mut y = gpu.zeros([rows, length])?;
    rms_norm::launch(gpu, &x, &gain, 0.25, &mut y)?;

    let (x, gain) = (Matrix::of(&x)?, gain.values()?);
    compare("rms_norm", gpu, &y, 3e-3, |row| {
        let size = (x.dot(row, &x, row) / length as f64 + 0.25).sqrt();
        x.row(row).iter().zip(&gain).map(|(x, gain)| x / size * gain).collect()
    })?;
    summarise(rms_norm::kernel(), gpu.target(), "M=8192,N=8192")
}

fn rotate(gpu: &Device) -> Result<()> {
    let (positions, heads, half) = ([0, 1, 77, 4095], 3, 40);
    let shape = [positions.len(), heads, 2 * half];
    let (x, mut y) = (random(gpu, 1, &shape)?, gpu.zeros(shape)?);
    rotary::rotary::launch(gpu, &x, &gpu.upload(&positions, [positions.len()])?, 1e4, &mut y)?;

    let x = Matrix::of(&x)?;
    compare("rotary", gpu, &y, 3e-3, |head| {
        let turn = |pair: usize| {
            let frequency = 1e4_f64.powf(-(pair as f64) / half as f64);
            let (sin, cos) = (f64::from(positions[head / heads]) * frequency).sin_cos();
            let (real, imaginary) = (x.row(head)[pair], x.row(head)[pair + half]);
            [real * cos - imaginary * sin, real * sin + imaginary * cos]
        };
        (0..2 * half).map(|at| turn(at % half)[at / half]).collect()
    })
}

fn main() -> Result<()> {
    let [gfx942, gfx950] = CDNA.map(Device::simulator);
    for gpu in [&gfx942, &gfx950] {
        normalise(gpu)?;
        rotate(gpu)?;
        attention::paged(gpu)?;
        attention::latent(gpu)?;
        experts::layer(gpu)?;
    }
    attention::paged_fp8::<f8e4m3fnuz>(&gfx942)?;
    attention::paged_fp8::<f8e4m3>(&gfx950)
}
