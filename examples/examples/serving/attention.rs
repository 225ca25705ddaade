//! Attention over a paged cache.

use crate::kernels::serving::{
    self, append, latent_decode, paged_decode, paged_decode_fp8, paged_prefill,
};
use kernel_dsl::Result;
use kernel_dsl::prelude::*;
use kernel_dsl_examples::support::{Matrix, compare, random, softmax, summarise};
use std::f32::consts::LOG2_E;
use std::ops::Range;

const PAGE: usize = serving::PAGE as usize;
const LENGTHS: [usize; 3] = [150, 1, 37];
/// The entries in each sequence's row of the page table, and the pages in all.
const WIDTH: usize = 10;
const PAGES: usize = LENGTHS.len() * WIDTH;
const KEY_HEADS: usize = 2;
const GROUP: usize = 3;
const HEAD: usize = 128;
const CACHE: [usize; 4] = [PAGES, PAGE, KEY_HEADS, HEAD];
const SCALE: f32 = 0.09;

/// The row of the cache that holds a token. The sequences' pages are shuffled together.
fn slot(sequence: usize, token: usize) -> usize {
    (sequence * WIDTH + token / PAGE) * 7 % PAGES * PAGE + token % PAGE
}

fn integers(gpu: &Device, shape: &[usize], value: impl Fn(usize) -> usize) -> Result<Buffer<i32>> {
    gpu.upload(&(0..shape.iter().product()).map(|at| value(at) as i32).collect::<Vec<_>>(), shape)
}

/// The page table and the lengths.
fn metadata(gpu: &Device) -> Result<[Buffer<i32>; 2]> {
    let table =
        integers(gpu, &[LENGTHS.len(), WIDTH], |at| slot(at / WIDTH, at % WIDTH * PAGE) / PAGE);
    Ok([table?, integers(gpu, &[LENGTHS.len()], |sequence| LENGTHS[sequence])?])
}

/// One query head's output, by the textbook.
fn attend(
    [q, k, v]: [&Matrix; 3],
    query: usize,
    sequence: usize,
    tokens: Range<usize>,
) -> Vec<f64> {
    let rows = tokens.map(|token| slot(sequence, token) * KEY_HEADS + query / GROUP % KEY_HEADS);
    v.mix(rows.clone().zip(softmax(rows.map(|row| q.dot(query, k, row) * f64::from(SCALE)))))
}

/// Fills a cache, prefills each sequence's newest tokens within a window, and decodes its last.
pub fn paged(gpu: &Device) -> Result<()> {
    let tokens =
        LENGTHS.iter().enumerate().flat_map(|(own, &length)| (0..length).map(move |at| (own, at)));
    let slots: Vec<i64> = tokens.clone().map(|(own, token)| slot(own, token) as i64).collect();
    let (count, slots) = (slots.len(), gpu.upload(&slots, [slots.len()])?);
    let fill = |seed| -> Result<(Buffer<bf16>, Matrix)> {
        let (new, cache) = (random(gpu, seed, &[count, KEY_HEADS * HEAD])?, gpu.zeros(CACHE)?);
        let mut rows = cache.reshape([PAGES * PAGE, KEY_HEADS * HEAD])?;
        append::launch(gpu, &new, &slots, &mut rows)?;
        let (new, slots) = (Matrix::of(&new)?, slots.to_vec()?);
        let source = |row: usize| slots.iter().position(|&slot| slot == row as i64);
        compare("append", gpu, &rows, 0.0, |row| new.mix(source(row).map(|token| (token, 1.0))))?;
        Matrix::of(&cache).map(|values| (cache, values))
    };
    let ((keys, k), (values, v), [table, lengths]) = (fill(1)?, fill(2)?, metadata(gpu)?);
    let scale = SCALE * LOG2_E;

    let (newest, window) = (100, 70);
    let queries: Vec<_> = tokens.filter(|&(own, token)| token + newest >= LENGTHS[own]).collect();
    let start = |sequence| queries.partition_point(|&(own, _)| own < sequence);
    let starts = integers(gpu, &[LENGTHS.len() + 1], start)?;
    let shape = [queries.len(), KEY_HEADS, GROUP, HEAD];
    let (q, o) = (&random(gpu, 3, &shape)?, &mut gpu.zeros(shape)?);
    paged_prefill::launch(
        gpu, q, &starts, newest, &keys, &values, &table, &lengths, window, scale, o,
    )?;
    let rows = Matrix::of(q)?;
    compare("paged_prefill", gpu, o, 5e-3, |query| {
        let (sequence, token) = queries[query / (KEY_HEADS * GROUP)];
        attend(
            [&rows, &k, &v],
            query,
            sequence,
            (token + 1).saturating_sub(window as usize)..token + 1,
        )
    })?;

    let (q, o) = (&q.narrow(0, 0..LENGTHS.len())?, &mut o.narrow(0, 0..LENGTHS.len())?);
    paged_decode::launch(gpu, q, &keys, &values, &table, &lengths, scale, o)?;
    compare("paged_decode", gpu, o, 5e-3, |query| decoded([&rows, &k, &v], query))
}

fn decoded(inputs: [&Matrix; 3], query: usize) -> Vec<f64> {
    let sequence = query / (KEY_HEADS * GROUP);
    attend(inputs, query, sequence, 0..LENGTHS[sequence])
}

pub fn paged_fp8<F8: Number>(gpu: &Device) -> Result<()> {
    let (keys, values) = (random::<F8>(gpu, 1, &CACHE)?, random(gpu, 2, &CACHE)?);
    let (shape, [table, lengths]) = ([LENGTHS.len(), KEY_HEADS, GROUP, HEAD], metadata(gpu)?);
    let (q, o) = (&random(gpu, 3, &shape)?, &mut gpu.zeros(shape)?);
    paged_decode_fp8::launch(gpu, q, &keys, &values, &table, &lengths, SCALE * LOG2_E, 3.0, o)?;
    let inputs = [&Matrix::of(q)?, &Matrix::of(&keys)?, &Matrix::of(&values)?];
    compare("paged_decode_fp8", gpu, o, 5e-3, |query| {
        decoded(inputs, query).iter().map(|x| 3.0 * x).collect()
    })
}

/// DeepSeek's: all heads share one row for each token, whose first 512 elements are also its value.
pub fn latent(gpu: &Device) -> Result<()> {
    let (sequences, heads, scale) = (LENGTHS.len(), 16, 0.04);
    let (cache, q) =
        (random(gpu, 1, &[PAGES * PAGE, 576])?, random(gpu, 2, &[sequences, heads, 576])?);
    let table = integers(gpu, &[sequences, 150], |at| slot(at / 150, at % 150))?;
    let ([_, lengths], mut o) = (metadata(gpu)?, gpu.zeros([sequences, heads, 512])?);
    let (latent, rotary) = (&cache.narrow(1, 0..512)?, &cache.narrow(1, 512..576)?);
    let (q_latent, q_rotary) = (&q.narrow(2, 0..512)?, &q.narrow(2, 512..576)?);
    let base_2 = scale as f32 * LOG2_E;
    latent_decode::launch(
        gpu, q_latent, q_rotary, latent, rotary, &table, &lengths, base_2, &mut o,
    )?;

    let (q, keys, values) = (Matrix::of(&q)?, Matrix::of(&cache)?, Matrix::of(latent)?);
    compare("latent_decode", gpu, &o, 5e-3, |query| {
        let rows = (0..LENGTHS[query / heads]).map(|token| slot(query / heads, token));
        values.mix(rows.clone().zip(softmax(rows.map(|row| q.dot(query, &keys, row) * scale))))
    })?;
    let large = "B=256,H=128,N=4096,P=1048576,C=512,R=64,lengths=4096,table=0";
    summarise(latent_decode::kernel(), gpu.target(), large)
}
