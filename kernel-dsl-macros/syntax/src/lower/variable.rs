//! Variables, their fields, and assignments to them.

use super::term::{Operand, Placed, Term};
use super::{Builder, Checkpoint};
use crate::names::{bare, text};
use crate::place::{Place, fail};
use proc_macro2::Ident;
use std::collections::BTreeMap;
use syn::{Expr, Result, UnOp};

pub(super) struct Variable {
    pub name: String,
    term: Term,
    mutable: bool,
    /// How many loops and branches enclose its declaration.
    controls: usize,
}

/// A variable, or a field of one.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Slot {
    pub variable: usize,
    pub fields: Vec<usize>,
}

/// One assignment, with what it replaced. A record is assigned field by field.
pub(super) struct Write {
    slot: Slot,
    old: Term,
}

impl Slot {
    pub fn field(&self, index: usize) -> Self {
        Self { variable: self.variable, fields: [&self.fields[..], &[index]].concat() }
    }
}

impl<'a> Builder<'a, '_> {
    /// Adds a variable that no name refers to yet.
    pub(super) fn new_variable(&mut self, name: String, term: Term, mutable: bool) -> Slot {
        self.variables.push(Variable { name, term, mutable, controls: self.controls.len() });
        Slot { variable: self.variables.len() - 1, fields: Vec::new() }
    }

    pub(super) fn declare(&mut self, name: String, term: Term, mutable: bool) {
        let slot = self.new_variable(name.clone(), term, mutable);
        self.frame.names.push((name, slot.variable));
    }

    pub(super) fn lookup(&self, name: &Ident) -> Option<Slot> {
        let name = text(name);
        let &(_, variable) = self.frame.names.iter().rfind(|(own, _)| *own == name)?;
        Some(Slot { variable, fields: Vec::new() })
    }

    pub(super) fn read(&self, slot: &Slot) -> &Term {
        self.variables[slot.variable].term.part(&slot.fields)
    }

    fn replace(&mut self, slot: &Slot, new: Term) -> Term {
        let root = &mut self.variables[slot.variable].term;
        let term = slot.fields.iter().fold(root, |term, &index| match term {
            Term::Record(record) => &mut record.fields[index],
            _ => unreachable!("an assignment keeps a variable's fields"),
        });
        std::mem::replace(term, new)
    }

    pub(super) fn write(&mut self, slot: &Slot, new: Term) {
        let old = self.replace(slot, new);
        self.writes.push(Write { slot: slot.clone(), old });
    }

    /// Puts the variables back as they were, and gives what each that changed had become.
    pub(super) fn undo_writes(&mut self, since: &Checkpoint) -> BTreeMap<Slot, Term> {
        let mut latest = BTreeMap::new();
        for Write { slot, old } in self.writes.split_off(since.writes).into_iter().rev() {
            if slot.variable < since.variables {
                let new = self.replace(&slot, old);
                latest.entry(slot).or_insert(new);
            }
        }
        latest.retain(|slot, new| self.read(slot) != new);
        latest
    }

    /// What a reference points to, or else the term itself.
    pub(super) fn dereferenced(&self, term: Term) -> Term {
        match term {
            Term::Reference(slot) => self.read(&slot).clone(),
            other => other,
        }
    }

    /// The slot that an expression such as `self.total` names, and whether it may be assigned.
    pub(super) fn slot(&self, expr: &Expr) -> Result<Option<(Slot, bool)>> {
        Ok(match bare(expr) {
            Expr::Path(path) => {
                let slot = path.path.get_ident().and_then(|name| self.lookup(name));
                slot.map(|slot| (slot.clone(), self.variables[slot.variable].mutable))
            }
            Expr::Unary(unary) if matches!(unary.op, UnOp::Deref(_)) => self.target(&unary.expr)?,
            Expr::Field(access) => match self.target(&access.base)? {
                Some((slot, mutable)) => {
                    let index = self.field_index(self.read(&slot), &access.member, expr.into())?;
                    Some((slot.field(index), mutable))
                }
                None => None,
            },
            _ => None,
        })
    }

    /// As [`Self::slot`], but a reference is followed.
    pub(super) fn target(&self, expr: &Expr) -> Result<Option<(Slot, bool)>> {
        Ok(self.slot(expr)?.map(|(slot, mutable)| match self.read(&slot) {
            Term::Reference(target) => (target.clone(), true),
            _ => (slot, mutable),
        }))
    }

    /// `&mut expr`.
    pub(super) fn borrow(&mut self, expr: &'a Expr) -> Result<Term> {
        let slot = match self.target(expr)? {
            // A tensor's own type says whether it can be stored to.
            Some((slot, _)) if matches!(self.read(&slot), Term::View(_)) => {
                return Ok(self.read(&slot).clone());
            }
            Some((slot, true)) => slot,
            Some((slot, false)) => return Err(self.immutable(&slot, expr.into())),
            None => {
                let placed = self.expression(expr)?;
                return self.borrow_temporary(placed);
            }
        };
        Ok(Term::Reference(slot))
    }

    pub(super) fn borrow_temporary(&mut self, placed: Placed) -> Result<Term> {
        Ok(match self.with_default_types(placed)? {
            borrowed @ (Term::View(_) | Term::Reference(_)) => borrowed,
            term => Term::Reference(self.new_variable("the value".into(), term, true)),
        })
    }

    fn immutable(&self, slot: &Slot, place: Place) -> syn::Error {
        let name = &self.variables[slot.variable].name;
        place.error(match self.read(slot) {
            Term::View(_) => format!("`{name}` is a tensor in memory; use `{name}.store(..)`"),
            Term::Reference(_) => format!("`{name}` is a reference; assign to `*{name}`"),
            _ if name == "self" => "`self` cannot be assigned; take it as `&mut self`".into(),
            _ => format!("`{name}` cannot be assigned; declare it with `let mut`"),
        })
    }

    /// The slot on the left of an assignment.
    pub(super) fn destination(&mut self, left: &'a Expr) -> Result<Slot> {
        match self.slot(left)? {
            Some((slot, true)) => Ok(slot),
            Some((slot, false)) => Err(self.immutable(&slot, left.into())),
            None => {
                self.expression(left)?;
                fail(left, "only a variable or a field of one can be assigned")
            }
        }
    }

    /// `left = new`, where `left` may be a tuple of destinations.
    pub(super) fn assign_to(&mut self, left: &'a Expr, new: Placed) -> Result<()> {
        match bare(left) {
            Expr::Infer(_) => Ok(()),
            Expr::Tuple(tuple) => {
                let fields = self.tuple_fields(&new, tuple.elems.len(), left.into())?;
                let mut pairs = tuple.elems.iter().zip(fields);
                pairs.try_for_each(|(left, field)| self.assign_to(left, field.at(new.place)))
            }
            _ => {
                let slot = self.destination(left)?;
                self.assign(&slot, new)
            }
        }
    }

    /// Gives a slot a new value of the type that it has.
    pub(super) fn assign(&mut self, slot: &Slot, new: Placed) -> Result<()> {
        let (old, place) = (self.read(slot).clone(), new.place);
        let term = match old {
            Term::Reference(_) => new.term,
            _ => self.dereferenced(new.term),
        };
        let Variable { name, controls, .. } = &self.variables[slot.variable];
        let (name, is_conditional) = (format!("`{name}`"), self.controls.len() > *controls);
        match (&old, term) {
            (Term::Record(old), Term::Record(new)) if old.is_like(&new) => {
                let mut fields = new.fields.into_iter().enumerate();
                return fields
                    .try_for_each(|(at, field)| self.assign(&slot.field(at), field.at(place)));
            }
            (&Term::Tile(old), term) => {
                let element = self.common_element(&[Operand { tile: old, place }]);
                let new = self.checked(self.as_operand(&term.at(place))?, element)?;
                let new = self.broadcast(new, &self.dims_of(old))?;
                self.write(slot, new.into());
            }
            (_, term) if *self.read(slot) == term => {}
            (_, term)
                if matches!(old, Term::Record(_)) || self.type_of(&old) != self.type_of(&term) =>
            {
                let (old, new) = (self.describe(&old), self.describe(&term));
                return fail(place, format!("expected {old}, found {new}"));
            }
            (_, term) if !is_conditional => self.write(slot, term),
            _ => {
                return fail(
                    place,
                    format!(
                        "only the tiles and scalars in {name} can change in a loop or a branch"
                    ),
                );
            }
        }
        Ok(())
    }
}
