//! `kernel-dsl model`: modelled cycles, and where they went.

use crate::Result;
use crate::subject::{SubjectArguments, is_launch, parse};
use indicatif::ProgressBar;
use kernel_dsl_sim::llvm;
use kernel_dsl_sim::timing::{self, SteadyLoop, Timing};
use serde::Serialize;
use std::fs;
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Model a launch's time, or the hot loop of a bare kernel
///
/// Exits with 2 if anything cannot be modelled. It does not check results: `run` does.
#[derive(clap::Args)]
pub struct Arguments {
    /// Captures; Rust files, with --size; or assembly files and code objects, for the loop alone
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Print a JSON array with one entry for each path
    #[arg(long)]
    json: bool,
    /// How many of the worst lines to list
    #[arg(long, default_value_t = 5, value_name = "N")]
    lines: u16,
    /// For a bare kernel, its work-items [default: the most that its metadata allows, or 256]
    #[arg(long, value_name = "N")]
    block: Option<u32>,
    /// For a bare kernel, the workgroups that share a CU
    #[arg(long, default_value_t = 1, value_name = "N")]
    resident: u32,
    #[command(flatten)]
    subject: SubjectArguments,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Outcome {
    Launch {
        #[serde(flatten)]
        timing: Box<Timing>,
        #[serde(skip_serializing_if = "Option::is_none")]
        options: Option<String>,
    },
    Loop {
        block: u32,
        steady: SteadyLoop,
    },
    Refused {
        error: String,
    },
}

#[derive(Serialize)]
struct Entry {
    path: String,
    #[serde(flatten)]
    outcome: Outcome,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let shows_progress = arguments.json && arguments.paths.len() > 8;
    let bar = if shows_progress {
        ProgressBar::new(arguments.paths.len() as u64)
    } else {
        ProgressBar::hidden()
    };
    let (mut entries, lines) = (Vec::new(), usize::from(arguments.lines));
    for path in bar.wrap_iter(arguments.paths.iter()) {
        let outcome =
            if is_launch(path) { launch(path, &arguments) } else { bare(path, &arguments) };
        let outcome = outcome.unwrap_or_else(|error| Outcome::Refused { error: error.to_string() });
        let path = path.display().to_string();
        match &outcome {
            _ if arguments.json => {}
            Outcome::Launch { timing, .. } => writeln!(stdout(), "{path}\n{timing:.lines$}")?,
            Outcome::Loop { block, steady } => writeln!(
                stdout(),
                "{path}\nmodelled alone, with {} of {block} work-items on a CU and every global access an L2 hit\n{steady:.lines$}",
                if arguments.resident == 1 {
                    "1 workgroup".into()
                } else {
                    format!("{} workgroups", arguments.resident)
                },
            )?,
            Outcome::Refused { error } => eprintln!("error: {path}: {error}"),
        }
        entries.push(Entry { path, outcome });
    }
    bar.finish_and_clear();
    if arguments.json {
        writeln!(stdout(), "{}", serde_json::to_string_pretty(&entries)?)?;
    }
    let refused = entries.iter().any(|entry| matches!(entry.outcome, Outcome::Refused { .. }));
    Ok(ExitCode::from(if refused { 2 } else { 0 }))
}

fn launch(path: &Path, arguments: &Arguments) -> Result<Outcome> {
    let subject = arguments.subject.load(path)?;
    let timing = timing::model(
        &subject.program,
        &subject.capture.launch,
        &subject.buffers(),
        &subject.chip,
    )?;
    Ok(Outcome::Launch { timing: Box::new(timing), options: subject.options })
}

fn bare(path: &Path, arguments: &Arguments) -> Result<Outcome> {
    if !fs::metadata(path)?.is_file() {
        return Err("not a regular file".into());
    }
    let bytes = fs::read(path)?;
    let block = arguments.block.or_else(|| largest_block(&bytes)).unwrap_or(256);
    let text = if bytes.starts_with(b"\x7fELF") {
        llvm::disassemble(&bytes)?
    } else {
        String::from_utf8(bytes)?
    };
    let selection = &arguments.subject.selection;
    let arch = selection.target.first().map(|target| target.name().parse()).transpose()?;
    let program = parse(&text, selection.kernel.as_deref().unwrap_or(""), arch)?;
    let steady = timing::hot_loop(
        &program,
        block,
        arguments.resident,
        &arguments.subject.chip(program.arch)?,
    )?;
    Ok(Outcome::Loop { block, steady })
}

/// The first `.max_flat_workgroup_size` of a file's metadata: YAML in assembly, MessagePack in a
/// code object.
fn largest_block(file: &[u8]) -> Option<u32> {
    const KEY: &[u8] = b".max_flat_workgroup_size";
    let at = file.windows(KEY.len()).position(|window| window == KEY)?;
    match file[at + KEY.len()..] {
        [0xcd, high, low, ..] => Some(u16::from_be_bytes([high, low]).into()),
        [0xcc, value, ..] => Some(value.into()),
        [b':', ref rest @ ..] => {
            let digits = rest.trim_ascii_start().split(|byte| !byte.is_ascii_digit()).next()?;
            str::from_utf8(digits).ok()?.parse().ok()
        }
        [value @ 1..=0x7f, ..] => Some(value.into()),
        _ => None,
    }
}
