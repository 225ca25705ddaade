//! `for`, and the variables that pass from trip to trip.

use super::term::{Placed, Term};
use super::variable::Slot;
use super::{Builder, Control};
use crate::names::{self, bare};
use crate::place::{Place, fail};
use kernel_dsl_compiler::ir::{
    Binary, Carried, DimId, Element, Loop, LoopForm, Merged, Merger, Op, Over, Statement, ValueId,
};
use syn::{Expr, RangeLimits, Result};

const FORMS: &str = "a loop goes over `K::tiles()`, `G::each()` or a range such as `0..8`";

/// What follows `in`.
struct Header {
    over: Over,
    from: Option<ValueId>,
    until: Option<ValueId>,
    merge: Option<Placed>,
}

impl<'a> Builder<'a, '_> {
    pub(super) fn for_loop(&mut self, walk: &'a syn::ExprForLoop) -> Result<()> {
        let (Header { over, from, until, merge }, place) =
            (self.header(&walk.expr)?, Place::from(&walk.expr));
        let (dim, variable) = match over {
            Over::Tiles(dim) | Over::Each(dim) => (Some(dim), Term::Position(dim)),
            Over::Range(counter) => (None, counter.into()),
        };
        let (slots, carried, body) = self.repeat(Control::Loop(dim), place, |builder| {
            builder.bind(&walk.pat, variable.clone().at(place))?;
            let unused = builder.block(&walk.body)?;
            if !unused.term.is_nothing() {
                return fail(
                    unused.place,
                    "this value is thrown away; add it to a `let mut` variable",
                );
            }
            Ok(())
        })?;
        let merge = merge.map(|function| self.merger(&function, &slots, &carried)).transpose()?;
        for (slot, carried) in slots.iter().zip(&carried) {
            self.write(slot, carried.result.into());
        }
        let (form, line) = (LoopForm::default(), self.line(place));
        self.statements.push(Statement::Loop(Loop {
            over,
            from,
            until,
            carried,
            body,
            merge,
            form,
            line,
        }));
        Ok(())
    }

    /// Lowers a loop's body. Only doing so tells which variables it assigns, through its helpers
    /// too. So it is lowered again, carrying those, until it finds no more.
    fn repeat(
        &mut self,
        control: Control,
        place: Place,
        trip: impl Fn(&mut Self) -> Result<()>,
    ) -> Result<(Vec<Slot>, Vec<Carried>, Vec<Statement>)> {
        let mut slots: Vec<Slot> = Vec::new();
        loop {
            let before = self.checkpoint();
            let initial = self.values_in(&slots, place)?;
            let current = self.join_into(&slots, &initial, place);
            let start = self.checkpoint();
            let (body, next) = self.nested(control, |builder| {
                trip(builder)?;
                builder.values_in(&slots, place)
            })?;
            let known = slots.len();
            slots.extend(self.undo_writes(&start).into_keys());
            slots.sort();
            slots.dedup();
            if slots.len() == known {
                let carried = (0..known).map(|at| {
                    let result = self.joined(&[initial[at], next[at]], place);
                    Carried { initial: initial[at], current: current[at], next: next[at], result }
                });
                return Ok((slots, carried.collect(), body));
            }
            self.roll_back(&before);
        }
    }

    fn values_in(&mut self, slots: &[Slot], place: Place) -> Result<Vec<ValueId>> {
        let value = |slot| self.settled(self.as_operand(&self.read(slot).clone().at(place))?);
        slots.iter().map(value).collect()
    }

    /// Puts in each slot a new joined value, of the same type as its model.
    fn join_into(&mut self, slots: &[Slot], models: &[ValueId], place: Place) -> Vec<ValueId> {
        let join = |(slot, &model)| {
            let joined = self.joined(&[model], place);
            self.write(slot, joined.into());
            joined
        };
        slots.iter().zip(models).map(join).collect()
    }

    /// Inlines the function of `merge(f)`. Fields that the loop leaves alone need no merging.
    fn merger(&mut self, function: &Placed, slots: &[Slot], carried: &[Carried]) -> Result<Merger> {
        let place = function.place;
        let mut roots: Vec<usize> = slots.iter().map(|slot| slot.variable).collect();
        roots.dedup();
        let &[variable] = &roots[..] else {
            let assigned: Vec<&String> =
                roots.iter().map(|&root| &self.variables[root].name).collect();
            let advice = if roots.is_empty() { "" } else { "; put them in a tuple or a struct" };
            return fail(
                place,
                format!(
                    "a loop with `merge` carries one variable, but this one assigns {}{advice}",
                    names::listed(&assigned)
                ),
            );
        };
        let (whole, function) =
            (Slot { variable, fields: Vec::new() }, self.as_function(function)?);
        let results: Vec<ValueId> = carried.iter().map(|carried| carried.result).collect();
        let start = self.checkpoint();
        let mut range =
            || (self.join_into(slots, &results, place), self.read(&whole).clone().at(place));
        let ((earlier, first), (later, second)) = (range(), range());
        let (body, merged) = self.nested(Control::Merge, |builder| {
            let called = builder.checkpoint();
            let result = builder.call(function, vec![first, second], place)?;
            if !builder.undo_writes(&called).is_empty() {
                return fail(
                    place,
                    "the function of a `merge` cannot assign to variables outside it",
                );
            }
            let (wanted, result) =
                (builder.type_of(builder.read(&whole)), builder.dereferenced(result));
            let (name, found) =
                (builder.variables[variable].name.clone(), builder.describe(&result));
            let Ok(result) = builder.conform(&wanted, result.at(place)) else {
                return fail(
                    place,
                    format!(
                        "this gives {found}, but `{name}`, which it merges, is `{}`",
                        builder.spell(&wanted)
                    ),
                );
            };
            let part = |slot: &Slot| {
                builder.settled(builder.as_operand(&result.part(&slot.fields).clone().at(place))?)
            };
            slots.iter().map(part).collect::<Result<Vec<_>>>()
        })?;
        self.undo_writes(&start);
        let variables = (0..slots.len()).map(|at| Merged {
            earlier: earlier[at],
            later: later[at],
            result: merged[at],
        });
        Ok(Merger { variables: variables.collect(), body })
    }

    fn header(&mut self, range: &'a Expr) -> Result<Header> {
        let unbounded = |over| Header { over, from: None, until: None, merge: None };
        match bare(range) {
            Expr::Range(syn::ExprRange { start: Some(start), limits, end: Some(end), .. }) => {
                let (from, mut until) = (self.bound(start)?, self.bound(end)?);
                if let RangeLimits::Closed(_) = limits {
                    let one = self.integer(1, end.into());
                    until =
                        self.derive(Op::Binary(Binary::Add, until, one), Element::I32, end.into());
                }
                let counter = self.value(Op::Joined, Element::I32, Vec::new(), range.into());
                Ok(Header {
                    from: Some(from),
                    until: Some(until),
                    ..unbounded(Over::Range(counter))
                })
            }
            Expr::Call(call) => self.walked(call).map(unbounded),
            Expr::MethodCall(call) => {
                let (mut header, methods) =
                    (self.header(&call.receiver)?, ["from", "until", "merge"]);
                let method = methods[names::position("method", &call.method, &methods)?];
                let (Some(argument), 1) = (call.args.first(), call.args.len()) else {
                    return fail(&call.method, format!("`{method}` takes one argument"));
                };
                let is_repeated = match (method, header.over) {
                    (_, Over::Range(_)) => {
                        return fail(&call.method, format!("a range has no `{method}`"));
                    }
                    ("from", _) => header.from.replace(self.bound(argument)?).is_some(),
                    ("until", _) => header.until.replace(self.bound(argument)?).is_some(),
                    _ => header.merge.replace(self.expression(argument)?).is_some(),
                };
                if is_repeated {
                    return fail(&call.method, format!("`{method}` is given twice"));
                }
                Ok(header)
            }
            _ => fail(range, FORMS),
        }
    }

    fn bound(&mut self, expr: &'a Expr) -> Result<ValueId> {
        let operand = self.operand(expr)?;
        self.typed(operand, Element::I32)
    }

    /// `K::tiles()` or `G::each()`.
    fn walked(&mut self, call: &'a syn::ExprCall) -> Result<Over> {
        let Expr::Path(path) = bare(&call.func) else { return fail(call, FORMS) };
        let segments: Vec<_> = path.path.segments.iter().collect();
        let (&[owner, method], 0) = (&segments[..], call.args.len()) else {
            return fail(call, FORMS);
        };
        let ty = self.segment_type(owner)?;
        let dim = self.as_dim(&ty, owner)?;
        if self.is_in_loop_over(dim) {
            return fail(
                owner,
                format!("an enclosing loop already walks `{}`", self.kernel[dim].name),
            );
        }
        Ok([Over::Tiles(dim), Over::Each(dim)]
            [names::position("function", &method.ident, &["tiles", "each"])?])
    }

    pub(super) fn is_in_loop_over(&self, dim: DimId) -> bool {
        self.controls.contains(&Control::Loop(Some(dim)))
    }
}
