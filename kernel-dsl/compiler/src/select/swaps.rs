//! Swaps of registers between the quarters or the halves of a wave.

use super::Selector;
use super::threads::View;
use super::values::At;
use crate::ir::ValueId;
use crate::layout::swap::{self, Swap};
use crate::machine::opcode::{V_SWAP_16, V_SWAP_32};
use crate::machine::{Operand, Reg};

/// How a tile gets from its own layout to the one in which it is stored.
pub(super) struct Regrouping {
    swap: Swap,
    from: View,
    pub to: View,
}

impl Selector<'_> {
    /// The first word as lanes without the bit have it, then the second; and the same for the
    /// lanes with the bit.
    pub(super) fn swap_lanes(&mut self, words: [Operand; 2], bit: u32) -> [Reg; 2] {
        let pair = words.map(|word| {
            let reg = self.b.vgprs(1);
            self.b.copy(reg, word);
            reg
        });
        self.b.emit(if bit == 16 { V_SWAP_16 } else { V_SWAP_32 }, &pair.map(Operand::Reg));
        pair
    }

    pub(super) fn regrouping(&mut self, from: View, bytes: u32) -> Option<Regrouping> {
        let dims = [self.threads.dim(from[0])?, self.threads.dim(from[1])?];
        let axes = self
            .b
            .chip
            .swaps_lanes
            .then(|| from.map(|axis| self.threads.get(axis).axis.clone()))?;
        let swap = swap::for_storing(&axes, bytes)?;
        Some(Regrouping { to: self.threads.view(&dims, &swap.axes), from, swap })
    }

    /// The register parts of the position of the first of the two elements that a swap makes.
    pub(super) fn first_of_pair(
        &self,
        Regrouping { swap, from, .. }: &Regrouping,
        at: At,
    ) -> [u32; 2] {
        let mut parts = [0, 1].map(|side| self.threads.part(at, side));
        if !self.threads.get(from[swap.side]).parts.contains(&parts[swap.side]) {
            parts[swap.side] -= swap.lane_stride;
        }
        parts
    }

    fn element_at(&self, view: View, parts: [u32; 2]) -> At {
        let index = |side: usize| {
            self.threads.get(view[side]).parts.iter().position(|&part| part == parts[side])
        };
        At {
            view,
            index: [0, 1].map(|side| index(side).expect("a swap keeps every position") as u32),
        }
    }

    /// Brings `count` elements of a value into the new layout, and those that they are swapped with.
    pub(super) fn regroup(&mut self, value: ValueId, regrouping: &Regrouping, at: At, count: u32) {
        let (Regrouping { swap, from, to }, in_word) =
            (regrouping, 4 / self.kernel[value].element.bytes());
        for at in (0..count).step_by(in_word as usize).map(|index| at.step(index)) {
            if self.recall(value.into(), at).is_some() {
                continue;
            }
            let first = self.first_of_pair(regrouping, at);
            let words = [first, [first[0], first[1] + swap.register_stride]].map(|parts| {
                self.packed(value.into(), self.element_at(*from, parts), in_word).into()
            });
            let mut second = first;
            second[swap.side] += swap.lane_stride;
            for (parts, word) in [first, second].into_iter().zip(self.swap_lanes(words, swap.lanes))
            {
                self.unpack(value.into(), self.element_at(*to, parts), in_word, word);
            }
        }
    }
}
