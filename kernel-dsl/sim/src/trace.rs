//! The instructions and addresses of one workgroup, for timing.

use crate::{Error, Launch, Memory, Program, Result};

/// What each wave of one workgroup executed.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// The steps of each wave, in order.
    pub waves: Vec<Vec<Step>>,
}

/// One executed instruction.
#[derive(Clone, Debug)]
pub struct Step {
    /// Its index in [`Program::instructions`]. A branch was taken if the next step's is not one more.
    pub pc: u32,
    /// What it touched. Most memory instructions have one access. `ds_read2` and `ds_write2` have
    /// two, and a copy between memory and LDS has one for each side.
    pub accesses: Box<[Access]>,
}

/// An address space.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    /// The workgroup's LDS.
    Lds,
    /// Device memory.
    Global,
}

/// The addresses of one access.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    /// Where they point.
    pub space: Space,
    /// Whether the access writes. Atomics do.
    pub writes: bool,
    /// Bytes at each address.
    pub bytes: u32,
    /// A bit for each lane that takes part: on in EXEC, and within its buffer's range.
    pub lanes: u64,
    /// One address for each lane of the wave, meaningful where `lanes` has a bit. A scalar load has
    /// one address. A tensor copy has one for each row, 64 rows to an access.
    pub addresses: Box<[u64]>,
}

impl Access {
    /// The lanes that take part, each with its address.
    pub fn active(&self) -> impl Iterator<Item = (usize, u64)> + '_ {
        self.addresses.iter().copied().enumerate().filter(|(lane, _)| self.lanes >> lane & 1 == 1)
    }
}

/// Executes one workgroup for its control flow and addresses alone.
///
/// Nothing is checked, matrix instructions do no arithmetic, and accesses of more than 8 bytes a
/// lane move no data. `memory` is never written, and whatever lies outside its allocations reads as
/// zero, so it can be empty. An atomic returns the value that it finds there.
pub fn trace(_: &Program, _: &Launch, _: &Memory, _workgroup: [u32; 3]) -> Result<Trace> {
    Err(Error::Launch("execution has not landed yet".into()))
}
