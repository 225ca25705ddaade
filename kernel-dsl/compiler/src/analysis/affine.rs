//! `i32` values as sums of multiples of other values. Such sums wrap, so any order of their terms
//! gives the same result.

use crate::abi::MAX_EXTENT;
use crate::ir::{Binary, DimId, Element, Kernel, Op, Placed, Unary, ValueId};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

/// No position, in a tile that overhangs the largest extent or not, is beyond this.
const LAST_POSITION: i64 = MAX_EXTENT as i64 + 4096;
const ANY: RangeInclusive<i64> = i32::MIN as i64..=i32::MAX as i64;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Affine {
    /// The coefficient of each value, none of them 0.
    pub terms: BTreeMap<ValueId, i32>,
    pub constant: i32,
}

impl Affine {
    pub fn of(kernel: &Kernel, id: ValueId) -> Self {
        Self::of_op(kernel, &kernel[id].op)
            .unwrap_or_else(|| Self { terms: [(id, 1)].into(), constant: 0 })
    }

    /// The form of an `i32` operation, if it is a linear one.
    pub fn of_op(kernel: &Kernel, op: &Op) -> Option<Self> {
        // Latest first, so that a value is expanded once however many others share it.
        let mut pending = Self::default();
        pending.add_op(kernel, op, 1)?;
        let mut terms = BTreeMap::new();
        while let Some((id, factor)) = pending.terms.pop_last() {
            if pending.add_op(kernel, &kernel[id].op, factor).is_none() {
                terms.insert(id, factor);
            }
        }
        Some(Self { terms, constant: pending.constant })
    }

    fn add_op(&mut self, kernel: &Kernel, op: &Op, factor: i32) -> Option<()> {
        let times = |id: ValueId| kernel.constant(id).map(|n| (n as i32).wrapping_mul(factor));
        match *op {
            Op::Constant(bits) => {
                let number = Element::I32.round(f64::from_bits(bits)) as i32;
                self.constant = self.constant.wrapping_add(number.wrapping_mul(factor));
            }
            Op::Broadcast(x) => self.add_term(x, factor),
            Op::Unary(Unary::Neg, x) => self.add_term(x, factor.wrapping_neg()),
            Op::Binary(how @ (Binary::Add | Binary::Sub), x, y) => {
                self.add_term(x, factor);
                self.add_term(y, if how == Binary::Add { factor } else { factor.wrapping_neg() });
            }
            Op::Binary(Binary::Mul, x, y) if let Some(product) = times(y) => {
                self.add_term(x, product)
            }
            Op::Binary(Binary::Mul, x, y) => self.add_term(y, times(x)?),
            _ => return None,
        }
        Some(())
    }

    pub fn add_term(&mut self, id: ValueId, factor: i32) {
        let sum = self.terms.remove(&id).unwrap_or(0).wrapping_add(factor);
        if sum != 0 {
            self.terms.insert(id, sum);
        }
    }

    /// `self + factor * other`.
    pub fn plus(mut self, factor: i32, other: &Self) -> Self {
        other.terms.iter().for_each(|(&id, own)| self.add_term(id, own.wrapping_mul(factor)));
        self.constant = self.constant.wrapping_add(other.constant.wrapping_mul(factor));
        self
    }

    /// The terms that are an `index` along a dimension of a tile.
    pub fn positions<'a>(
        &'a self,
        kernel: &'a Kernel,
    ) -> impl Iterator<Item = (ValueId, DimId, i32)> + 'a {
        self.terms.iter().filter_map(|(&id, &factor)| match kernel[id].op {
            Op::Index(dim) | Op::Placed(Placed::Offset(dim)) if kernel[dim].role.is_tiled() => {
                Some((id, dim, factor))
            }
            _ => None,
        })
    }

    /// The values that the sum can take, unless it might wrap.
    pub fn range(&self, kernel: &Kernel) -> Option<RangeInclusive<i64>> {
        let (mut low, mut high) = (i128::from(self.constant), i128::from(self.constant));
        for (&id, &factor) in &self.terms {
            let range = range_of_term(kernel, id);
            let ends =
                [range.start(), range.end()].map(|&end| i128::from(end) * i128::from(factor));
            (low, high) = (low + ends[0].min(ends[1]), high + ends[0].max(ends[1]));
        }
        Some(i64::from(i32::try_from(low).ok()?)..=i64::from(i32::try_from(high).ok()?))
    }
}

fn range_of_term(kernel: &Kernel, id: ValueId) -> RangeInclusive<i64> {
    match kernel[id].op {
        Op::Index(_) | Op::Extent(_) | Op::TileStart(_) | Op::TileEnd(_) => 0..=LAST_POSITION,
        Op::Placed(Placed::Offset(_)) => 0..=4096,
        Op::Binary(how, x, y) if let Some(by @ 1..) = kernel.constant(y).map(|n| n as i64) => {
            match how {
                Binary::And => 0..=by,
                Binary::Div | Binary::Rem | Binary::Shr if is_non_negative(kernel, x) => {
                    0..=if how == Binary::Rem { by - 1 } else { *ANY.end() }
                }
                _ => ANY,
            }
        }
        _ => ANY,
    }
}

pub(crate) fn is_non_negative(kernel: &Kernel, id: ValueId) -> bool {
    kernel[id].element == Element::I32
        && Affine::of(kernel, id).range(kernel).is_some_and(|range| *range.start() >= 0)
}

/// What is asked of a division of a value that is not negative, however it is spelt.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Division {
    Quotient(ValueId, u32),
    Remainder(ValueId, u32),
}

impl Division {
    pub fn of(kernel: &Kernel, id: ValueId) -> Option<Self> {
        let Op::Binary(how, x, y) = kernel[id].op else { return None };
        let by = kernel.constant(y).filter(|&by| by >= 1.0)? as u32;
        let division = match how {
            Binary::Div => Self::Quotient(x, by),
            Binary::Shr if by < 31 => Self::Quotient(x, 1 << by),
            Binary::Rem => Self::Remainder(x, by),
            Binary::And if by < 1 << 30 && (by + 1).is_power_of_two() => Self::Remainder(x, by + 1),
            _ => return None,
        };
        is_non_negative(kernel, x).then_some(division)
    }
}
