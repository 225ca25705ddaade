//! `kernel-dsl check`.

use crate::data::DataArguments;
use crate::source::SourceArguments;
use kernel_dsl::{Device, Error, Inputs, Problem, Source};
use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

/// Run a kernel from a Rust file on seeded data, and compare it with the CPU interpreter
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    source: SourceArguments,
    /// Each extent and any scalars, such as M=256,N=256,K=64,beta=0; may be repeated
    #[arg(long, required = true)]
    size: Vec<Problem>,
    #[command(flatten)]
    data: DataArguments,
    /// Start each tensor one element past an aligned address
    #[arg(long)]
    misalign: bool,
    /// Put this many NaNs after each row
    #[arg(long, default_value_t = 0, value_name = "ELEMENTS")]
    pad: usize,
    /// Chooses the data
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Also save the launch as a capture; several go in numbered folders under DIR
    #[arg(long, value_name = "DIR")]
    capture: Option<PathBuf>,
}

pub fn run(arguments: Arguments) -> crate::Result<ExitCode> {
    let Arguments { source, size, data, misalign, pad, seed, capture } = arguments;
    let kernels = source.read_each()?.iter().map(Source::compile).collect::<Result<Vec<_>, _>>()?;
    let launches: Vec<_> = kernels.iter().flat_map(|k| size.iter().map(move |p| (k, p))).collect();
    let mut code = ExitCode::SUCCESS;
    for (index, &(kernel, problem)) in launches.iter().enumerate() {
        let target = kernel.source().targets[0];
        let numbered = |folder: PathBuf| folder.join(format!("{index:04}"));
        let capture =
            if launches.len() > 1 { capture.clone().map(numbered) } else { capture.clone() };
        let inputs = Inputs { seed, padding: pad, misalign, capture };
        let heading = format!("{} on {target}, {problem}", kernel.name());
        match kernel.check(&Device::simulator(target), &data.fill(problem)?, &inputs) {
            Ok(agreement) if agreement.is_conclusive() => {
                writeln!(stdout(), "ok    {heading}: {agreement}")?;
            }
            Ok(agreement) => {
                writeln!(stdout(), "FAIL  {heading}: only {agreement}")?;
                code = ExitCode::FAILURE;
            }
            Err(fault @ (Error::Findings { .. } | Error::WrongResult(_))) => {
                writeln!(stdout(), "FAIL  {heading}: {fault}")?;
                code = ExitCode::FAILURE;
            }
            Err(error) => return Err(error.into()),
        }
    }
    // The trial has a problem of its own, which a kernel's limits may not admit.
    for dim in kernels[0].open_tiles_that_matter(kernels[0].source().targets[0]).unwrap_or_default()
    {
        writeln!(
            stdout(),
            "warning: the result depends on the tile along `{dim}`, which the compiler chose; \
             fix it with `tile({dim} = ..)`"
        )?;
    }
    Ok(code)
}
