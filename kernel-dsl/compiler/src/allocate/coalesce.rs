//! Gives the two sides of a copy the same registers, wherever their values are never live together.

use super::liveness::Range;
use crate::machine::{Function, Operand, Reg, Registers, Unit};
use crate::target::Chip;

/// Tuples that share registers. Each group is its widest tuple, the root, with the others inside it.
pub(super) struct Groups {
    /// For each tuple, the one that it lies in and where. A root lies in itself.
    parents: Vec<(usize, u32)>,
    /// By slot, latest first. Only those of roots count.
    pub ranges: Vec<Vec<Range>>,
}

/// What a tuple's first register must be a multiple of.
pub(super) fn alignment(chip: &Chip, reg: Reg) -> u32 {
    match reg.len {
        1 => 1,
        3.. if reg.scalar => 4,
        _ if reg.scalar || chip.even_tuples => 2,
        _ => 1,
    }
}

fn are_disjoint(x: &[Range], y: &[Range]) -> bool {
    let (mut i, mut j) = (0, 0);
    while i < x.len() && j < y.len() {
        if x[i].0 >= y[j].1 {
            i += 1;
        } else if y[j].0 >= x[i].1 {
            j += 1;
        } else {
            return false;
        }
    }
    true
}

impl Groups {
    /// The root that a register lies in, and its offset there.
    pub fn place_of(&self, registers: &Registers, reg: Reg) -> (usize, u32) {
        let mut tuple = registers.index_of(reg);
        let mut offset = reg.first - registers.tuples[tuple].reg.first;
        while self.parents[tuple].0 != tuple {
            offset += self.parents[tuple].1;
            tuple = self.parents[tuple].0;
        }
        (tuple, offset)
    }

    fn try_merge(&mut self, chip: &Chip, registers: &Registers, x: Reg, y: Reg) {
        let (mut outer, mut inner) = (self.place_of(registers, x), self.place_of(registers, y));
        let size = |place: (usize, u32)| {
            (
                registers.tuples[place.0].reg.len,
                registers.tuples[place.0].fixed.is_some(),
                std::cmp::Reverse(place.0),
            )
        };
        if size(outer) < size(inner) {
            (outer, inner) = (inner, outer);
        }
        let (big, small) = (registers.tuples[outer.0], registers.tuples[inner.0]);
        let Some(offset) = outer.1.checked_sub(inner.1) else { return };
        let alike = big.reg.scalar == small.reg.scalar
            && big.prefers_agprs == small.prefers_agprs
            && small.fixed.is_none();
        if outer.0 == inner.0
            || !alike
            || offset + small.reg.width() > big.reg.width()
            || offset % alignment(chip, small.reg) != 0
        {
            return;
        }
        let pairs = small.reg.slots().zip(big.reg.part(offset, small.reg.width()).slots());
        if pairs.clone().all(|(from, to)| are_disjoint(&self.ranges[from], &self.ranges[to])) {
            for (from, to) in pairs {
                for range in std::mem::take(&mut self.ranges[from]) {
                    let place = self.ranges[to].partition_point(|later| later.0 > range.0);
                    self.ranges[to].insert(place, range);
                }
            }
            self.parents[inner.0] = (outer.0, offset);
        }
    }
}

pub(super) fn coalesce(chip: &Chip, function: &Function, ranges: Vec<Vec<Range>>) -> Groups {
    let mut groups = Groups {
        parents: (0..function.registers.tuples.len()).map(|tuple| (tuple, 0)).collect(),
        ranges,
    };
    // The copies that would cost most go first.
    for pipelined in [true, false] {
        for block in function.blocks.iter().filter(|block| block.is_pipelined() == pipelined) {
            for inst in &block.insts {
                if let (Unit::Copy, &[to, from]) = (inst.unit(), inst.regs())
                    && inst.operand(1) == Operand::Reg(from)
                {
                    groups.try_merge(chip, &function.registers, to, from);
                }
            }
        }
    }
    groups
}
