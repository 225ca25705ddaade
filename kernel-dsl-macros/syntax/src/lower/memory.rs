//! The methods of a tensor: `at`, `load`, `store` and `store_add`.

use super::term::{Operand, Placed, Term, View};
use super::types::{Head, Type};
use super::{Builder, Control, builtin};
use crate::names::{self, text};
use crate::place::{Place, fail};
use kernel_dsl_compiler::Blame;
use kernel_dsl_compiler::ir::{
    Binary, Compare, DimId, Element, Op, Param, ParamId, ParamKind, Per, Statement, Store, ValueId,
};
use syn::{ExprMethodCall, GenericArgument, Result};

/// The types that have an atomic addition.
const ADDED: [Element; 4] = [Element::F32, Element::I32, Element::F16, Element::Bf16];

impl<'a> Builder<'a, '_> {
    pub(super) fn view_method(
        &mut self,
        view: View,
        call: &'a ExprMethodCall,
        given: &[&'a GenericArgument],
        place: Place,
    ) -> Result<Term> {
        let method = text(&call.method);
        if builtin::is_elementwise(&method) {
            self.as_operand(&Term::View(view.clone()).at((&call.receiver).into()))?;
        }
        names::position("method", &call.method, &["at", "load", "store", "store_add"])?;
        let arguments = self.arguments(&call.args)?;
        let Param { name, element, .. } = self.kernel[view.tensor].clone();
        match (method.as_str(), given, &arguments[..]) {
            ("at", [dim], [index]) => self.bind_position(view, dim, index).map(Term::View),
            ("at", ..) => fail(&call.method, format!("`at` is called as in `{name}.at::<P>(i)`")),
            (_, [_, ..], _) => fail(&call.turbofish, "this takes no types"),
            ("load", _, loops) => {
                let at = self.positions(&view, loops, place)?;
                Ok(self.derive(Op::Load(view.tensor, at), element, place).into())
            }
            (_, _, [loops @ .., stored]) if !matches!(stored.term, Term::Position(_)) => {
                self.store(&view, call, loops, stored, place).map(|()| Term::nothing())
            }
            _ => fail(
                &call.method,
                format!("`{method}` takes the tile last, as in `{name}.{method}(n, x)`"),
            ),
        }
    }

    fn store(
        &mut self,
        view: &View,
        call: &ExprMethodCall,
        loops: &[Placed],
        stored: &Placed,
        place: Place,
    ) -> Result<()> {
        let (tensor, adds) = (view.tensor, call.method == "store_add");
        let Param { name, element, kind, .. } = self.kernel[tensor].clone();
        if kind != ParamKind::Output {
            return fail(
                &call.receiver,
                format!("`{name}` is an input; declare it `&mut Tensor<..>`"),
            );
        }
        if adds && !ADDED.contains(&element) {
            return fail(
                &call.method,
                format!(
                    "`store_add` takes {}, but `{name}` holds `{element}`",
                    names::listed(&ADDED)
                ),
            );
        }
        if self.controls.contains(&Control::Merge) {
            return fail(place, "the function of a `merge` cannot store");
        }
        let value = self.typed(self.as_operand(stored)?, element)?;
        // A copy at the argument, for `resolve` to blame rather than where the value was made.
        let value = self.derive(Op::Broadcast(value), element, stored.place);
        let (at, line) = (self.positions(view, loops, place)?, self.line(place));
        self.statements.push(Statement::Store(Store {
            tensor,
            at,
            value,
            adds,
            repeats: Vec::new(),
            line,
        }));
        self.stores.push(tensor);
        Ok(())
    }

    /// The dimension itself, or the one that a `Per` has entries for.
    pub(super) fn base_dim(&self, dim: DimId) -> DimId {
        self.kernel[dim].per.map_or(dim, |per| per.of)
    }

    /// `view.at::<D>(index)`. Along a `Per<D, ..>`, `D` counts positions and the `Per` counts entries.
    fn bind_position(
        &mut self,
        mut view: View,
        dim: &'a GenericArgument,
        index: &Placed,
    ) -> Result<View> {
        let (named, index) = (self.generic_argument(dim)?, self.as_operand(index)?);
        if let Some(found) = self.element_of(index.tile).filter(|&found| found != Element::I32) {
            return fail(
                index.place,
                format!("an index is an `i32`, not `{found}`; add `.cast::<i32>()`"),
            );
        }
        let (position, unbound) = (self.typed(index, Element::I32)?, view.clone());
        for (axis, own) in self.kernel[view.tensor].dims.clone().into_iter().enumerate() {
            if view.bound[axis].is_none() {
                view.bound[axis] = match self.kernel[own].per {
                    _ if self.dim_type(own) == named => Some(position),
                    Some(per) if Type::Dim(per.of) == named => {
                        Some(self.entry(per, position, index.place)?)
                    }
                    _ => None,
                };
            }
        }
        if view == unbound {
            let (name, written) = (&self.kernel[view.tensor].name, self.spell(&named));
            let is_own =
                |&own: &DimId| [self.dim_type(own), Type::Dim(self.base_dim(own))].contains(&named);
            return fail(
                dim,
                match self.kernel[view.tensor].dims.iter().any(is_own) {
                    true => {
                        format!("this view of `{name}` has its position along `{written}` already")
                    }
                    false => format!(
                        "`{name}` is `{}`, which has no dimension `{written}`",
                        self.tensor_shape(view.tensor)
                    ),
                },
            );
        }
        Ok(view)
    }

    /// The entry of a `Per` for a position, or -1 if that is out of range.
    fn entry(&mut self, per: Per, position: ValueId, place: Place) -> Result<ValueId> {
        if self.kernel[position].op == Op::Index(per.of) {
            return Ok(self.own_entry(per, place));
        }
        let index = Operand::value(position, place);
        let [zero, none, block] =
            [0.0, -1.0, per.block.into()].map(|n| Operand::value(self.integer(n, place), place));
        let extent = self.derived(Op::Extent(per.of), Element::I32, place);
        let (low, high) = (
            self.compare(Compare::Ge, index, zero, place)?,
            self.compare(Compare::Lt, index, extent, place)?,
        );
        let (is_inside, entry) = (
            self.binary(Binary::And, low, high, place)?,
            self.binary(Binary::Div, index, block, place)?,
        );
        let entry = self.select(is_inside, entry, none, place)?;
        self.settled(entry)
    }

    /// The entry of a `Per` for each element's own position. Past the extent, nothing uses it.
    fn own_entry(&mut self, per: Per, place: Place) -> ValueId {
        let op = Op::Binary(Binary::Div, self.index(per.of, place), self.integer(per.block, place));
        self.derive(op, Element::I32, place)
    }

    fn tensor_shape(&self, tensor: ParamId) -> String {
        let dims = self.kernel[tensor].dims.iter().map(|&dim| self.dim_type(dim));
        self.spell(&Type::Applied(Head::Tuple, dims.collect()))
    }

    /// The tensor's dimensions, with those of each index in place of the one that it binds.
    pub(super) fn view_shape(&self, view: &View) -> Vec<Type> {
        let mut shape = Vec::new();
        for (&own, bound) in self.kernel[view.tensor].dims.iter().zip(&view.bound) {
            for dim in bound.map_or(vec![own], |index| self.kernel[index].dims.clone()) {
                let dim = self.dim_type(dim);
                if !shape.contains(&dim) {
                    shape.push(dim);
                }
            }
        }
        shape
    }

    /// The position along each of the tensor's dimensions. The access must name each loop that
    /// walks an unbound one.
    fn positions(&mut self, view: &View, loops: &[Placed], place: Place) -> Result<Vec<ValueId>> {
        let Param { name, dims, .. } = self.kernel[view.tensor].clone();
        let unbound = dims.iter().zip(&view.bound).filter(|(_, bound)| bound.is_none());
        let unbound: Vec<DimId> = unbound.map(|(&dim, _)| self.base_dim(dim)).collect();
        let mut given = Vec::new();
        for position in loops {
            let Term::Position(dim) = position.term else {
                let message = "expected the variable of a loop over `tiles()` or `each()`; for any other position, use `at`";
                return fail(position.place, message);
            };
            let walked = &self.kernel[dim].name;
            let is_indexed =
                view.bound.iter().flatten().any(|&index| self.kernel[index].dims.contains(&dim));
            if !unbound.contains(&dim) && !is_indexed {
                let shape = self.spell(&Type::Applied(Head::Tuple, self.view_shape(view)));
                return fail(
                    position.place,
                    format!("this walks `{walked}`, but `{name}` is `{shape}`"),
                );
            }
            if given.contains(&dim) {
                return fail(
                    position.place,
                    format!("the position along `{walked}` is given twice"),
                );
            }
            given.push(dim);
        }
        if let Some(&dim) =
            unbound.iter().find(|&&dim| self.is_in_loop_over(dim) && !given.contains(&dim))
        {
            return fail(
                place,
                format!(
                    "`{name}` has `{}`, so pass the variable of the loop over it",
                    self.kernel[dim].name
                ),
            );
        }
        let position =
            |(&dim, bound): (&DimId, &Option<ValueId>)| match (bound, self.kernel[dim].per) {
                (Some(index), _) => *index,
                (None, None) => self.index(dim, place),
                (None, Some(per)) => self.own_entry(per, place),
            };
        Ok(dims.iter().zip(&view.bound).map(position).collect())
    }

    pub(super) fn check_outputs(&self) -> Result<()> {
        for (id, param) in (0..).map(ParamId).zip(&self.kernel.params) {
            // An instance may leave out a store that the others have.
            if param.kind == ParamKind::Output
                && !self.stores.contains(&id)
                && (!self.skipped_code || self.stores.is_empty())
            {
                let name = &param.name;
                let message = format!("output `{name}` is never stored; add `{name}.store(..)`");
                return Err(self.places.error(Blame::Param(id), message));
            }
        }
        Ok(())
    }
}
