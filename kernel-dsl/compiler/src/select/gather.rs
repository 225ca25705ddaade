//! Accesses whose positions differ from lane to lane in ways that only the data tell. Each lane has
//! a pointer of 64 bits and checks its own positions, so they reach any tensor, at any alignment.

use super::Selector;
use super::memory::{Address, Base, Via};
use super::values::At;
use crate::analysis::{Access, Kind};
use crate::ir::Element;
use crate::machine::Operand::{self, Imm};
use crate::machine::opcode::{S_BELOW, V_BELOW, V_EQ};
use crate::machine::{Reg, Test};

/// Adding this to a pair of 16-bit floats changes neither.
const NEGATIVE_ZERO: u32 = 0x8000;

impl Selector<'_> {
    /// For each position that no scalar gives: its value at an element.
    pub(super) fn indices(&mut self, access: &Access, at: At) -> Vec<Option<Operand>> {
        let is_gathered = |kind: &Kind| matches!(kind, Kind::Run { .. } | Kind::Gathered);
        let positions = access.positions.iter();
        positions
            .map(|position| is_gathered(&position.kind).then(|| self.number(position.value, at)))
            .collect()
    }

    /// A scalar that is not zero if the ends of the contiguous dimension may cut through a vector.
    pub(super) fn cut_run(&mut self, access: &Access, length: u32) -> Operand {
        let Some(last) = access.positions.last().filter(|_| length > 1) else { return Imm(0) };
        let Kind::Run { dim, length: run, shift } = &last.kind else { return Imm(0) };
        let (shift, extent) = (self.scalar_sum(shift), self.extent(last.along));
        let bits = self.b.or(shift, extent);
        let odd = self.b.rem(bits, length);
        if run.is_some() || self.steady.as_ref().is_some_and(|steady| steady.dim == Some(*dim)) {
            return odd;
        }
        let (first, starts) = (
            self.b.add(self.spans[dim.0].start, shift),
            self.b.sub(extent, Imm(self.tile(*dim) - 1)),
        );
        let starts = self.b.max(starts, Imm(0));
        self.b.choose(Test(S_BELOW, first, starts), Imm(0), odd)
    }

    /// The address of the element `first` of a vector. A store leaves out all that is past the
    /// tile's edges; a load only what is outside the tensor.
    pub(super) fn pointers(
        &mut self,
        access: &Access,
        base: Base,
        (at, indices): (At, &[Option<Operand>]),
        first: u32,
        is_store: bool,
    ) -> Address {
        let coordinates = self.coordinates(at.step(first));
        let (offset, immediate) = self.invariant(|this| this.raw_offset(access, coordinates, true));
        let mut pointers = self.b.offset_lanes(base.pointer, [offset, Imm(0)]);
        let mut lanes =
            (base.absent != Imm(0)).then(|| self.b.lanes_where(V_EQ, base.absent, Imm(0)));
        for (number, (position, index)) in (1..).zip(access.positions.iter().zip(indices)) {
            let Some(index) = *index else { continue };
            let index = self.b.add(index, Imm(if number == indices.len() { first } else { 0 }));
            let (bytes, extent) = (
                self.bytes_along(access.tensor, position.along, index),
                self.extent(position.along),
            );
            pointers = self.b.offset_lanes(pointers, bytes);
            let inside = self.b.lanes_where(V_BELOW, index, extent);
            lanes = self.both(lanes, Some(inside));
        }
        for (side, coordinate) in coordinates.into_iter().enumerate() {
            let inside = match coordinate.map(|coordinate| coordinate.dim) {
                Some(dim) if is_store && self.spans[dim.0].skipped.is_some() => {
                    self.lanes_inside(dim, at.step(first * side as u32))
                }
                Some(dim) if is_store || access.own(dim).is_some() => {
                    self.in_extent(coordinate, false)
                }
                _ => None,
            };
            lanes = self.both(lanes, inside);
        }
        Address { via: Via::Pointers(pointers), immediate, lanes }
    }

    /// Adds one 16-bit float, as half of the aligned pair that hardware adds.
    pub(super) fn add_half(&mut self, element: Element, data: Operand, pointers: Reg, to: Address) {
        let pointers = self.b.offset_lanes(pointers, [Imm(to.immediate), Imm(0)]);
        let (low, value) =
            (self.b.and(pointers.word(0).into(), Imm(!3)), self.b.and(data, Imm(0xffff)));
        let (first, second) = (self.b.or(value, Imm(NEGATIVE_ZERO << 16)), self.b.shl(value, 16));
        let (second, is_first) = (
            self.b.or(second, Imm(NEGATIVE_ZERO)),
            self.b.lanes_where(V_EQ, low, pointers.word(0).into()),
        );
        let (pair, aligned) = (
            self.b.select(is_first, first, second),
            self.b.gather(&[low, pointers.word(1).into()]),
        );
        let add = self.b.atomic_add_at(element, pair, aligned);
        self.b.push(add.only_in(to.lanes));
    }
}
