//! What the main steady loop takes for granted, to save arithmetic. The tiles for which it does
//! not hold go to the loop's other copies.

use super::Selector;
use super::scaling::Scalings;
use super::values::At;
use super::walk::Trips;
use crate::ir::{Binary, Compare, Loop, Op, Role, Unary, ValueId};
use crate::machine::Operand::{self, Imm};
use crate::machine::Test;
use crate::machine::opcode::S_LT;

#[derive(Default)]
pub(super) struct Assumptions {
    /// The comparisons whose result is the same for all the tiles up to some position.
    conditions: Vec<(ValueId, bool)>,
    /// That position, if the loop goes on past it, with masks.
    pub masked_from: Option<Operand>,
    pub scalings: Scalings,
}

impl Assumptions {
    pub fn is_empty(&self) -> bool {
        self.conditions.is_empty() && self.scalings.is_empty()
    }
}

impl Selector<'_> {
    pub(super) fn values_of(&self, walk: &Loop) -> Vec<ValueId> {
        self.facts
            .live()
            .filter(|&id| self.facts.loop_of(id).is_some_and(|own| std::ptr::eq(own, walk)))
            .collect()
    }

    /// Makes the steady loop's assumptions, and keeps it to the tiles for which they hold.
    pub(super) fn assume(&mut self, trips: &Trips) {
        let (conditions, end) = self.outside_steady_loop(|this| this.unmasked_prefix(trips));
        let has_masks = !conditions.is_empty();
        self.steady().assumptions.conditions = conditions;
        let found = self.find_scalings(trips.walk);
        self.steady().assumptions.masked_from =
            Some(end).filter(|_| has_masks && self.plan.choices.keeps_masks);
        // The unmasked tiles are many, so nothing that speeds them up is given up for the others.
        if self.find_scalings(trips.walk).len() < found.len() {
            self.steady().assumptions.masked_from = None;
        }
        if self.steady().assumptions.masked_from.is_none() {
            self.steady().limit = end;
        }
        self.assume_scalings(found);
    }

    /// The value of a `bool` in the tiles that need no mask, if it is the same all over them.
    pub(super) fn unmasked_value(&self, id: ValueId) -> Option<bool> {
        match self.kernel[id].op {
            Op::Unary(Unary::Not, x) => self.unmasked_value(x).map(|holds| !holds),
            _ => {
                let conditions = &self.steady.as_ref()?.assumptions.conditions;
                conditions.iter().find(|known| known.0 == id).map(|known| known.1)
            }
        }
    }

    /// The value of a `bool`, if it is the same in all the tiles that this copy of the loop takes.
    pub(super) fn known_condition(&self, id: ValueId) -> Option<bool> {
        self.unmasked_value(id).filter(|_| {
            self.steady.as_ref().is_some_and(|steady| steady.assumptions.masked_from.is_none())
        })
    }

    /// In a loop that stops early, a comparison of its position with a bound is usually a mask for
    /// its last tiles. Returns such comparisons, and the position up to which they do not change.
    fn unmasked_prefix(&mut self, trips: &Trips) -> (Vec<(ValueId, bool)>, Operand) {
        let (mut assumed, mut limit) = (Vec::new(), trips.end);
        for id in self.values_of(trips.walk).into_iter().filter(|_| trips.walk.until.is_some()) {
            let Op::Compare(how, x, y) = self.kernel[id].op else { continue };
            let is_position =
                |value: ValueId| self.kernel[value].op == Op::Index(trips.walk.dim().unwrap());
            // Normalised to `position < bound`, or `<=`, or the opposite of either.
            let (bound, holds, inclusive) = match how {
                Compare::Lt | Compare::Le if is_position(x) => (y, true, how == Compare::Le),
                Compare::Gt | Compare::Ge if is_position(y) => (x, true, how == Compare::Ge),
                Compare::Gt | Compare::Ge if is_position(x) => (y, false, how == Compare::Gt),
                Compare::Lt | Compare::Le if is_position(y) => (x, false, how == Compare::Lt),
                _ => continue,
            };
            let Some((lowest, range)) = self.lowest_of(bound) else { continue };
            let highest = self.b.add(lowest, Imm(range + 1));
            let first_changed = self.b.add(lowest, Imm(inclusive.into()));
            // If the bound wraps round within the tile, nothing is known.
            let first_changed = self.b.choose(Test(S_LT, lowest, highest), first_changed, Imm(0));
            limit = self.b.min(limit, first_changed);
            assumed.push((id, holds));
        }
        (assumed, limit)
    }

    /// The lowest value over the tile, and the range, of a position plus or minus scalars.
    fn lowest_of(&mut self, id: ValueId) -> Option<(Operand, u32)> {
        let scalar = |id: ValueId| self.kernel[id].dims.is_empty();
        let (how, x, y) = match self.kernel[id].op {
            _ if self.facts.level[id.0] > self.walks.len() => return None,
            _ if scalar(id) => {
                let value = self.number(id, At::SCALAR);
                return Some((self.b.uniform(value), 0));
            }
            Op::Index(dim) if self.kernel[dim].role != Role::Batch => {
                return Some((self.spans[dim.0].start, self.tile(dim) - 1));
            }
            Op::Binary(how @ (Binary::Add | Binary::Sub), x, y)
                if scalar(y) || how == Binary::Add && scalar(x) =>
            {
                (how, x, y)
            }
            _ => return None,
        };
        let (x, y) = (self.lowest_of(x)?, self.lowest_of(y)?);
        Some((
            if how == Binary::Add { self.b.add(x.0, y.0) } else { self.b.sub(x.0, y.0) },
            x.1 + y.1,
        ))
    }
}
