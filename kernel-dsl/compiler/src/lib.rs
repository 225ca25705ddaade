//! Typed IR in, AMDGPU assembly out.

pub mod abi;
pub mod dma;
mod error;
pub mod ir;
mod named;
mod options;
mod report;
mod target;

pub use abi::Abi;
pub use error::{Blame, Error};
pub use options::{Class, Group, MAX_GROUPS, Mover, Options, Precision, Preset, Schedule};
pub use report::{Compiled, LoopReport, Report};
pub use target::Target;

/// Compiles a well-typed kernel for one target.
pub fn compile(
    _kernel: &ir::Kernel,
    _options: &Options,
    target: Target,
) -> Result<Compiled, Error> {
    error::refuse(Blame::Option("target"), format!("there is no back end for {target} yet"))
}
