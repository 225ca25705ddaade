//! What can go wrong on the host.

use kernel_dsl_sim::Finding;
use std::path::PathBuf;

/// The result of anything in this crate that can be refused.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A refusal or a failure, with its cause.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// One argument of a launch is unfit. Nothing was written.
    #[error("cannot launch `{kernel}`: argument `{argument}` {reason}")]
    Argument {
        /// The kernel's name.
        kernel: String,
        /// The parameter's name.
        argument: String,
        /// What is wrong with it.
        reason: String,
    },
    /// The sizes of a launch are past one of the kernel's limits. Nothing was written.
    #[error("cannot launch `{kernel}`: {reason}")]
    Limit {
        /// The kernel's name.
        kernel: String,
        /// Which limit, with the numbers.
        reason: String,
    },
    /// The kernel was not compiled for the device's chip.
    #[error(
        "kernel `{kernel}` was compiled for {compiled}, but the device is {device}; add it to `target = [..]`"
    )]
    WrongTarget {
        /// The kernel's name.
        kernel: String,
        /// Its targets.
        compiled: String,
        /// The device's target.
        device: crate::Target,
    },
    /// A shape, a size, a name or a file's contents make no sense.
    #[error("{0}")]
    Invalid(String),
    /// Source text has a mistake.
    #[error(transparent)]
    Source(#[from] crate::SourceError),
    /// The compiler refused the kernel with these options.
    #[error(transparent)]
    Compile(#[from] kernel_dsl_compiler::Error),
    /// The simulator saw the kernel do something that could go wrong on a GPU.
    #[error("the simulator found faults in `{kernel}`:{}", findings.iter().map(|finding| format!("\n{finding}")).collect::<String>())]
    Findings {
        /// The kernel's name.
        kernel: String,
        /// The faults.
        findings: Vec<Finding>,
    },
    /// A result differs from the interpreter's by more than rounding explains.
    #[error("{0}")]
    WrongResult(String),
    /// The simulator refused a request, or LLVM is missing or refused the assembly.
    #[error(transparent)]
    Simulator(#[from] kernel_dsl_sim::Error),
    /// The HIP runtime could not be loaded.
    #[error("no usable ROCm: {0}; install ROCm 6 or later, set ROCM_PATH, or use the simulator")]
    NoRocm(String),
    /// HIP is there, but the GPU is not, or is of a kind that has no back end.
    #[error("{0}")]
    NoDevice(String),
    /// A call to HIP failed.
    #[error("{call} failed with error {code}: {message}")]
    Hip {
        /// The function's name.
        call: &'static str,
        /// Its `hipError_t`.
        code: i32,
        /// HIP's description of that.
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
}

/// `unwrap` and `main` print this form, so it is the readable one too.
impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

impl Error {
    /// For `map_err` on a file operation.
    pub(crate) fn file(path: impl Into<PathBuf>) -> impl FnOnce(std::io::Error) -> Self {
        |cause| Self::File { path: path.into(), cause }
    }
}

pub(crate) fn invalid<T>(message: impl Into<String>) -> Result<T> {
    Err(Error::Invalid(message.into()))
}
