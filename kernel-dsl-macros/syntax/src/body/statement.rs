//! Blocks, variables, loops and branches.

use super::expression::compound;
use super::{Builder, Meaning, Operand, Term};
use crate::names::{self, bare, text, word};
use crate::place::{Place, fail};
use kernel_dsl_compiler::ir::{
    Binary, Carried, DimId, Element, If, Loop, Merge, Role, Statement, Value, ValueId,
};
use std::collections::BTreeSet;
use std::mem;
use syn::visit::{self, Visit};
use syn::{Expr, Pat, Result, Stmt};

/// One arm of a branch, lowered.
struct Arm {
    statements: Vec<Statement>,
    /// The variables that it may have assigned.
    ends: Vec<ValueId>,
    yielded: Option<Operand>,
}

impl Builder<'_> {
    pub(super) fn block(&mut self, block: &syn::Block) -> Result<Option<Operand>> {
        let outer = self.variables.len();
        let mut yielded = None;
        for (index, statement) in block.stmts.iter().enumerate() {
            match statement {
                Stmt::Local(local) => self.local(local)?,
                Stmt::Expr(expr, None) if index + 1 == block.stmts.len() => {
                    yielded = self.expression(expr)?;
                }
                Stmt::Expr(expr, _) => {
                    if self.expression(expr)?.is_some() {
                        return fail(expr, "this value is thrown away; assign it or store it");
                    }
                }
                Stmt::Item(_) => {
                    return fail(statement, "items cannot be declared inside a kernel");
                }
                Stmt::Macro(_) => return fail(statement, "macros cannot be used inside a kernel"),
            }
        }
        self.variables.truncate(outer);
        Ok(yielded)
    }

    fn local(&mut self, local: &syn::Local) -> Result<()> {
        if let Some(attribute) = local.attrs.iter().find(|a| a.path().is_ident("cfg")) {
            return fail(attribute, "`cfg` applies to a whole kernel, not to a statement");
        }
        let (pat, ascribed) = match &local.pat {
            Pat::Type(typed) => (&*typed.pat, Some(names::element(&typed.ty)?)),
            pat => (pat, None),
        };
        let (name, mutable) = binding(pat)?;
        let Some(syn::LocalInit { expr, diverge: None, .. }) = &local.init else {
            return fail(local, "a variable needs a value, as in `let x = ..;`");
        };
        let operand = self.operand(expr)?;
        let term = match ascribed {
            Some(element) => Term::Value(self.typed(operand, element)?),
            None if mutable => Term::Value(self.settled(operand)?),
            None => operand.term,
        };
        self.declare(name, Meaning::Term(term), mutable);
        Ok(())
    }

    pub(super) fn assign(
        &mut self,
        left: &Expr,
        op: Option<Binary>,
        right: &Expr,
        place: Place,
    ) -> Result<()> {
        let Some(name) = word(left) else { return fail(left, "only a variable can be assigned") };
        let index = self.lookup(name)?;
        if let Meaning::Tensor(_) = self.variables[index].meaning {
            return fail(left, format!("`{name}` is a tensor in memory; use `{name}.store(..)`"));
        }
        if !self.variables[index].mutable {
            return fail(left, format!("`{name}` cannot be assigned; declare it with `let mut`"));
        }
        let mut new = self.operand(right)?;
        let old = self.current(index);
        if let Some(op) = op {
            new.term = self.binary(op, Operand::value(old, left.into()), new, place)?.term;
        }
        let Value { element, dims, .. } = self.kernel[old].clone();
        // A variable may gain dimensions, but not from one trip of a loop to the next.
        let value = if self.variables[index].loop_depth < self.loops.len() {
            self.fitted(new, element, &dims, &format!("`{name}`"))?
        } else {
            let value = self.typed(new, element)?;
            self.broadcast(value, &dims, place)
        };
        self.set(index, value);
        Ok(())
    }

    fn current(&self, variable: usize) -> ValueId {
        match self.variables[variable].meaning {
            Meaning::Term(Term::Value(value)) => value,
            _ => unreachable!("`let mut` settles its value"),
        }
    }

    fn set(&mut self, variable: usize, value: ValueId) {
        self.variables[variable].meaning = Meaning::Term(Term::Value(value));
    }

    /// The visible variables with a name that some syntax assigns.
    fn assigned(&self, survey: impl FnOnce(&mut Assigned)) -> Vec<usize> {
        let mut assigned = Assigned(BTreeSet::new());
        survey(&mut assigned);
        let find = |name| self.variables.iter().rposition(|variable| variable.name == name);
        let found: BTreeSet<usize> = assigned.0.into_iter().filter_map(find).collect();
        found.into_iter().filter(|&index| self.variables[index].mutable).collect()
    }

    pub(super) fn walk(&mut self, walk: &syn::ExprForLoop) -> Result<()> {
        let (dim, until) = self.range(&walk.expr)?;
        let place = Place::from(&walk.expr);
        let variables = self.assigned(|survey| survey.visit_block(&walk.body));
        let mut starts = Vec::new();
        for &variable in &variables {
            let initial = self.current(variable);
            let current = self.joined_like(initial, place);
            self.set(variable, current);
            starts.push((initial, current));
        }

        let outer = mem::take(&mut self.statements);
        self.loops.push(dim);
        self.declare(binding(&walk.pat)?.0, Meaning::Position(dim), false);
        if let Some(unused) = self.block(&walk.body)? {
            return fail(unused.place, "this value is thrown away; add it to a `let mut` variable");
        }
        self.variables.pop();
        self.loops.pop();
        let body = mem::replace(&mut self.statements, outer);

        let mut carried = Vec::new();
        for (variable, (initial, current)) in variables.into_iter().zip(starts) {
            let (next, result) = (self.current(variable), self.joined_like(initial, place));
            self.set(variable, result);
            carried.push(Carried { initial, current, next, result });
        }
        self.statements.push(Statement::Loop(Loop {
            over: kernel_dsl_compiler::ir::Over::Tiles(dim),
            from: None,
            until,
            carried,
            body,
            merge: None,
            form: Default::default(),
            line: place.line(),
        }));
        Ok(())
    }

    /// `K::tiles()` or `K::tiles().until(end)`.
    fn range(&mut self, range: &Expr) -> Result<(DimId, Option<ValueId>)> {
        let expected = "a loop walks `K::tiles()` or `K::tiles().until(end)`";
        let (tiles, until) = match bare(range) {
            Expr::MethodCall(call) if call.method == "until" && call.args.len() == 1 => {
                (bare(&call.receiver), Some(self.scalar(&call.args[0], Element::I32, "`until`")?))
            }
            tiles => (tiles, None),
        };
        let Expr::Call(call) = tiles else { return fail(range, expected) };
        let Expr::Path(path) = bare(&call.func) else { return fail(range, expected) };
        let name = match path.path.segments.iter().collect::<Vec<_>>()[..] {
            [dim, method] if method.ident == "tiles" && call.args.is_empty() => &dim.ident,
            _ => return fail(range, expected),
        };
        let dim = names::dim_named(self.kernel, name)?;
        if self.kernel[dim].role != Role::Walked {
            let reason = "so it is spread over workgroups and no loop can walk it";
            return fail(name, format!("an output has `{name}`, {reason}"));
        }
        if self.loops.contains(&dim) {
            return fail(name, format!("an enclosing loop already walks `{name}`"));
        }
        Ok((dim, until))
    }

    fn scalar(&mut self, expr: &Expr, element: Element, user: &str) -> Result<ValueId> {
        let operand = self.operand(expr)?;
        let value = self.typed(operand, element)?;
        let dims = &self.kernel[value].dims;
        if !dims.is_empty() {
            let shape = self.shape(dims);
            let message =
                format!("{user} takes a scalar, but this is a `{shape}` tile; use `select`");
            return fail(expr, message);
        }
        Ok(value)
    }

    pub(super) fn branch(&mut self, branch: &syn::ExprIf) -> Result<Option<Operand>> {
        let condition = self.scalar(&branch.cond, Element::Bool, "`if`")?;
        let place = Place::from(&branch.cond);
        let variables = self.assigned(|survey| survey.visit_expr_if(branch));
        let otherwise = branch.else_branch.as_ref().map(|(_, otherwise)| &**otherwise);
        let mut arms = [
            self.arm(&variables, |builder| builder.block(&branch.then_branch))?,
            self.arm(&variables, |builder| otherwise.map_or(Ok(None), |e| builder.expression(e)))?,
        ];

        let mut merges = Vec::new();
        for (index, &variable) in variables.iter().enumerate() {
            let ends = arms.each_ref().map(|arm| Operand::value(arm.ends[index], place));
            if ends[0].term != ends[1].term {
                let merge = self.merge(&mut arms, ends, place)?;
                self.set(variable, merge.result);
                merges.push(merge);
            } else {
                self.set(variable, arms[0].ends[index]);
            }
        }
        let yielded = match arms.each_ref().map(|arm| arm.yielded) {
            [None, None] => None,
            [Some(x), Some(y)] => Some(self.merge(&mut arms, [x, y], place)?),
            [Some(only), None] | [None, Some(only)] => {
                return fail(
                    only.place,
                    "this arm yields a value, so an `else` must yield one too",
                );
            }
        };
        merges.extend(yielded);
        let arms = arms.map(|arm| arm.statements);
        self.statements.push(Statement::If(If { condition, arms, merges }));
        Ok(yielded.map(|merge| Operand::value(merge.result, branch.into())))
    }

    /// Lowers an arm, and puts the variables back as they were.
    fn arm(
        &mut self,
        variables: &[usize],
        lower: impl FnOnce(&mut Self) -> Result<Option<Operand>>,
    ) -> Result<Arm> {
        let (outer, before) = (mem::take(&mut self.statements), self.variables.clone());
        let yielded = lower(self)?;
        let ends = variables.iter().map(|&variable| self.current(variable)).collect();
        self.variables = before;
        Ok(Arm { statements: mem::replace(&mut self.statements, outer), ends, yielded })
    }

    /// Brings what the two arms end with to one type, inside the arms.
    fn merge(&mut self, arms: &mut [Arm; 2], ends: [Operand; 2], place: Place) -> Result<Merge> {
        let element = self.common_element(&ends);
        let dims = ends.map(|end| match end.term {
            Term::Value(value) => self.kernel[value].dims.clone(),
            Term::Literal(_) => Vec::new(),
        });
        let mut finish = |side: usize| {
            mem::swap(&mut self.statements, &mut arms[side].statements);
            let value = self.fitted(ends[side], element, &dims.concat(), "the other arm");
            mem::swap(&mut self.statements, &mut arms[side].statements);
            value
        };
        let arms = [finish(0)?, finish(1)?];
        Ok(Merge { arms, result: self.joined_like(arms[0], place) })
    }
}

/// The name that a pattern binds, and whether it is `mut`.
fn binding(pat: &Pat) -> Result<(String, bool)> {
    match pat {
        Pat::Ident(pat) if pat.by_ref.is_none() && pat.subpat.is_none() => {
            Ok((text(&pat.ident), pat.mutability.is_some()))
        }
        Pat::Wild(_) => Ok(("_".into(), false)),
        _ => fail(pat, "a kernel binds one plain name at a time"),
    }
}

/// The names on the left of assignments.
struct Assigned(BTreeSet<String>);

impl Visit<'_> for Assigned {
    fn visit_expr(&mut self, expr: &Expr) {
        match expr {
            Expr::Assign(assign) => self.0.extend(word(&assign.left).map(text)),
            Expr::Binary(binary) if compound(&binary.op).is_some() => {
                self.0.extend(word(&binary.left).map(text));
            }
            _ => {}
        }
        visit::visit_expr(self, expr);
    }
}
