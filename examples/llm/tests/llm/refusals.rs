//! Missing, damaged and unsupported checkpoints, and prompts that cannot be continued.

use crate::llm;
use crate::tiny::Tiny;
use kernel_dsl_tests::output_of;
use serde_json::json;
use std::fs;
use std::path::Path;

#[track_caller]
fn assert_refused(checkpoint: &Path, arguments: &[&str], cause: &str) {
    let output = llm(checkpoint).args(arguments).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(2) && message.contains(cause), "{cause}: {message}");
}

#[test]
fn missing_files() {
    for (tiny, file) in [
        (Tiny::smol(), "config.json"),
        (Tiny::smol(), "tokenizer.json"),
        (Tiny::smol(), "model.safetensors"),
        (Tiny::llama3(), "model-00002-of-00003.safetensors"),
    ] {
        let folder = tiny.save();
        assert_refused(&folder.path().join(file), &["a"], "is a file; give the folder");
        fs::remove_file(folder.path().join(file)).unwrap();
        assert_refused(folder.path(), &["a"], &format!("has no {file}"));
        assert_refused(&folder.path().join("elsewhere"), &["a"], "there is no folder");
    }
}

#[test]
fn damaged_files() {
    type Damage = fn(&mut Vec<u8>);
    let cases: [(&str, Damage, &str); 7] = [
        ("config.json", |bytes| bytes.truncate(40), "config.json is damaged"),
        ("tokenizer.json", |bytes| bytes.truncate(40), "is not a usable tokenizer"),
        ("model.safetensors", Vec::clear, "too short"),
        ("model.safetensors", |bytes| _ = bytes.pop(), "but its header describes"),
        ("model.safetensors", |bytes| bytes[8] = b'!', "its header is damaged"),
        ("model.safetensors", |bytes| *bytes = b"version https".into(), "Git LFS"),
        (
            "model.safetensors",
            |bytes| bytes.iter_mut().rev().take(9).for_each(|byte| *byte = 255),
            "not finite",
        ),
    ];
    for (file, damage, cause) in cases {
        let folder = Tiny::smol().save();
        let mut bytes = fs::read(folder.path().join(file)).unwrap();
        damage(&mut bytes);
        fs::write(folder.path().join(file), bytes).unwrap();
        assert_refused(folder.path(), &["a"], cause);
    }
}

#[test]
fn unsupported_or_inconsistent_configurations() {
    for (field, value, cause) in [
        ("model_type", json!("gpt2"), "model_type is \"gpt2\""),
        ("hidden_act", json!("gelu"), "hidden_act is gelu"),
        ("quantization_config", json!({ "bits": 4 }), "it is quantised"),
        ("rope_scaling", json!({ "rope_type": "yarn" }), "rope_type is yarn"),
        ("rope_scaling", json!({ "rope_type": "linear" }), "has no factor"),
        ("partial_rotary_factor", json!(0.5), "partial_rotary_factor"),
        ("num_key_value_heads", json!(0), "cannot share 0 key heads"),
        ("head_dim", json!(63), "head size is 63"),
        ("hidden_size", json!("wide"), "hidden_size: invalid type"),
        ("intermediate_size", json!(4_000_000_000_u32), "gate_proj.weight has shape [160, 96]"),
        ("num_hidden_layers", json!(3), "has no tensor model.layers.2"),
        ("num_hidden_layers", json!(1), "has model.layers.1"),
        ("tie_word_embeddings", json!(false), "has no tensor lm_head.weight"),
        ("vocab_size", json!(5), "outside the model's vocabulary of 5"),
        ("sliding_window", json!(8), "context of 8"),
    ] {
        let mut tiny = Tiny::smol();
        tiny.config[field] = value;
        assert_refused(tiny.save().path(), &["xyz"], cause);
    }
    let integers = Tiny { dtype: safetensors::Dtype::I32, ..Tiny::smol() };
    assert_refused(integers.save().path(), &["a"], "is of I32");
}

#[test]
fn prompts_and_targets() {
    let folder = Tiny::smol().save();
    assert_refused(folder.path(), &["a", ""], "prompt 2: it has no tokens");
    assert_refused(folder.path(), &["--tokens", "198", "abc"], "context of 200");
    assert_refused(folder.path(), &["--target", "gfx1250", "a"], "not built for gfx1250");
}

#[test]
fn files_that_were_saved_on_windows_give_the_same_text() {
    let folder = Tiny::llama3().save();
    let run = || output_of(llm(folder.path()).args(["--tokens", "2", "abc"]));
    let clean = run();
    for file in ["config.json", "tokenizer.json", "model.safetensors.index.json"] {
        let text = fs::read_to_string(folder.path().join(file)).unwrap().replace('\n', "\r\n");
        fs::write(folder.path().join(file), format!("\u{feff}{text}")).unwrap();
    }
    assert_eq!(run(), clean);
}
