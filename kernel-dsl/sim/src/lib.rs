//! Runs, checks and times AMDGPU assembly without a GPU.
//!
//! [`Program::parse`] decodes the text of any compiler's kernel, and [`run`] executes a [`Launch`]
//! of it lane by lane on a sparse [`Memory`]. It returns a [`Finding`] for each thing that happens
//! to work here but could go wrong on a GPU, such as a missing wait. A [`Capture`] is one launch
//! saved in a folder.
//!
//! ```
//! use kernel_dsl_sim::{FindingKind, Launch, Memory, Options, Program, run};
//!
//! let text = r#"
//!     .amdgcn_target "amdgcn-amd-amdhsa--gfx942"
//!     count:
//!         s_load_dwordx2 s[2:3], s[0:1], 0
//!         global_store_byte v0, v0, s[2:3]
//!         s_endpgm
//!     .amdhsa_kernel count
//!         .amdhsa_user_sgpr_kernarg_segment_ptr 1
//!         .amdhsa_next_free_vgpr 1
//!         .amdhsa_next_free_sgpr 4
//!         .amdhsa_accum_offset 4
//!     .end_amdhsa_kernel"#;
//! let mut memory = Memory::new();
//! let out = memory.allocate("out", 4)?;
//! let kernarg = out.to_le_bytes().to_vec();
//! let launch = Launch { grid: [1, 1, 1], block: [4, 1, 1], dynamic_lds: 0, kernarg };
//! let outcome = run(&Program::parse(text, "count")?, &launch, &mut memory, &Options::default())?;
//!
//! let mut bytes = [0; 4];
//! memory.read(out, &mut bytes)?;
//! assert_eq!(bytes, [0, 1, 2, 3]);
//! assert_eq!(outcome.findings[0].kind, FindingKind::MissingWait); // the address may not have arrived
//! # Ok::<(), kernel_dsl_sim::Error>(())
//! ```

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
pub use finding::{Finding, FindingKind, Level, SourceLine};
pub use launch::{Launch, Options, Outcome, WaveOrder, run};
pub use memory::Memory;
pub use program::Program;
