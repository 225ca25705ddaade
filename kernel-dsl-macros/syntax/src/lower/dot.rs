//! `dot`, and the types that it can multiply.

use super::Builder;
use super::term::{Operand, Placed, Term};
use crate::place::{Place, fail};
use kernel_dsl_compiler::ir::{DimId, Element, Op, ValueId};
use syn::Result;

fn is_half(element: Element) -> bool {
    matches!(element, Element::F16 | Element::Bf16)
}

/// Whether both `f16` and `bf16` hold each of its values.
fn is_narrow(element: Element) -> bool {
    element.bits() <= 8 && element != Element::E8M0
}

/// Why no matrix instruction can take the pair, if none can.
fn objection([x, y]: [Element; 2]) -> Option<(usize, String)> {
    let is_operand =
        |element: Element| is_narrow(element) || element.bits() > 8 && element.format().is_some();
    if let Some(side) = [x, y].iter().position(|&element| !is_operand(element)) {
        let element = [x, y][side];
        let advice =
            if element == Element::E8M0 { "pass it to `scaled`" } else { "add `.cast::<f32>()`" };
        return Some((
            side,
            format!("`dot` takes floats and narrow integers, not `{element}`; {advice}"),
        ));
    }
    let (wider, narrower) = if x.bits() > y.bits() { (0, y) } else { (1, x) };
    let found = [x, y][wider];
    let wanted = match (is_narrow(narrower), is_narrow(found)) {
        _ if x == y && x != Element::U8 => return None,
        (true, true) if !x.is_integer() && !y.is_integer() => return None,
        (true, false) if is_half(found) => return None,
        // The matrix unit is faster on the narrower type, but 8 bits would lose too much.
        (true, _) => Element::Bf16,
        (false, _) => narrower,
    };
    Some((
        wider,
        format!(
            "`dot` cannot multiply `{x}` by `{y}`; types never convert silently, so add `.cast::<{wanted}>()`"
        ),
    ))
}

impl Builder<'_, '_> {
    pub(super) fn scaled(&mut self, x: Operand, scale: Operand, place: Place) -> Result<Term> {
        let (element, factor) = (self.common_element(&[x]), self.common_element(&[scale]));
        if factor.format().is_none() || factor == Element::F64 {
            return fail(
                scale.place,
                format!("a scale is an `e8m0`, or a float of up to 32 bits, not `{factor}`"),
            );
        }
        if element == Element::F64 {
            return fail(
                x.place,
                "a scaled dot yields `f32`, so it takes no `f64`; multiply instead",
            );
        }
        let op = Op::Scaled(self.settled(x)?, self.settled(scale)?);
        Ok(Term::Scaled(self.derive(op, element, place)))
    }

    pub(super) fn dot(&mut self, dim: DimId, sides: [&Placed; 2], place: Place) -> Result<ValueId> {
        let mut value = |side: &Placed| match self.dereferenced(side.term.clone()) {
            Term::Scaled(value) => Ok(value),
            _ => self.settled(self.as_operand(side)?),
        };
        let operands = [value(sides[0])?, value(sides[1])?];
        let elements = operands.map(|operand| self.kernel[operand].element);
        if let Some((side, message)) = objection(elements) {
            return fail(sides[side].place, message);
        }
        let is_scaled = operands.map(|operand| matches!(self.kernel[operand].op, Op::Scaled(..)));
        let widened = match elements {
            [Element::I4 | Element::U4, Element::I4 | Element::U4] => Some(Element::I8),
            _ => elements.into_iter().find(|&element| is_half(element)),
        };
        let [x, y] = [0, 1].map(|side| match widened {
            // Widening a scaled operand is up to the compiler, which may fold the scale into it.
            Some(wide) if wide != elements[side] && !is_scaled[side] => {
                self.derive(Op::Cast(operands[side]), wide, sides[side].place)
            }
            _ => operands[side],
        });
        let sum =
            if is_scaled.contains(&true) { Element::F32 } else { self.kernel[x].element.widened() };
        Ok(self.derive(Op::Dot(dim, x, y), sum, place))
    }
}
