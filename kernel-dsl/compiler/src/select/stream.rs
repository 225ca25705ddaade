//! The loads and stores of a pipelined loop: offsets from a cursor, fixed wherever they can be.

use super::Selector;
use super::cursor::Shape;
use super::memory::{Address, Base, Outside, Via};
use super::threads::View;
use super::values::At;
use crate::analysis::{Access, Kind};
use crate::ir::{DimId, Role, Store, ValueId};
use crate::machine::Operand::{self, Imm};
use crate::machine::opcode::{self, V_BELOW, V_MAD_U24};
use crate::machine::{Inst, Reg};
use crate::plan::Reserve;

impl Selector<'_> {
    /// The offset and immediate of an access, with every check folded in. Only the positions that
    /// are gathered afresh on each trip cost anything in the loop.
    pub(super) fn trip_offset(
        &mut self,
        cursor: usize,
        shape: Shape,
        at: At,
        immediate: bool,
    ) -> (Reg, u32) {
        let access = &self.steady().cursors[cursor].access.clone();
        let indices = access.positions.iter().zip(self.indices(access, at));
        let (varying, fixed): (Vec<_>, Vec<_>) = indices
            .filter_map(|(position, index)| Some((position, index?)))
            .partition(|index| self.varies(index.0.value));
        let (mut offset, constant, checks) = self.invariant(|this| {
            let coordinates = this.coordinates(at);
            let mut checks =
                coordinates.map(|coordinate| this.in_extent(coordinate, true)).to_vec();
            // A redirected lane must not be moved on by an immediate.
            let is_walked = this.threads.dim(at.view[1]) == this.steady().dim;
            let immediate = immediate
                && (shape.outside == Outside::Dropped || checks[1].is_none() && is_walked);
            let (mut offset, constant) = this.raw_offset(access, coordinates, immediate);
            for &(position, index) in &fixed {
                let (extent, [stride, _]) =
                    (this.extent(position.along), this.stride(access.tensor, position.along));
                let bytes = this.b.mul(index, stride);
                offset = this.b.add(offset, bytes);
                checks.push(Some(this.b.remembered(V_BELOW, &[index, extent])));
            }
            checks.push(shape.store.and_then(|_| this.owners(at.view)));
            (offset, constant, checks)
        });
        let guard = |this: &mut Self, value: Operand, outside| {
            let guarded =
                checks.iter().fold(value, |value, &lanes| this.guarded(value, lanes, outside));
            if varying.is_empty() { this.b.in_vgpr(guarded).into() } else { guarded }
        };
        if varying.is_empty() {
            offset = self.invariant(|this| guard(this, offset, shape.outside));
        }
        let mut masks = Vec::new();
        for &(position, index) in &varying {
            let (mut bound, [stride, _]) =
                (self.extent(position.along), self.stride(access.tensor, position.along));
            if masks.is_empty() {
                // No position is below a bound of 0, so one comparison makes all the checks.
                bound = self.invariant(|this| guard(this, bound, Outside::Redirected));
            }
            offset = self.b.remembered(V_MAD_U24, &[index, stride, offset]).into();
            masks.push(self.b.remembered(V_BELOW, &[index, bound]));
        }
        let offset = masks
            .into_iter()
            .fold(offset, |offset, lanes| self.guarded(offset, Some(lanes), shape.outside));
        (self.b.in_vgpr(offset), constant)
    }

    /// The base for accesses by pointers, with the conditions for their vectors to be whole.
    fn base_in_trip(&mut self, access: &Access, shape: Shape) -> Base {
        let cut = self.at_gate(|this| {
            this.cut_vectors(access, shape.view, shape.length, shape.store.is_some())
        });
        self.require_zero(cut);
        let (moving, fixed): (Vec<_>, Vec<_>) =
            access.positions.iter().partition(|position| self.varies(position.value));
        let mut base = self.invariant(|this| this.tile_base(access.tensor, fixed));
        for position in moving {
            base = self.moved_by(base, access.tensor, position);
            // A prefetch may be of a tile that is past the end.
            if let Kind::Own { dim, block } = position.kind {
                let start = self.start(dim);
                let last = self.b.add(start, Imm(self.tile(dim) - 1));
                let last = self.b.div(last, block);
                let outside = self.is_outside(last, position.along);
                base.absent = self.b.or(base.absent, outside);
            }
        }
        base
    }

    /// Loads the vector that holds an element.
    pub(super) fn fetch(&mut self, id: ValueId, access: Access, mut at: At) {
        let length = self.vector_length(&access, at.view);
        let (bytes, is_main) = (length * self.kernel[id].element.bytes(), self.steady().is_main);
        // Rows of scales are short and of any length, so few are aligned.
        let is_spread = |dim: &DimId| self.kernel[*dim].role != Role::Whole;
        let is_scale = is_main
            && access.is_window()
            && access.is_sparse(self.kernel)
            && self.kernel[id].dims.iter().all(is_spread)
            && !access.positions.iter().any(|position| self.is_moving_scalar(position));
        let reserve = if is_scale { self.reserve_for(&access, at, bytes) } else { Reserve::NONE };
        let is_main = is_main && !(is_scale && length * reserve.trips() > 1);
        at.index[1] -= at.index[1] % length;
        let (alignment, outside) =
            if is_main { (bytes.min(4), Outside::Dropped) } else { (1, Outside::Redirected) };
        let shape = Shape { view: at.view, length, alignment, outside, store: None };
        let has_cursor = is_main
            || access.is_window()
                && !access.positions.iter().any(|position| self.is_moving_scalar(position));
        let data = self.b.vgprs(bytes.div_ceil(4));
        if has_cursor {
            let cursor = self.cursor(Some((id, at.view)), access, Some(shape));
            let (base, (offset, immediate)) =
                (self.current(cursor, at), self.trip_offset(cursor, shape, at, true));
            if is_main {
                let via = Via::Buffer { descriptor: base, offset: offset.into() };
                self.read(data, bytes, Address { via, immediate, lanes: None });
            } else if reserve != Reserve::NONE {
                self.read_reserve(data, bytes, reserve, ([offset.into(), base.into()], immediate));
            } else {
                let operands = [data.into(), offset.into(), base.into()];
                self.b.push(
                    Inst::new(opcode::global_load(bytes), &operands)
                        .at(immediate)
                        .noted("global read"),
                );
            }
        } else {
            let (base, indices) = (self.base_in_trip(&access, shape), self.indices(&access, at));
            let from = self.pointers(&access, base, (at, &indices), 0, false);
            self.read(data, bytes, from);
        }
        self.unpack(id.into(), at, length, data);
    }

    pub(super) fn store_in_trip(&mut self, store: &Store, access: Access, view: View) {
        let (bytes, is_main) = (self.kernel[store.tensor].element.bytes(), self.steady().is_main);
        // Halves are added in aligned pairs, or else one by one through pointers.
        let adds_halves = store.adds && bytes == 2;
        let length = if adds_halves && !is_main { 1 } else { self.vector_length(&access, view) };
        let shape = Shape {
            view,
            length,
            alignment: (length * bytes).min(4),
            outside: Outside::Dropped,
            store: Some(store),
        };
        let vectors = self.stored_vectors(store, view, length);
        if is_main && !(adds_halves && length == 1) {
            let cursor = self.cursor(None, access, Some(shape));
            for at in vectors {
                let data = self.packed(store.value.into(), at, length);
                let (base, (offset, immediate)) =
                    (self.current(cursor, at), self.trip_offset(cursor, shape, at, true));
                let via = Via::Buffer { descriptor: base, offset: offset.into() };
                self.write(store, data, 0..length, Address { via, immediate, lanes: None });
            }
            return;
        }
        let (base, is_repeat) =
            (self.base_in_trip(&access, shape), self.invariant(|this| this.is_repeat(store)));
        let (base, owners) = (
            Base { absent: self.b.or(base.absent, is_repeat), ..base },
            self.invariant(|this| this.owners(view)),
        );
        for at in vectors {
            let (data, indices) =
                (self.packed(store.value.into(), at, length), self.indices(&access, at));
            let to = self.pointers(&access, base, (at, &indices), 0, true);
            let lanes = self.both(to.lanes, owners);
            self.write(store, data, 0..length, Address { lanes, ..to });
        }
    }
}
