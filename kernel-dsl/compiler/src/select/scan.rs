//! `cumsum_over`: running sums along a tile.
//!
//! The digits of a position are taken from the lowest up. Each sums groups of the totals that the one
//! before left, and notes for each total the sum of those before it in its group. An element's result
//! is the element plus its notes, so no sum is ever undone by a subtraction.

use super::Selector;
use super::reduce::Fold;
use super::threads::View;
use super::values::At;
use crate::ir::{DimId, Reduce, ValueId};
use crate::layout::{Axis, Digit, Source};
use crate::machine::Operand::{self, Imm};
use crate::machine::opcode::V_LT;
use std::collections::BTreeMap;

/// Sums by the row's index and the register part of their first position.
type Sums = BTreeMap<[u32; 2], Operand>;

impl Selector<'_> {
    pub(super) fn cumsum(&mut self, id: ValueId, dim: DimId, x: ValueId) {
        let (fold, view) = (
            Fold { how: Reduce::Sum, element: self.kernel[id].element.widened() },
            self.home_along(id, dim),
        );
        let key = |this: &Self, at: At| [at.index[0], this.threads.part(at, 1)];
        let mut terms = Sums::new();
        for at in self.elements(view) {
            let term = self.number(x, at);
            // What is past the end comes after every element that counts.
            let inside = self.spans[dim.0].skipped.and_then(|_| self.lanes_inside(dim, at));
            terms.insert(key(self, at), self.chosen(inside, term, Imm(0), fold));
        }
        let mut digits = self.threads.get(view[1]).axis.digits.clone();
        digits.sort_by_key(|digit| digit.stride);
        let before = self.sums_before(fold, view, &terms, &digits);
        self.anchor(id, view);
        for at in self.elements(view) {
            let sum = self.sum(fold, before[&key(self, at)], terms[&key(self, at)]);
            let elem = self.narrowed(id, sum, self.facts.short_nans[id.0]);
            self.remember(id.into(), at, elem);
        }
    }

    fn sum(&mut self, fold: Fold, x: Operand, y: Operand) -> Operand {
        match (x, y) {
            (Imm(0), other) | (other, Imm(0)) => other,
            _ => self.combine(fold, x, y),
        }
    }

    /// For each total, the sum of all that come before it by these digits.
    fn sums_before(&mut self, fold: Fold, view: View, totals: &Sums, digits: &[Digit]) -> Sums {
        let Some((&digit, higher)) = digits.split_first() else {
            return totals.keys().map(|&key| (key, Imm(0))).collect();
        };
        let group = |[row, part]: [u32; 2]| match digit.source {
            Source::Register => [row, part - part / digit.stride % digit.size * digit.stride],
            _ => [row, part],
        };
        let (mut groups, mut earlier) = (Sums::new(), Sums::new());
        if digit.source == Source::Register {
            for (&key, &total) in totals {
                let so_far = groups.entry(group(key)).or_insert(Imm(0));
                earlier.insert(key, *so_far);
                *so_far = self.sum(fold, *so_far, total);
            }
        } else {
            let rest = Axis { digits: higher.to_vec() };
            let sums = self.scan_threads(
                fold,
                totals.values().copied().collect(),
                digit,
                [&self.threads.get(view[0]).axis, &rest],
            );
            (earlier, groups) = totals
                .keys()
                .zip(sums)
                .map(|(&key, [before, all])| ((key, before), (key, all)))
                .unzip();
        }
        let outer = self.sums_before(fold, view, &groups, higher);
        earlier
            .into_iter()
            .map(|(key, own)| (key, self.sum(fold, outer[&group(key)], own)))
            .collect()
    }

    /// For each total: its sum over the threads that come earlier by a digit, and over all of them.
    fn scan_threads(
        &mut self,
        fold: Fold,
        totals: Vec<Operand>,
        digit: Digit,
        others: [&Axis; 2],
    ) -> Vec<[Operand; 2]> {
        let is_after = |this: &mut Self, source, size, number: u32| {
            let axis = this.threads.intern(None, &Axis::dense(&[(source, size)]));
            let own = this.invariant(|this| this.thread_part(axis));
            Some(this.b.lanes_where(V_LT, Imm(number), own))
        };
        let Source::Lane(unit) = digit.source else {
            let kept = self.registers_beside(totals.len(), others);
            let all = self.totals_of_waves(
                fold,
                &totals,
                kept,
                Axis::dense(&[(digit.source, digit.size)]),
            );
            let mut sums = vec![[Imm(0); 2]; totals.len()];
            for wave in 0..digit.size {
                let is_later = is_after(self, digit.source, digit.size, wave);
                for ([before, sum], parts) in sums.iter_mut().zip(all.chunks(digit.size as usize)) {
                    *sum = self.sum(fold, *sum, parts[wave as usize]);
                    *before = self.chosen(is_later, *sum, *before, fold);
                }
            }
            return sums;
        };
        let mut sums: Vec<_> = totals.into_iter().map(|total| [Imm(0), total]).collect();
        for bit in (0..digit.size.ilog2()).map(|bit| unit << bit) {
            let is_later = is_after(self, Source::Lane(bit), 2, 0);
            for [before, sum] in &mut sums {
                let theirs = self.of_partner(*sum, bit, fold.element);
                let earlier = self.chosen(is_later, theirs, Imm(0), fold);
                (*before, *sum) = (self.sum(fold, earlier, *before), self.sum(fold, *sum, theirs));
            }
        }
        sums
    }
}
