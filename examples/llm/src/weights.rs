//! A model's weights on the device.

use crate::checkpoint::{Config, Tensors};
use crate::kernels::llama::{linear, linear_mxfp4, quantise, swiglu, swiglu_mxfp4};
use anyhow::Result;
use indicatif::{ProgressBar, ProgressIterator};
use kernel_dsl::prelude::*;

/// The weights that share a scale in MXFP4.
const BLOCK: usize = 32;

pub struct Weights {
    pub embeddings: Buffer<bf16>,
    pub layers: Vec<Layer>,
    pub norm: Buffer<f32>,
    /// What makes the logits, unless the embeddings do.
    pub head: Option<Buffer<bf16>>,
}

pub struct Layer {
    pub attention_norm: Buffer<f32>,
    /// The rows of the queries, the keys and the values.
    pub heads: Matrix,
    pub heads_bias: Buffer<f32>,
    pub output: Matrix,
    pub mlp_norm: Buffer<f32>,
    /// The rows of the gate, and then those that it gates.
    pub gate_and_up: Matrix,
    pub down: Matrix,
}

pub enum Matrix {
    Bf16(Buffer<bf16>),
    Mxfp4(Buffer<f4e2m1>, Buffer<e8m0>),
}

impl Matrix {
    /// `y = x · selfᵀ + beta · y`.
    pub fn linear(
        &self,
        gpu: &Device,
        x: &Buffer<bf16>,
        beta: f32,
        y: &mut Buffer<f32>,
    ) -> Result<()> {
        Ok(match self {
            Self::Bf16(w) => linear::launch(gpu, x, w, beta, y),
            Self::Mxfp4(w, scales) => linear_mxfp4::launch(gpu, x, w, scales, beta, y),
        }?)
    }

    /// The products with the first half of the rows gate those with the second.
    pub fn swiglu(&self, gpu: &Device, x: &Buffer<bf16>, y: &mut Buffer<bf16>) -> Result<()> {
        Ok(match self {
            Self::Bf16(w) => {
                let [gate, up] = halves(w)?;
                swiglu::launch(gpu, x, &gate, &up, y)
            }
            Self::Mxfp4(w, scales) => {
                let ([gate, up], [gate_scales, up_scales]) = (halves(w)?, halves(scales)?);
                swiglu_mxfp4::launch(gpu, x, &gate, &gate_scales, &up, &up_scales, y)
            }
        }?)
    }
}

fn halves<T: Number>(matrix: &Buffer<T>) -> Result<[Buffer<T>; 2]> {
    let half = matrix.shape()[0] / 2;
    Ok([matrix.narrow(0, 0..half)?, matrix.narrow(0, half..2 * half)?])
}

impl Weights {
    /// With `mxfp4`, the layers' matrices are quantised. The embeddings and the head never are.
    pub fn load(
        gpu: &Device,
        config: &Config,
        tensors: Tensors,
        mxfp4: bool,
        progress: ProgressBar,
    ) -> Result<Self> {
        let mut loader = Loader { gpu, config, tensors, mxfp4 };
        let table = |loader: &mut Loader, name: &str| {
            loader.stacked(&[(name.into(), config.vocabulary)], config.hidden)
        };
        let embeddings = table(&mut loader, "model.embed_tokens")?;
        let head = (!config.is_tied).then(|| table(&mut loader, "lm_head")).transpose()?;
        let layers = (0..config.layers).progress_with(progress).map(|index| loader.layer(index));
        let layers = layers.collect::<Result<_>>()?;
        let norm = loader.gain("model.norm")?;
        loader.tensors.finish()?;
        Ok(Self { embeddings, layers, norm, head })
    }
}

struct Loader<'a> {
    gpu: &'a Device,
    config: &'a Config,
    tensors: Tensors,
    mxfp4: bool,
}

/// A linear layer's name in the checkpoint, and its number of rows.
type Part = (String, usize);

impl Loader<'_> {
    fn layer(&mut self, index: usize) -> Result<Layer> {
        let &Config { hidden, intermediate, query_heads, key_heads, head_size, .. } = self.config;
        let name = |name: &str| format!("model.layers.{index}.{name}");
        let heads = [("q", query_heads), ("k", key_heads), ("v", key_heads)]
            .map(|(kind, heads)| (name(&format!("self_attn.{kind}_proj")), heads * head_size));
        let gate_and_up = ["mlp.gate_proj", "mlp.up_proj"].map(|own| (name(own), intermediate));
        Ok(Layer {
            attention_norm: self.gain(&name("input_layernorm"))?,
            heads: self.matrix(&heads, hidden)?,
            heads_bias: self.bias(&heads)?,
            output: self.matrix(&[(name("self_attn.o_proj"), hidden)], query_heads * head_size)?,
            mlp_norm: self.gain(&name("post_attention_layernorm"))?,
            gate_and_up: self.matrix(&gate_and_up, hidden)?,
            down: self.matrix(&[(name("mlp.down_proj"), hidden)], intermediate)?,
        })
    }

    fn gain(&mut self, name: &str) -> Result<Buffer<f32>> {
        let shape = [self.config.hidden];
        Ok(self.gpu.upload(&self.tensors.take_f32(&format!("{name}.weight"), &shape)?, shape)?)
    }

    /// Zeros for a part that has none.
    fn bias(&mut self, parts: &[Part]) -> Result<Buffer<f32>> {
        let mut bias = Vec::new();
        for (name, rows) in parts {
            let name = format!("{name}.bias");
            match self.tensors.has(&name) {
                true => bias.extend(self.tensors.take_f32(&name, &[*rows])?),
                false => bias.resize(bias.len() + rows, 0.0),
            }
        }
        Ok(self.gpu.upload(&bias, [self.config.heads(), self.config.head_size])?)
    }

    fn stacked(&mut self, parts: &[Part], columns: usize) -> Result<Buffer<bf16>> {
        let mut bytes = Vec::new();
        for (name, rows) in parts {
            bytes.extend(self.tensors.take_bf16(&format!("{name}.weight"), &[*rows, columns])?);
        }
        Ok(self.gpu.upload_bytes(&bytes, [parts.iter().map(|part| part.1).sum(), columns])?)
    }

    fn matrix(&mut self, parts: &[Part], columns: usize) -> Result<Matrix> {
        let (gpu, w) = (self.gpu, self.stacked(parts, columns)?);
        if !self.mxfp4 {
            return Ok(Matrix::Bf16(w));
        }
        let mut codes = gpu.zeros(w.shape())?;
        let mut scales = gpu.zeros([w.shape()[0], columns.div_ceil(BLOCK)])?;
        quantise::launch(gpu, &w, &mut codes, &mut scales)?;
        Ok(Matrix::Mxfp4(codes, scales))
    }
}
