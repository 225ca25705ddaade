//! Runs, checks and times AMDGPU assembly without a GPU.
//!
//! [`Program::parse`] decodes the text of any compiler's kernel, and [`run`] executes a [`Launch`]
//! of it lane by lane on a sparse [`Memory`]. It returns a [`Finding`] for each thing that happens
//! to work here but could go wrong on a GPU, such as a missing wait. A [`Capture`] is one launch
//! saved in a folder.

mod arch;
pub mod capture;
mod check;
mod decode;
mod error;
mod exec;
mod finding;
pub mod formats;
mod isa;
mod launch;
pub mod llvm;
mod memory;
pub mod program;
pub mod report;
mod syntax;
pub mod timing;

pub use arch::Arch;
pub use capture::Capture;
pub use error::{Error, Result};
pub use exec::{Access, Setup, Space, Stepper};
pub use finding::{Finding, FindingKind, SourceLine};
pub use launch::{Launch, Options, Outcome, WaveOrder, run};
pub use memory::Memory;
pub use program::Program;
