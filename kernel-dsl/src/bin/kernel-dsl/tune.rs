//! `kernel-dsl tune`.

use crate::source::SourceArguments;
use indicatif::ProgressBar;
use kernel_dsl::{Device, Problem, Tuner};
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
}

pub fn run(arguments: Arguments) -> crate::Result<ExitCode> {
    let Arguments { source, size, budget, top, gpu } = arguments;
    let (source, gpu) = (source.read()?, gpu.map(Device::hip).transpose()?);
    for target in gpu.as_ref().map_or(source.targets.clone(), |gpu| vec![gpu.target()]) {
        let bar = ProgressBar::new(budget as u64);
        let tuner = Tuner { budget, threads: 0, progress: Some(&|| bar.inc(1)) };
        let tuning = tuner.run(&source, target, &size);
        bar.finish_and_clear();
        let mut tuning = tuning?;
        gpu.iter().try_for_each(|gpu| tuning.measure(gpu, top))?;

        let (tried, refused, untuned) = (tuning.tried, tuning.refused, tuning.untuned_microseconds);
        eprintln!("{target}: tried {tried} configurations, {refused} refused; {untuned:.1} µs modelled before");
        for candidate in tuning.candidates.iter().take(top) {
            let measured = candidate.measured.map(|time| format!(", {time:.1?} measured"));
            let options = candidate.kernel.source().options.spelled(&source.kernel).join(", ");
            eprintln!("{:9.1} µs modelled{}  {options}", candidate.microseconds, measured.unwrap_or_default());
        }
        writeln!(stdout(), "{}", tuning.best().kernel.source().attribute())?;
    }
    Ok(ExitCode::SUCCESS)
}
