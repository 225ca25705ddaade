//! `for`, and the variables that pass from trip to trip.

use super::term::{Operand, Term};
use super::variable::Slot;
use super::{Builder, Control};
use crate::names::bare;
use crate::place::{Place, fail};
use kernel_dsl_compiler::ir::{Carried, DimId, Element, Loop, Role, Statement, ValueId};
use std::collections::{BTreeMap, BTreeSet};
use syn::{Expr, Result};

impl<'a> Builder<'a, '_> {
    pub(super) fn for_loop(&mut self, walk: &'a syn::ExprForLoop) -> Result<()> {
        let (dim, until) = self.range(&walk.expr)?;
        let place = Place::from(&walk.expr);
        let (carried, body) = self.repeat(Control::Tiles(dim), place, |builder| {
            builder.bind(&walk.pat, Term::Position(dim).at(place))?;
            let unused = builder.block(&walk.body)?;
            if !unused.term.is_nothing() {
                return fail(
                    unused.place,
                    "this value is thrown away; add it to a `let mut` variable",
                );
            }
            Ok(())
        })?;
        self.statements.push(Statement::Loop(Loop { dim, until, carried, body }));
        Ok(())
    }

    /// Lowers a loop's body. Only doing so tells which variables it assigns, through its helpers
    /// too, and which dimensions they gain. So it is lowered again until it finds nothing new.
    fn repeat(
        &mut self,
        control: Control,
        place: Place,
        trip: impl Fn(&mut Self) -> Result<()>,
    ) -> Result<(Vec<Carried>, Vec<Statement>)> {
        let mut shapes: BTreeMap<Slot, BTreeSet<DimId>> = BTreeMap::new();
        loop {
            let before = self.checkpoint();
            let mut starts = Vec::new();
            for (slot, dims) in &shapes {
                let initial = self.settled(self.carried_operand(slot, place))?;
                let initial = self.broadcast(initial, &Vec::from_iter(dims.iter().copied()), place);
                let current = self.joined_like(initial, place);
                self.write(slot, current.into());
                starts.push((initial, current));
            }
            let start = self.checkpoint();
            let (body, nexts) = self.nested(control, |builder| {
                trip(builder)?;
                let next = |slot| builder.settled(builder.carried_operand(slot, place));
                shapes.keys().map(next).collect::<Result<Vec<_>>>()
            })?;
            let mut found = shapes.clone();
            for (slot, term) in self.undo_writes(&start) {
                let Term::Tile(tile) = term else { unreachable!("a loop assigns only tiles") };
                found.entry(slot).or_default().extend(self.dims_of(tile));
            }
            if found == shapes {
                let mut carried = Vec::new();
                for ((slot, (initial, current)), next) in shapes.keys().zip(starts).zip(nexts) {
                    let result = self.joined_like(initial, place);
                    self.write(slot, result.into());
                    carried.push(Carried { initial, current, next, result });
                }
                return Ok((carried, body));
            }
            shapes = found;
            self.roll_back(&before);
        }
    }

    fn carried_operand(&self, slot: &Slot, place: Place) -> Operand {
        match self.read(slot) {
            &Term::Tile(tile) => Operand { tile, place },
            _ => unreachable!("a loop assigns only tiles"),
        }
    }

    /// `K::tiles()` or `K::tiles().until(end)`.
    fn range(&mut self, range: &'a Expr) -> Result<(DimId, Option<ValueId>)> {
        let expected = "a loop walks `K::tiles()` or `K::tiles().until(end)`";
        let (tiles, until) = match bare(range) {
            Expr::MethodCall(call) if call.method == "until" && call.args.len() == 1 => {
                let end = self.operand(&call.args[0])?;
                (bare(&call.receiver), Some(self.scalar(end, Element::I32, "`until`")?))
            }
            tiles => (tiles, None),
        };
        let Expr::Call(call) = tiles else { return fail(range, expected) };
        let Expr::Path(path) = bare(&call.func) else { return fail(range, expected) };
        let owner = match path.path.segments.iter().collect::<Vec<_>>()[..] {
            [dim, method] if method.ident == "tiles" && call.args.is_empty() => dim,
            _ => return fail(range, expected),
        };
        let ty = self.segment_type(owner)?;
        let dim = self.as_dim(&ty, owner)?;
        let name = &self.kernel[dim].name;
        if self.has_roles && self.kernel[dim].role != Role::Walked {
            let reason = "so it is spread over workgroups and no loop can walk it";
            return fail(owner, format!("an output has `{name}`, {reason}"));
        }
        if self.is_in_loop_over(dim) {
            return fail(owner, format!("an enclosing loop already walks `{name}`"));
        }
        self.walked.push(dim);
        Ok((dim, until))
    }

    pub(super) fn is_in_loop_over(&self, dim: DimId) -> bool {
        self.controls.contains(&Control::Tiles(dim))
    }

    /// Notes that a tile of these dimensions is made here.
    pub(super) fn note_use(&mut self, dims: &[DimId], place: Place) {
        for &dim in dims {
            if !self.is_in_loop_over(dim) {
                self.unwalked_uses.entry(dim).or_insert((place, self.call.clone()));
            }
        }
    }

    /// Refuses a tile of a walked dimension outside its loops, which may come later in the body.
    pub(super) fn check_walked_dimensions(&self) -> Result<()> {
        let misused = self.unwalked_uses.iter().find(|(dim, _)| self.walked.contains(dim));
        misused.map_or(Ok(()), |(&dim, (place, call))| {
            let name = &self.kernel[dim].name;
            let message =
                format!("a tile of `{name}` exists only inside `for .. in {name}::tiles()`");
            Err(self.places.error_within(*place, call.as_deref(), message))
        })
    }
}
