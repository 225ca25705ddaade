//! Integers, and the conversions between types.
//!
//! No `f64` holds every `i64`, so the `value` of one is its bits, and its radius is 0 or infinite.

use super::bounded::Bounded;
use crate::ir::{Binary, Element, Unary};
use crate::number::{dtype, encode};

/// The low bits of `number`, as `element` reads them.
fn wrapped(number: i64, element: Element) -> i64 {
    let unused = 64 - element.bits();
    if element.is_unsigned() {
        ((number as u64) << unused >> unused) as i64
    } else {
        number << unused >> unused
    }
}

impl Bounded {
    pub fn from_integer(number: i64, element: Element) -> Self {
        match element {
            Element::I64 => Self::exact(f64::from_bits(number as u64)),
            _ => Self::exact(wrapped(number, element) as f64),
        }
    }

    pub fn from_bits(bits: u64, element: Element) -> Self {
        match element.is_integer() {
            true => Self::from_integer(bits as i64, element),
            false => Self::exact(dtype(element).decode(&bits.to_le_bytes())),
        }
    }

    pub fn integer(self, element: Element) -> i64 {
        if element == Element::I64 { self.value.to_bits() as i64 } else { self.value as i64 }
    }

    /// The same with a `value` that is a number, whatever the type.
    pub fn numeric(self, element: Element) -> Self {
        if element == Element::I64 {
            Self { value: self.integer(element) as f64, ..self }
        } else {
            self
        }
    }

    /// The same if it was computed from exact operands, and otherwise unbounded.
    pub fn given(self, operands: &[Self]) -> Self {
        if operands.iter().all(|operand| operand.radius == 0.0) { self } else { self.unbounded() }
    }

    /// `cast`.
    pub fn converted(self, from: Element, to: Element) -> Self {
        match (from, to) {
            _ if from == Element::I64 && to == from => self,
            (_, Element::I64) => {
                Self::from_integer(to.round(self.value) as i64, to).given(&[self.cast(to)])
            }
            // Going through `f64` would round twice.
            (Element::I64, Element::F32) => {
                Self { value: (self.integer(from) as f32).into(), ..self }
            }
            // It rounds the magnitude, which is least at 0 and not at an end of the interval.
            (_, Element::E8M0) => {
                let number = self.numeric(from);
                Self { value: number.value.abs(), ..number }
                    .map(|x| to.round(if x < 0.0 { 0.0 } else { x }))
            }
            _ => self.numeric(from).cast(to),
        }
    }

    /// `to_bits` and `from_bits`.
    pub fn reinterpreted(self, from: Element, to: Element) -> Self {
        if from == to {
            return self;
        }
        let bits =
            if from == Element::I64 { self.value.to_bits() } else { encode(from, self.value) };
        // Which NaN it is was not kept, and `encode` saturates an 8-bit infinity.
        let is_lost = match from {
            Element::I64 | Element::E8M0 => false,
            Element::F8E5M2 => !self.value.is_finite(),
            _ => self.value.is_nan(),
        };
        let result = Self::from_bits(bits, to).given(&[self]);
        if is_lost { result.unbounded() } else { result }
    }

    /// A function of one integer, unless the general rule gives a better bound.
    pub fn integer_unary(self, op: Unary, element: Element) -> Option<Self> {
        let x = self.integer(element);
        let result = match op {
            Unary::Not => !x,
            _ if self.radius > 0.0 && element != Element::I64 => return None,
            Unary::Neg => x.wrapping_neg(),
            Unary::Abs => x.wrapping_abs(),
            _ => x.max(0),
        };
        Some(Self::from_integer(result, element).given(&[self]))
    }

    /// A function of two integers, unless the general rule gives a better bound.
    pub fn integer_binary(self, op: Binary, other: Self, element: Element) -> Option<Self> {
        let (x, y) = (self.integer(element), other.integer(element));
        let shift = y.rem_euclid(element.bits().into());
        let is_bounded = self.radius + other.radius > 0.0 && element != Element::I64;
        let result = match op {
            Binary::Add | Binary::Sub | Binary::Mul | Binary::Min | Binary::Max if is_bounded => {
                return None;
            }
            Binary::Add => x.wrapping_add(y),
            Binary::Sub => x.wrapping_sub(y),
            Binary::Mul => x.wrapping_mul(y),
            Binary::Div | Binary::Rem if y == 0 => 0,
            Binary::Div => x.wrapping_div(y),
            Binary::Rem => x.wrapping_rem(y),
            Binary::Min => x.min(y),
            Binary::Max => x.max(y),
            Binary::And => x & y,
            Binary::Or => x | y,
            Binary::Xor => x ^ y,
            Binary::Shl => x << shift,
            Binary::Shr => x >> shift,
        };
        Some(Self::from_integer(result, element).given(&[self, other]))
    }
}
