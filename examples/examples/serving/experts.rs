//! A mixture of experts, from the router's logits to its output, with no trip to the host.

use crate::kernels::serving::{experts_down, experts_up};
use crate::routing::{count, sort, top_k};
use kernel_dsl::Result;
use kernel_dsl::prelude::*;
use kernel_dsl_examples::support::{Matrix, compare, random, softmax};

const TOKENS: usize = 90;
const EXPERTS: usize = 6;
const TOP: usize = 2;
const CHOICES: usize = TOKENS * TOP;
const WIDTH: usize = 72;
const HIDDEN: usize = 40;
/// The slots in a block. Each expert's last block may be partly padding.
const HEIGHT: usize = 32;
const BLOCKS: usize = CHOICES / HEIGHT + EXPERTS;

pub fn layer(gpu: &Device) -> Result<()> {
    let (logits, x) = (random(gpu, 1, &[TOKENS, EXPERTS])?, random(gpu, 2, &[TOKENS, WIDTH])?);
    let (gate, up) =
        (random(gpu, 3, &[EXPERTS, HIDDEN, WIDTH])?, random(gpu, 4, &[EXPERTS, HIDDEN, WIDTH])?);
    let down = random(gpu, 5, &[EXPERTS, WIDTH, HIDDEN])?;

    let (choices, weights) = (gpu.zeros([CHOICES])?, gpu.zeros([CHOICES])?);
    let by_token = [TOKENS, TOP];
    top_k::launch(gpu, &logits, &mut choices.reshape(by_token)?, &mut weights.reshape(by_token)?)?;
    let mut counts = gpu.zeros([EXPERTS])?;
    count::launch(gpu, &choices, &mut counts)?;
    let mut slots = gpu.upload(&[CHOICES as i32; BLOCKS * HEIGHT], [BLOCKS, HEIGHT])?;
    let mut experts = gpu.upload(&[-1; BLOCKS], [BLOCKS])?;
    sort::launch(gpu, &choices, &counts, &mut slots, &mut experts)?;
    let (mut hidden, mut y) = (gpu.zeros([CHOICES, HIDDEN])?, gpu.zeros([TOKENS, WIDTH])?);
    experts_up::launch(gpu, &x, &gate, &up, &slots, &experts, TOP as i32, &mut hidden)?;
    experts_down::launch(gpu, &hidden, &down, &weights, &slots, &experts, TOP as i32, &mut y)?;

    let (logits, x) = (Matrix::of(&logits)?, Matrix::of(&x)?);
    let (gate, up, down) = (Matrix::of(&gate)?, Matrix::of(&up)?, Matrix::of(&down)?);
    compare("routing and experts", gpu, &y, 5e-3, |token| {
        let mut ranked: Vec<_> =
            softmax(logits.row(token).to_vec()).into_iter().enumerate().collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        let outputs = ranked[..TOP].iter().flat_map(|&(expert, _)| {
            let unit = |row| {
                let gated = x.dot(token, &gate, row);
                gated / (1.0 + (-gated).exp()) * x.dot(token, &up, row)
            };
            let values = (expert * HIDDEN..).take(HIDDEN).map(unit).collect();
            Matrix { columns: HIDDEN, values }.times(0, &down)[expert * WIDTH..][..WIDTH].to_vec()
        });
        let outputs = Matrix { columns: WIDTH, values: outputs.collect() };
        outputs.mix(ranked[..TOP].iter().map(|&(_, weight)| weight).enumerate())
    })
}
