//! The bases of a pipelined loop's accesses, which move from tile to tile, and the conditions on
//! which those accesses need no masks of their own.

use super::Selector;
use super::memory::{Base, Outside};
use super::threads::View;
use super::values::At;
use crate::analysis::{Access, Kind, Position};
use crate::ir::{DimId, Role, Store, ValueId};
use crate::machine::Operand::{self, Imm};
use crate::machine::opcode::{S_BELOW, S_EQ, S_LT, S_SELECT, S_SELECT_B64, S_SUB};
use crate::machine::{Inst, Reg, Region, Test};
use crate::plan::OUT_OF_RANGE;

#[derive(Clone)]
pub(super) struct Cursor {
    /// The load and the layout that its accesses share. Copies to LDS and stores share with none.
    key: Option<(ValueId, View)>,
    /// A position that the cursor keeps up with counts as the kernel's own here.
    pub access: Access,
    pub first: Base,
    /// A buffer descriptor, or else a pointer.
    pub moving: Reg,
    /// The positions that change from trip to trip, but that a whole wave shares. They move the
    /// descriptor, so they cost no vector work and reach any distance.
    uniform: Vec<Position>,
    /// The descriptors made so far for values of those.
    moved: Vec<(Vec<Operand>, Reg)>,
    /// The scalar that holds the LDS buffer to be filled, for loads that bypass registers.
    pub target: Option<(Region, Reg)>,
}

/// What a cursor's accesses look like.
#[derive(Clone, Copy)]
pub(super) struct Shape<'a> {
    /// The tile's rows and columns.
    pub view: View,
    /// Elements in each access.
    pub length: u32,
    /// The alignment that they need, in bytes.
    pub alignment: u32,
    pub outside: Outside,
    pub store: Option<&'a Store>,
}

impl Selector<'_> {
    pub(super) fn is_moving_scalar(&self, position: &Position) -> bool {
        position.kind == Kind::Scalar && self.varies(position.value)
    }

    /// The cursor for an access. There is no `shape` if hardware clips the tile itself.
    pub(super) fn cursor(
        &mut self,
        key: Option<(ValueId, View)>,
        mut access: Access,
        shape: Option<Shape>,
    ) -> usize {
        let is_shared = |cursor: &Cursor| key.is_some() && cursor.key == key;
        if let Some(known) = self.steady().cursors.iter().position(is_shared) {
            return known;
        }
        let is_uniform = |position: &Position| {
            self.is_moving_scalar(position)
                || shape.is_some_and(|shape| self.is_wave_uniform(position, shape.view))
        };
        let (mut uniform, others): (Vec<_>, Vec<_>) =
            access.positions.iter().cloned().partition(is_uniform);
        for position in &mut access.positions {
            if uniform.iter().any(|own| own.along == position.along) {
                position.kind = Kind::Scalar;
            }
        }
        for position in &others {
            uniform.extend(position.start(self.kernel).map(|value| Position {
                along: position.along,
                value,
                kind: Kind::Scalar,
            }));
        }
        let first = self.at_gate(|this| {
            let mut first = this.tile_base(access.tensor, &others);
            if !access.is_window() {
                first.pointer = this.follow_walked_run(&mut access, first.pointer);
                let is_huge = this.is_huge(&access);
                this.require_zero(is_huge);
            }
            if let Some(store) = shape.and_then(|shape| shape.store) {
                let is_repeat = this.is_repeat(store);
                first.absent = this.b.or(first.absent, is_repeat);
            }
            shape.into_iter().for_each(|shape| this.require_fit(&access, shape, first));
            first
        });
        let is_checked = shape.is_some_and(|shape| shape.outside == Outside::Dropped);
        let moving = self.b.sgprs(if is_checked { 4 } else { 2 });
        let steady = self.steady();
        steady.needs_trip |= !is_checked;
        steady.cursors.push(Cursor {
            key,
            access,
            first,
            moving,
            uniform,
            moved: Vec::new(),
            target: None,
        });
        steady.cursors.len() - 1
    }

    fn is_wave_uniform(&self, position: &Position, view: View) -> bool {
        let walked = self.steady.as_ref().and_then(|steady| steady.dim);
        let (&[dim], Kind::Gathered) = (&self.kernel[position.value].dims[..], &position.kind)
        else {
            return false;
        };
        let axis = view[usize::from(self.threads.dim(view[1]) == Some(dim))];
        let block = self.threads.block_of_lanes(axis, self.b.chip.lanes);
        Some(dim) == walked
            && self.varies(position.value)
            && block.is_some_and(|block| block <= self.constant_run(position.value, dim))
    }

    /// A scalar that is not zero if the positions that lanes add up could pass 32 bits.
    fn is_huge(&mut self, access: &Access) -> Operand {
        let name = format!("{}_is_huge", self.kernel[access.tensor].name);
        self.computed_argument(&name, (self.plan.span(access, true) / OUT_OF_RANGE).at_most(1))
    }

    /// A cursor's descriptor, or pointer, for the vector at an element.
    pub(super) fn current(&mut self, number: usize, at: At) -> Reg {
        let Cursor { access, moving, uniform, moved, .. } = self.steady().cursors[number].clone();
        if uniform.is_empty() {
            return moving;
        }
        let index = |position: &Position| {
            let index = self.number(position.value, at);
            self.b.uniform(index)
        };
        let indices: Vec<Operand> = uniform.iter().map(index).collect();
        if let Some(known) = moved.iter().find(|known| known.0 == indices) {
            return known.1;
        }
        let descriptor = self.b.sgprs(4);
        self.invariant(|this| this.b.copy(descriptor.word(3), Imm(this.b.chip.buffer.word3)));
        let (mut pointer, mut size) = (moving.part(0, 2), moving.word(2).into());
        for (position, &index) in uniform.iter().zip(&indices) {
            let (bytes, extent) = (
                self.bytes_along(access.tensor, position.along, index),
                self.extent(position.along),
            );
            pointer = self.b.offset_pointer(pointer, bytes);
            size = self.b.choose(Test(S_BELOW, index, extent), size, Imm(0));
        }
        self.b.copy(descriptor.part(0, 2), pointer.into());
        self.b.copy(descriptor.word(2), size);
        self.steady().cursors[number].moved.push((indices, descriptor));
        descriptor
    }

    /// The loop's own position, shifted, costs nothing in the tiles that are all inside the tensor.
    fn follow_walked_run(&mut self, access: &mut Access, pointer: Reg) -> Reg {
        let (walked, tensor) = (self.steady().dim, access.tensor);
        if walked.is_some_and(|dim| access.own(dim).is_some()) {
            return pointer;
        }
        for position in &mut access.positions {
            let Kind::Run { dim, length: None, shift } = position.kind.clone() else { continue };
            if Some(dim) == walked && !shift.terms.keys().any(|&term| self.varies(term)) {
                let (start, shift) = (self.start(dim), self.scalar_sum(&shift));
                let (first, extent) = (self.b.add(start, shift), self.extent(position.along));
                let (is_outside, end) =
                    (self.is_outside(first, position.along), self.b.sub(extent, shift));
                self.require_zero(is_outside);
                self.require_end(end);
                position.kind = Kind::Own { dim, block: 1 };
                return self.indexed(pointer, tensor, position.along, first);
            }
        }
        pointer
    }

    fn require_fit(&mut self, access: &Access, shape: Shape, first: Base) {
        let misaligned = self.misalignment(access, first.pointer, shape.alignment);
        self.require_zero(misaligned);
        let walked = self.steady().dim;
        let dims = shape.view.map(|axis| self.threads.dim(axis).filter(|&dim| Some(dim) != walked));
        if shape.outside == Outside::Redirected {
            // Redirected lanes need an element to read, and do not give the zeros that a sum needs.
            self.require_zero(first.absent);
            for dim in dims.into_iter().flatten() {
                let least = if self.kernel[dim].role == Role::Spread { 1 } else { self.tile(dim) };
                let short =
                    self.b.choose(Test(S_LT, self.spans[dim.0].valid, Imm(least)), Imm(1), Imm(0));
                self.require_zero(short);
            }
        }
        for position in &access.positions {
            match &position.kind {
                Kind::Own { .. } | Kind::Scalar => continue,
                Kind::Run { shift, .. }
                    if shape.length > 1
                        && Some(&position.along) == self.kernel[access.tensor].dims.last() =>
                {
                    // Its shift is in each lane's offset, so the base says nothing of its alignment.
                    let shift = self.scalar_sum(shift);
                    let bytes = self.b.mul(shift, Imm(self.kernel[access.tensor].element.bytes()));
                    let odd = self.b.rem(bytes, shape.alignment);
                    self.require_zero(odd);
                }
                _ => {}
            }
            if self.varies(position.value) {
                // Its product with the stride has the speed of an addition if both have 24 bits.
                let (extent, [stride, _]) =
                    (self.extent(position.along), self.stride(access.tensor, position.along));
                let bits = self.b.or(extent, stride);
                let excess = self.b.shr(bits, 24);
                self.require_zero(excess);
            }
        }
        let cut = self.cut_vectors(access, shape.view, shape.length, shape.store.is_some());
        let runs_on = shape.store.is_none()
            && access.is_window()
            && dims[1].is_some_and(|dim| self.kernel[dim].role == Role::Spread);
        let rows = walked.and_then(|dim| access.own(dim)).filter(|rows| {
            runs_on && rows.1 == 1 && rows.0.start(self.kernel).is_none() && dims[0].is_none()
        });
        match rows {
            Some((rows, _))
                if cut != Imm(0)
                    && !access.positions.iter().any(|position| self.is_moving_scalar(position)) =>
            {
                self.allow_running_on(access, rows.along, shape.length, cut)
            }
            _ => self.require_zero(cut),
        }
    }

    /// A vector that the edge cuts runs on into the next row. So the tensor's last row is left to
    /// the plain loop, and one row must be enough to run on into.
    fn allow_running_on(&mut self, access: &Access, rows: DimId, length: u32, cut: Operand) {
        let (extent, [stride, _]) = (self.extent(rows), self.stride(access.tensor, rows));
        let bytes = length * self.kernel[access.tensor].element.bytes();
        let too_far = self.b.choose(Test(S_BELOW, stride, Imm(bytes)), cut, Imm(0));
        self.require_zero(too_far);
        let last_row = self.b.min(cut, Imm(1));
        let end = self.b.sub(extent, last_row);
        self.require_end(end);
    }

    /// Ends a trip: moves every cursor to its next tile.
    pub(super) fn advance_cursors(&mut self, trips: Operand) {
        for cursor in self.steady().cursors.clone() {
            self.advance(&cursor, trips);
        }
    }

    /// The bytes between one trip's tile and the next's.
    fn cursor_step(&mut self, access: &Access) -> [Operand; 2] {
        let (walked, mut step) = (self.steady().dim, None);
        for position in &access.positions {
            if let Kind::Own { dim, block } = position.kind
                && Some(dim) == walked
                && position.start(self.kernel).is_none()
            {
                let own =
                    self.bytes_along(access.tensor, position.along, Imm(self.tile(dim) / block));
                step = Some(step.map_or(own, |[low, high]: [Operand; 2]| {
                    let other = self.b.sgprs(2);
                    self.b.copy(other.word(0), low);
                    self.b.copy(other.word(1), high);
                    let sum = self.b.offset_pointer(other, own);
                    [0, 1].map(|word| sum.word(word).into())
                }));
            }
        }
        step.unwrap_or([Imm(0); 2])
    }

    fn advance(&mut self, &Cursor { ref access, first, moving, .. }: &Cursor, trips: Operand) {
        let is_checked = moving.len == 4;
        let (open, step) = self.invariant(|this| {
            let open = this.unless(first.absent, this.open_size());
            this.b.copy(moving.part(0, 2), first.pointer.into());
            if is_checked {
                let size = this.b.choose(Test(S_EQ, trips, Imm(0)), Imm(0), open);
                this.b.copy(moving.word(2), size);
                this.b.copy(moving.word(3), Imm(this.b.chip.buffer.word3));
            }
            (open, this.cursor_step(access))
        });
        // Its positions are all checked, so a prefetch past the last tile is harmless.
        if step == [Imm(0); 2] {
            return;
        }
        let left = self.invariant(|this| this.b.duplicate(trips));
        self.b.emit(S_SUB, &[left.into(), left.into(), Imm(1)]);
        let more = Test(S_LT, Imm(0), left.into());
        if is_checked {
            self.b.compare(more);
            self.b.push(
                Inst::new(S_SELECT, &[moving.word(2).into(), open, Imm(0)])
                    .noted("past the last tile, load nothing"),
            );
            return self.b.add_wide(moving, moving, step);
        }
        let (whole, taken) = (self.b.sgprs(2), self.b.sgprs(2));
        self.invariant(|this| {
            (0..2).for_each(|word| this.b.copy(whole.word(word), step[word as usize]))
        });
        self.b.compare(more);
        self.b.push(
            Inst::new(S_SELECT_B64, &[taken.into(), whole.into(), Imm(0)])
                .noted("stay on the last tile"),
        );
        self.b.add_wide(moving, moving, [0, 1].map(|word| taken.word(word).into()));
    }
}
