//! Variables of which each thread holds a [part](crate::analysis::Partial) until their loop ends.

use super::Selector;
use super::reduce::Fold;
use super::threads::{UNIT, View};
use super::variables::Variable;
use crate::Mover;
use crate::analysis::Partial;
use crate::ir::{Op, Reduce, ValueId};
use crate::machine::Detail;
use crate::machine::Operand::{self, Imm};
use crate::machine::opcode::V_EQ;
use crate::plan::Variant;

impl Selector<'_> {
    /// The layout of a reduction's terms: the dimension that it keeps, then the one that it removes.
    pub(super) fn reduction_view(&mut self, id: ValueId) -> View {
        let (Op::Reduce(_, dim, _) | Op::Dot(dim, ..)) = self.kernel[id].op else {
            unreachable!("only reductions and dots remove a dimension")
        };
        let staging = self.facts.partial(id).and_then(|partial| self.staging_view(partial));
        let mut view = staging.unwrap_or_else(|| self.home(&self.facts.kernel.term_dims(id)));
        if self.threads.dim(view[0]) == Some(dim) {
            view.reverse();
        }
        view
    }

    /// If a dot's operand comes from the same loads, the layout in which they are in registers anyway.
    fn staging_view(&mut self, partial: &Partial) -> Option<View> {
        let (facts, plan, loads) = (self.facts, self.plan, self.facts.gathered_loads(partial));
        let routes = (0..facts.dots.len()).map(|dot| plan.route(dot, Variant::Steady));
        let transit = routes.flat_map(|route| route.transits.iter().flatten()).find(|transit| {
            transit.mover == Mover::Staged
                && facts.tile_loads(transit.value).iter().any(|load| loads.contains(&load.0))
        })?;
        Some(self.threads.view(&transit.dims, &transit.writer))
    }

    pub(super) fn partial_view(&mut self, partial: &Partial) -> View {
        [self.reduction_view(partial.reductions[0])[0], UNIT]
    }

    /// A sum's initial value must count once, so only one of the threads that share it keeps it.
    pub(super) fn initialise_parts(&mut self, partial: &Partial, variable: &Variable) {
        let shared = self.reduction_view(partial.reductions[0])[1];
        for &(tuple, at) in &variable.tuples {
            let mut words = self.words_of(partial.carried.initial, at, 1);
            for word in
                words.iter_mut().filter(|word| partial.how == Reduce::Sum && **word != Imm(0))
            {
                let position = self.thread_part(shared);
                let first = self.b.lanes_where(V_EQ, position, Imm(0));
                *word = self.b.select(first, *word, Imm(0));
            }
            self.fill(tuple, &words, Detail::None);
        }
    }

    pub(super) fn join_parts(&mut self, partial: &Partial, variable: &Variable) {
        self.b.line = self.kernel[partial.reductions[0]].line;
        let view = self.reduction_view(partial.reductions[0]);
        let parts: Vec<Operand> = variable.tuples.iter().map(|tuple| tuple.0.into()).collect();
        let totals =
            self.fold_threads(Fold { how: partial.how, element: variable.element }, parts, view);
        for (&(tuple, _), total) in variable.tuples.iter().zip(totals) {
            self.b.copy(tuple, total);
        }
    }
}
