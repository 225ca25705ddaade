//! `kernel-dsl tune`.

use crate::source::SourceArguments;
use indicatif::ProgressBar;
use kernel_dsl::{Candidate, Device, Problem, Tuner};
use serde_json::{Value, json};
use std::io::{Write, stdout};
use std::process::ExitCode;

/// Search a kernel's options on the timing model, and print the attribute to paste
///
/// The options in the attribute stay as they are, unless --fresh drops them.
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    source: SourceArguments,
    /// Each extent and any scalars, such as M=16,N=8192,K=8192; repeat it to minimise a sum
    #[arg(long, required = true)]
    size: Vec<Problem>,
    /// The most configurations to try
    #[arg(long, default_value_t = Tuner::default().budget)]
    budget: usize,
    /// How many of the best to list
    #[arg(long, default_value_t = 5, value_name = "COUNT")]
    top: usize,
    /// Tune for this GPU, time the listed ones on it, and choose by that
    #[arg(long, value_name = "INDEX", conflicts_with = "target")]
    gpu: Option<usize>,
    /// Print a JSON array with one entry for each target
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: Arguments) -> crate::Result<ExitCode> {
    let Arguments { source, size, budget, top, gpu, json } = arguments;
    let (source, gpu) = (source.read()?, gpu.map(Device::hip).transpose()?);
    let mut entries = Vec::new();
    for target in gpu.as_ref().map_or(source.targets.clone(), |gpu| vec![gpu.target()]) {
        let bar = ProgressBar::new(budget as u64);
        let tuner = Tuner { budget, threads: 0, progress: Some(&|| bar.inc(1)) };
        let tuning = tuner.run(&source, target, &size);
        bar.finish_and_clear();
        let mut tuning = tuning?;
        gpu.iter().try_for_each(|gpu| tuning.measure(gpu, top))?;

        let (tried, refused, untuned) = (tuning.tried, tuning.refused, tuning.untuned_microseconds);
        let (listed, attribute) =
            (tuning.candidates.iter().take(top), tuning.best().kernel.source().attribute());
        if json {
            entries.push(json!({
                "target": target,
                "tried": tried,
                "refused": refused,
                "untuned_microseconds": untuned,
                "attribute": attribute,
                "best": describe(tuning.best()),
                "candidates": listed.map(describe).collect::<Value>(),
            }));
            continue;
        }
        eprintln!(
            "{target}: tried {tried} configurations, {refused} refused; {untuned:.1} µs modelled before"
        );
        for candidate in listed {
            let measured =
                candidate.measured.map_or(String::new(), |time| format!(", {time:.1?} measured"));
            eprintln!(
                "{:9.1} µs modelled{measured}  {}",
                candidate.microseconds,
                options(candidate)
            );
        }
        writeln!(stdout(), "{attribute}")?;
    }
    if json {
        writeln!(stdout(), "{:#}", Value::from(entries))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// In the form that --set takes.
fn options(candidate: &Candidate) -> String {
    let source = candidate.kernel.source();
    source.options.spelled(&source.kernel).join(", ")
}

fn describe(candidate: &Candidate) -> Value {
    json!({
        "options": options(candidate),
        "microseconds": candidate.microseconds,
        "measured_microseconds": candidate.measured.map(|time| time.as_secs_f64() * 1e6),
    })
}
