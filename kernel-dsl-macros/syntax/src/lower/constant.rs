//! Numbers that are known at compile time, and arithmetic on them.

use crate::names;
use crate::place::{Place, fail};
use kernel_dsl_compiler::ir::{Binary, Compare, Element};
use proc_macro2::Ident;
use std::cmp::Ordering;
use std::f64::consts;
use std::ops::RangeInclusive;
use syn::{Lit, Result};

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Constant {
    pub number: Number,
    /// None for a literal, which takes its type from where it is used.
    pub element: Option<Element>,
}

#[derive(Clone, Copy)]
pub(super) enum Number {
    Bool(bool),
    Integer(i128),
    Float(f64),
}

/// The same bits, which tells -0 from 0.
impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        match (*self, *other) {
            (Self::Bool(x), Self::Bool(y)) => x == y,
            (Self::Integer(x), Self::Integer(y)) => x == y,
            (Self::Float(x), Self::Float(y)) => x.to_bits() == y.to_bits(),
            _ => false,
        }
    }
}

impl Constant {
    pub fn truth(truth: bool) -> Self {
        Self { number: Number::Bool(truth), element: Some(Element::Bool) }
    }

    pub fn literal(number: Number) -> Self {
        Self { number, element: None }
    }

    pub fn zero(element: Element) -> Self {
        let number = match element {
            Element::Bool => Number::Bool(false),
            _ if element.is_integer() => Number::Integer(0),
            _ => Number::Float(0.0),
        };
        Self { number, element: Some(element) }
    }

    /// A literal, which `negated` tells from one under a minus sign: `-128_i8` fits.
    pub fn parse(lit: &Lit, negated: bool, place: Place) -> Result<Self> {
        let element = Element::from_name(lit.suffix());
        let (sign, is_float) =
            (if negated { -1 } else { 1 }, element.is_some_and(|e| !e.is_integer()));
        let number = match lit {
            Lit::Bool(truth) if !negated => return Ok(Self::truth(truth.value)),
            Lit::Int(int) if is_float => {
                Number::Float(int.base10_parse::<f64>()? * f64::from(sign))
            }
            Lit::Int(int) => Number::Integer(int.base10_parse::<i128>()? * i128::from(sign)),
            Lit::Float(float) => Number::Float(float.base10_parse::<f64>()? * f64::from(sign)),
            _ => return fail(lit, "a kernel's literals are numbers, `true` and `false`"),
        };
        match element {
            Some(element) => Self::literal(number).typed(element, place),
            None if ["", "usize"].contains(&lit.suffix()) => Ok(Self::literal(number)),
            None => fail(lit, format!("`{}` is not an element type", lit.suffix())),
        }
    }

    pub fn integer(self) -> Option<i128> {
        match self.number {
            Number::Integer(number) => Some(number),
            Number::Bool(_) | Number::Float(_) => None,
        }
    }

    /// Its type, or the one that it takes where nothing asks for another.
    pub fn default_element(self) -> Element {
        self.element.unwrap_or(if self.integer().is_some() { Element::I32 } else { Element::F32 })
    }

    /// A literal as a constant of the given type.
    pub fn typed(self, element: Element, place: Place) -> Result<Self> {
        let is_float = element.format().is_some();
        let (number, fits) = match self.number {
            Number::Integer(x) if element.is_integer() => {
                (self.number, integer_range(element).contains(&x))
            }
            Number::Float(x) if is_float => {
                // `3.4028235e38` is above `f32::MAX` until it is rounded.
                let nearest = if element == Element::F32 { element.round(x) } else { x };
                (Number::Float(element.round(x)), nearest.abs() <= element.largest())
            }
            number => {
                let found = match number {
                    Number::Integer(x) if is_float => format!("an integer; write `{x}.0`"),
                    Number::Float(_) if element.is_integer() => "a float literal".into(),
                    _ => "a number".into(),
                };
                return fail(place, format!("expected `{element}`, found {found}"));
            }
        };
        if !fits {
            let limit = match integer_range(element) {
                _ if is_float => format!("largest value is {:?}", element.largest()),
                range => format!("values are {} to {}", range.start(), range.end()),
            };
            return fail(place, format!("this does not fit in `{element}`, whose {limit}"));
        }
        Ok(Self { number, element: Some(element) })
    }

    /// The result that the GPU would give. The two have one type, or are both literals, and then so
    /// is the result: `x * (1.0 / 3.0)` suits any float `x`.
    pub fn fold(self, op: Binary, other: Self) -> Option<Self> {
        use Binary::*;
        let number = match (self.number, other.number) {
            (Number::Bool(x), Number::Bool(y)) => Number::Bool(match op {
                And => x & y,
                Or => x | y,
                Xor => x ^ y,
                _ => return None,
            }),
            (Number::Integer(x), Number::Integer(y)) => {
                let bits = self.element.map_or(64, |element| element.bits());
                let shift = self.element.map_or(y, |_| y.rem_euclid(bits.into()));
                let shift = u32::try_from(shift).ok().filter(|&shift| shift < bits);
                let exact = match op {
                    Add => x.checked_add(y)?,
                    Sub => x.checked_sub(y)?,
                    Mul => x.checked_mul(y)?,
                    Div => x.checked_div(y).unwrap_or(0),
                    Rem => x.checked_rem(y).unwrap_or(0),
                    Min => x.min(y),
                    Max => x.max(y),
                    And => x & y,
                    Or => x | y,
                    Xor => x ^ y,
                    Shl => x.checked_mul(1 << shift?)?,
                    Shr => x >> shift?,
                };
                Number::Integer(self.element.map_or(exact, |element| wrapped(exact, element)))
            }
            (Number::Float(x), Number::Float(y)) => {
                let exact = match op {
                    Add => x + y,
                    Sub => x - y,
                    Mul => x * y,
                    Div => x / y,
                    Min => x.min(y),
                    Max => x.max(y),
                    _ => return None,
                };
                match self.element {
                    Some(element) => Number::Float(element.round(element.widened().round(exact))),
                    None if exact.is_finite() => Number::Float(exact),
                    None => return None,
                }
            }
            _ => return None,
        };
        Some(Self { number, ..self })
    }

    pub fn negated(self) -> Option<Self> {
        match self.number {
            Number::Float(x) => Some(Self { number: Number::Float(-x), ..self }),
            _ => Self { number: Number::Integer(0), ..self }.fold(Binary::Sub, self),
        }
    }

    /// `!`.
    pub fn inverted(self) -> Option<Self> {
        match self.number {
            Number::Bool(truth) => Some(Self::truth(!truth)),
            Number::Integer(x) => Some(Self {
                number: Number::Integer(self.element.map_or(!x, |e| wrapped(!x, e))),
                ..self
            }),
            Number::Float(_) => None,
        }
    }

    pub fn compare(self, op: Compare, other: Self) -> Option<Self> {
        let order = match (self.number, other.number) {
            (Number::Bool(x), Number::Bool(y)) => x.partial_cmp(&y),
            (Number::Integer(x), Number::Integer(y)) => x.partial_cmp(&y),
            (Number::Float(x), Number::Float(y)) => x.partial_cmp(&y),
            _ => return None,
        };
        Some(Self::truth(match op {
            Compare::Eq => order.is_some_and(Ordering::is_eq),
            Compare::Ne => !order.is_some_and(Ordering::is_eq),
            Compare::Lt => order.is_some_and(Ordering::is_lt),
            Compare::Le => order.is_some_and(Ordering::is_le),
            Compare::Gt => order.is_some_and(Ordering::is_gt),
            Compare::Ge => order.is_some_and(Ordering::is_ge),
        }))
    }

    /// Rust's `as`, to an element type or else to `usize`.
    pub fn converted(self, element: Option<Element>) -> Self {
        let float = element.filter(|element| element.format().is_some());
        let range = element.map_or(0..=u64::MAX.into(), integer_range);
        let number = match (self.number, float) {
            (Number::Bool(truth), _) => {
                return Self::literal(Number::Integer(truth.into())).converted(element);
            }
            (Number::Integer(x), Some(float)) => Number::Float(float.round(x as f64)),
            (Number::Float(x), Some(float)) => Number::Float(float.round(x)),
            (Number::Integer(x), None) => {
                Number::Integer(element.map_or(x, |element| wrapped(x, element)))
            }
            (Number::Float(x), None) => {
                Number::Integer((x as i128).clamp(*range.start(), *range.end()))
            }
        };
        Self { number, element }
    }
}

fn integer_range(element: Element) -> RangeInclusive<i128> {
    let count = 1 << element.bits();
    if element.is_unsigned() { 0..=count - 1 } else { -count / 2..=count / 2 - 1 }
}

fn wrapped(number: i128, element: Element) -> i128 {
    let (lowest, highest) = integer_range(element).into_inner();
    number.wrapping_sub(lowest).rem_euclid(highest - lowest + 1) + lowest
}

const MATHEMATICAL: [(&str, f64); 12] = [
    ("E", consts::E),
    ("PI", consts::PI),
    ("TAU", consts::TAU),
    ("LN_2", consts::LN_2),
    ("LN_10", consts::LN_10),
    ("LOG2_E", consts::LOG2_E),
    ("LOG10_E", consts::LOG10_E),
    ("SQRT_2", consts::SQRT_2),
    ("FRAC_1_SQRT_2", consts::FRAC_1_SQRT_2),
    ("FRAC_1_PI", consts::FRAC_1_PI),
    ("FRAC_2_PI", consts::FRAC_2_PI),
    ("FRAC_2_SQRT_PI", consts::FRAC_2_SQRT_PI),
];

/// The value of a name such as `f32::NEG_INFINITY` or `std::f32::consts::LOG2_E`.
pub(super) fn named(element: Element, name: &Ident) -> Result<Constant> {
    if element.is_integer() {
        let range = integer_range(element);
        let numbers = [*range.start(), *range.end(), 0, 1];
        let number = numbers[names::position("constant", name, &["MIN", "MAX", "ZERO", "ONE"])?];
        return Ok(Constant { number: Number::Integer(number), element: Some(element) });
    }
    // `e8m0` has no sign and no zero, and `round` makes its least value of 0.
    let lowest = if element == Element::E8M0 { 0.0 } else { -element.largest() };
    let mut known = vec![("MIN", lowest), ("MAX", element.largest()), ("ONE", 1.0)];
    known.extend((element != Element::E8M0).then_some(("ZERO", 0.0)));
    known.extend((element != Element::F4E2M1).then_some(("NAN", f64::NAN)));
    if element.bits() > 8 {
        known.extend([("INFINITY", f64::INFINITY), ("NEG_INFINITY", f64::NEG_INFINITY)]);
        known.extend(MATHEMATICAL);
    }
    if let Some(format) = element.format() {
        known.extend([("EPSILON", format.epsilon()), ("MIN_POSITIVE", format.min_positive())]);
    }
    let (names, numbers): (Vec<&str>, Vec<f64>) = known.into_iter().unzip();
    let number = element.round(numbers[names::position("constant", name, &names)?]);
    Ok(Constant { number: Number::Float(number), element: Some(element) })
}
