//! Addresses in global memory, and the checks that keep each access inside its tensor.

use super::Selector;
use super::arguments::{Key, OUT_OF_RANGE};
use super::threads::{UNIT, View};
use super::values::At;
use crate::ir::{DimId, ParamId, Role};
use crate::machine::Operand::{self, Imm};
use crate::machine::opcode::{Op, V_LT, V_SELECT};
use crate::machine::{Inst, Reg};

const MAX_IMMEDIATE: u32 = 4095 - 16;

/// A position along one dimension of a tile.
#[derive(Clone, Copy)]
pub(super) struct Coordinate {
    pub dim: DimId,
    pub thread: Operand,
    pub constant: u32,
    /// The most that the two parts can add up to.
    pub max: u32,
}

/// What happens to a lane whose position is past an extent.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outside {
    /// A buffer instruction reads zeros or stores nothing.
    Dropped,
    /// It reads the tile's first element instead.
    Redirected,
}

impl Selector<'_> {
    /// The address of the first element of a tensor's current tile.
    pub(super) fn tile_base(&mut self, tensor: ParamId) -> Reg {
        let mut base = self.argument(Key::Param(tensor));
        for &dim in &self.kernel[tensor].dims {
            let (start, stride) = (self.spans[dim.0].start, self.stride(tensor, dim));
            let mut bytes = self.b.mul_wide(start, stride);
            if self.kernel[dim].role == Role::Batch && self.facts.contiguous(tensor) != Some(dim) {
                let stride = self.argument(Key::Stride(tensor, dim));
                let high = self.b.mul(start, stride.word(1).into());
                bytes[1] = self.b.add(bytes[1], high);
            }
            base = self.b.offset_pointer(base, bytes);
        }
        base
    }

    /// Word 2 of a descriptor that admits every offset of a tile.
    pub(super) fn open_size(&self) -> Operand {
        Imm(OUT_OF_RANGE >> self.b.chip.buffer.size_shift)
    }

    pub(super) fn descriptor(&mut self, base: Reg, size: Operand) -> Reg {
        let descriptor = self.b.sgprs(4);
        self.b.copy(descriptor.part(0, 2), base.into());
        self.b.copy(descriptor.word(2), size);
        self.b.copy(descriptor.word(3), Imm(self.b.chip.buffer.word3));
        descriptor
    }

    /// The same layout with the tensor's contiguous dimension, if it has it, as the second axis.
    pub(super) fn in_memory_order(&self, tensor: ParamId, mut at: At) -> At {
        if self.threads.dim(at.view[0]) == self.facts.contiguous(tensor) || at.view[1] == UNIT {
            at.view.reverse();
            at.index.reverse();
        }
        at
    }

    /// How many elements along the second axis one access moves.
    pub(super) fn vector_length(&self, tensor: ParamId, view: View) -> u32 {
        let known = self.threads.get(view[1]);
        let contiguous = known.dim.is_some() && known.dim == self.facts.contiguous(tensor);
        if contiguous { known.axis.vector(16 / self.kernel[tensor].element.bytes()) } else { 1 }
    }

    pub(super) fn coordinates(&mut self, at: At) -> [Option<Coordinate>; 2] {
        [0, 1].map(|side| {
            let known = self.threads.get(at.view[side]);
            let constant = self.threads.part(at, side);
            Some(Coordinate {
                dim: known.dim?,
                thread: self.thread_part(at.view[side]),
                constant,
                max: constant + known.max_thread_part,
            })
        })
    }

    /// The lanes whose coordinate is within the extent, unless all are known to be.
    pub(super) fn in_extent(&mut self, coordinate: Option<Coordinate>, keep: bool) -> Option<Reg> {
        let Coordinate { dim, thread, constant, max } = coordinate?;
        match self.spans[dim.0].valid {
            Imm(valid) if max < valid => None,
            valid if keep => Some(self.lanes_below(thread, constant, valid)),
            valid => {
                let room = self.b.sub(valid, thread);
                Some(self.b.lanes_where(V_LT, Imm(constant), room))
            }
        }
    }

    /// A position's offset from the tile's base, unchecked, and the immediate that completes it.
    pub(super) fn raw_offset(
        &mut self,
        tensor: ParamId,
        coordinates: [Option<Coordinate>; 2],
        immediate: bool,
    ) -> (Operand, u32) {
        let (mut thread, mut uniform, mut constant) = (Imm(0), Imm(0), 0);
        for coordinate in coordinates.into_iter().flatten() {
            let stride = self.stride(tensor, coordinate.dim);
            let bytes = self.b.mul(coordinate.thread, stride);
            thread = self.b.add(thread, bytes);
            match self.b.mul(Imm(coordinate.constant), stride) {
                Imm(bytes) if immediate && bytes <= MAX_IMMEDIATE => constant += bytes,
                bytes => uniform = self.b.add(uniform, bytes),
            }
        }
        (self.b.add(thread, uniform), constant)
    }

    /// Replaces the offset in the lanes that are not in a mask.
    pub(super) fn guarded(
        &mut self,
        offset: Operand,
        inside: Option<Reg>,
        outside: Outside,
    ) -> Operand {
        let elsewhere = Imm(if outside == Outside::Dropped { OUT_OF_RANGE } else { 0 });
        inside.map_or(offset, |mask| {
            self.b.remembered(V_SELECT, &[elsewhere, offset, mask.into()]).into()
        })
    }

    /// The offset of a position, checked along the first axis only.
    pub(super) fn row_offset(
        &mut self,
        tensor: ParamId,
        coordinates: [Option<Coordinate>; 2],
        outside: Outside,
        immediate: bool,
    ) -> (Operand, u32) {
        let (offset, constant) = self.raw_offset(tensor, coordinates, immediate);
        let inside = self.in_extent(coordinates[0], true);
        (self.guarded(offset, inside, outside), constant)
    }

    pub(super) fn buffer_access(
        &mut self,
        op: Op,
        data: Option<Reg>,
        offset: Operand,
        descriptor: Reg,
    ) -> Inst {
        let (offset, no_offset) = (self.b.in_vgpr(offset).into(), self.b.no_scalar_offset());
        match data {
            Some(data) => Inst::new(op, &[data.into(), offset, descriptor.into(), no_offset])
                .modified("offen"),
            None => Inst::new(op, &[offset, descriptor.into(), no_offset]).modified("offen lds"),
        }
    }

    /// A scalar that is not zero if accesses of `bytes` each would not be aligned to their words.
    pub(super) fn misalignment(
        &mut self,
        tensor: ParamId,
        base: Reg,
        rows: Option<DimId>,
        bytes: u32,
    ) -> Operand {
        if bytes <= self.kernel[tensor].element.bytes() {
            return Imm(0);
        }
        let stride = rows.map_or(Imm(0), |dim| self.stride(tensor, dim));
        let bits = self.b.or(base.word(0).into(), stride);
        self.b.and(bits, Imm(bytes - 1))
    }

    /// A scalar that is not zero if the extent cuts through a vector of `length` along the second axis.
    pub(super) fn straddle(&mut self, dim: Option<DimId>, length: u32) -> Operand {
        dim.map_or(Imm(0), |dim| self.b.rem(self.spans[dim.0].valid, length))
    }
}
