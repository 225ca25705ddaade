//! A loop that is yet to be pipelined.

use super::{Inst, Operand, Reg, Region};
use crate::ir::Line;

/// One trip, in the order in which it would run alone, and how often it runs.
pub(crate) struct Trip {
    pub insts: Vec<Inst>,
    pub streams: Vec<Stream>,
    /// See [`BlockKind::Pipelined`](super::BlockKind::Pipelined).
    pub is_main: bool,
    pub count: Operand,
    /// The count is known not to be zero.
    pub is_positive: bool,
    /// The numbers of the first trip that needs no mask, and of the next that needs one again.
    pub unmasked: Option<[Operand; 2]>,
    pub line: Line,
}

/// A tile that passes through LDS on every trip, and does not depend on what the trip computes.
#[derive(Clone, Debug)]
pub(crate) struct Stream {
    pub region: Region,
    /// It bypasses registers, so its writes take as long as memory does.
    pub copied: bool,
    pub bytes: u32,
    /// For each layout in which it is read, the addresses that move to the next buffer together.
    pub readers: Vec<Vec<Reg>>,
}
