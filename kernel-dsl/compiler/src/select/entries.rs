//! Values that are constant on blocks, which exist once for each block, and the bytes of 4-bit values.

use super::Selector;
use super::threads::View;
use super::values::{At, Elem};
use crate::analysis::{Access, gcd};
use crate::ir::{DimId, Element, Op, ValueId};
use crate::layout::power_of_two_in;
use crate::machine::Operand::Imm;
use crate::machine::opcode::V_SHR;

impl Selector<'_> {
    /// The same element in the layout that has only the first position of each of a value's runs.
    /// Layouts that differ only within runs then share their work.
    pub(super) fn at_first_of_run(&mut self, id: ValueId, at: At) -> At {
        let mut at = self.restrict(id, at);
        for (side, &dim) in self.kernel[id].dims.iter().enumerate() {
            let run = self.facts.runs[dim.0][id.0];
            let block = if run > 1 { power_of_two_in(gcd(run, self.tile(dim))) } else { 1 };
            if block > 1
                && let Some(firsts) = self.threads.firsts(at.view[side], block)
            {
                (at.view[side], at.index[side]) =
                    (firsts.axis, firsts.indices[at.index[side] as usize]);
            }
        }
        at
    }

    /// The same for a whole layout.
    pub(super) fn view_of_runs(&mut self, id: ValueId, view: View) -> View {
        self.at_first_of_run(id, At { view, index: [0; 2] }).view
    }

    /// A layout of firsts, counted in blocks, as a tile of entries in LDS is addressed.
    pub(super) fn counted_in(&mut self, blocks: [u32; 2], view: View) -> View {
        [0, 1].map(|side| {
            let known = self.threads.get(view[side]);
            let entries = (blocks[side] > 1).then(|| known.axis.entries(blocks[side])).flatten();
            entries.map_or(view[side], |entries| self.threads.intern(None, &entries))
        })
    }

    /// The layout in which a store's rows have each of their entries once.
    pub(super) fn view_of_entries(&mut self, access: &Access, view: View) -> View {
        let Some(dim) = self.threads.dim(view[1]).filter(|&dim| access.row_block(dim) > 1) else {
            return view;
        };
        let block = access.row_block(dim);
        if let Some(firsts) = self.threads.firsts(view[1], block) {
            return [view[0], firsts.axis];
        }
        let (rows, bytes) = (self.threads.dim(view[0]), self.kernel[access.tensor].element.bytes());
        let shape = [rows.map_or(1, |dim| self.tile(dim)), self.tile(dim) / block];
        let [down, across] = self.plan.blocked_candidates(shape, bytes, None).swap_remove(0).1;
        [
            rows.map_or(view[0], |_| self.threads.intern(rows, &down)),
            self.threads.intern(Some(dim), &across.times(block)),
        ]
    }

    /// The half of a byte that a position names.
    pub(super) fn nibble(&mut self, byte: ValueId, position: ValueId, at: At) -> Elem {
        let elem = self.element(byte.into(), at);
        let own = self.restrict(position, at);
        let is_known = matches!(self.kernel[position].op, Op::Index(dim) if self.tile(dim).is_multiple_of(2))
            && self.threads.get(own.view[0]).thread_bits.is_multiple_of(2);
        match elem {
            Elem::Field(word, byte) if is_known && self.threads.part(own, 0) % 2 == 1 => {
                Elem::HighNibble(word, byte)
            }
            Elem::Field(..) if is_known => elem,
            _ => {
                let (bits, position) = (self.bits(elem, Element::U8), self.number(position, at));
                let odd = self.b.and(position, Imm(1));
                let shift = self.b.mul(odd, Imm(4));
                Elem::Field(self.b.valu(V_SHR, &[shift, bits]), 0)
            }
        }
    }

    /// The first of the two elements that a byte holds. `at` is in a layout of firsts.
    pub(super) fn low_half(&mut self, dim: DimId, mut at: At) -> At {
        let side = usize::from(self.threads.dim(at.view[0]) != Some(dim));
        let bytes =
            self.threads.get(at.view[side]).axis.entries(2).expect("a tile has whole bytes");
        (at.view[side], at.index[side]) =
            (self.threads.intern(Some(dim), &bytes.filled(2)), 2 * at.index[side]);
        at
    }

    /// The byte that holds an element of a 4-bit value and its neighbour.
    pub(super) fn pair(&mut self, dim: DimId, x: ValueId, at: At) -> Elem {
        let (side, at) =
            (usize::from(self.threads.dim(at.view[0]) != Some(dim)), self.low_half(dim, at));
        let halves = [0, 1].map(|half| {
            let mut own = at;
            own.index[side] += half;
            self.element(x.into(), own)
        });
        let bits = self.packed_bits(&halves, self.kernel[x].element);
        Elem::Field(bits.word, bits.first / 8)
    }
}
