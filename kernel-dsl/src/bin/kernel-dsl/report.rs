//! `kernel-dsl report`: the schedule report.

use crate::Result;
use crate::subject::{SubjectArguments, is_launch};
use kernel_dsl_sim::report::Report;
use std::fs;
use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

/// Show a launch's modelled schedule: a short text, and optionally a self-contained HTML page
#[derive(clap::Args)]
pub struct Arguments {
    /// A capture; or a Rust file, with --size
    path: PathBuf,
    /// Also write the page to FILE
    #[arg(short = 'o', long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// For a capture, the Rust file whose lines the page quotes
    #[arg(long, value_name = "FILE")]
    source: Option<PathBuf>,
    #[command(flatten)]
    subject: SubjectArguments,
}

pub fn run(Arguments { path, html, source, subject }: Arguments) -> Result<ExitCode> {
    let about = |path: &PathBuf, cause| format!("{}: {cause}", path.display());
    if !is_launch(&path) {
        fs::metadata(&path).map_err(|cause| about(&path, cause))?;
        return Err("a report needs a capture or a Rust file; `model` takes a bare kernel".into());
    }
    let subject = subject.load(&path)?;
    let (program, capture) = (&subject.program, &subject.capture);
    let mut report =
        Report::new(program, &capture.asm, &capture.launch, &subject.buffers(), &subject.chip)?;
    if let Some(caption) = subject.caption {
        report = report.with_caption(caption);
    }
    if let Some(html) = html {
        // Only a file that the user named is read, whatever paths the assembly's comments hold.
        let source = source.or(crate::subject::is_rust(&path).then_some(path));
        let text = source
            .as_ref()
            .map(|file| fs::read_to_string(file).map_err(|cause| about(file, cause)))
            .transpose()?;
        let name = source.as_ref().and_then(|file| file.file_name());
        let page =
            report.html(|file| text.clone().filter(|_| PathBuf::from(file).file_name() == name));
        fs::write(&html, page).map_err(|cause| about(&html, cause))?;
    }
    writeln!(stdout(), "{report}")?;
    Ok(ExitCode::SUCCESS)
}
