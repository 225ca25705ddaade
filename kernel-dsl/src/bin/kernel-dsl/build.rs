//! `kernel-dsl build`.

use crate::source::SourceArguments;
use kernel_dsl::Problem;
use std::io::{Write, stdout};
use std::process::ExitCode;

/// Compile a kernel from a Rust file: assembly to standard output, the report to standard error
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    source: SourceArguments,
    /// Also model a launch of this size, such as M=4096,N=4096,K=4096; may be repeated
    #[arg(long)]
    size: Vec<Problem>,
}

pub fn run(arguments: Arguments) -> crate::Result<ExitCode> {
    for source in arguments.source.read_each()? {
        let (kernel, target) = (source.compile()?, source.targets[0]);
        let compiled = kernel.compiled(target)?;
        write!(stdout(), "{}", compiled.asm)?;
        eprintln!("{}\n{}", kernel.chosen(target)?.attribute(), compiled.report);
        for problem in &arguments.size {
            eprintln!("{problem}\n{}", kernel.model(target, problem)?);
        }
    }
    Ok(ExitCode::SUCCESS)
}
