//! Operators, and the other functions that work element by element.

use super::Builder;
use super::constant::{Constant, Number, Operator};
use super::term::{Operand, Term};
use crate::names::{self, bare};
use crate::place::{Place, fail};
use kernel_dsl_compiler::ir::{Binary, Compare, Element, Op, Unary};
use syn::{BinOp, Expr, Result, UnOp};

/// What an infix operator, or its assigning form, does.
enum Infix {
    Arithmetic(Operator),
    /// `&&` and `||`.
    Logical(Operator),
    Comparison(Compare),
}

fn meaning(op: &BinOp) -> Option<Infix> {
    use {BinOp::*, Infix::*};
    Some(match op {
        Add(_) | AddAssign(_) => Arithmetic(Operator::Add),
        Sub(_) | SubAssign(_) => Arithmetic(Operator::Sub),
        Mul(_) | MulAssign(_) => Arithmetic(Operator::Mul),
        Div(_) | DivAssign(_) => Arithmetic(Operator::Div),
        Rem(_) | RemAssign(_) => Arithmetic(Operator::Rem),
        BitAnd(_) | BitAndAssign(_) => Arithmetic(Operator::And),
        BitOr(_) | BitOrAssign(_) => Arithmetic(Operator::Or),
        BitXor(_) | BitXorAssign(_) => Arithmetic(Operator::Xor),
        Shl(_) | ShlAssign(_) => Arithmetic(Operator::Shl),
        Shr(_) | ShrAssign(_) => Arithmetic(Operator::Shr),
        And(_) => Logical(Operator::And),
        Or(_) => Logical(Operator::Or),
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
            Unary::Not => Element::Bool,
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
        Ok(self.derive(Op::Unary(op, x), element, None, place))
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
            && known.number == Number::Bool(*op == Operator::Or)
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
        op: Operator,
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
        op: Operator,
        x: Operand,
        y: Operand,
        at: Place,
    ) -> Result<Operand> {
        let element = match op {
            Operator::And | Operator::Or | Operator::Xor => self.common_element(&[x, y]),
            _ => self.number_element(&[x, y])?,
        };
        if let Some(folded) = self.constants(x, y, element)?.and_then(|(x, y)| x.fold(op, y)) {
            return Ok(Operand::known(folded, at));
        }
        let (op, element) = match op {
            Operator::Add => (Binary::Add, element),
            Operator::Sub => (Binary::Sub, element),
            Operator::Mul => (Binary::Mul, element),
            Operator::Min => (Binary::Min, element),
            Operator::Max => (Binary::Max, element),
            Operator::Div => (Binary::Div, self.float_element(&[x, y], "/")?),
            Operator::And => (Binary::And, Element::Bool),
            Operator::Or => (Binary::Or, Element::Bool),
            _ => return fail(at, "this operator takes only constants"),
        };
        let op = Op::Binary(op, self.typed(x, element)?, self.typed(y, element)?);
        Ok(self.derive(op, element, None, at))
    }

    fn compare(&mut self, op: Compare, x: Operand, y: Operand, place: Place) -> Result<Operand> {
        let known = self.constants(x, y, self.common_element(&[x, y]))?;
        if let Some(folded) = known.and_then(|(x, y)| x.compare(op, y)) {
            return Ok(Operand::known(folded, place));
        }
        let element = self.number_element(&[x, y])?;
        let op = Op::Compare(op, self.typed(x, element)?, self.typed(y, element)?);
        Ok(self.derive(op, Element::Bool, None, place))
    }

    /// The operands' common type, which must have arithmetic.
    pub(super) fn number_element(&self, operands: &[Operand]) -> Result<Element> {
        for &operand in operands {
            let remedy = match self.element_of(operand.tile) {
                Some(Element::Bool) => "`bool` has no arithmetic; use `select` or `cast`".into(),
                Some(fp8) if fp8.is_fp8() => {
                    format!("`{fp8}` has no arithmetic but `dot`; add `.cast::<f32>()`")
                }
                _ => continue,
            };
            return fail(operand.place, remedy);
        }
        Ok(self.common_element(operands))
    }

    fn float_element(&self, operands: &[Operand], name: &str) -> Result<Element> {
        let element = self.number_element(operands)?;
        if element.is_integer() {
            let culprit = operands.iter().find(|x| self.element_of(x.tile).is_some());
            let message = format!("`{name}` takes floats, not `{element}`; add `.cast::<f32>()`");
            return fail(culprit.unwrap_or(&operands[0]).place, message);
        }
        Ok(element)
    }
}
