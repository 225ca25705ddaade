//! Variables of which each thread holds a [part](crate::analysis::Partial) until their loop ends.

use super::Selector;
use super::reduce::Fold;
use super::threads::{UNIT, View};
use super::values::{At, Elem};
use crate::Mover;
use crate::ir::{PartsId, Reduce, ValueId};
use crate::machine::Operand::Imm;
use crate::machine::opcode::V_EQ;

impl Selector<'_> {
    /// The layout of a reduction's terms: the dimension that it keeps, then the one that it removes.
    pub(super) fn reduction_view(&mut self, id: ValueId) -> View {
        let staging = self.facts.parts[id.0].and_then(|parts| self.staging_view(parts));
        let mut view = staging.unwrap_or_else(|| self.home(&self.facts.kernel.term_dims(id)));
        if self.threads.dim(view[0]) == self.kernel[id].op.removed_dim() {
            view.reverse();
        }
        view
    }

    /// If a dot's operand comes from the same loads, the layout in which they are in registers anyway.
    fn staging_view(&mut self, parts: PartsId) -> Option<View> {
        let (facts, plan) = (self.facts, self.plan);
        let loads = facts.gathered_loads(&facts.reductions_into(parts));
        let routes = (0..facts.dots.len()).filter(|_| !loads.is_empty()).map(|dot| plan.route(dot));
        let transit = routes.flat_map(|route| route.transits.iter().flatten()).find(|transit| {
            transit.mover == Mover::Staged
                && transit.blocks == [1; 2]
                && facts.tile_loads(transit.value).iter().any(|load| loads.contains(&load.0))
        })?;
        Some(self.threads.view(&transit.dims, &transit.writer))
    }

    /// The layout of the terms that some parts are made of.
    pub(super) fn parts_view(&mut self, parts: PartsId) -> View {
        self.reduction_view(self.facts.reductions_into(parts)[0])
    }

    /// A sum's initial value must count once, so only one of the threads that share it keeps it.
    pub(super) fn part_of(&mut self, how: Reduce, parts: PartsId, whole: ValueId, at: At) -> Elem {
        let (elem, element) = (self.element(whole.into(), at), self.kernel[whole].element);
        if how != Reduce::Sum || self.kernel.constant(whole) == Some(0.0) {
            return elem;
        }
        let shared = self.parts_view(parts)[1];
        let position = self.thread_part(shared);
        let first = self.b.lanes_where(V_EQ, position, Imm(0));
        self.select(first.into(), elem, self.zero(element), element)
    }

    pub(super) fn join_parts(&mut self, id: ValueId, how: Reduce, parts: PartsId, x: ValueId) {
        let view = self.parts_view(parts);
        let own = self.elements([view[0], UNIT]).map(|at| self.number(x, at)).collect();
        let totals = self.fold_threads(Fold { how, element: self.kernel[id].element }, own, view);
        self.remember_totals(id, view, totals);
    }
}
