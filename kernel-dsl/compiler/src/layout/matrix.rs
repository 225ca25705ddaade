//! The axes of a matrix instruction's accumulator and operands, over a whole workgroup's tile.
//!
//! Hardware fixes which lane and register meet in a product, but not which row of the tile that
//! is. So a lane can be given adjacent rows, for wide accesses, if both sides agree on the order.

use super::Source::{Lane, Register, Wave};
use super::{Axis, Digit, power_of_two_in};
use crate::target::{Mma, RowPart};

/// How a dimension of an accumulator is divided.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Division {
    pub waves: u32,
    /// The wave number is divided by this to give the position among `waves`.
    pub wave_unit: u32,
    /// Instruction tiles in one wave.
    pub fragments: u32,
    /// How many of those are interleaved, so that a lane holds adjacent positions.
    pub interleave: u32,
}

impl Division {
    fn axis(self, run: u32, lanes: (super::Source, u32)) -> Axis {
        let repeats = self.fragments / self.interleave;
        Axis::dense(&[
            (Register, run * self.interleave),
            lanes,
            (Wave(self.wave_unit), self.waves),
            (Register, repeats),
        ])
    }

    /// The accumulator's columns, which are also B's: one element of each fragment in a lane.
    pub fn columns(self, mma: &Mma) -> Axis {
        self.axis(1, (Lane(1), mma.size))
    }

    /// The accumulator's rows: a run of each fragment in a lane.
    pub fn rows(self, mma: &Mma) -> Axis {
        let run = mma.rows_per_lane();
        self.axis(run, (Lane(mma.size), mma.size / run))
    }

    /// A's rows, ordered so that the products land where [`Self::rows`] says.
    pub fn operand_rows(self, mma: &Mma) -> Axis {
        let run = mma.rows_per_lane();
        let mut axis = Axis::default();
        let (mut unit, mut within_run) = (1, 1);
        for &(size, part) in mma.row_digits {
            let stride = if part == RowPart::Register { within_run } else { run * self.interleave };
            axis.push(Digit { source: Lane(unit), size, stride });
            unit *= size;
            within_run *= if part == RowPart::Register { size } else { 1 };
        }
        let block = mma.size * self.interleave;
        axis.push(Digit { source: Register, size: self.interleave, stride: run });
        axis.push(Digit { source: Wave(self.wave_unit), size: self.waves, stride: block });
        axis.push(Digit {
            source: Register,
            size: self.fragments / self.interleave,
            stride: block * self.waves,
        });
        axis
    }
}

/// An operand's contracted axis, in which each lane takes runs of at most `longest`.
pub(crate) fn contraction(mma: &Mma, tile: u32, longest: u32) -> Axis {
    let per_lane = tile / mma.k_groups;
    let run = power_of_two_in(per_lane).min(longest);
    Axis::dense(&[(Register, run), (Lane(mma.size), mma.k_groups), (Register, per_lane / run)])
}
