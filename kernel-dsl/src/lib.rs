//! Matrix kernels as short Rust functions, compiled to AMDGPU assembly at build time.
//!
//! Write a kernel under [`gemm_kernel`], whose page describes the language; [`language`] lists its
//! types and functions. Launch it on a [`Device`],
//! which is a real GPU or the simulator. Building needs no ROCm, LLVM or GPU.
//!
//! ```
//! use kernel_dsl::prelude::*;
//!
//! #[gemm_kernel(target = gfx942)]
//! fn matmul<M, N, K>(a: &Tensor<f16, (M, K)>, b: &Tensor<f16, (K, N)>, d: &mut Tensor<f32, (M, N)>) {
//!     let mut acc = zeros::<f32, (M, N)>();
//!     for k in K::tiles() {
//!         acc += dot::<K>(a.load(k), b.load(k));
//!     }
//!     d.store(acc);
//! }
//!
//! let gpu = Device::simulator(Target::Gfx942); // or Device::hip(0)?
//! let a = gpu.upload(&[1.0, 2.0].map(f16::from_f32), [1, 2])?;
//! let b = gpu.upload(&[3.0, 4.0].map(f16::from_f32), [2, 1])?;
//! let mut d = gpu.zeros([1, 1])?;
//! matmul::launch(&gpu, &a, &b, &mut d)?;
//! assert_eq!(d.to_vec()?, [11.0]);
//!
//! let kernel = matmul::kernel();
//! kernel.check(&gpu, &"M=33,N=17,K=70".parse()?, &Default::default())?;
//! let timing = kernel.model(Target::Gfx942, &"M=4096,N=4096,K=4096".parse()?)?;
//! println!("{}\n{timing}", kernel.compiled(Target::Gfx942)?.report);
//! # Ok::<(), kernel_dsl::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | compare a kernel with the CPU interpreter | [`Kernel::check`], [`Kernel::verify`] |
//! | time it, on the model or on a GPU | [`Kernel::model`], [`Kernel::measure`] |
//! | see each kernel's share of a program's time | [`Device::profile`] |
//! | compile with other options at run time, or search them | [`Source`], [`Tuner`] |
//! | launch it from C++ or Python | [`Kernel::export`] |
//! | run, check and time anybody's assembly | [`sim`] |
//! | plan transfers for a DMA engine | [`dma`] |
//! | see which lane and register hold each element of a matrix | [`layout`] |
#![warn(missing_docs)]

mod buffer;
mod capture;
mod check;
mod code;
mod device;
mod error;
mod export;
mod extents;
mod family;
#[cfg(feature = "import")]
pub mod import;
mod interpret;
mod kernel;
pub mod language;
mod launch;
mod number;
mod problem;
mod profile;
mod source_file;
mod steering;
mod strides;
mod tiling;
mod tune;

use kernel_dsl_compiler::{Mover, Options, Precision, abi, ir};

pub use buffer::{AnyBuffer, Buffer};
pub use check::{Agreement, Inputs};
pub use device::Device;
pub use error::{Error, Result};
pub use interpret::Expected;
pub use kernel::{Kernel, Source};
pub use kernel_dsl_compiler::ir::Element;
pub use kernel_dsl_compiler::{Compiled, LoopReport, Report, Target, dma, layout};
#[doc = include_str!("language.md")]
pub use kernel_dsl_macros::gemm_kernel;
/// See [Helpers](macro@gemm_kernel#helpers) in the manual.
///
pub use kernel_dsl_macros::kernels;
pub use kernel_dsl_sim as sim;
pub use kernel_dsl_sim::formats::{bf16, f16};
pub use kernel_dsl_syntax::{Definition, GenericValue, Instance, SourceError};
pub use launch::Argument;
pub use number::{Number, e8m0, f4e2m1, f8e4m3, f8e4m3fnuz, f8e5m2, f8e5m2fnuz, i4, u4};
pub use problem::Problem;
pub use profile::Profile;
pub use source_file::Instances;
pub use tune::{Candidate, Tuner, Tuning};

/// What a crate that writes and launches kernels needs.
pub mod prelude {
    pub use crate::{Buffer, Device, Number, Target, gemm_kernel, kernels};
    pub use crate::{bf16, e8m0, f4e2m1, f8e4m3, f8e4m3fnuz, f8e5m2, f8e5m2fnuz, f16, i4, u4};
}
