//! Folds constants and identities, shares equal values, computes each in the outermost body that
//! can, and drops the dead. Every other pass is followed by this one.

use super::integers;
use crate::ir::rebuild::{Builder, rebuild};
use crate::ir::{Binary, Compare, Element, Kernel, Op, Placed, Unary, Value, ValueId};

pub(crate) fn simplify(kernel: &Kernel) -> Kernel {
    // Folding leaves the operands that it looked through behind.
    crate::ir::rebuild::without_dead_code(&rebuild(kernel, fold))
}

fn fold(builder: &mut Builder, mut value: Value) -> ValueId {
    let kernel = &builder.kernel;
    let unrepeated = |id: ValueId| if let Op::Broadcast(x) = kernel[id].op { x } else { id };
    match &mut value.op {
        Op::Full(x, _) | Op::Broadcast(x) => {
            let x = unrepeated(*x);
            if kernel[x].dims == value.dims {
                return x;
            }
            return builder.share(Value { op: Op::Broadcast(x), ..value });
        }
        Op::Scaled(_, scale) => *scale = unrepeated(*scale),
        op if op.is_elementwise() => {
            op.operands_mut().into_iter().for_each(|x| *x = unrepeated(*x))
        }
        _ => return builder.share(value),
    }
    let mut folder = Folder { builder, like: &value };
    let result = folder.op(value.op.clone(), value.element);
    fold(builder, Value { op: Op::Broadcast(result), ..value })
}

/// Builds the simplest form of the operations that stand for one value.
pub(super) struct Folder<'a> {
    pub builder: &'a mut Builder,
    like: &'a Value,
}

impl Folder<'_> {
    pub fn kernel(&self) -> &Kernel {
        &self.builder.kernel
    }

    /// The operation as it is.
    pub fn plain(&mut self, op: Op, element: Element) -> ValueId {
        let dims = self.kernel().dims_of(&op);
        self.builder.share(Value { op, element, dims, ..*self.like })
    }

    pub fn number(&mut self, number: f64, element: Element) -> ValueId {
        self.plain(Op::Constant(element.round(number).to_bits()), element)
    }

    pub fn op(&mut self, op: Op, element: Element) -> ValueId {
        let simpler = integers::fold(self, &op, element).or_else(|| match op {
            Op::Constant(bits) => Some(self.number(f64::from_bits(bits), element)),
            Op::Unary(how, x) => self.unary(how, x),
            Op::Binary(how, x, y) => self.binary(how, x, y),
            Op::Compare(how, x, y) => self.compare(how, x, y),
            Op::Select(condition, yes, no) => self.select(condition, yes, no),
            Op::Cast(x) => self.cast(x, element),
            Op::Placed(Placed::Mask(_, x)) => self.kernel().constant(x).map(|_| x),
            _ => None,
        });
        simpler.unwrap_or_else(|| self.plain(op, element))
    }

    fn of_two(&mut self, how: Binary, x: ValueId, y: ValueId) -> ValueId {
        self.op(Op::Binary(how, x, y), self.kernel()[x].element)
    }

    fn not(&mut self, condition: ValueId) -> ValueId {
        self.op(Op::Unary(Unary::Not, condition), Element::Bool)
    }

    fn unary(&mut self, how: Unary, x: ValueId) -> Option<ValueId> {
        let (kernel, element) = (self.kernel(), self.kernel()[x].element);
        let is_float = element.format().is_some();
        Some(match (how, &kernel[x].op) {
            (Unary::Neg | Unary::Not, &Op::Unary(inner, x)) if inner == how => x,
            (Unary::Neg, _) if is_float && let Some(number) = kernel.constant(x) => {
                self.number(-number, element)
            }
            (Unary::Not, _)
                if element == Element::Bool
                    && let Some(truth) = kernel.constant(x) =>
            {
                self.number(1.0 - truth, element)
            }
            // Floats have no opposite comparison, because of NaN.
            (Unary::Not, &Op::Compare(how, x, y)) if kernel[x].element.is_integer() => {
                self.op(Op::Compare(how.opposite(), x, y), element)
            }
            // Only the sign of a zero tells the two differences apart, and these functions ignore it.
            (Unary::Exp | Unary::Exp2 | Unary::Abs, &Op::Unary(Unary::Neg, inner)) if is_float => {
                let Op::Binary(Binary::Sub, x, y) = kernel[inner].op else { return None };
                let difference = self.of_two(Binary::Sub, y, x);
                self.plain(Op::Unary(how, difference), element)
            }
            _ => return None,
        })
    }

    fn binary(&mut self, how: Binary, x: ValueId, y: ValueId) -> Option<ValueId> {
        let (kernel, element) = (self.kernel(), self.kernel()[x].element);
        let [left, right] = [x, y].map(|id| kernel.constant(id));
        // The larger tile goes first, and a constant last.
        let rank = |id: ValueId| (kernel[id].dims.len(), kernel.constant(id).is_none());
        let is_swapped = rank(x) < rank(y) || rank(x) == rank(y) && how != Binary::Add && x > y;
        if how.commutes() && is_swapped {
            return Some(self.of_two(how, y, x));
        }
        if element == Element::Bool {
            return match (how, right) {
                (Binary::And | Binary::Or, _) if x == y => Some(x),
                (Binary::And | Binary::Or, Some(truth)) => {
                    Some(if (truth != 0.0) == (how == Binary::And) { x } else { y })
                }
                _ => None,
            };
        }
        element.format()?;
        // A result in f64 rounds rightly to any of these types.
        let folded = left.zip(right).and_then(|(x, y)| match how {
            Binary::Add => Some(x + y),
            Binary::Sub => Some(x - y),
            Binary::Mul => Some(x * y),
            Binary::Div => Some(x / y),
            _ => None,
        });
        Some(match (how, right, &kernel[y].op) {
            _ if let Some(number) = folded => self.number(number, element),
            (Binary::Mul | Binary::Div, Some(1.0), _) => x,
            (Binary::Add | Binary::Sub, Some(0.0), _) => x,
            (Binary::Mul | Binary::Div, Some(-1.0), _) => {
                self.op(Op::Unary(Unary::Neg, x), element)
            }
            (Binary::Div, Some(by), _) if has_exact_reciprocal(by, element) => {
                let reciprocal = self.number(by.recip(), element);
                self.of_two(Binary::Mul, x, reciprocal)
            }
            (Binary::Min | Binary::Max, ..) if x == y => x,
            (Binary::Add, _, &Op::Unary(Unary::Neg, y)) => self.of_two(Binary::Sub, x, y),
            (Binary::Sub, _, &Op::Unary(Unary::Neg, y)) => self.of_two(Binary::Add, x, y),
            (Binary::Add, ..) if let Op::Unary(Unary::Neg, x) = kernel[x].op => {
                self.of_two(Binary::Sub, y, x)
            }
            (Binary::Add | Binary::Mul, ..) => {
                return self.masked(how, x, y).or_else(|| self.masked(how, y, x));
            }
            (Binary::Sub, ..) => return self.masked(how, x, y),
            _ => return None,
        })
    }

    /// A mask that is added or multiplied in becomes a selection, which is how later passes know one.
    fn masked(&mut self, how: Binary, x: ValueId, mask: ValueId) -> Option<ValueId> {
        let Op::Select(condition, yes, no) = self.kernel()[mask].op else { return None };
        let neutral = if how == Binary::Mul { 1.0 } else { 0.0 };
        let numbers = [self.kernel().constant(yes)?, self.kernel().constant(no)?];
        let is_mask = numbers.contains(&neutral) && !self.kernel()[condition].dims.is_empty();
        let [yes, no] = is_mask.then(|| [yes, no].map(|arm| self.of_two(how, x, arm)))?;
        Some(self.op(Op::Select(condition, yes, no), self.kernel()[x].element))
    }

    fn compare(&mut self, how: Compare, x: ValueId, y: ValueId) -> Option<ValueId> {
        if let (Some(x), Some(y)) = (self.kernel().constant(x), self.kernel().constant(y)) {
            return Some(self.number(f64::from(how.holds(x, y)), Element::Bool));
        }
        let turned = match how {
            Compare::Eq | Compare::Ne => self.kernel().constant(x).is_some(),
            _ => matches!(how, Compare::Gt | Compare::Ge),
        };
        turned.then(|| self.op(Op::Compare(how.mirrored(), y, x), Element::Bool))
    }

    fn select(&mut self, condition: ValueId, yes: ValueId, no: ValueId) -> Option<ValueId> {
        let (kernel, element) = (self.kernel(), self.kernel()[yes].element);
        if let Some(truth) = kernel.constant(condition) {
            return Some(if truth != 0.0 { yes } else { no });
        }
        let select = match (&kernel[condition].op, &kernel[yes].op, &kernel[no].op) {
            _ if yes == no => return Some(yes),
            (&Op::Unary(Unary::Not, condition), ..) => Op::Select(condition, no, yes),
            (&Op::Placed(Placed::Mask(..)), ..) => return None,
            // Two selections between the same two values are one.
            (_, &Op::Select(inner, x, y), _) if x == no || y == no => {
                let (inner, other) = if y == no { (inner, x) } else { (self.not(inner), y) };
                Op::Select(self.of_two(Binary::And, condition, inner), other, no)
            }
            (_, _, &Op::Select(inner, x, y)) if x == yes || y == yes => {
                let (inner, other) = if x == yes { (inner, y) } else { (self.not(inner), x) };
                Op::Select(self.of_two(Binary::Or, condition, inner), yes, other)
            }
            _ => return None,
        };
        Some(self.op(select, element))
    }

    fn cast(&mut self, x: ValueId, to: Element) -> Option<ValueId> {
        let (kernel, from) = (self.kernel(), self.kernel()[x].element);
        let is_exact = |wide: Element| {
            matches!(
                (to, wide),
                (Element::F16 | Element::Bf16, Element::F32) | (Element::F32, Element::F64)
            )
        };
        Some(match kernel[x].op {
            _ if from == to => x,
            _ if to != Element::I64
                && let Some(number) = kernel.constant(x) =>
            {
                self.number(number, to)
            }
            Op::Cast(narrow) if kernel[narrow].element == to && is_exact(from) => narrow,
            _ if from == Element::Bool => {
                let [one, zero] = [1.0, 0.0].map(|number| self.number(number, to));
                self.op(Op::Select(x, one, zero), to)
            }
            _ => return None,
        })
    }
}

fn has_exact_reciprocal(number: f64, element: Element) -> bool {
    let is_power_of_two = number.is_normal() && number.to_bits() << 12 == 0;
    is_power_of_two && number.recip().is_normal() && element.round(number.recip()) == number.recip()
}

#[cfg(test)]
mod tests {
    use crate::testing::{body_of, elementwise};

    fn simplified(expression: &str) -> String {
        body_of(&super::simplify(&elementwise(expression)))
    }

    #[test]
    fn identities_leave_no_trace() {
        for spelling in [
            "x * 1.0",
            "-(-x)",
            "x / 1.0 - 0.0",
            "select(1 < 2, x, y)",
            "x.max(x)",
            "x * full::<f32, (M, N)>(0.5 + 0.5)",
        ] {
            assert_eq!(simplified(spelling), simplified("x"), "{spelling}");
        }
    }

    #[test]
    fn spellings_meet() {
        for [first, second] in [
            ["x + -y", "x - y"],
            ["s * x", "x * s"],
            ["select(0.0 == x, x, y)", "select(x == 0.0, x, y)"],
            ["x / 4.0", "x * 0.25"],
            ["select(!(x < y), x, y)", "select(y > x, y, x)"],
            ["(-(x - y)).exp()", "(y - x).exp()"],
            ["x * (x < y).cast::<f32>()", "select(x < y, x, x * 0.0)"],
        ] {
            assert_eq!(simplified(first), simplified(second), "{first}");
        }
    }

    #[test]
    fn what_nan_or_rounding_tells_apart_stays_apart() {
        for [first, second] in [
            ["x * 0.0", "0.0"],
            ["x / 3.0", "x * (1.0 / 3.0)"],
            ["select(!(x < y), x, y)", "select(y <= x, x, y)"],
        ] {
            assert_ne!(simplified(first), simplified(second), "{first}");
        }
    }

    #[test]
    fn equal_values_are_computed_once() {
        assert_eq!(simplified("(x * y).exp() + (y * x).exp()").matches("exp").count(), 1);
    }
}
