//! The arguments that say which launch `model` and `report` time, and on which chip.

use crate::Result;
use crate::data::DataArguments;
use crate::source::Selection;
use kernel_dsl::Problem;
use kernel_dsl_sim::timing::{self, Buffer, Chip, Reading};
use kernel_dsl_sim::{Arch, Capture, Program};
use std::path::Path;

#[derive(clap::Args)]
pub struct SubjectArguments {
    /// The GPU: MI250X, MI300X, MI308X, MI355X, RX7900XTX or RX9070XT [default: the target's usual one]
    #[arg(long, value_parser = chip)]
    chip: Option<Chip>,
    /// Its compute units, if not the usual number
    #[arg(long, value_name = "N")]
    cus: Option<u32>,
    /// Hold it at this clock [default: the boost clock, as far as power allows]
    #[arg(long, value_name = "GHZ")]
    clock: Option<f64>,
    /// How to read the model's doubtful constants: usual, slow-lds-writes or late-loads
    #[arg(long, value_parser = reading, default_value = "usual")]
    reading: Reading,
    /// For a Rust file, each extent, and any scalars and integer tensors, such as M=4096,lengths=100
    #[arg(long)]
    size: Option<Problem>,
    #[command(flatten)]
    data: DataArguments,
    #[command(flatten)]
    pub selection: Selection,
}

fn chip(name: &str) -> std::result::Result<Chip, String> {
    let found = Chip::ALL.into_iter().find(|chip| chip.name.eq_ignore_ascii_case(name.trim()));
    found.ok_or_else(|| format!("the chips are {}", Chip::ALL.map(|chip| chip.name).join(", ")))
}

fn reading(name: &str) -> std::result::Result<Reading, String> {
    let name = name.trim().to_lowercase().replace('_', "-");
    let found = Reading::ALL.into_iter().find(|reading| reading.name() == name);
    found.ok_or_else(|| format!("the readings are {}", Reading::ALL.map(Reading::name).join(", ")))
}

/// A launch, with no more data than the model needs.
pub struct Subject {
    pub capture: Capture,
    pub program: Program,
    pub chip: Chip,
    sizes: Vec<u64>,
    /// Its sizes and options, if it was made up from `--size`.
    pub caption: Option<String>,
    /// The options of the family's member, in the form that `--set` takes.
    pub options: Option<String>,
}

impl Subject {
    pub fn buffers(&self) -> Vec<Buffer<'_>> {
        let of = if self.caption.is_some() { Buffer::of_outline } else { Buffer::of };
        of(&self.capture, &self.sizes)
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
        let chip = Chip { cus: self.cus.unwrap_or(usual.cus), reading: self.reading, ..usual };
        Ok(self.clock.map_or(chip, |ghz| chip.at_clock(ghz)))
    }

    /// Loads a capture, or compiles a Rust file for its first target.
    pub fn load(&self, path: &Path) -> Result<Subject> {
        let (mut caption, mut chosen) = (None, None);
        let (capture, sizes) = match (&self.size, is_rust(path)) {
            (Some(problem), true) => {
                let source = self.selection.read_each(path)?.swap_remove(0);
                let kernel = source.compile()?;
                let (target, problem) = (kernel.source().targets[0], self.data.fill(problem)?);
                let options = kernel.source_of(kernel.member(target, &problem)?).options();
                caption = Some(format!("{problem} on {target}, with {options}"));
                chosen = Some(options);
                kernel.outline(target, &problem)?
            }
            (None, true) => return Err("a Rust file needs --size".into()),
            (None, false) if self.data.is_empty() => Capture::load_shapes(path)?,
            (_, false) => {
                return Err("--size and --data are for Rust files; a capture has its own".into());
            }
        };
        let program = parse(&capture.asm, &capture.symbol, Some(capture.target))?;
        let chip = self.chip(capture.target)?;
        Ok(Subject { chip, capture, program, sizes, caption, options: chosen })
    }
}
