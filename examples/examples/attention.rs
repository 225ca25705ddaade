//! Attention forward: plain, causal, with adjusted scores, and in fp8.

#[path = "../src/attention.rs"]
mod plain;
#[path = "../src/causal.rs"]
mod variants;

use kernel_dsl::prelude::*;
use kernel_dsl::{Kernel, Result};
use kernel_dsl_examples::support::{CDNA, Matrix, compare, random, softmax, summarise};
use plain::attention;
use std::f32::consts::LOG2_E;
use variants::causal::{adjusted_attention, causal_attention, fp8_attention};

const LENGTH: usize = 150;
const SHAPE: [usize; 3] = [2, LENGTH, 128];
const SCALE: f32 = 0.09;
const LARGE: &str = "H=32,M=8192,N=8192,D=128,E=128";

fn inputs<T: Number>(gpu: &Device) -> Result<([Buffer<T>; 3], Buffer<bf16>)> {
    let tensor = |seed| random(gpu, seed, &SHAPE);
    Ok(([tensor(1)?, tensor(2)?, tensor(3)?], gpu.zeros(SHAPE)?))
}

/// Compares `o` with the textbook. `weigh` takes a query's head, its position and its scores.
fn verify<T>(
    (kernel, gpu): (&Kernel, &Device),
    [q, k, v]: &[Buffer<T>; 3],
    o: &Buffer<bf16>,
    tolerance: f64,
    weigh: impl Fn(usize, usize, Vec<f64>) -> Vec<f64>,
) -> Result<()> {
    let (q, k, v) = (Matrix::of(q)?, Matrix::of(k)?, Matrix::of(v)?);
    compare(kernel.name(), gpu, o, tolerance, |query| {
        let head = query / LENGTH;
        let keys = head * LENGTH..(head + 1) * LENGTH;
        let scores = keys.clone().map(|key| q.dot(query, &k, key) * f64::from(SCALE));
        v.mix(keys.zip(weigh(head, query % LENGTH, scores.collect())))
    })?;
    summarise(kernel, gpu.target(), LARGE)
}

fn plain_and_causal(gpu: &Device) -> Result<()> {
    let (qkv, mut o) = inputs(gpu)?;
    let [q, k, v] = &qkv;
    attention::launch(gpu, q, k, v, SCALE * LOG2_E, &mut o)?;
    verify((attention::kernel(), gpu), &qkv, &o, 5e-3, |_, _, scores| softmax(scores))?;

    causal_attention::launch(gpu, q, k, v, SCALE * LOG2_E, &mut o)?;
    verify((causal_attention::kernel(), gpu), &qkv, &o, 5e-3, |_, position, scores| {
        softmax(scores.into_iter().take(position + 1))
    })
}

fn adjusted(gpu: &Device) -> Result<()> {
    let (qkv, mut o) = inputs(gpu)?;
    let ([q, k, v], cap) = (&qkv, 1.5);
    let (slopes, sinks) = (gpu.upload(&[0.25, 0.01], [2])?, gpu.upload(&[-1.0, 3.0], [2])?);
    adjusted_attention::launch(gpu, q, k, v, SCALE, cap, &slopes, &sinks, &mut o)?;

    let (cap, slopes, sinks) = (f64::from(cap), slopes.values()?, sinks.values()?);
    verify((adjusted_attention::kernel(), gpu), &qkv, &o, 6e-3, |head, position, scores| {
        let score =
            |key: usize| cap * (scores[key] / cap).tanh() - slopes[head] * (position - key) as f64;
        softmax((0..=position).map(score).chain([sinks[head]]))[..=position].to_vec()
    })
}

/// The weights are rounded to 3 bits of fraction, which is most of the error.
fn in_fp8<F8: Number>(gpu: &Device) -> Result<()> {
    let (qkv, mut o) = inputs::<F8>(gpu)?;
    let [q, k, v] = &qkv;
    fp8_attention::launch(gpu, q, k, v, SCALE * LOG2_E, 0.5, &mut o)?;
    verify((fp8_attention::kernel::<F8>(), gpu), &qkv, &o, 5e-2, |_, position, scores| {
        softmax(scores.into_iter().take(position + 1))
            .into_iter()
            .map(|weight| weight * 0.5)
            .collect()
    })
}

fn main() -> Result<()> {
    let [gfx942, gfx950] = CDNA.map(Device::simulator);
    for gpu in [&gfx942, &gfx950] {
        plain_and_causal(gpu)?;
        adjusted(gpu)?;
    }
    in_fp8::<f8e4m3fnuz>(&gfx942)?;
    in_fp8::<f8e4m3>(&gfx950)
}
