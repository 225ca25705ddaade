//! Continues prompts with a Llama-style language model, on kernel-dsl's kernels alone.

mod batch;
mod checkpoint;
mod generate;
mod kernels;
mod model;
mod text;
mod weights;

use anyhow::{Context, Result, ensure};
use batch::Batch;
use checkpoint::{Checkpoint, Config, Tensors};
use clap::Parser;
use generate::{Generator, Phase};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use kernel_dsl::{Device, Target};
use model::{Capacity, Model};
use std::fs::File;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::ExitCode;
use text::Printer;
use weights::Weights;

/// Prints the greedy continuation of each prompt, and then the speed of each kernel.
#[derive(Parser)]
struct Arguments {
    /// Raw text, with no chat template. Several make one batch
    #[arg(required = true)]
    prompts: Vec<String>,
    /// The most tokens to add to each prompt
    #[arg(long, default_value_t = 16, value_parser = clap::value_parser!(u32).range(1..))]
    tokens: u32,
    /// A Llama-style checkpoint: a folder, or a name on the Hugging Face Hub
    #[arg(long, default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: String,
    /// The chip to simulate: gfx942, gfx950 or gfx1201
    #[arg(long, default_value = "gfx942")]
    target: Target,
    /// Run on the first GPU, through HIP
    #[arg(long, conflicts_with = "target")]
    gpu: bool,
    /// Quantise the layers' weights to MXFP4 as they load
    #[arg(long)]
    mxfp4: bool,
    /// Write a line of JSON for each new token, with the tokens before it and its logits
    #[arg(long, value_name = "FILE")]
    logits: Option<PathBuf>,
}

fn main() -> ExitCode {
    let Err(error) = run(&Arguments::parse()) else { return ExitCode::SUCCESS };
    // A reader such as `head` may stop listening; that needs no message.
    if error.downcast_ref::<std::io::Error>().is_none_or(|io| io.kind() != ErrorKind::BrokenPipe) {
        eprintln!("error: {error:#}");
    }
    ExitCode::from(2)
}

fn run(arguments: &Arguments) -> Result<()> {
    let gpu = if arguments.gpu { Device::hip(0)? } else { Device::simulator(arguments.target) };
    let (target, targets) = (gpu.target(), &kernels::llama::linear::kernel().source().targets);
    ensure!(
        targets.contains(&target),
        "the kernels are not built for {target}; add it in kernels.rs"
    );
    let checkpoint = Checkpoint::open(&arguments.model)?;
    let (config, tokenizer) = (Config::read(&checkpoint)?, checkpoint.tokenizer()?);
    let new_tokens = arguments.tokens as usize;
    let prompts = arguments.prompts.iter().zip(1..).map(|(prompt, number)| {
        text::encode(&tokenizer, &config, prompt, new_tokens)
            .with_context(|| format!("cannot continue prompt {number}"))
    });
    let batch = Batch::new(prompts.collect::<Result<_>>()?);
    let create = |path| File::create(path).with_context(|| format!("cannot write {path:?}"));
    let log = arguments.logits.as_ref().map(create).transpose()?;

    let by_layer = |what: &str| bar(what.into(), "layer {pos} of {len}", config.layers);
    let tensors = Tensors::open(&checkpoint)?;
    let weights = Weights::load(&gpu, &config, tensors, arguments.mxfp4, by_layer("loading"))?;
    let most = Capacity {
        sequences: batch.sequences.len(),
        rows: batch.prompt_tokens(),
        pages: batch.pages_for(new_tokens),
    };
    let (model, printer) = (Model::new(&gpu, &config, weights, most)?, Printer::new(&tokenizer));
    let mut generator =
        Generator { gpu: &gpu, model, batch, printer, new_tokens, stops: &config.stops, log };

    let (mut prefill, mut decode) = (Phase::default(), Phase::default());
    generator.advance(&mut prefill, by_layer("prefill"))?;
    // From here the text shows the progress, and a bar would overwrite it.
    while generator.advance(&mut decode, ProgressBar::hidden())? {}
    prefill.print("prefill", &gpu);
    decode.print("decode", &gpu);
    Ok(())
}

/// A bar on the terminal, between a message and a count in indicatif's template language.
fn bar(message: String, count: &str, length: usize) -> ProgressBar {
    let style = ProgressStyle::with_template(&format!("{{msg}} {{wide_bar}} {count}"));
    ProgressBar::new(length as u64)
        .with_style(style.expect("the template is valid"))
        .with_message(message)
        .with_finish(ProgressFinish::AndClear)
}
