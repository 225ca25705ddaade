//! A tile times a positive scalar, of which an extreme is taken. The steady loop scales the extreme
//! instead, and sums take the product unrounded, so it is never computed.

use super::Selector;
use super::values::{At, Elem, Form, Term};
use super::walk::Trips;
use crate::ir::{Binary, Element, Loop, Op, Reduce, ValueId};
use crate::machine::Operand::{self, Imm, Negated};
use crate::machine::opcode::{S_BELOW, S_EQ, V_EXP2, V_LE_F32, V_LT_F32, V_MAX3_F32, V_MUL_F32};
use crate::machine::{Reg, Test, Unmasked, float};
use std::f32::consts::LOG2_E;

/// Below this, leaving a product unrounded moves it by less than a sixteenth.
const MODEST: f32 = (1 << 20) as f32;

#[derive(Clone, Copy)]
pub(super) struct Scaling {
    /// The product, or a selection between it and an infinity.
    value: ValueId,
    factor: ValueId,
}

#[derive(Default)]
pub(super) struct Scalings {
    all: Vec<Scaling>,
    /// The largest magnitude among the scaled extremes.
    largest: Option<Reg>,
}

impl Scalings {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }
}

impl Selector<'_> {
    pub(super) fn find_scalings(&self, walk: &Loop) -> Vec<Scaling> {
        let scaling = |id: ValueId| {
            let Op::Reduce(Reduce::Max | Reduce::Min, _, value) = self.kernel[id].op else {
                return None;
            };
            let factor = self.factor_of(value)?;
            let is_constant = self.facts.level[factor.0] < self.facts.level[id.0];
            (is_constant && self.kernel[value].element == Element::F32)
                .then_some(Scaling { value, factor })
        };
        self.values_of(walk).into_iter().filter_map(scaling).collect()
    }

    /// Scaling leaves an infinity as it is.
    fn is_infinite(&self, id: ValueId) -> bool {
        match self.kernel[id].op {
            Op::Broadcast(inner) => self.is_infinite(inner),
            Op::Constant(bits) => f64::from_bits(bits).is_infinite(),
            _ => false,
        }
    }

    fn factor_of(&self, id: ValueId) -> Option<ValueId> {
        match self.kernel[id].op {
            Op::Binary(Binary::Mul, p, q) => [q, p]
                .into_iter()
                .find(|&factor| self.kernel[factor].dims.is_empty())
                .filter(|_| !self.kernel[id].dims.is_empty()),
            Op::Select(condition, yes, no) => match self.known_condition(condition) {
                Some(holds) => self.factor_of(if holds { yes } else { no }),
                None if self.is_infinite(no) => self.factor_of(yes),
                None if self.is_infinite(yes) => self.factor_of(no),
                None => None,
            },
            _ => None,
        }
    }

    /// Keeps the steady loop to launches in which the factors are positive and far from overflow.
    pub(super) fn assume_scalings(&mut self, all: Vec<Scaling>) {
        for scaling in &all {
            let bits = self.outside_steady_loop(|this| this.number(scaling.factor, At::SCALAR));
            let bits = self.b.uniform(bits);
            let below = self.b.sub(bits, Imm(1));
            let other = self.b.choose(Test(S_BELOW, below, float(f32::MAX / 2.0)), Imm(0), Imm(1));
            self.require_zero(other);
        }
        let largest = (!all.is_empty()).then(|| self.b.vgprs(1));
        largest.into_iter().for_each(|largest| self.b.copy(largest, Imm(0)));
        self.steady().assumptions.scalings = Scalings { all, largest };
    }

    /// The factor of a value that is never computed, but made from [`Form::Unscaled`].
    pub(super) fn scaling(&self, id: ValueId) -> Option<ValueId> {
        let scalings = &self.steady.as_ref()?.assumptions.scalings.all;
        scalings.iter().find(|scaling| scaling.value == id).map(|scaling| scaling.factor)
    }

    pub(super) fn unscaled(&mut self, id: ValueId, at: At) -> Elem {
        match self.kernel[id].op {
            Op::Binary(Binary::Mul, p, q) => {
                let tile = if self.kernel[q].dims.is_empty() { p } else { q };
                self.element(tile.into(), at)
            }
            Op::Select(condition, yes, no) => {
                let arms = [yes, no].map(|arm| {
                    Term::from(arm).as_(if self.is_infinite(arm) {
                        Form::Plain
                    } else {
                        Form::Unscaled
                    })
                });
                self.choose(condition, arms, at)
            }
            _ => unreachable!("only products and selections have factors"),
        }
    }

    /// The conditions on which a scaled value is an infinity.
    fn masks_in(&self, id: ValueId) -> Vec<ValueId> {
        let Op::Select(condition, yes, no) = self.kernel[id].op else { return Vec::new() };
        let own = self.known_condition(condition).is_none().then_some(condition);
        [yes, no].into_iter().flat_map(|arm| self.masks_in(arm)).chain(own).collect()
    }

    /// Scales the extreme of a value, and notes how large it is.
    pub(super) fn scale_extreme(
        &mut self,
        of: ValueId,
        factor: ValueId,
        extreme: Operand,
    ) -> Operand {
        let factor = self.number(factor, At::SCALAR);
        let scaled = self.arithmetic(Binary::Mul, extreme, factor, Element::F32);
        let mut noted = scaled;
        let masks = self.masks_in(of);
        if !masks.is_empty() {
            // A row that is all masked has an exact extreme. This makes it NaN, which is ignored.
            noted = self.fma([extreme, Imm(0), scaled], Element::F32);
            if masks.iter().all(|&mask| self.unmasked_value(mask).is_some()) {
                self.b.unmasked_as(Unmasked::Operand(3));
            }
        }
        if let (Some(largest), Operand::Reg(reg)) =
            (self.steady().assumptions.scalings.largest, noted)
        {
            self.b.valu_into(V_MAX3_F32, &[largest], &[largest.into(), noted, Negated(reg)]);
        }
        scaled
    }

    /// `exp(x * c - y)`, where a row shares `y`, with the change of base folded into `c` and `y`.
    pub(super) fn exp_of_scaled(&mut self, power: ValueId, at: At) -> Option<Operand> {
        let Op::Binary(Binary::Sub, x, y) = self.kernel[power].op else { return None };
        let is_shared = self.kernel[y].dims.len() < self.kernel[x].dims.len();
        let factor = self.scaling(x).filter(|_| is_shared && self.facts.uses[power.0] == 1)?;
        let x = self.word(Term::from(x).as_(Form::Unscaled), at);
        let [factor, y] = [factor, y].map(|id| self.word(Term::from(id).as_(Form::InBase2), at));
        let terms = [x, factor, self.negated(y, Element::F32)];
        let power = self.fma(terms, Element::F32);
        Some(self.b.valu(V_EXP2, &[power]))
    }

    /// A lowest finite value stays finite, as the difference of two infinities would be NaN.
    pub(super) fn in_base_2(&mut self, value: Operand) -> Operand {
        let product = self.b.valu(V_MUL_F32, &[float(LOG2_E), value]);
        let fits = self.b.lanes_where(V_LT_F32, float(f32::NEG_INFINITY), product);
        self.b.select(fits, product, value)
    }

    /// A product minus its own rounded maximum must be about zero. If any maximum was too large
    /// for that, the walk starts again from `first`, in the copies that round every product.
    pub(super) fn restart_if_wrong(
        &mut self,
        scalings: &Scalings,
        trips: &mut Trips,
        first: Operand,
    ) {
        let Some(largest) = scalings.largest else { return };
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
}
