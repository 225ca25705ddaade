//! The back end of kernel-dsl: typed IR in, AMDGPU assembly out.
//!
//! [`compile`] runs the passes, each in a module of its own: `analysis`, `plan`, `lower` (which
//! calls `pipeline` on each steady loop), `allocate`, `schedule`, `synchronise` and `emit`.

pub mod abi;
mod allocate;
mod analysis;
pub mod dma;
mod driver;
mod emit;
mod error;
mod family;
pub mod ir;
pub mod layout;

mod machine;
mod named;
mod options;
mod pipeline;
mod plan;
mod report;
mod resolve;
mod schedule;
mod select;
mod synchronise;
mod target;
mod verify;

pub use abi::Abi;
pub use driver::{compile, compile_observed, try_compile};
pub use error::{Blame, Error};
pub use family::{Family, significant_tiles};
pub use options::{
    Class, Group, MAX_GROUPS, Mover, Options, Precision, Preset, Schedule, Sizes, Variant,
};
pub use report::{Compiled, LoopReport, Report};
pub use resolve::resolve;
pub use target::{Input, Mma, Target};
