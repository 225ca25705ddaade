//! The back end of kernel-dsl: typed IR in, AMDGPU assembly out.
//!
//! [`compile`] runs the passes, each in a module of its own: `resolve`, `rewrite`, `plan`, `place`,
//! `select`, `pipeline`, `allocate`, `schedule`, `synchronise`, `verify` and `emit`.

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
mod notes;
mod options;
mod pipeline;
mod place;
mod plan;
mod report;
mod resolve;
mod rewrite;
mod schedule;
mod select;
mod synchronise;
mod target;
#[cfg(test)]
mod testing;
mod threads;
mod verify;

pub use abi::Abi;
pub use driver::{compile, compile_observed, dump_after, ir_passes, try_compile};
pub use error::{Blame, Error};
pub use family::{Choice, Family, significant_tiles};
pub use options::{
    ANY_K, Class, FallbackLoop, Group, MAX_GROUPS, MainLoop, Mover, OptionName, Options, Precision,
    Preset, Schedule, Sizes, Variant,
};
pub use report::{Compiled, LoopReport, Note, Report};
pub use resolve::resolve;
pub use target::{Input, Mma, Target};
pub use threads::in_parallel;
