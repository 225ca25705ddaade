//! Greedy generation, and the speeds that end a run.

use crate::batch::Batch;
use crate::model::Model;
use crate::text::Printer;
use anyhow::Result;
use indicatif::ProgressBar;
use kernel_dsl::{Device, Profile};
use std::fs::File;
use std::io::Write;
use std::time::{Duration, Instant};

pub struct Generator<'a> {
    pub gpu: &'a Device,
    pub model: Model<'a>,
    pub batch: Batch,
    pub printer: Printer<'a>,
    /// The most tokens to add to a prompt, and those that end it sooner.
    pub new_tokens: usize,
    pub stops: &'a [u32],
    /// Where the logits go.
    pub log: Option<File>,
}

/// What prefill or decode came to.
#[derive(Default)]
pub struct Phase {
    tokens: usize,
    /// The time that passed on the host.
    elapsed: Duration,
    profile: Profile,
}

impl Generator<'_> {
    /// Adds a token to each unfinished sequence, and prints it. Returns whether there was any.
    pub fn advance(&mut self, phase: &mut Phase, progress: ProgressBar) -> Result<bool> {
        let start = Instant::now();
        let Some(step) = self.batch.next_step(self.gpu)? else { return Ok(false) };
        let prediction =
            self.gpu.profile(&mut phase.profile, || self.model.forward(&step, progress))?;
        phase.tokens += step.tokens.len();
        phase.elapsed += start.elapsed();

        let running = self.batch.sequences.iter_mut().filter(|sequence| !sequence.is_finished);
        for (row, (sequence, token)) in running.zip(prediction.tokens).enumerate() {
            if let Some(log) = &mut self.log {
                let logits = prediction.logits.narrow(0, row..row + 1)?.to_vec()?;
                let line = serde_json::json!({ "tokens": sequence.tokens, "logits": logits });
                log.write_all(format!("{line}\n").as_bytes())?;
            }
            let stops = self.stops.contains(&token);
            sequence.tokens.extend((!stops).then_some(token));
            sequence.is_finished =
                stops || sequence.tokens.len() == sequence.prompt_length + self.new_tokens;
        }
        self.printer.print_news(&self.batch.sequences)?;
        Ok(true)
    }
}

impl Phase {
    pub fn print(&self, name: &str, gpu: &Device) {
        let (Self { tokens, elapsed, profile }, count) = (self, self.tokens as f64);
        if *tokens == 0 {
            return;
        }
        let rate = count / elapsed.as_secs_f64();
        eprintln!("\n{name}: {tokens} tokens in {elapsed:.2?} on {gpu:?}, or {rate:.1} a second");
        if profile.kernels.is_empty() {
            return eprintln!("{} has no timing model", gpu.target());
        }
        let basis = if gpu.is_simulator() { "modelled" } else { "measured in the kernels" };
        eprintln!(
            "{basis}: {:.0} tokens a second\n{profile}",
            count / profile.microseconds() * 1e6
        );
    }
}
