//! A kernel's family: a few builds with different options, and a cost formula for each.
//!
//! Sizes are known only at launch, and no one tile suits them all. A launch takes the member with
//! the least cost among those whose limits it meets, or the first of several such.

mod written;

use crate::abi::Formula;
use crate::error::Result;
use crate::ir::Kernel;
use crate::{Compiled, Options, Target};
use serde::{Deserialize, Serialize};

/// A kernel compiled for one target, for problems of every size.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Family {
    /// At least one. The first is for large problems.
    pub members: Vec<Compiled>,
    /// One for each member, over the extents alone. Only their order means anything.
    pub costs: Vec<Formula>,
}

/// [`compile`](crate::compile) or [`try_compile`](crate::try_compile).
type BackEnd = fn(&Kernel, &Options, Target) -> Result<Compiled>;

impl Family {
    /// Compiles the members that `variants` lists, or else those that serve the `sizes` best.
    /// `back_end` compiles what the author asked for, and so words any refusal.
    pub fn compile(
        kernel: &Kernel,
        options: &Options,
        target: Target,
        back_end: BackEnd,
    ) -> Result<Self> {
        if !options.variants.is_empty() {
            return written::compile(kernel, options, target, back_end);
        }
        let large = back_end(kernel, &options.common(), target)?;
        Ok(Self { members: vec![large], costs: vec![Formula::Number(0)] })
    }
}
