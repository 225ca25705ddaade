//! Addresses in global memory, and the checks that keep each access inside its tensor.

use super::Selector;
use super::arguments::Key;
use super::threads::{UNIT, View};
use super::values::At;
use crate::analysis::{Access, Affine, Kind, Position};
use crate::ir::{DimId, Element, ParamId, Store};
use crate::layout::power_of_two_in;
use crate::machine::Operand::{self, Imm, Text};
use crate::machine::opcode::{
    self, BUFFER_STORE_HIGH_HALF, Op, S_BELOW, S_EQ, V_LT, V_SELECT, V_SHR,
};
use crate::machine::{Inst, Reg, Test};
use crate::plan::OUT_OF_RANGE;
use std::ops::Range;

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

/// Where a tile lies, as far as scalars say.
#[derive(Clone, Copy)]
pub(super) struct Base {
    pub pointer: Reg,
    /// Not zero if one of them is out of range.
    pub absent: Operand,
}

/// Where each lane reads or writes.
#[derive(Clone, Copy)]
pub(super) struct Address {
    pub via: Via,
    pub immediate: u32,
    /// The lanes that take part, unless all do.
    pub lanes: Option<Reg>,
}

#[derive(Clone, Copy)]
pub(super) enum Via {
    Buffer { descriptor: Reg, offset: Operand },
    Pointers(Reg),
}

impl Selector<'_> {
    /// The current tile's base, by the positions that are the kernel's own or scalars.
    pub(super) fn tile_base<'p>(
        &mut self,
        tensor: ParamId,
        positions: impl IntoIterator<Item = &'p Position>,
    ) -> Base {
        let first = Base { pointer: self.argument(Key::Param(tensor)), absent: Imm(0) };
        positions.into_iter().fold(first, |base, position| self.moved_by(base, tensor, position))
    }

    pub(super) fn moved_by(
        &mut self,
        mut base: Base,
        tensor: ParamId,
        position: &Position,
    ) -> Base {
        let index = match position.kind {
            Kind::Own { dim, block } => {
                let start = self.start(dim);
                self.b.div(start, block)
            }
            Kind::Scalar => {
                let index = self.scalar_integer(position.value);
                let outside = self.is_outside(index, position.along);
                base.absent = self.b.or(base.absent, outside);
                index
            }
            _ => return base,
        };
        Base { pointer: self.indexed(base.pointer, tensor, position.along, index), ..base }
    }

    pub(super) fn indexed(
        &mut self,
        pointer: Reg,
        tensor: ParamId,
        along: DimId,
        index: Operand,
    ) -> Reg {
        let bytes = self.bytes_along(tensor, along, index);
        self.b.offset_pointer(pointer, bytes)
    }

    /// The low and high words of a position's distance from the first.
    pub(super) fn bytes_along(
        &mut self,
        tensor: ParamId,
        along: DimId,
        index: Operand,
    ) -> [Operand; 2] {
        let [low, high] = self.stride(tensor, along);
        let mut bytes = match index.is_vector() {
            true => [self.b.mul(index, low), self.b.mul_high(index, low)],
            false => self.b.mul_wide(index, low),
        };
        let high = self.b.mul(index, high);
        bytes[1] = self.b.add(bytes[1], high);
        bytes
    }

    /// A scalar that is not zero if a scalar position is out of range.
    pub(super) fn is_outside(&mut self, index: Operand, along: DimId) -> Operand {
        let extent = self.extent(along);
        self.b.choose(Test(S_BELOW, index, extent), Imm(0), Imm(1))
    }

    /// `value`, or 0 for a tile that is absent.
    pub(super) fn unless(&mut self, absent: Operand, value: Operand) -> Operand {
        if absent == Imm(0) {
            value
        } else {
            self.b.choose(Test(S_EQ, absent, Imm(0)), value, Imm(0))
        }
    }

    pub(super) fn scalar_sum(&mut self, sum: &Affine) -> Operand {
        sum.terms.iter().fold(Imm(sum.constant as u32), |total, (&id, &factor)| {
            let term = self.scalar_integer(id);
            let term = self.b.mul(term, Imm(factor as u32));
            self.b.add(total, term)
        })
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
    pub(super) fn vector_length(&self, access: &Access, view: View) -> u32 {
        let known = self.threads.get(view[1]);
        let Some((dim, run)) = access.run(self.kernel).filter(|run| Some(run.0) == known.dim)
        else {
            return 1;
        };
        let most = match &access.positions[access.positions.len() - 1].kind {
            // No one test before a loop could say that its vectors are whole.
            Kind::Run { shift, .. } if shift.terms.keys().any(|&term| self.varies(term)) => 1,
            Kind::Run { .. } => run.min(power_of_two_in(self.tile(dim))),
            _ => run,
        };
        let (most, block) =
            (most.min(16 / self.kernel[access.tensor].element.bytes()), access.row_block(dim));
        match known.axis.entries(block) {
            Some(entries) if entries.len() == known.axis.len() => entries.vector(most),
            _ => 1,
        }
    }

    pub(super) fn coordinates(&mut self, at: At) -> [Option<Coordinate>; 2] {
        [0, 1].map(|side| {
            let known = self.threads.get(at.view[side]);
            let constant = self.threads.part(at, side);
            Some(Coordinate {
                dim: known.dim?,
                thread: self.invariant(|this| this.thread_part(at.view[side])),
                constant,
                max: constant.wrapping_add(known.max_thread_part),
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

    /// The offset from the tile's base that the kernel's own positions give, unchecked, and the
    /// immediate that completes it.
    pub(super) fn raw_offset(
        &mut self,
        access: &Access,
        coordinates: [Option<Coordinate>; 2],
        immediate: bool,
    ) -> (Operand, u32) {
        let (mut thread, mut uniform, mut constant) = (Imm(0), Imm(0), 0);
        let pairs = coordinates
            .into_iter()
            .flatten()
            .flat_map(|own| access.positions.iter().map(move |position| (own, position)));
        for (mut coordinate, position) in pairs {
            let Kind::Own { dim, block } = position.kind else { continue };
            if dim != coordinate.dim {
                continue;
            }
            let within = self.b.add(coordinate.thread, Imm(coordinate.constant % block));
            (coordinate.thread, coordinate.constant) =
                (self.b.div(within, block), coordinate.constant / block);
            let stride = self.stride(access.tensor, position.along)[0];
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

    /// Loads `bytes` into `to`. The lanes that are left out get zeros.
    pub(super) fn read(&mut self, to: Reg, bytes: u32, from: Address) {
        let load = match from.via {
            Via::Buffer { descriptor, offset } => {
                let offset = self.guarded(offset, from.lanes, Outside::Dropped);
                self.buffer_access(opcode::buffer_load(bytes), Some(to), offset, descriptor)
            }
            Via::Pointers(pointers) => {
                from.lanes.into_iter().for_each(|_| self.b.copy(to, Imm(0)));
                Inst::new(opcode::global_load(bytes), &[to.into(), pointers.into(), Text("off")])
                    .updating_only(from.lanes)
            }
        };
        self.b.push(load.at(from.immediate).noted("global read"));
    }

    /// Stores or adds some of the elements of a vector. The address is that of the first of those.
    pub(super) fn write(&mut self, store: &Store, vector: Reg, elements: Range<u32>, to: Address) {
        let element = self.kernel[store.tensor].element;
        let (byte, bytes) =
            (elements.start * element.bytes(), elements.len() as u32 * element.bytes());
        let mut data = vector.part(byte / 4, bytes.div_ceil(4));
        let is_high_half = byte % 4 == 2 && bytes == 2 && matches!(to.via, Via::Buffer { .. });
        if byte % 4 != 0 && !is_high_half {
            data = self.b.remembered(V_SHR, &[Imm(8 * (byte % 4)), data.into()]);
        }
        let inst = match to.via {
            _ if store.adds => return self.add_atomically(element, data, bytes, to),
            Via::Buffer { descriptor, offset } => {
                let op =
                    if is_high_half { BUFFER_STORE_HIGH_HALF } else { opcode::buffer_store(bytes) };
                self.buffer_access(op, Some(data), offset, descriptor)
            }
            Via::Pointers(pointers) => {
                Inst::new(opcode::global_store(bytes), &[pointers.into(), data.into(), Text("off")])
            }
        };
        self.b.push(inst.at(to.immediate).only_in(to.lanes));
    }

    fn add_atomically(&mut self, element: Element, data: Reg, bytes: u32, to: Address) {
        for word in 0..data.width() {
            let (data, immediate) = (data.word(word).into(), to.immediate + 4 * word);
            match to.via {
                Via::Buffer { descriptor, offset } => {
                    let offset = self.guarded(offset, to.lanes, Outside::Dropped);
                    self.b.atomic_add(element, data, (offset, immediate), descriptor)
                }
                Via::Pointers(pointers) if bytes == 2 => self.add_half(element, data, pointers, to),
                Via::Pointers(pointers) => {
                    let add = self.b.atomic_add_at(element, data, pointers);
                    self.b.push(add.at(immediate).only_in(to.lanes));
                }
            }
        }
    }

    /// A scalar that is not zero if accesses of `bytes` each would not be aligned to their words.
    pub(super) fn misalignment(&mut self, access: &Access, base: Reg, bytes: u32) -> Operand {
        if bytes <= self.kernel[access.tensor].element.bytes() {
            return Imm(0);
        }
        let mut bits = base.word(0).into();
        for position in &access.positions[..access.positions.len() - 1] {
            if !self.kernel[position.value].dims.is_empty() || self.varies(position.value) {
                let stride = self.stride(access.tensor, position.along)[0];
                bits = self.b.or(bits, stride);
            }
        }
        self.b.and(bits, Imm(bytes - 1))
    }

    /// A scalar that is not zero if the extent cuts through a vector of `length` along the second axis.
    pub(super) fn straddle(&mut self, access: &Access, dim: Option<DimId>, length: u32) -> Operand {
        let Some(dim) = dim.filter(|_| length > 1) else { return Imm(0) };
        let entries = self.valid_entries(dim, access.row_block(dim));
        self.b.rem(entries, length)
    }

    /// How many blocks of the current tile are at least partly within the extent.
    pub(super) fn valid_entries(&mut self, dim: DimId, block: u32) -> Operand {
        let end = self.b.add(self.spans[dim.0].valid, Imm(block - 1));
        self.b.div(end, block)
    }
}
