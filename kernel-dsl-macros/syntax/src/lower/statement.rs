//! Blocks and `let`.

use super::Builder;
use super::term::{Placed, Term};
use crate::names::bare;
use crate::place::{Place, fail};
use syn::{Expr, Result, Stmt};

/// Whether the last thing that these statements do is `return`.
fn ends_in_return(statements: &[Stmt]) -> bool {
    matches!(statements.last(), Some(Stmt::Expr(last, _)) if matches!(bare(last), Expr::Return(_)))
}

impl<'a> Builder<'a, '_> {
    pub(super) fn block(&mut self, block: &'a syn::Block) -> Result<Placed> {
        self.scoped(|builder| {
            let Some((last, others)) = block.stmts.split_last() else {
                return Ok(Term::nothing().at(block.into()));
            };
            others.iter().try_for_each(|statement| builder.statement(statement))?;
            match last {
                Stmt::Expr(expr, None) => builder.expression(expr),
                Stmt::Macro(call) if call.semi_token.is_none() => {
                    builder.macro_call(&call.mac).map(|term| term.at(last.into()))
                }
                _ => builder.statement(last).map(|()| Term::nothing().at(last.into())),
            }
        })
    }

    /// Statements after which the function ends, so that they can `return`. What follows
    /// `if .. { return; }` becomes its `else`.
    pub(super) fn function_body(&mut self, statements: &'a [Stmt], place: Place) -> Result<Placed> {
        self.scoped(|builder| {
            let mut place = place;
            for (index, statement) in statements.iter().enumerate() {
                let rest = &statements[index + 1..];
                place = statement.into();
                if let Stmt::Expr(expr, semicolon) = statement {
                    match bare(expr) {
                        Expr::Return(_) => return builder.tail_expression(expr),
                        Expr::If(guard)
                            if guard.else_branch.is_none()
                                && ends_in_return(&guard.then_branch.stmts) =>
                        {
                            let arm = &guard.then_branch;
                            return builder.step(place, |builder| {
                                builder.branch(&guard.cond, place, |builder, taken| {
                                    builder
                                        .function_body(if taken { &arm.stmts } else { rest }, place)
                                })
                            });
                        }
                        _ if rest.is_empty() && semicolon.is_none() => {
                            return builder.tail_expression(expr);
                        }
                        _ => {}
                    }
                }
                builder.statement(statement)?;
            }
            Ok(Term::nothing().at(place))
        })
    }

    /// An expression whose value is the function's result.
    pub(super) fn tail_expression(&mut self, expr: &'a Expr) -> Result<Placed> {
        let place = Place::from(expr);
        match bare(expr) {
            Expr::Return(leave) => match &leave.expr {
                Some(result) => self.expression(result),
                None => Ok(Term::nothing().at(place)),
            },
            Expr::Block(inner) if inner.label.is_none() => {
                self.step(place, |builder| builder.function_body(&inner.block.stmts, place))
            }
            Expr::If(branch) => self.step(place, |builder| {
                builder.branch(&branch.cond, place, |builder, taken| match &branch.else_branch {
                    _ if taken => builder.function_body(&branch.then_branch.stmts, place),
                    Some((_, otherwise)) => builder.tail_expression(otherwise),
                    None => Ok(Term::nothing().at(place)),
                })
            }),
            _ => self.expression(expr),
        }
    }

    fn statement(&mut self, statement: &'a Stmt) -> Result<()> {
        match statement {
            Stmt::Local(local) => {
                let Some(syn::LocalInit { expr, diverge: None, .. }) = &local.init else {
                    return fail(local, "a variable needs a value, as in `let x = ..;`");
                };
                let value = self.expression(expr)?;
                if value.term.is_nothing() {
                    return fail(expr, "this yields no value");
                }
                self.bind(&local.pat, value)
            }
            Stmt::Expr(expr, _) => {
                let calls = self.stores.len() + self.writes.len();
                let value = self.expression(expr)?;
                let had_effect = calls != self.stores.len() + self.writes.len();
                if value.term.is_nothing() || had_effect || matches!(bare(expr), Expr::Macro(_)) {
                    return Ok(());
                }
                fail(expr, "this value is thrown away; assign it or store it")
            }
            Stmt::Macro(call) => self.macro_call(&call.mac).map(drop),
            Stmt::Item(_) => fail(
                statement,
                "items cannot be declared inside a kernel; put both in a `#[kernels]` module",
            ),
        }
    }
}
