//! Tiny seeded checkpoints, in the files that real ones come in.

use kernel_dsl::prelude::*;
use safetensors::{Dtype, tensor::TensorView};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::path::Path;
use tempfile::TempDir;

/// The tokens, in order.
pub const LETTERS: &str = "abcdefghijklmnopqrstuvwxyz ,.é0123456789$";
const VOCABULARY: usize = 41;
const HIDDEN: usize = 96;
const INTERMEDIATE: usize = 160;

pub struct Tiny {
    pub config: Value,
    pub tensors: BTreeMap<String, (Vec<usize>, Vec<f32>)>,
    pub dtype: Dtype,
    pub shards: usize,
}

impl Tiny {
    /// Like SmolLM2: grouped heads of 64, with the embeddings for a head, in one file of bf16.
    pub fn smol() -> Self {
        Self::new(json!({ "head_dim": 64, "tie_word_embeddings": true, "rope_theta": 100.0 }))
    }

    /// Like Llama 3: heads of 128, scaled frequencies and a head of its own, in shards of f32.
    pub fn llama3() -> Self {
        let scaling = json!({
            "rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0,
            "original_max_position_embeddings": 32
        });
        let config = json!({ "head_dim": 128, "num_key_value_heads": 1, "rope_scaling": scaling });
        Self { dtype: Dtype::F32, shards: 3, ..Self::new(config) }
    }

    /// Like Qwen2: biases, and heads whose size is implied, in f16.
    pub fn qwen2() -> Self {
        let scaling = json!({ "type": "linear", "factor": 3.0 });
        let config = json!({ "model_type": "qwen2", "sliding_window": 4, "rope_scaling": scaling });
        Self { dtype: Dtype::F16, ..Self::new(config) }
    }

    fn new(changes: Value) -> Self {
        let mut config = json!({
            "model_type": "llama", "hidden_act": "silu", "num_hidden_layers": 2,
            "hidden_size": HIDDEN, "intermediate_size": INTERMEDIATE, "vocab_size": VOCABULARY,
            "num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 200,
            "rms_norm_eps": 0.01, "rope_theta": 10000.0, "tie_word_embeddings": false
        });
        config.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let head = config["head_dim"].as_u64().map_or(HIDDEN / 4, |size| size as usize);
        let (queries, keys) =
            (4 * head, config["num_key_value_heads"].as_u64().unwrap() as usize * head);

        let (mut random, mut tensors) = (fastrand::Rng::with_seed(18), BTreeMap::new());
        let mut add = |name: String, shape: &[usize]| {
            // Products keep their input's size, and gains and biases are far from 0 and from each other.
            let (middle, spread) = match *shape {
                [_, columns] => (0.0, (12.0 / columns as f32).sqrt()),
                _ => (1.0, 1.0),
            };
            let mut draw = || bf16::from_f32(middle + spread * (random.f32() - 0.5)).to_f32();
            tensors.insert(
                name,
                (shape.to_vec(), (0..shape.iter().product()).map(|_| draw()).collect()),
            );
        };
        add("model.embed_tokens.weight".into(), &[VOCABULARY, HIDDEN]);
        add("model.norm.weight".into(), &[HIDDEN]);
        if config["tie_word_embeddings"] == false {
            add("lm_head.weight".into(), &[VOCABULARY, HIDDEN]);
        }
        for layer in 0..2 {
            let mut add =
                |name: &str, shape: &[usize]| add(format!("model.layers.{layer}.{name}"), shape);
            for (kind, rows) in [("q", queries), ("k", keys), ("v", keys)] {
                add(&format!("self_attn.{kind}_proj.weight"), &[rows, HIDDEN]);
                if config["model_type"] == "qwen2" {
                    add(&format!("self_attn.{kind}_proj.bias"), &[rows]);
                }
            }
            add("self_attn.o_proj.weight", &[HIDDEN, queries]);
            add("mlp.gate_proj.weight", &[INTERMEDIATE, HIDDEN]);
            add("mlp.up_proj.weight", &[INTERMEDIATE, HIDDEN]);
            add("mlp.down_proj.weight", &[HIDDEN, INTERMEDIATE]);
            add("input_layernorm.weight", &[HIDDEN]);
            add("post_attention_layernorm.weight", &[HIDDEN]);
        }
        Self { config, tensors, dtype: Dtype::BF16, shards: 1 }
    }

    pub fn save(&self) -> TempDir {
        let folder = tempfile::tempdir().unwrap();
        let write =
            |name, json: &Value| std::fs::write(folder.path().join(name), format!("{json:#}"));
        write("config.json", &self.config).unwrap();
        write("tokenizer.json", &tokenizer()).unwrap();
        let file_of = |index: usize| match self.shards {
            1 => "model.safetensors".into(),
            shards => format!("model-{:05}-of-{shards:05}.safetensors", index % shards + 1),
        };
        (0..self.shards)
            .for_each(|shard| self.save_shard(shard, &folder.path().join(file_of(shard))));
        if self.shards > 1 {
            let files: BTreeMap<_, _> = self.tensors.keys().zip((0..).map(file_of)).collect();
            write("model.safetensors.index.json", &json!({ "weight_map": files })).unwrap();
        }
        folder
    }

    fn save_shard(&self, shard: usize, path: &Path) {
        let encode = |&x: &f32| match self.dtype {
            Dtype::BF16 => bf16::from_f32(x).to_bits().to_le_bytes().to_vec(),
            Dtype::F16 => f16::from_f32(x).to_bits().to_le_bytes().to_vec(),
            _ => x.to_le_bytes().to_vec(),
        };
        let own = self.tensors.iter().skip(shard).step_by(self.shards);
        let encoded: Vec<(_, _, Vec<u8>)> = own
            .map(|(name, (shape, values))| (name, shape, values.iter().flat_map(encode).collect()))
            .collect();
        let views = encoded.iter().map(|(name, shape, bytes)| {
            (name, TensorView::new(self.dtype, shape.to_vec(), bytes).unwrap())
        });
        safetensors::serialize_to_file(views, None, path).unwrap();
    }
}

fn tokenizer() -> Value {
    let tokens = LETTERS.chars().map(String::from);
    let vocabulary: BTreeMap<String, usize> = tokens.zip(0..).collect();
    assert_eq!(vocabulary.len(), VOCABULARY);
    json!({
        "version": "1.0", "added_tokens": [], "decoder": { "type": "Fuse" },
        "model": { "type": "BPE", "vocab": vocabulary, "merges": [] }
    })
}
