//! `kernel-dsl run`: replays captures, and judges what they do.

use crate::Result;
use indicatif::{ProgressBar, ProgressStyle};
use kernel_dsl_sim::capture::Verdict;
use kernel_dsl_sim::{Capture, Options, WaveOrder};
use serde::Serialize;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

/// Shorter work gets no progress bar.
const QUIET_TIME: Duration = Duration::from_millis(300);

/// Runs captures with every check on, and compares their results with the expected ones.
///
/// Exits with 0 if all pass, 1 if any has a wrong result or an error, and 2 if any cannot be run.
/// Notes do not fail a capture, unless --strict is given.
#[derive(clap::Args)]
pub struct Arguments {
    /// Folders that hold a launch.json.
    #[arg(required = true, value_name = "CAPTURE")]
    captures: Vec<PathBuf>,
    /// Prints a JSON array with one entry for each capture.
    #[arg(long)]
    json: bool,
    /// Fails a capture for a note too.
    #[arg(long)]
    strict: bool,
    /// Where to run. A GPU makes no checks, and only compares the results.
    #[arg(long, value_name = "simulator|hip|hip:N", default_value = "simulator", value_parser = parse_device)]
    device: Where,
    /// Host threads [default: one for each core].
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// Runs the last wave of each workgroup first.
    #[arg(long)]
    reverse_waves: bool,
    /// Holds each load back until a wait demands it, to show what a missing wait could do.
    #[arg(long)]
    late: bool,
    /// The work, in scalar instructions, that a workgroup may do beyond what its memory traffic explains.
    #[arg(long, value_name = "N", default_value_t = Options::default().loop_limit)]
    loop_limit: u64,
}

#[derive(Clone, Copy)]
enum Where {
    Simulator,
    Hip(usize),
}

fn parse_device(text: &str) -> std::result::Result<Where, &'static str> {
    match text {
        "simulator" => Ok(Where::Simulator),
        "hip" => Ok(Where::Hip(0)),
        _ => text
            .strip_prefix("hip:")
            .and_then(|index| index.parse().ok())
            .map(Where::Hip)
            .ok_or("expected simulator, hip or hip:N"),
    }
}

/// The discriminant is the exit code.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Passed,
    Failed,
    Error,
}

#[derive(Serialize)]
struct Entry {
    capture: String,
    status: Status,
    seconds: f64,
    #[serde(flatten)]
    verdict: Option<Verdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let (mut entries, mut out) = (Vec::new(), io::stdout());
    for path in &arguments.captures {
        let start = Instant::now();
        let (status, verdict, error) = match replay(path, &arguments) {
            Ok(verdict) => {
                let passed = verdict.passed() && (!arguments.strict || verdict.findings.is_empty());
                (if passed { Status::Passed } else { Status::Failed }, Some(verdict), None)
            }
            Err(error) => (Status::Error, None, Some(error.to_string())),
        };
        let entry = Entry {
            capture: path.display().to_string(),
            status,
            seconds: start.elapsed().as_secs_f64(),
            verdict,
            error,
        };
        if !arguments.json {
            entry.print(&mut out)?;
        }
        entries.push(entry);
    }
    if arguments.json {
        writeln!(out, "{}", serde_json::to_string_pretty(&entries)?)?;
    } else if entries.len() > 1 {
        let passed = entries.iter().filter(|entry| entry.status == Status::Passed).count();
        writeln!(out, "{passed} of {} captures passed", entries.len())?;
    }
    Ok(ExitCode::from(entries.iter().map(|entry| entry.status as u8).max().unwrap_or(0)))
}

fn replay(path: &Path, arguments: &Arguments) -> Result<Verdict> {
    let capture = Capture::load(path)?;
    if let Where::Hip(index) = arguments.device {
        return Ok(kernel_dsl::Device::hip(index)?.replay(&capture)?);
    }
    let style =
        ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len} workgroups, {eta} left")?;
    let (bar, start) = (
        ProgressBar::new(capture.launch.workgroups())
            .with_style(style)
            .with_message(capture.symbol.clone()),
        Instant::now(),
    );
    let show = |finished| {
        if start.elapsed() > QUIET_TIME {
            bar.set_position(finished);
        }
    };
    let verdict = capture.run(&Options {
        threads: arguments.threads.unwrap_or(0),
        wave_order: if arguments.reverse_waves { WaveOrder::Reverse } else { WaveOrder::Forward },
        completes_late: arguments.late,
        loop_limit: arguments.loop_limit,
        progress: Some(&show),
    });
    bar.finish_and_clear();
    Ok(verdict?)
}

impl Entry {
    fn print(&self, out: &mut impl Write) -> io::Result<()> {
        let Some(verdict) = &self.verdict else {
            return writeln!(
                io::stderr(),
                "error: {}: {}",
                self.capture,
                self.error.as_deref().unwrap_or_default()
            );
        };
        let status = if self.status == Status::Passed { "passed" } else { "FAILED" };
        writeln!(
            out,
            "{}: {status} ({} wave-instructions, {:.2} s)",
            self.capture, verdict.instructions, self.seconds
        )?;
        if verdict.comparisons.is_empty() {
            writeln!(out, "  no buffer has expected contents")?;
        }
        verdict.comparisons.iter().try_for_each(|comparison| writeln!(out, "  {comparison}"))?;
        verdict.findings.iter().try_for_each(|finding| writeln!(out, "  {finding}"))
    }
}
