//! Why something could not be simulated. Faults of a kernel that does run are findings instead.

use std::path::PathBuf;

/// The result of anything in this crate that can be refused.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A refusal, with its cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// One line of assembly is malformed, or holds something that the simulator does not know.
    #[error("line {line}: {message}: `{text}`")]
    Assembly {
        /// Its number, from 1.
        line: u32,
        /// What it says.
        text: String,
        /// What is wrong with it.
        message: String,
    },
    /// The text uses assembler features that only LLVM can expand.
    #[error("line {line}: {feature} needs LLVM's assembler")]
    NeedsAssembler {
        /// The first such line.
        line: u32,
        /// What it uses.
        feature: String,
    },
    /// The file as a whole lacks something, such as the kernel's descriptor.
    #[error("{0}")]
    Program(String),
    /// The target is not one of [`Arch::ALL`](crate::Arch::ALL).
    #[error(
        "unknown target `{0}`; the simulator knows gfx90a, gfx942, gfx950, gfx1100, gfx1201 and gfx1250"
    )]
    UnknownTarget(String),
    /// A GPU would refuse this launch.
    #[error("cannot launch: {0}")]
    Launch(String),
    /// The host asked for memory that does not exist or cannot be had.
    #[error("{0}")]
    Memory(String),
    /// A capture's `launch.json` is damaged.
    #[error("{}: field `{field}`: {message}", path.display())]
    Capture {
        /// The file.
        path: PathBuf,
        /// The field, as in `buffers[1].dtype`.
        field: String,
        /// What is wrong with it.
        message: String,
    },
    /// A file could not be read or written.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// The system's reason.
        cause: std::io::Error,
    },
    /// The timing model cannot time this kernel or chip.
    #[error("{0}")]
    Timing(String),
    /// The timing model was not given the contents of this integer buffer, and needs them.
    #[error(
        "the contents of `{0}` decide a branch or an address; give one value with `--size {0}=N`, or a file with `--data {0}=FILE.npy`"
    )]
    UnknownContents(String),
    /// An LLVM tool is missing, or refused its input.
    #[error("{0}")]
    Llvm(String),
}

impl Error {
    /// For `map_err` on a file operation.
    pub(crate) fn file(path: impl Into<PathBuf>) -> impl FnOnce(std::io::Error) -> Self {
        |cause| Self::File { path: path.into(), cause }
    }
}
