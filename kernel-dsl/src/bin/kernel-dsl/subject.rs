//! The arguments that say which launch `model` and `report` time, and on which chip.

use crate::Result;
use crate::source::Selection;
use kernel_dsl::Problem;
use kernel_dsl_sim::timing::{self, Buffer, Chip};
use kernel_dsl_sim::{Arch, Capture, Program};
use std::path::Path;

#[derive(clap::Args)]
pub struct SubjectArguments {
    /// The GPU: MI250X, MI300X, MI308X or MI355X [default: the target's usual one]
    #[arg(long, value_parser = chip)]
    chip: Option<Chip>,
    /// Its compute units, if not the usual number
    #[arg(long, value_name = "N")]
    cus: Option<u32>,
    /// Its clock [default: the boost clock]
    #[arg(long, value_name = "GHZ")]
    clock: Option<f64>,
    /// For a Rust file, each extent and any scalars, such as M=4096,N=4096,K=4096
    #[arg(long)]
    size: Option<Problem>,
    #[command(flatten)]
    pub selection: Selection,
}

fn chip(name: &str) -> std::result::Result<Chip, String> {
    let found = Chip::ALL.into_iter().find(|chip| chip.name.eq_ignore_ascii_case(name.trim()));
    found.ok_or_else(|| format!("the chips are {}", Chip::ALL.map(|chip| chip.name).join(", ")))
}

/// A launch, with no more data than the model needs.
pub struct Subject {
    pub capture: Capture,
    pub program: Program,
    pub chip: Chip,
    sizes: Vec<u64>,
}

impl Subject {
    pub fn buffers(&self) -> Vec<Buffer<'_>> {
        Buffer::of(&self.capture, &self.sizes)
    }
}

/// Most instructions are never executed, so those unknown to the simulator can be timed too.
pub fn parse(text: &str, symbol: &str, arch: Option<Arch>) -> Result<Program> {
    let program = Program::parse_lenient(text, symbol, arch)?;
    let guessed = Vec::from_iter(timing::guessed(&program));
    if !guessed.is_empty() {
        eprintln!("warning: timing unknown instructions by their names: {}", guessed.join(", "));
    }
    Ok(program)
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

pub fn is_rust(path: &Path) -> bool {
    has_extension(path, "rs")
}

/// Whether a path gives a whole launch, rather than a kernel alone.
pub fn is_launch(path: &Path) -> bool {
    path.is_dir() || has_extension(path, "json") || is_rust(path)
}

impl SubjectArguments {
    pub fn chip(&self, arch: Arch) -> Result<Chip> {
        let usual = self.chip.map_or_else(|| Chip::of(arch), Ok)?;
        Ok(Chip {
            cus: self.cus.unwrap_or(usual.cus),
            ghz: self.clock.unwrap_or(usual.ghz),
            ..usual
        })
    }

    /// Loads a capture, or compiles a Rust file for its first target.
    pub fn load(&self, path: &Path) -> Result<Subject> {
        let (capture, sizes) = match (&self.size, is_rust(path)) {
            (Some(problem), true) => {
                let mut source = self.selection.read(path)?;
                source.targets.truncate(1);
                let kernel = source.compile()?;
                kernel.outline(kernel.source().targets[0], problem)?
            }
            (None, true) => return Err("a Rust file needs --size".into()),
            (Some(_), false) => {
                return Err("--size is for Rust files; a capture has its own".into());
            }
            (None, false) => Capture::load_shapes(path)?,
        };
        let program = parse(&capture.asm, &capture.symbol, Some(capture.target))?;
        Ok(Subject { chip: self.chip(capture.target)?, capture, program, sizes })
    }
}
