//! Names, literals and operators.

use super::constant::{self, Literal};
use super::{Builder, Meaning, Operand, Term};
use crate::names::bare;
use crate::place::{Place, fail};
use kernel_dsl_compiler::ir::{Binary, Compare, Element, Op, Unary};
use quote::ToTokens;
use syn::{BinOp, Expr, Lit, Result, UnOp};

/// The operation behind `+=` and its kin.
pub(super) fn compound(op: &BinOp) -> Option<Binary> {
    Some(match op {
        BinOp::AddAssign(_) => Binary::Add,
        BinOp::SubAssign(_) => Binary::Sub,
        BinOp::MulAssign(_) => Binary::Mul,
        BinOp::DivAssign(_) => Binary::Div,
        BinOp::BitAndAssign(_) => Binary::And,
        BinOp::BitOrAssign(_) => Binary::Or,
        _ => return None,
    })
}

impl Builder<'_> {
    /// An expression that must yield something.
    pub(super) fn operand(&mut self, expr: &Expr) -> Result<Operand> {
        self.expression(expr)?.map_or_else(|| fail(expr, "this yields no value"), Ok)
    }

    pub(super) fn expression(&mut self, expr: &Expr) -> Result<Option<Operand>> {
        let place = Place::from(expr);
        let operand = match bare(expr) {
            Expr::Lit(lit) => self.literal(&lit.lit, place)?,
            Expr::Path(path) => self.path(&path.path, place)?,
            Expr::Unary(unary) => self.prefix(unary, place)?,
            Expr::Binary(binary) => return self.infix(binary, place),
            Expr::Call(call) => self.function_call(call, place)?,
            Expr::MethodCall(call) => return self.method_call(call, place),
            Expr::Block(block) if block.label.is_none() => return self.block(&block.block),
            Expr::If(branch) => return self.branch(branch),
            Expr::ForLoop(walk) => return self.walk(walk).map(|()| None),
            Expr::Assign(assign) => {
                return self.assign(&assign.left, None, &assign.right, place).map(|()| None);
            }
            other => return fail(place, unsupported(other)),
        };
        Ok(Some(operand))
    }

    fn literal(&mut self, lit: &Lit, place: Place) -> Result<Operand> {
        if let Lit::Bool(truth) = lit {
            let zero = self.constant(0.0, Element::I32, place);
            let compare = if truth.value { Compare::Eq } else { Compare::Ne };
            return Ok(self.derive(Op::Compare(compare, zero, zero), Element::Bool, None, place));
        }
        let (literal, suffix) = Literal::parse(lit)?;
        let operand = Operand { term: Term::Literal(literal), place };
        match suffix {
            Some(element) => Ok(Operand::value(self.typed(operand, element)?, place)),
            None => Ok(operand),
        }
    }

    fn path(&mut self, path: &syn::Path, place: Place) -> Result<Operand> {
        let Some(name) = path.get_ident() else {
            let (number, element) = constant::named(path)?;
            return Ok(Operand::value(self.constant(number, element, place), place));
        };
        match self.variables[self.lookup(name)?].meaning {
            Meaning::Term(term) => Ok(Operand { term, place }),
            Meaning::Scalar(param) => {
                Ok(self.derive(Op::Scalar(param), self.kernel[param].element, None, place))
            }
            Meaning::Tensor(_) => fail(
                place,
                format!("`{name}` is a tensor in memory; `{name}.load(..)` gives a tile"),
            ),
            Meaning::Position(dim) => {
                let dim = &self.kernel[dim].name;
                let numbers = format!("`{dim}::tile_start()` or `index::<{dim}>()`");
                fail(place, format!("`{name}` is only for `load`; for a number, use {numbers}"))
            }
        }
    }

    fn prefix(&mut self, unary: &syn::ExprUnary, place: Place) -> Result<Operand> {
        let operand = self.operand(&unary.expr)?;
        match (&unary.op, operand.term) {
            (UnOp::Neg(_), Term::Literal(literal)) => {
                let negated = Literal { number: -literal.number, ..literal };
                Ok(Operand { term: Term::Literal(negated), place })
            }
            (UnOp::Neg(_), _) => self.unary(Unary::Neg, operand, place),
            (UnOp::Not(_), _) => self.unary(Unary::Not, operand, place),
            (op, _) => fail(op, "tiles are values; there is nothing to dereference"),
        }
    }

    pub(super) fn unary(&mut self, op: Unary, x: Operand, place: Place) -> Result<Operand> {
        let element = match op {
            Unary::Not => Element::Bool,
            Unary::Neg | Unary::Abs | Unary::Relu => self.number_element(&[x])?,
            _ => self.float_element(&[x], &format!("{op:?}").to_lowercase())?,
        };
        let x = self.typed(x, element)?;
        Ok(self.derive(Op::Unary(op, x), element, None, place))
    }

    fn infix(&mut self, binary: &syn::ExprBinary, place: Place) -> Result<Option<Operand>> {
        if let Some(op) = compound(&binary.op) {
            return self.assign(&binary.left, Some(op), &binary.right, place).map(|()| None);
        }
        let (x, y) = (self.operand(&binary.left)?, self.operand(&binary.right)?);
        match binary.op {
            BinOp::Add(_) => self.binary(Binary::Add, x, y, place),
            BinOp::Sub(_) => self.binary(Binary::Sub, x, y, place),
            BinOp::Mul(_) => self.binary(Binary::Mul, x, y, place),
            BinOp::Div(_) => self.binary(Binary::Div, x, y, place),
            BinOp::And(_) | BinOp::BitAnd(_) => self.binary(Binary::And, x, y, place),
            BinOp::Or(_) | BinOp::BitOr(_) => self.binary(Binary::Or, x, y, place),
            BinOp::Eq(_) => self.compare(Compare::Eq, x, y, place),
            BinOp::Ne(_) => self.compare(Compare::Ne, x, y, place),
            BinOp::Lt(_) => self.compare(Compare::Lt, x, y, place),
            BinOp::Le(_) => self.compare(Compare::Le, x, y, place),
            BinOp::Gt(_) => self.compare(Compare::Gt, x, y, place),
            BinOp::Ge(_) => self.compare(Compare::Ge, x, y, place),
            op => fail(&op, format!("a kernel has no `{}` operator", op.to_token_stream())),
        }
        .map(Some)
    }

    pub(super) fn binary(
        &mut self,
        op: Binary,
        x: Operand,
        y: Operand,
        at: Place,
    ) -> Result<Operand> {
        if let (Term::Literal(x), Term::Literal(y)) = (x.term, y.term)
            && let Some(folded) = x.fold(op, y)
        {
            return Ok(Operand { term: Term::Literal(folded), place: at });
        }
        let element = match op {
            Binary::And | Binary::Or => Element::Bool,
            Binary::Div => self.float_element(&[x, y], "/")?,
            _ => self.number_element(&[x, y])?,
        };
        let op = Op::Binary(op, self.typed(x, element)?, self.typed(y, element)?);
        Ok(self.derive(op, element, None, at))
    }

    fn compare(&mut self, op: Compare, x: Operand, y: Operand, place: Place) -> Result<Operand> {
        let element = self.number_element(&[x, y])?;
        let op = Op::Compare(op, self.typed(x, element)?, self.typed(y, element)?);
        Ok(self.derive(op, Element::Bool, None, place))
    }

    /// The operands' common type, which must have arithmetic.
    pub(super) fn number_element(&self, operands: &[Operand]) -> Result<Element> {
        for &operand in operands {
            let remedy = match self.element_of(operand) {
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
            let culprit = operands.iter().find(|&&x| self.element_of(x).is_some());
            let message = format!("`{name}` takes floats, not `{element}`; add `.cast::<f32>()`");
            return fail(culprit.unwrap_or(&operands[0]).place, message);
        }
        Ok(element)
    }
}

fn unsupported(expr: &Expr) -> &'static str {
    match expr {
        Expr::Cast(_) => "a kernel converts with `.cast::<T>()`, which rounds to nearest",
        Expr::While(_) | Expr::Loop(_) => "the only loop in a kernel is `for k in K::tiles()`",
        Expr::Break(_) | Expr::Continue(_) | Expr::Return(_) => {
            "a kernel cannot leave early; use `if`, or end a loop with `K::tiles().until(end)`"
        }
        Expr::Index(_) | Expr::Field(_) => {
            "a tile's elements cannot be picked out; use `select` with `index::<N>()`"
        }
        Expr::Reference(_) => "tiles are values, and can be used again; remove the `&`",
        Expr::Macro(_) => "macros cannot be used inside a kernel",
        Expr::Match(_) => "a kernel has no `match`; use `if` or `select`",
        _ => "this kind of expression cannot be used inside a kernel",
    }
}
