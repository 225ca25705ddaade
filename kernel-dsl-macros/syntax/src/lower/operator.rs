//! Operators, and the other functions that work element by element.

use super::Builder;
use super::constant::{Constant, Number};
use super::term::{Operand, Term};
use crate::names::{self, bare};
use crate::place::{Place, fail};
use kernel_dsl_compiler::ir::{Binary, Compare, Element, Op, Unary};
use syn::{BinOp, Expr, Result, UnOp};

/// What an infix operator, or its assigning form, does.
enum Infix {
    Arithmetic(Binary),
    /// `&&` and `||`.
    Logical(Binary),
    Comparison(Compare),
}

fn meaning(op: &BinOp) -> Option<Infix> {
    use {BinOp::*, Infix::*};
    Some(match op {
        Add(_) | AddAssign(_) => Arithmetic(Binary::Add),
        Sub(_) | SubAssign(_) => Arithmetic(Binary::Sub),
        Mul(_) | MulAssign(_) => Arithmetic(Binary::Mul),
        Div(_) | DivAssign(_) => Arithmetic(Binary::Div),
        Rem(_) | RemAssign(_) => Arithmetic(Binary::Rem),
        BitAnd(_) | BitAndAssign(_) => Arithmetic(Binary::And),
        BitOr(_) | BitOrAssign(_) => Arithmetic(Binary::Or),
        BitXor(_) | BitXorAssign(_) => Arithmetic(Binary::Xor),
        Shl(_) | ShlAssign(_) => Arithmetic(Binary::Shl),
        Shr(_) | ShrAssign(_) => Arithmetic(Binary::Shr),
        And(_) => Logical(Binary::And),
        Or(_) => Logical(Binary::Or),
        Eq(_) => Comparison(Compare::Eq),
        Ne(_) => Comparison(Compare::Ne),
        Lt(_) => Comparison(Compare::Lt),
        Le(_) => Comparison(Compare::Le),
        Gt(_) => Comparison(Compare::Gt),
        Ge(_) => Comparison(Compare::Ge),
        _ => return None,
    })
}

impl<'a> Builder<'a, '_> {
    pub(super) fn prefix(&mut self, unary: &'a syn::ExprUnary, place: Place) -> Result<Term> {
        let op = match (&unary.op, bare(&unary.expr)) {
            (UnOp::Neg(_), Expr::Lit(lit)) => {
                return Constant::parse(&lit.lit, true, place).map(Term::from);
            }
            (UnOp::Neg(_), _) => Unary::Neg,
            (UnOp::Not(_), _) => Unary::Not,
            _ => {
                return self
                    .expression(&unary.expr)
                    .map(|borrowed| self.dereferenced(borrowed.term));
            }
        };
        let operand = self.operand(&unary.expr)?;
        self.unary(op, operand, place).map(Term::from)
    }

    pub(super) fn unary(&mut self, op: Unary, x: Operand, place: Place) -> Result<Operand> {
        let element = match op {
            Unary::Not => self.bit_element(&[x], "!")?,
            Unary::Neg
                if let Some(element) = self.element_of(x.tile).filter(|e| e.is_unsigned()) =>
            {
                return fail(place, format!("`{element}` has no sign; write `0 - x` to wrap"));
            }
            Unary::Neg | Unary::Abs | Unary::Relu => self.number_element(&[x])?,
            _ => self.float_element(&[x], &format!("{op:?}").to_lowercase())?,
        };
        let folded = x.constant().and_then(|x| match op {
            Unary::Neg => x.negated(),
            Unary::Not => x.inverted(),
            _ => None,
        });
        if let Some(folded) = folded {
            return Ok(Operand::known(folded, place));
        }
        let x = self.typed(x, element)?;
        Ok(self.derived(Op::Unary(op, x), element, place))
    }

    pub(super) fn infix(&mut self, binary: &'a syn::ExprBinary, place: Place) -> Result<Term> {
        let Some(meaning) = meaning(&binary.op) else {
            return fail(&binary.op, "a kernel has no such operator");
        };
        if let (true, Infix::Arithmetic(op)) = (names::is_assignment(&binary.op), &meaning) {
            return self.compound_assignment(*op, binary, place).map(|()| Term::nothing());
        }
        let x = self.operand(&binary.left)?;
        // As in Rust, `CAUSAL && ..` does not evaluate a right side that cannot matter.
        if let (Infix::Logical(op), Some(known)) = (&meaning, x.constant())
            && known.number == Number::Bool(*op == Binary::Or)
        {
            return Ok(known.into());
        }
        let y = self.operand(&binary.right)?;
        match meaning {
            Infix::Arithmetic(op) => self.binary(op, x, y, place),
            Infix::Logical(op) => self.binary(op, self.checked(x, Element::Bool)?, y, place),
            Infix::Comparison(op) => self.compare(op, x, y, place),
        }
        .map(Term::from)
    }

    fn compound_assignment(
        &mut self,
        op: Binary,
        binary: &'a syn::ExprBinary,
        place: Place,
    ) -> Result<()> {
        let slot = self.destination(&binary.left)?;
        let change = self.operand(&binary.right)?;
        let old = self.as_operand(&self.read(&slot).clone().at((&binary.left).into()))?;
        let new = self.binary(op, old, change, place)?;
        self.assign(&slot, Term::from(new).at(change.place))
    }

    /// The two as constants of one type or as two literals, if both are known.
    fn constants(
        &self,
        x: Operand,
        y: Operand,
        element: Element,
    ) -> Result<Option<(Constant, Constant)>> {
        Ok(match x.constant().zip(y.constant()) {
            Some((a, b)) if a.element.or(b.element).is_some() => {
                self.checked(x, element)?.constant().zip(self.checked(y, element)?.constant())
            }
            other => other,
        })
    }

    pub(super) fn binary(
        &mut self,
        op: Binary,
        x: Operand,
        y: Operand,
        at: Place,
    ) -> Result<Operand> {
        let element = match op {
            Binary::And => self.bit_element(&[x, y], "&")?,
            Binary::Or => self.bit_element(&[x, y], "|")?,
            Binary::Xor => self.bit_element(&[x, y], "^")?,
            Binary::Rem => self.integer_element(&[x, y], "%")?,
            Binary::Shl | Binary::Shr => return self.shift(op, x, y, at),
            Binary::Add | Binary::Sub | Binary::Mul | Binary::Div | Binary::Min | Binary::Max => {
                self.number_element(&[x, y])?
            }
        };
        if let Some(folded) = self.constants(x, y, element)?.and_then(|(x, y)| x.fold(op, y)) {
            return Ok(Operand::known(folded, at));
        }
        let op = Op::Binary(op, self.typed(x, element)?, self.typed(y, element)?);
        Ok(self.derived(op, element, at))
    }

    /// As in Rust, the amount may be of any integer type.
    fn shift(&mut self, op: Binary, x: Operand, amount: Operand, at: Place) -> Result<Operand> {
        let name = if op == Binary::Shl { "<<" } else { ">>" };
        self.integer_element(&[amount], name)?;
        let element = self.integer_element(&[x], name)?;
        if let Some(folded) = x.constant().zip(amount.constant()).and_then(|(x, y)| x.fold(op, y)) {
            return Ok(Operand::known(folded, at));
        }
        let amount = match amount.constant() {
            Some(known) => Operand::known(known.converted(Some(element)), amount.place),
            None => amount,
        };
        let op = Op::Binary(op, self.typed(x, element)?, self.settled(amount)?);
        Ok(self.derived(op, element, at))
    }

    /// As Rust's, it keeps a NaN.
    pub(super) fn clamp(
        &mut self,
        x: Operand,
        low: Operand,
        high: Operand,
        at: Place,
    ) -> Result<Operand> {
        let element = self.number_element(&[x, low, high])?;
        let [x, low, high] =
            [self.checked(x, element)?, self.checked(low, element)?, self.checked(high, element)?];
        if element.is_integer() {
            let raised = self.binary(Binary::Max, x, low, at)?;
            return self.binary(Binary::Min, raised, high, at);
        }
        [(Compare::Lt, low), (Compare::Gt, high)].into_iter().try_fold(x, |x, (beyond, limit)| {
            let is_beyond = self.compare(beyond, x, limit, at)?;
            self.select(is_beyond, limit, x, at)
        })
    }

    pub(super) fn select(
        &mut self,
        condition: Operand,
        x: Operand,
        y: Operand,
        place: Place,
    ) -> Result<Operand> {
        let element = self.common_element(&[x, y]);
        if let Some(known) = self.checked(condition, Element::Bool)?.constant() {
            let (x, y) = (self.checked(x, element)?, self.checked(y, element)?);
            let (chosen, other) = if known.number == Number::Bool(true) { (x, y) } else { (y, x) };
            return self.broadcast(chosen, &self.dims_of(other.tile));
        }
        let condition = self.typed(condition, Element::Bool)?;
        let op = Op::Select(condition, self.typed(x, element)?, self.typed(y, element)?);
        Ok(self.derived(op, element, place))
    }

    pub(super) fn compare(
        &mut self,
        op: Compare,
        x: Operand,
        y: Operand,
        place: Place,
    ) -> Result<Operand> {
        let known = self.constants(x, y, self.common_element(&[x, y]))?;
        if let Some(folded) = known.and_then(|(x, y)| x.compare(op, y)) {
            return Ok(Operand::known(folded, place));
        }
        if matches!(op, Compare::Eq | Compare::Ne) && self.element_of(x.tile) == Some(Element::Bool)
        {
            let differs = self.binary(Binary::Xor, x, y, place)?;
            return if op == Compare::Ne {
                Ok(differs)
            } else {
                self.unary(Unary::Not, differs, place)
            };
        }
        let element = self.number_element(&[x, y])?;
        let op = Op::Compare(op, self.typed(x, element)?, self.typed(y, element)?);
        Ok(self.derived(op, Element::Bool, place))
    }

    /// The operands' common type, which must have arithmetic.
    pub(super) fn number_element(&self, operands: &[Operand]) -> Result<Element> {
        for &operand in operands {
            let remedy = match self.element_of(operand.tile) {
                Some(Element::Bool) => "`bool` has no arithmetic; use `select` or `cast`".into(),
                Some(narrow)
                    if narrow.bits() <= 8 && !matches!(narrow, Element::I8 | Element::U8) =>
                {
                    format!(
                        "`{narrow}` has no arithmetic of its own; add `.cast::<{}>()`",
                        narrow.widened()
                    )
                }
                _ => continue,
            };
            return fail(operand.place, remedy);
        }
        Ok(self.common_element(operands))
    }

    /// The operands' common type, which must be an integer or `bool`.
    fn bit_element(&self, operands: &[Operand], name: &str) -> Result<Element> {
        match self.common_element(operands) {
            Element::Bool => Ok(Element::Bool),
            _ => self.integer_element(operands, name),
        }
    }

    fn integer_element(&self, operands: &[Operand], name: &str) -> Result<Element> {
        let element = self.number_element(operands)?;
        if !element.is_integer() {
            let advice =
                if name == "%" { "write `x - (x / y).floor() * y`" } else { "add `.to_bits()`" };
            return fail(
                self.culprit(operands),
                format!("`{name}` takes integers, not `{element}`; {advice}"),
            );
        }
        Ok(element)
    }

    /// The first operand that has a type.
    fn culprit(&self, operands: &[Operand]) -> Place {
        operands.iter().find(|x| self.element_of(x.tile).is_some()).unwrap_or(&operands[0]).place
    }

    fn float_element(&self, operands: &[Operand], name: &str) -> Result<Element> {
        let element = self.number_element(operands)?;
        if element.is_integer() {
            let message = format!("`{name}` takes floats, not `{element}`; add `.cast::<f32>()`");
            return fail(self.culprit(operands), message);
        }
        Ok(element)
    }
}
