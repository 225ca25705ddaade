//! `max_per` and `sum_per`: reductions whose result goes back to each element of its block.

use super::Selector;
use super::reduce::Fold;
use super::threads::{AxisId, View};
use super::values::{At, Elem};
use crate::ir::{DimId, Reduce, ValueId};
use crate::layout::{Axis, Source};
use crate::machine::Operand::{self, Imm};
use crate::machine::Reg;
use crate::machine::opcode::V_BELOW;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

/// How a layout's columns fall into blocks. Blocks are numbered as if only the threads that share
/// one told positions apart; other threads have other blocks by the same numbers.
struct Blocks {
    size: u32,
    /// The threads that share a block.
    sharing: AxisId,
    /// For each column, the blocks that it lies in for one of those threads or another.
    of_column: Vec<RangeInclusive<u32>>,
}

impl Selector<'_> {
    /// A value's own layout, with `dim` as the second axis.
    pub(super) fn home_along(&mut self, id: ValueId, dim: DimId) -> View {
        let mut view = self.home(&self.kernel[id].dims);
        if self.threads.dim(view[0]) == Some(dim) {
            view.reverse();
        }
        view
    }

    /// An axis that tells apart `count` registers in each of the threads that these axes do.
    pub(super) fn registers_beside(&mut self, count: usize, axes: [&Axis; 2]) -> AxisId {
        let threads = axes.into_iter().flat_map(|axis| axis.of_threads().digits);
        let digits = [(Source::Register, count as u32)]
            .into_iter()
            .chain(threads.map(|digit| (digit.source, digit.size)));
        self.threads.intern(None, &Axis::dense(&digits.collect::<Vec<_>>()))
    }

    pub(super) fn reduce_per(
        &mut self,
        id: ValueId,
        how: Reduce,
        dim: DimId,
        size: u32,
        x: ValueId,
    ) {
        let (fold, view) =
            (Fold { how, element: self.kernel[id].element.widened() }, self.home_along(id, dim));
        let [rows, columns] = view.map(|axis| self.threads.get(axis));
        let [within, between] = columns.axis.split(size);
        let reach = within.max_thread_part();
        let blocks = Blocks {
            size,
            sharing: self.threads.intern(None, &within.of_threads()),
            of_column: columns
                .parts
                .iter()
                .map(|part| part / size..=(part + reach) / size)
                .collect(),
        };
        let (keys, totals): (Vec<_>, Vec<_>) =
            self.fold_blocks_in_lane(fold, x, dim, view, &blocks).into_iter().unzip();
        let kept = self.registers_beside(totals.len(), [&rows.axis, &between]);
        let totals = self.fold_threads(fold, totals, [kept, blocks.sharing]);
        let totals: BTreeMap<[u32; 2], Operand> = keys.into_iter().zip(totals).collect();

        let firsts = self.view_of_runs(id, view);
        self.anchor(id, firsts);
        for at in self.elements(view) {
            let first = self.at_first_of_run(id, at);
            if self.recall(id.into(), first).is_some() {
                continue;
            }
            let mut candidates = blocks.of_column[at.index[1] as usize].clone();
            let mut total =
                totals[&[at.index[0], candidates.next().expect("it lies in some block")]];
            for block in candidates {
                let (lanes, other) =
                    (self.lanes_in_block(&blocks, block, at), totals[&[at.index[0], block]]);
                total = self.chosen(lanes, other, total, fold);
            }
            let elem = self.narrowed(id, total, self.facts.short_nans[id.0]);
            self.remember(id.into(), first, elem);
        }
    }

    /// The total of what a lane has of each block, by row and block.
    fn fold_blocks_in_lane(
        &mut self,
        fold: Fold,
        x: ValueId,
        dim: DimId,
        view: View,
        blocks: &Blocks,
    ) -> BTreeMap<[u32; 2], Operand> {
        let identity = self.identity(fold, self.kernel[x].element);
        let identity = self.widen(identity, fold.element);
        let mut terms: BTreeMap<[u32; 2], Vec<Operand>> = BTreeMap::new();
        // Column by column, so that each mask is made once.
        for (column, candidates) in (0..).zip(&blocks.of_column) {
            let first = At { view, index: [0, column] };
            for block in candidates.clone() {
                let in_block = (candidates.start() < candidates.end())
                    .then(|| self.lanes_in_block(blocks, block, first))
                    .flatten();
                let inside = self.lanes_inside(dim, first);
                let lanes = self.both(inside, in_block);
                for row in 0..self.threads.len(view[0]) {
                    let term = self.number(x, At { view, index: [row, column] });
                    let term = self.chosen(lanes, term, identity, fold);
                    self.add_term(
                        fold,
                        terms.entry([row, block]).or_insert_with(|| fold.first_terms(identity)),
                        term,
                    );
                }
            }
        }
        terms.into_iter().map(|(key, terms)| (key, self.total(fold, &terms))).collect()
    }

    fn lanes_in_block(&mut self, blocks: &Blocks, block: u32, at: At) -> Option<Reg> {
        let thread = self.invariant(|this| this.thread_part(blocks.sharing));
        let offset =
            self.b.add(thread, Imm(self.threads.part(at, 1).wrapping_sub(block * blocks.size)));
        Some(self.b.lanes_where(V_BELOW, offset, Imm(blocks.size)))
    }

    /// `yes` in some lanes, or in all if none are named, and `no` in the others.
    pub(super) fn chosen(
        &mut self,
        lanes: Option<Reg>,
        yes: Operand,
        no: Operand,
        fold: Fold,
    ) -> Operand {
        let Some(lanes) = lanes else { return yes };
        let chosen = self.select(lanes.into(), Elem::Word(yes), Elem::Word(no), fold.element);
        self.widen(chosen, fold.element)
    }
}
