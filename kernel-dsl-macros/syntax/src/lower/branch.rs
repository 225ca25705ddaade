//! `if`.

use super::constant::Number;
use super::term::{Operand, Placed, Record, Term};
use super::{Builder, Control};
use crate::place::{Place, fail};
use kernel_dsl_compiler::ir::{Element, If, Merge, Statement};
use std::collections::BTreeSet;
use std::mem;
use syn::{Expr, Result};

impl<'a> Builder<'a, '_> {
    /// Evaluates `arm` for each value that the condition can have.
    pub(super) fn branch(
        &mut self,
        condition: &'a Expr,
        whole: Place,
        arm: impl Fn(&mut Self, bool) -> Result<Placed>,
    ) -> Result<Placed> {
        let operand = self.operand(condition)?;
        if let Some(constant) = self.checked(operand, Element::Bool)?.constant() {
            self.skipped_code = true;
            return arm(self, constant.number == Number::Bool(true));
        }
        let (condition, place) = (self.typed(operand, Element::Bool)?, operand.place);
        let start = self.checkpoint();
        let mut lower = |taken| {
            let (statements, yielded) = self.nested(Control::Branch, |builder| {
                // A reference to an arm's own variable would outlive the values in it.
                arm(builder, taken)
                    .map(|yielded| builder.dereferenced(yielded.term).at(yielded.place))
            })?;
            Ok::<_, syn::Error>((statements, yielded, self.undo_writes(&start)))
        };
        let ((first, x, first_writes), (second, y, second_writes)) = (lower(true)?, lower(false)?);

        let mut branch = If { condition, arms: [first, second], merges: Vec::new() };
        let assigned: BTreeSet<_> = first_writes.keys().chain(second_writes.keys()).collect();
        for slot in assigned {
            let end = |writes: &std::collections::BTreeMap<_, Term>| {
                writes.get(slot).unwrap_or(self.read(slot)).clone().at(place)
            };
            let ends = [end(&first_writes), end(&second_writes)];
            let merged = self.merge(&mut branch, ends, place)?;
            self.write(slot, merged);
        }
        let yielded = self.merge(&mut branch, [x, y], place)?;
        self.statements.push(Statement::If(branch));
        Ok(yielded.at(whole))
    }

    /// What the branch leaves, given what each arm ends with.
    fn merge(&mut self, branch: &mut If, [x, y]: [Placed; 2], place: Place) -> Result<Term> {
        match (x.term, y.term) {
            (first, second) if first == second => Ok(first),
            (Term::Tile(first), Term::Tile(second)) => {
                let ends = [
                    Operand { tile: first, place: x.place },
                    Operand { tile: second, place: y.place },
                ];
                let element = self.common_element(&ends);
                // A constant is emitted inside its own arm.
                let mut finish = |side: usize| {
                    mem::swap(&mut self.statements, &mut branch.arms[side]);
                    let value = self.typed(ends[side], element);
                    mem::swap(&mut self.statements, &mut branch.arms[side]);
                    value
                };
                let arms = [finish(0)?, finish(1)?];
                let result = self.joined(&arms, place);
                branch.merges.push(Merge { arms, result });
                Ok(result.into())
            }
            (Term::Record(first), Term::Record(second)) if first.is_like(&second) => {
                let pairs = first.fields.into_iter().zip(second.fields);
                let fields =
                    pairs.map(|(a, b)| self.merge(branch, [a.at(x.place), b.at(y.place)], place));
                Ok(Term::Record(Record {
                    declared: first.declared,
                    fields: fields.collect::<Result<_>>()?,
                }))
            }
            (first, second) if first.is_nothing() || second.is_nothing() => {
                let only = if first.is_nothing() { y.place } else { x.place };
                fail(only, "this arm yields a value, so an `else` must yield one too")
            }
            (first, second) => match (self.describe(&first), self.describe(&second)) {
                (first, second) if first == second => fail(
                    y.place,
                    format!(
                        "a branch can choose between tiles and scalars, but not {first}; use each inside its arm"
                    ),
                ),
                (first, second) => {
                    fail(y.place, format!("expected {first}, as in the other arm, found {second}"))
                }
            },
        }
    }
}
