//! Literals, and constants such as `f32::MIN`.

use crate::names::{self, text};
use crate::place::{Place, fail};
use kernel_dsl_compiler::ir::{Binary, Element};
use std::f64::consts;
use syn::{Lit, Result};

/// A number with no type yet.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Literal {
    pub number: f64,
    /// Whether it was written without a point.
    pub integer: bool,
}

impl Literal {
    /// The number, and the type that its suffix gives it.
    pub fn parse(lit: &Lit) -> Result<(Self, Option<Element>)> {
        let (number, integer) = match lit {
            Lit::Int(int) => (int.base10_parse()?, true),
            Lit::Float(float) => (float.base10_parse()?, false),
            _ => return fail(lit, "a kernel's literals are numbers, `true` and `false`"),
        };
        if lit.suffix().is_empty() {
            return Ok((Self { number, integer }, None));
        }
        let Some(element) = Element::from_name(lit.suffix()) else {
            return fail(lit, format!("`{}` is not an element type", lit.suffix()));
        };
        Ok((Self { number, integer: integer && element.is_integer() }, Some(element)))
    }

    /// Arithmetic on literals yields a literal, so that `x * (1.0 / 3.0)` suits any float `x`.
    pub fn fold(self, op: Binary, other: Self) -> Option<Self> {
        let (x, y) = (self.number, other.number);
        let number = match op {
            Binary::Add => x + y,
            Binary::Sub => x - y,
            Binary::Mul => x * y,
            Binary::Div if !self.integer => x / y,
            _ => return None,
        };
        let exact = !self.integer || number.abs() <= f64::from(u32::MAX);
        (self.integer == other.integer && number.is_finite() && exact)
            .then_some(Self { number, ..self })
    }

    pub fn check_fits(self, element: Element, place: Place) -> Result<()> {
        let Self { number, integer } = self;
        let found = match (element, integer) {
            (Element::Bool, _) => "a number".into(),
            (_, true) if !element.is_integer() => format!("an integer; write `{number}.0`"),
            (_, false) if element.is_integer() => "a float literal".into(),
            _ if (lowest(element)..=element.largest()).contains(&nearest(number, element)) => {
                return Ok(());
            }
            _ => {
                let highest = element.largest();
                return fail(
                    place,
                    format!("this does not fit in `{element}`, whose largest value is {highest:?}"),
                );
            }
        };
        fail(place, format!("expected `{element}`, found {found}"))
    }
}

/// `3.4028235e38` is above `f32::MAX` until it is rounded.
fn nearest(number: f64, element: Element) -> f64 {
    if element == Element::F32 { f64::from(number as f32) } else { number }
}

fn lowest(element: Element) -> f64 {
    -element.largest() - if element.is_integer() { 1.0 } else { 0.0 }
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

/// The value of a path such as `f32::NEG_INFINITY` or `std::f32::consts::LOG2_E`.
pub(super) fn named(path: &syn::Path) -> Result<(f64, Element)> {
    let mut segments = path.segments.iter().rev().map(|segment| &segment.ident);
    let name = segments.next();
    let element =
        segments.find(|&name| name != "consts").and_then(|n| Element::from_name(&text(n)));
    let Some((name, element)) = name.zip(element.filter(|&element| element != Element::Bool))
    else {
        return fail(path, "a kernel sees only its own names, and constants such as `f32::MIN`");
    };
    let mut known = vec![("MIN", lowest(element)), ("MAX", element.largest())];
    if !element.is_integer() {
        known.extend([("NAN", f64::NAN), ("ZERO", 0.0), ("ONE", 1.0)]);
    }
    if !element.is_integer() && !element.is_fp8() {
        known.extend([("INFINITY", f64::INFINITY), ("NEG_INFINITY", f64::NEG_INFINITY)]);
        known.extend(MATHEMATICAL);
    }
    if let Some(format) = element.format() {
        known.extend([("EPSILON", format.epsilon()), ("MIN_POSITIVE", format.min_positive())]);
    }
    let (names, numbers): (Vec<&str>, Vec<f64>) = known.into_iter().unzip();
    Ok((numbers[names::position("constant", name, &names)?], element))
}
