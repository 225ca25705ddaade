//! What the main steady loop takes for granted, to save arithmetic. The tiles for which it does
//! not hold go to the loop's other copies.

use super::Lowerer;
use super::values::At;
use super::walk::Trips;
use crate::ir::{Binary, Compare, Element, Loop, Op, Reduce, Role, ValueId};
use crate::machine::Operand::{self, Imm};
use crate::machine::opcode::{S_BELOW, S_EQ, S_LT, V_LE_F32, V_MAX3_F32};
use crate::machine::{Reg, Test, float};

/// Below this, leaving a product unrounded moves it by less than a sixteenth.
const MODEST: f32 = (1 << 20) as f32;

#[derive(Default)]
pub(super) struct Assumptions {
    /// The comparisons whose result is the same for all the tiles.
    conditions: Vec<(ValueId, bool)>,
    scalings: Vec<Scaling>,
    /// The largest magnitude among the extremes of those.
    largest: Option<Reg>,
}

/// A tile times a positive scalar, of which an extreme is taken. The extreme is scaled instead,
/// and sums take the product unrounded, so it is never computed.
#[derive(Clone, Copy)]
pub(super) struct Scaling {
    product: ValueId,
    pub tile: ValueId,
    pub factor: ValueId,
}

impl Assumptions {
    pub fn is_empty(&self) -> bool {
        self.conditions.is_empty() && self.scalings.is_empty()
    }

    fn condition(&self, id: ValueId) -> Option<bool> {
        self.conditions.iter().find(|known| known.0 == id).map(|known| known.1)
    }
}

impl Lowerer<'_> {
    fn values_of(&self, walk: &Loop) -> Vec<ValueId> {
        self.facts
            .live()
            .filter(|&id| self.facts.loop_of(id).is_some_and(|own| std::ptr::eq(own, walk)))
            .collect()
    }

    /// Returns the assumptions, the position up to which they hold, and a scalar that is not zero
    /// if they do not hold at all.
    pub(super) fn assume(&mut self, trips: &Trips) -> (Assumptions, Operand, Operand) {
        let (conditions, limit) = self.unmasked_prefix(trips);
        let (mut assumptions, mut unfit) =
            (Assumptions { conditions, ..Assumptions::default() }, Imm(0));
        for id in self.values_of(trips.walk) {
            let Op::Reduce(Reduce::Max | Reduce::Min, _, x) = self.kernel[id].op else { continue };
            let product = self.chosen(&assumptions, x);
            let Op::Binary(Binary::Mul, p, q) = self.kernel[product].op else { continue };
            let is_factor = |value: ValueId| {
                self.kernel[value].dims.is_empty()
                    && self.facts.level[value.0] < self.facts.level[id.0]
            };
            let Some((tile, factor)) = [(p, q), (q, p)].into_iter().find(|pair| is_factor(pair.1))
            else {
                continue;
            };
            if self.kernel[product].element == Element::F32
                && self.kernel[tile].dims == self.kernel[x].dims
            {
                let bits = self.number(factor, At::SCALAR);
                let bits = self.b.uniform(bits);
                let below = self.b.sub(bits, Imm(1));
                let other = self.b.choose(Test(S_BELOW, below, float(f32::MAX)), Imm(0), Imm(1));
                unfit = self.b.or(unfit, other);
                assumptions.scalings.push(Scaling { product, tile, factor });
            }
        }
        if !assumptions.scalings.is_empty() {
            let largest = self.b.vgprs(1);
            self.b.copy(largest, Imm(0));
            assumptions.largest = Some(largest);
        }
        (assumptions, limit, unfit)
    }

    /// A value, or the arm that it is known to select.
    fn chosen(&self, assumptions: &Assumptions, id: ValueId) -> ValueId {
        match self.kernel[id].op {
            Op::Select(condition, yes, no) => assumptions
                .condition(condition)
                .map_or(id, |holds| self.chosen(assumptions, if holds { yes } else { no })),
            _ => id,
        }
    }

    pub(super) fn known_condition(&self, condition: ValueId) -> Option<bool> {
        self.steady.as_ref()?.assumptions.condition(condition)
    }

    pub(super) fn scaling(&self, id: ValueId) -> Option<Scaling> {
        let assumptions = &self.steady.as_ref()?.assumptions;
        let product = self.chosen(assumptions, id);
        assumptions.scalings.iter().copied().find(|scaling| scaling.product == product)
    }

    /// Scales an extreme, and notes how large it is.
    pub(super) fn scale_extreme(&mut self, scaling: Scaling, extreme: Operand) -> Operand {
        let factor = self.number(scaling.factor, At::SCALAR);
        let scaled = self.arithmetic(Binary::Mul, extreme, factor, Element::F32);
        if let (Some(largest), Operand::Reg(reg)) = (self.steady().assumptions.largest, scaled) {
            self.b.valu_into(
                V_MAX3_F32,
                &[largest],
                &[largest.into(), scaled, Operand::Negated(reg)],
            );
        }
        scaled
    }

    /// A product minus its own rounded maximum must be about zero. If any maximum was too large
    /// for that, the walk starts again from `first`, in the copies that round every product.
    pub(super) fn restart_if_wrong(
        &mut self,
        assumptions: &Assumptions,
        trips: &mut Trips,
        first: Operand,
    ) {
        let Some(largest) = assumptions.largest else { return };
        let large = self.b.lanes_where(V_LE_F32, float(MODEST), largest.into());
        let wrong = self.in_any_wave(self.any_lane(large));
        let kept = self.b.choose(wrong, Imm(0), Imm(1));
        let again = Test(S_EQ, kept, Imm(0));
        trips.start = self.b.choose(again, first, trips.start);
        let reset = self.scoped(|this| this.initialise(trips));
        self.b.branch(
            again,
            [reset, Vec::new()],
            "a maximum was huge: start again, rounding every product",
        );
    }

    /// In a loop that stops early, a comparison of its position with a bound is usually a mask for
    /// its last tiles. Returns such comparisons, and the position up to which they do not change.
    fn unmasked_prefix(&mut self, trips: &Trips) -> (Vec<(ValueId, bool)>, Operand) {
        let (mut assumed, mut limit) = (Vec::new(), trips.end);
        for id in self.values_of(trips.walk).into_iter().filter(|_| trips.walk.until.is_some()) {
            let Op::Compare(how, x, y) = self.kernel[id].op else { continue };
            let is_position = |value: ValueId| self.kernel[value].op == Op::Index(trips.walk.dim);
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
