//! The forward pass, as a list of launches.

use crate::batch::{PAGE, Step};
use crate::checkpoint::Config;
use crate::kernels::llama::{argmax, decode, gather, linear, prefill, rms_norm, rotate_and_append};
use crate::weights::{Layer, Weights};
use anyhow::{Context, Result};
use indicatif::ProgressBar;
use kernel_dsl::prelude::*;

pub struct Model<'a> {
    gpu: &'a Device,
    config: &'a Config,
    weights: Weights,
    frequencies: Buffer<f32>,
    /// The keys and the values of each layer, by page, token of the page, head and element.
    caches: Vec<[Buffer<bf16>; 2]>,
    /// For the largest step. Smaller ones use the first rows.
    activations: Activations,
    logits: Buffer<f32>,
    choices: Buffer<i32>,
}

/// What passes between kernels, with a row for each token.
struct Activations {
    residual: Buffer<f32>,
    normed: Buffer<bf16>,
    heads: Buffer<f32>,
    queries: Buffer<bf16>,
    attended: Buffer<bf16>,
    gated: Buffer<bf16>,
}

/// What follows each sequence of a step.
pub struct Prediction {
    pub logits: Buffer<f32>,
    pub tokens: Vec<u32>,
}

/// The most that a model has to hold at once.
pub struct Capacity {
    pub sequences: usize,
    pub rows: usize,
    pub pages: usize,
}

impl Activations {
    fn new(gpu: &Device, config: &Config, rows: usize) -> Result<Self> {
        let queries = [rows, config.query_heads * config.head_size];
        Ok(Self {
            residual: gpu.zeros([rows, config.hidden])?,
            normed: gpu.zeros([rows, config.hidden])?,
            heads: gpu.zeros([rows, config.heads() * config.head_size])?,
            queries: gpu.zeros(queries)?,
            attended: gpu.zeros(queries)?,
            gated: gpu.zeros([rows, config.intermediate])?,
        })
    }

    fn first(&self, rows: usize) -> Result<Self> {
        Ok(Self {
            residual: self.residual.narrow(0, 0..rows)?,
            normed: self.normed.narrow(0, 0..rows)?,
            heads: self.heads.narrow(0, 0..rows)?,
            queries: self.queries.narrow(0, 0..rows)?,
            attended: self.attended.narrow(0, 0..rows)?,
            gated: self.gated.narrow(0, 0..rows)?,
        })
    }
}

impl<'a> Model<'a> {
    pub fn new(
        gpu: &'a Device,
        config: &'a Config,
        weights: Weights,
        most: Capacity,
    ) -> Result<Self> {
        let cache = || gpu.zeros([most.pages, PAGE, config.key_heads, config.head_size]);
        Ok(Self {
            gpu,
            config,
            weights,
            frequencies: gpu.upload(&config.frequencies(), [config.head_size / 2])?,
            caches: (0..config.layers).map(|_| Ok([cache()?, cache()?])).collect::<Result<_>>()?,
            activations: Activations::new(gpu, config, most.rows)?,
            logits: gpu.zeros([most.sequences, config.vocabulary])?,
            choices: gpu.zeros([most.sequences])?,
        })
    }

    /// Runs a step, and advances `progress` for each layer. The logits last until the next step.
    pub fn forward(&mut self, step: &Step, progress: ProgressBar) -> Result<Prediction> {
        let (gpu, epsilon) = (self.gpu, self.config.epsilon);
        let mut x = self.activations.first(step.tokens.len())?;
        gather::launch(gpu, &self.weights.embeddings, &step.tokens, &mut x.residual)?;
        for (layer, cache) in self.weights.layers.iter().zip(&self.caches) {
            rms_norm::launch(gpu, &x.residual, &layer.attention_norm, epsilon, &mut x.normed)?;
            layer.heads.linear(gpu, &x.normed, 0.0, &mut x.heads)?;
            self.attend(layer, cache, step, &mut x)?;
            layer.output.linear(gpu, &x.attended, 1.0, &mut x.residual)?;

            rms_norm::launch(gpu, &x.residual, &layer.mlp_norm, epsilon, &mut x.normed)?;
            layer.gate_and_up.swiglu(gpu, &x.normed, &mut x.gated)?;
            layer.down.linear(gpu, &x.gated, 1.0, &mut x.residual)?;
            progress.inc(1);
        }
        self.predict(step, x)
    }

    /// From `x.heads` to `x.attended`, by way of the cache.
    fn attend(
        &self,
        layer: &Layer,
        [keys, values]: &[Buffer<bf16>; 2],
        step: &Step,
        x: &mut Activations,
    ) -> Result<()> {
        let &Config { query_heads, key_heads, head_size, .. } = self.config;
        let (gpu, rows) = (self.gpu, step.tokens.len());
        let by_slot = [keys.shape()[0] * PAGE, key_heads, head_size];
        rotate_and_append::launch(
            gpu,
            &x.heads.reshape([rows, self.config.heads(), head_size])?,
            &layer.heads_bias,
            &step.positions,
            &self.frequencies,
            &step.slots,
            &mut x.queries.reshape([rows, query_heads, head_size])?,
            &mut keys.reshape(by_slot)?,
            &mut values.reshape(by_slot)?,
        )?;

        let grouped = [rows, key_heads, query_heads / key_heads, head_size];
        let (queries, y) = (&x.queries.reshape(grouped)?, &mut x.attended.reshape(grouped)?);
        let scale = std::f32::consts::LOG2_E / (head_size as f32).sqrt();
        let Step { table, lengths, .. } = step;
        Ok(match &step.prompts {
            Some(prompts) => {
                let (starts, longest) = (&prompts.first_rows, prompts.longest);
                prefill::launch(
                    gpu, queries, starts, longest, keys, values, table, lengths, scale, y,
                )
            }
            None => decode::launch(gpu, queries, keys, values, table, lengths, scale, y),
        }?)
    }

    fn predict(&self, step: &Step, x: Activations) -> Result<Prediction> {
        let (gpu, sequences) = (self.gpu, 0..step.lengths.len());
        let mut last = x.residual;
        if let Some(prompts) = &step.prompts {
            let all = std::mem::replace(&mut last, gpu.zeros([sequences.end, self.config.hidden])?);
            gather::launch(gpu, &all, &prompts.last_rows, &mut last)?;
        }
        let Weights { embeddings, norm, head, .. } = &self.weights;
        let mut normed = x.normed.narrow(0, sequences.clone())?;
        let mut logits = self.logits.narrow(0, sequences.clone())?;
        let mut choices = self.choices.narrow(0, sequences)?;
        rms_norm::launch(gpu, &last, norm, self.config.epsilon, &mut normed)?;
        linear::launch(gpu, &normed, head.as_ref().unwrap_or(embeddings), 0.0, &mut logits)?;
        argmax::launch(gpu, &logits, &mut choices)?;
        let tokens: Option<_> = choices.to_vec()?.into_iter().map(|n| n.try_into().ok()).collect();
        let tokens = tokens.context("the logits are not finite; the weights may be damaged")?;
        Ok(Prediction { logits, tokens })
    }
}
