//! `config.json`: a model's sizes, and whether it is of a kind that runs here.

use super::{Checkpoint, read_json};
use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;
use std::f64::consts::TAU;

/// The architectures that are Llama's, but for a bias on the queries, keys and values.
const MODEL_TYPES: [&str; 3] = ["llama", "mistral", "qwen2"];

pub struct Config {
    pub layers: usize,
    pub hidden: usize,
    pub intermediate: usize,
    pub vocabulary: usize,
    pub query_heads: usize,
    pub key_heads: usize,
    pub head_size: usize,
    pub epsilon: f32,
    /// Whether the embeddings also make the logits.
    pub is_tied: bool,
    /// The most tokens in a sequence. A sliding window counts as this, and so never slides.
    pub context: usize,
    /// The tokens that end a text.
    pub stops: Vec<u32>,
    base: f64,
    scaling: Scaling,
}

/// The file's own names. No model comes near 2^32 in any size, and so products of two cannot overflow.
#[derive(Deserialize)]
struct Fields {
    num_hidden_layers: u16,
    hidden_size: u32,
    intermediate_size: u32,
    vocab_size: u32,
    num_attention_heads: u16,
    num_key_value_heads: Option<u16>,
    head_dim: Option<u16>,
    rms_norm_eps: f32,
    hidden_act: Option<String>,
    #[serde(default)]
    tie_word_embeddings: bool,
    max_position_embeddings: u32,
    sliding_window: Option<u32>,
    use_sliding_window: Option<bool>,
    eos_token_id: Option<Tokens>,
    #[serde(flatten)]
    rope: Rope,
    /// Older files have `rope_scaling`, and newer ones `rope_parameters`.
    rope_scaling: Option<Rope>,
    rope_parameters: Option<Rope>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Tokens {
    One(u32),
    Several(Vec<u32>),
}

#[derive(Default, Deserialize)]
struct Rope {
    rope_theta: Option<f64>,
    partial_rotary_factor: Option<f64>,
    rope_type: Option<String>,
    r#type: Option<String>,
    factor: Option<f64>,
    low_freq_factor: Option<f64>,
    high_freq_factor: Option<f64>,
    original_max_position_embeddings: Option<f64>,
}

/// How the rotary frequencies are lowered for a longer context.
enum Scaling {
    /// All are divided by this.
    Linear(f64),
    /// Those that turn fewer than `slow` times in the original context are divided by `factor`,
    /// those that turn more than `fast` times stay, and those between are blended.
    Llama3 { factor: f64, slow: f64, fast: f64, context: f64 },
}

impl Config {
    pub fn read(checkpoint: &Checkpoint) -> Result<Self> {
        let path = checkpoint.require("config.json")?;
        Self::parse(&read_json(&path)?).with_context(|| format!("cannot run {}", path.display()))
    }

    fn parse(json: &Value) -> Result<Self> {
        let kind = &json["model_type"];
        ensure!(
            MODEL_TYPES.iter().any(|known| kind == known),
            "its model_type is {kind}; the supported ones are {}",
            MODEL_TYPES.join(", ")
        );
        ensure!(
            json["quantization_config"].is_null(),
            "it is quantised; take the bf16 weights, which --mxfp4 can quantise"
        );
        let fields: Fields = serde_path_to_error::deserialize(json)?;
        if let Some(other) = fields.hidden_act.filter(|name| name != "silu") {
            bail!("its hidden_act is {other}; only silu is supported");
        }
        let query_heads = usize::from(fields.num_attention_heads);
        let key_heads = fields.num_key_value_heads.map_or(query_heads, usize::from);
        ensure!(
            query_heads > 0 && query_heads.is_multiple_of(key_heads),
            "its {query_heads} attention heads cannot share {key_heads} key heads evenly"
        );
        let hidden = fields.hidden_size as usize;
        let head_size = fields.head_dim.map_or(hidden / query_heads, usize::from);
        ensure!(
            head_size > 0 && head_size.is_multiple_of(2),
            "its head size is {head_size}, but rotary embedding needs pairs"
        );
        let rope = fields.rope_parameters.or(fields.rope_scaling).unwrap_or_default();
        ensure!(
            rope.partial_rotary_factor.or(fields.rope.partial_rotary_factor).unwrap_or(1.0) == 1.0,
            "it has a partial_rotary_factor; only whole heads can turn"
        );
        let slides = fields.use_sliding_window.unwrap_or(kind != "qwen2");
        let window = fields.sliding_window.filter(|_| slides).unwrap_or(u32::MAX);
        Ok(Self {
            layers: fields.num_hidden_layers.into(),
            hidden,
            intermediate: fields.intermediate_size as usize,
            vocabulary: fields.vocab_size as usize,
            query_heads,
            key_heads,
            head_size,
            epsilon: fields.rms_norm_eps,
            is_tied: fields.tie_word_embeddings,
            context: fields.max_position_embeddings.min(window) as usize,
            stops: match fields.eos_token_id {
                Some(Tokens::One(token)) => vec![token],
                Some(Tokens::Several(tokens)) => tokens,
                None => Vec::new(),
            },
            base: rope.rope_theta.or(fields.rope.rope_theta).unwrap_or(10_000.0),
            scaling: rope.scaling()?,
        })
    }

    /// The heads that each token has: queries, keys and values.
    pub fn heads(&self) -> usize {
        self.query_heads + 2 * self.key_heads
    }

    /// The angle by which each pair of a head's elements turns from one position to the next.
    pub fn frequencies(&self) -> Vec<f32> {
        let pairs = self.head_size / 2;
        let plain = (0..pairs).map(|pair| self.base.powf(-(pair as f64) / pairs as f64));
        let scaled = plain.map(|frequency| match self.scaling {
            Scaling::Linear(factor) => frequency / factor,
            Scaling::Llama3 { factor, slow, fast, context } => {
                let kept = ((frequency * context / TAU - slow) / (fast - slow)).clamp(0.0, 1.0);
                frequency * (kept + (1.0 - kept) / factor)
            }
        });
        scaled.map(|frequency| frequency as f32).collect()
    }
}

impl Rope {
    fn scaling(&self) -> Result<Scaling> {
        let need = |field: Option<f64>, name| {
            field.with_context(|| format!("its rotary scaling has no {name}"))
        };
        Ok(match self.rope_type.as_deref().or(self.r#type.as_deref()) {
            None | Some("default") => Scaling::Linear(1.0),
            Some("linear") => Scaling::Linear(need(self.factor, "factor")?),
            Some("llama3") => Scaling::Llama3 {
                factor: need(self.factor, "factor")?,
                slow: need(self.low_freq_factor, "low_freq_factor")?,
                fast: need(self.high_freq_factor, "high_freq_factor")?,
                context: need(self.original_max_position_embeddings, "original context")?,
            },
            Some(other) => bail!("its rope_type is {other}; only linear and llama3 are supported"),
        })
    }
}
