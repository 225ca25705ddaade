//! `kernel-dsl export`.

use crate::source::SourceArguments;
use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

/// Write a kernel as assembly, a code object, a JSON description and a C header
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    source: SourceArguments,
    /// The folder to write to
    #[arg(long, short, value_name = "DIR", default_value = ".")]
    output: PathBuf,
}

pub fn run(arguments: Arguments) -> crate::Result<ExitCode> {
    for source in arguments.source.read_each()? {
        for path in source.compile()?.export(source.targets[0], &arguments.output)? {
            writeln!(stdout(), "{}", path.display())?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
