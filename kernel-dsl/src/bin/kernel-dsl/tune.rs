//! `kernel-dsl tune`.

use crate::data::DataArguments;
use crate::source::SourceArguments;
use indicatif::ProgressBar;
use kernel_dsl::{Candidate, Device, Problem, Source, Tuner, Tuning};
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
    /// Each extent and any scalars, such as M=16,N=8192,K=8192; repeat it to minimise a sum.
    /// With a range, such as M=1..=8192, it prints `variants(..)` [default: the attribute's `sizes`]
    #[arg(long, value_parser = size)]
    size: Vec<Size>,
    #[command(flatten)]
    data: DataArguments,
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

/// A problem, and any ranges in it as entries of `sizes(..)`.
#[derive(Clone, Default)]
struct Size {
    problem: Problem,
    ranges: String,
}

fn size(text: &str) -> kernel_dsl::Result<Size> {
    let (ranges, rest): (Vec<&str>, Vec<&str>) =
        text.split(',').partition(|entry| entry.contains(".."));
    Ok(Size { problem: rest.join(",").parse()?, ranges: ranges.join(",") })
}

fn tune(
    tuner: Tuner,
    source: &Source,
    sizes: &[Size],
    data: &DataArguments,
) -> crate::Result<Tuning> {
    let target = source.targets[0];
    Ok(match sizes {
        [] => tuner.run_sizes(source, target, &data.fill(&Problem::default())?)?,
        [Size { problem, ranges }] if !ranges.is_empty() => tuner.run_sizes(
            &source.with(&format!("sizes({ranges})"))?,
            target,
            &data.fill(problem)?,
        )?,
        _ if sizes.iter().any(|size| !size.ranges.is_empty()) => {
            return Err("a --size with a range must be the only one".into());
        }
        _ => {
            let problems = sizes.iter().map(|size| data.fill(&size.problem));
            tuner.run(source, target, &problems.collect::<crate::Result<Vec<_>>>()?)?
        }
    })
}

pub fn run(arguments: Arguments) -> crate::Result<ExitCode> {
    let Arguments { source, size, data, budget, top, gpu, json } = arguments;
    let (mut sources, gpu) = (source.read_each()?, gpu.map(Device::hip).transpose()?);
    if let Some(gpu) = &gpu {
        let own = sources.iter().find(|source| source.targets == [gpu.target()]);
        sources = vec![own.unwrap_or(&sources[0]).on(gpu.target())];
    }
    let mut entries = Vec::new();
    for source in sources {
        let target = source.targets[0];
        let bar = ProgressBar::new(budget as u64);
        let tuner = Tuner { budget, threads: 0, progress: Some(&|| bar.inc(1)) };
        let tuning = tune(tuner, &source, &size, &data);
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
                candidate.kernel.source().options()
            );
        }
        writeln!(stdout(), "{attribute}")?;
    }
    if json {
        writeln!(stdout(), "{:#}", Value::from(entries))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn describe(candidate: &Candidate) -> Value {
    json!({
        "options": candidate.kernel.source().options(),
        "microseconds": candidate.microseconds,
        "measured_microseconds": candidate.measured.map(|time| time.as_secs_f64() * 1e6),
    })
}
