//! Expressions, and the names in them.

use super::call::Function;
use super::constant::{self, Constant};
use super::record::record;
use super::term::{Operand, Placed, Term};
use super::types::{Head, Type};
use super::{Builder, builtin};
use crate::names::{self, bare, text};
use crate::place::{Place, fail};
use kernel_dsl_compiler::ir::Element;
use proc_macro2::Ident;
use syn::{Expr, Result};

impl<'a> Builder<'a, '_> {
    /// An expression that must yield a tile or a scalar.
    pub(super) fn operand(&mut self, expr: &'a Expr) -> Result<Operand> {
        let placed = self.expression(expr)?;
        self.as_operand(&placed)
    }

    pub(super) fn expression(&mut self, expr: &'a Expr) -> Result<Placed> {
        let place = Place::from(expr);
        self.step(place, |builder| match bare(expr) {
            Expr::Block(block) if block.label.is_none() => builder.block(&block.block),
            Expr::If(branch) => {
                builder.branch(&branch.cond, place, |builder, taken| match &branch.else_branch {
                    _ if taken => builder.block(&branch.then_branch),
                    Some((_, otherwise)) => builder.expression(otherwise),
                    None => Ok(Term::nothing().at(place)),
                })
            }
            other => builder.term(other, place).map(|term| term.at(place)),
        })
    }

    fn term(&mut self, expr: &'a Expr, place: Place) -> Result<Term> {
        match expr {
            Expr::Lit(lit) => Constant::parse(&lit.lit, false, place).map(Term::from),
            Expr::Path(path) if path.qself.is_none() => self.path(&path.path, place),
            Expr::Unary(unary) => self.prefix(unary, place),
            Expr::Binary(binary) => self.infix(binary, place),
            Expr::Cast(cast) => self.as_cast(cast, place),
            Expr::Call(call) => self.function_call(call, place),
            Expr::MethodCall(call) => self.method_call(call, place),
            Expr::Macro(call) => self.macro_call(&call.mac),
            Expr::Closure(closure) => {
                Ok(self.function_term(Function::Closure(closure, self.frame.clone())))
            }
            Expr::Struct(literal) => self.struct_literal(literal, place),
            Expr::Tuple(tuple) => self.tuple(tuple, place),
            Expr::Field(access) => self.field_access(access, place),
            Expr::Reference(borrow) if borrow.mutability.is_some() => self.borrow(&borrow.expr),
            Expr::Reference(borrow) => {
                self.expression(&borrow.expr).map(|shared| self.dereferenced(shared.term))
            }
            Expr::ForLoop(walk) => self.for_loop(walk).map(|()| Term::nothing()),
            Expr::Assign(assign) => self.assignment(assign).map(|()| Term::nothing()),
            other => fail(place, unsupported(other)),
        }
    }

    fn tuple(&mut self, tuple: &'a syn::ExprTuple, place: Place) -> Result<Term> {
        let fields = self.arguments(&tuple.elems)?;
        record(None, fields.into_iter().map(|field| field.term).collect(), place)
    }

    fn field_access(&mut self, access: &'a syn::ExprField, place: Place) -> Result<Term> {
        let base = self.expression(&access.base)?;
        self.field(self.dereferenced(base.term), &access.member, place)
    }

    fn assignment(&mut self, assign: &'a syn::ExprAssign) -> Result<()> {
        let new = self.expression(&assign.right)?;
        self.assign_to(&assign.left, new)
    }

    /// `as` truncates and wraps where `cast` rounds and saturates, so it is left to constants.
    fn as_cast(&mut self, cast: &'a syn::ExprCast, place: Place) -> Result<Term> {
        match (self.operand(&cast.expr)?.constant(), self.resolve(&cast.ty)?) {
            (Some(constant), Type::Count) => Ok(constant.converted(None).into()),
            (Some(constant), Type::Element(to)) if to != Element::Bool => {
                Ok(constant.converted(Some(to)).into())
            }
            _ => fail(place, "a kernel converts with `.cast::<T>()`, which rounds to nearest"),
        }
    }

    fn path(&mut self, path: &'a syn::Path, place: Place) -> Result<Term> {
        let segments: Vec<_> = path.segments.iter().collect();
        match segments[..] {
            [only] => match self.name(&only.ident, place)? {
                Some(term) => Ok(term),
                None if self.is_function(&only.ident) => {
                    self.function_named(path).map(|function| self.function_term(function))
                }
                None => Err(self.unknown_name(&only.ident)),
            },
            [owner, name] if self.is_type(&owner.ident) => {
                let ty = self.segment_type(owner)?;
                let constant = match &ty {
                    Type::Applied(Head::Struct(owner), _) => self.associated_constant(
                        &format!("{owner}::{}", text(&name.ident)),
                        Some(&ty),
                        place,
                    )?,
                    _ if builtin::is_elementwise(&text(&name.ident)) => None,
                    &Type::Element(element) if element != Element::Bool => {
                        Some(constant::named(element, &name.ident)?.into())
                    }
                    other => {
                        return Err(self.misplaced_type(other, owner, "a type with constants"));
                    }
                };
                constant.map_or_else(
                    || self.function_named(path).map(|function| self.function_term(function)),
                    Ok,
                )
            }
            _ => {
                let imported = self.module.imports.get(&text(&segments[0].ident));
                let start = imported.map_or(vec![&segments[0].ident], |path| path.iter().collect());
                standard_constant(
                    start.into_iter().chain(segments[1..].iter().map(|s| &s.ident)).collect(),
                    place,
                )
            }
        }
    }

    /// What a variable or a constant stands for.
    fn name(&mut self, name: &Ident, place: Place) -> Result<Option<Term>> {
        let given = text(name);
        if let Some(slot) = self.lookup(name) {
            return Ok(Some(self.read(&slot).clone()));
        }
        match self.generic(&given) {
            Some(Type::Constant(constant)) => Ok(Some(constant.into())),
            Some(Type::Dim(_)) => {
                let uses = format!("`{given}::extent()` or `index::<{given}>()`");
                fail(name, format!("`{given}` is a dimension, not a value; use {uses}"))
            }
            Some(unknown @ Type::Unknown(_)) => Err(self.misplaced_type(&unknown, name, "a value")),
            Some(_) if given != "Self" => fail(name, format!("`{given}` is a type, not a value")),
            _ => match (self.module_constant(&given, place)?, self.module.imports.get(&given)) {
                (None, Some(path)) if !self.is_function(name) => {
                    standard_constant(path.iter().collect(), place).map(Some)
                }
                (constant, _) => Ok(constant),
            },
        }
    }

    fn is_function(&self, name: &Ident) -> bool {
        let name = text(name);
        self.module.helpers.contains_key(&name) || builtin::is_elementwise(&name)
    }

    fn is_type(&self, name: &Ident) -> bool {
        let name = text(name);
        self.generic(&name).is_some()
            || Element::from_name(&name).is_some()
            || self.module.structs.contains_key(&name)
            || self.module.aliases.contains_key(&name)
    }

    fn unknown_name(&self, name: &Ident) -> syn::Error {
        let variables = self.frame.names.iter().map(|(name, _)| name);
        let mut visible: Vec<&String> = variables.chain(self.module.constants.keys()).collect();
        visible.sort_unstable();
        visible.dedup();
        let is_constant = !text(name).contains(char::is_lowercase) && text(name).len() > 1;
        if is_constant && self.module.constants.is_empty() {
            return Place::from(name).error(format!("unknown name `{name}`; {OUTSIDE}"));
        }
        names::unknown("name", name, &visible)
    }
}

const OUTSIDE: &str =
    "a kernel sees only the items of its own `#[kernels]` module, and constants such as `f32::MIN`";

/// `std::f32::consts::LOG2_E` and its kin.
fn standard_constant(path: Vec<&Ident>, place: Place) -> Result<Term> {
    let mut segments = path.into_iter().rev().filter(|&name| name != "consts");
    let (name, element) =
        (segments.next(), segments.next().and_then(|name| Element::from_name(&text(name))));
    match name.zip(element.filter(|&element| element != Element::Bool)) {
        Some((name, element)) => constant::named(element, name).map(Term::from),
        None => fail(place, OUTSIDE),
    }
}

fn unsupported(expr: &Expr) -> &'static str {
    match expr {
        Expr::While(_) | Expr::Loop(_) => {
            "the only loop in a kernel is `for`, as in `for k in K::tiles()`"
        }
        Expr::Break(_) | Expr::Continue(_) => {
            "a loop cannot be left early; use `if`, or end it with `K::tiles().until(end)`"
        }
        Expr::Return(_) => {
            "`return` can only end a function, or an `if` with no `else` in its outermost block"
        }
        Expr::Index(_) => {
            "a tile's elements cannot be picked out; use `select` with `index::<N>()`, or `tensor.at::<N>(i)`"
        }
        Expr::Array(_) | Expr::Repeat(_) => "a kernel has no arrays; use a tuple, or a tile",
        Expr::Match(_) => "a kernel has no `match`; use `if` or `select`",
        _ => "this kind of expression cannot be used inside a kernel",
    }
}
