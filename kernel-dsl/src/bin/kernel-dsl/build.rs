//! `kernel-dsl build`.

use crate::source::SourceArguments;
use std::io::{Write, stdout};
use std::process::ExitCode;

/// Compile a kernel from a Rust file: assembly to standard output, the report to standard error
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    source: SourceArguments,
}

pub fn run(arguments: Arguments) -> crate::Result<ExitCode> {
    let kernel = arguments.source.read()?.compile()?;
    for &target in &kernel.source().targets {
        let compiled = kernel.compiled(target)?;
        write!(stdout(), "{}", compiled.asm)?;
        eprintln!("{}\n{}", kernel.chosen(target)?.attribute(), compiled.report);
    }
    Ok(ExitCode::SUCCESS)
}
