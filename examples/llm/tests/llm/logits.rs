//! What it computes, beside MLX's implementation of the same models.

use crate::llm;
use crate::tiny::{LETTERS, Tiny};
use kernel_dsl_tests::{fake_rocm, output_of, root};
use std::path::Path;
use std::process::Command;

/// One crosses into its second page while it decodes, one is a single token, and one has five pages.
const PROMPTS: [&str; 3] = [
    "the café, 1999",
    "z",
    "pack my box with five dozen liquor jugs, then judge my vow. 0123456789",
];
const TOKENS: usize = 4;
/// Activations are rounded to bf16 before each product, which moves these logits by under 1%.
const TOLERANCE: f64 = 0.02;

/// The largest relative error of the logits in `log`, and the letters that they choose.
fn compare(checkpoint: &Path, log: &Path, flags: &[&str]) -> (f64, Vec<char>) {
    output_of(Command::new(root().join(".ci/setup")).arg("mlx"));
    let mut python = Command::new(root().join("target/tools/mlx/bin/python"));
    python.arg(root().join("examples/llm/witness.py")).arg(log).arg("--model").arg(checkpoint);
    let table = output_of(python.args(flags));
    let rows: Vec<Vec<&str>> = table.lines().skip(1).map(|row| row.split(' ').collect()).collect();
    let errors = rows.iter().map(|row| row[0].parse::<f64>().unwrap());
    let letters = rows.iter().map(|row| LETTERS.chars().nth(row[2].parse().unwrap()).unwrap());
    (errors.max_by(f64::total_cmp).unwrap(), letters.collect())
}

/// Runs the prompts as one batch on each target. Returns the folder, which then has `log`.
fn assert_matches(tiny: &Tiny, flags: &[&str]) -> tempfile::TempDir {
    let (folder, mut logs, mut texts) = (tiny.save(), String::new(), Vec::new());
    let log = folder.path().join("log");
    for target in ["gfx942", "gfx950", "gfx1201"] {
        let mut command = llm(folder.path());
        command.args(["--target", target, "--tokens", &TOKENS.to_string(), "--logits"]).arg(&log);
        texts.push(output_of(command.args(flags).args(PROMPTS)));
        logs += &std::fs::read_to_string(&log).unwrap();
    }
    std::fs::write(&log, logs).unwrap();
    let (error, letters) = compare(folder.path(), &log, flags);
    assert!(error < TOLERANCE, "the logits are off by {error}");
    assert_eq!(letters.len(), texts.len() * PROMPTS.len() * TOKENS);
    for (text, letters) in texts.iter().zip(letters.chunks(PROMPTS.len() * TOKENS)) {
        let line = |prompt| letters.iter().skip(prompt).step_by(PROMPTS.len()).chain(&['\n']);
        assert_eq!(*text, (0..PROMPTS.len()).flat_map(line).collect::<String>());
    }
    folder
}

#[test]
fn grouped_heads_and_tied_embeddings() {
    assert_matches(&Tiny::smol(), &[]);
}

#[test]
fn scaled_frequencies_and_shards() {
    assert_matches(&Tiny::llama3(), &[]);
}

#[test]
fn biases_and_small_heads() {
    assert_matches(&Tiny::qwen2(), &[]);
}

#[test]
fn mxfp4_matches_weights_that_mlx_quantised_and_not_the_originals() {
    let folder = assert_matches(&Tiny::smol(), &["--mxfp4"]);
    let (error, _) = compare(folder.path(), &folder.path().join("log"), &[]);
    assert!(error > 2.0 * TOLERANCE, "{error}");
}

#[test]
fn a_sequence_that_stops_leaves_the_others_as_they_were() {
    let mut tiny = Tiny::llama3();
    let run =
        |tiny: &Tiny| output_of(llm(tiny.save().path()).args(["--tokens", "6"]).args(PROMPTS));
    let whole = run(&tiny);
    let stop = whole.chars().nth(2).unwrap();
    tiny.config["eos_token_id"] = vec![LETTERS.chars().position(|letter| letter == stop)].into();
    let cut: Vec<&str> = whole.lines().map(|line| line.split(stop).next().unwrap()).collect();
    assert!(cut[1..].iter().any(|line| line.len() > cut[0].len()), "{whole}");
    assert_eq!(run(&tiny), cut.join("\n") + "\n");
}

#[test]
fn it_ends_with_each_kernels_share_on_the_simulator_and_through_hip() {
    let (folder, rocm) = (Tiny::smol().save(), fake_rocm());
    let run = |flags: &[&str], basis: &str| {
        let mut command = llm(folder.path());
        command.args(flags).args(["--tokens", "2", "abc"]).env("ROCM_PATH", rocm.path());
        let output = command.output().unwrap();
        let summary = String::from_utf8(output.stderr).unwrap();
        let decode = summary.split_once("decode: 1 tokens").expect(&summary).1;
        let shares = decode.lines().filter_map(|line| line.split_once('%'));
        let total: f64 = shares.map(|(share, _)| share.trim().parse::<f64>().unwrap()).sum();
        assert!(decode.contains(basis) && (total - 100.0).abs() < 1.0, "{summary}");
        output.stdout
    };
    assert_eq!(run(&[], "modelled: "), run(&["--gpu"], "measured in the kernels: "));
}
