//! Matrix kernels as short Rust functions, compiled to AMDGPU assembly at build time.
#![warn(missing_docs)]

mod buffer;
mod capture;
mod check;
mod device;
mod error;
mod export;
#[cfg(feature = "import")]
pub mod import;
mod interpret;
mod kernel;
mod launch;
mod layout;
mod number;
mod problem;
mod tune;

pub use buffer::{AnyBuffer, Buffer};
pub use check::{Agreement, Inputs};
pub use device::Device;
pub use error::{Error, Result};
pub use interpret::Expected;
pub use kernel::{Kernel, Source};
pub use kernel_dsl_compiler::{
    Abi, Class, Compiled, Group, LoopReport, Mover, Options, Precision, Preset, Report, Schedule,
    Target, abi, dma, ir,
};
pub use kernel_dsl_macros::gemm_kernel;
pub use kernel_dsl_sim as sim;
pub use kernel_dsl_sim::formats::{bf16, f16};
pub use kernel_dsl_syntax::{Definition, SourceError};
pub use launch::Argument;
pub use number::{Number, f8e4m3, f8e4m3fnuz, f8e5m2, f8e5m2fnuz};
pub use problem::Problem;
pub use tune::{Candidate, Tuner, Tuning};

/// What a crate that writes and launches kernels needs.
pub mod prelude {
    pub use crate::{Buffer, Device, Number, Target, gemm_kernel};
    pub use crate::{bf16, f8e4m3, f8e4m3fnuz, f8e5m2, f8e5m2fnuz, f16};
}
