//! The loads of a steady loop: fixed offsets from a base that moves, and buffers that take turns.

use super::Selector;
use super::lds::Site;
use super::memory::{Coordinate, Outside};
use super::steady::Addressing;
use super::threads::View;
use super::values::At;
use crate::Mover;
use crate::ir::{DimId, ParamId, Role, ValueId};
use crate::machine::Operand::{self, Imm};
use crate::machine::opcode::{
    self, S_ADD, S_BELOW, S_EQ, S_LT, S_MUL, S_SELECT, S_SELECT_B64, S_SUB, V_ADD,
};
use crate::machine::{Inst, Reg, Test};
use crate::pipeline::Stream;
use std::rc::Rc;

/// The base of a tensor's next tile to be loaded.
#[derive(Clone, Copy)]
pub(super) struct Cursor {
    /// The load and the layout that its accesses share. A copy to LDS shares with none.
    key: Option<(ValueId, View)>,
    tensor: ParamId,
    first: Reg,
    /// A buffer descriptor, or else a pointer.
    pub reg: Reg,
    /// The scalar that holds the LDS buffer to be filled, for loads that bypass registers.
    pub target: Option<(crate::machine::Region, Reg)>,
}

/// What a cursor's accesses look like.
#[derive(Clone, Copy)]
pub(super) struct Accesses {
    pub tensor: ParamId,
    /// The tile's rows and columns.
    pub dims: [Option<DimId>; 2],
    /// Elements in each access.
    pub length: u32,
    /// The alignment that they need, in bytes.
    pub alignment: u32,
    pub outside: Outside,
}

impl Selector<'_> {
    pub(super) fn add_stream(&mut self, site: &Rc<Site>, mover: Mover) {
        let stream =
            Stream { region: site.region, copied: mover.is_dma(), bytes: site.buffer_bytes() };
        self.steady().streams.push((site.clone(), stream));
    }

    pub(super) fn require_zero(&mut self, unfit: Operand) {
        let before = self.steady().unfit;
        self.steady().unfit = self.b.or(before, unfit);
    }

    /// Notes what must hold for accesses without masks to be right.
    fn require_fit(&mut self, accesses: Accesses, base: Reg) {
        let Accesses { tensor, dims, length, alignment, outside } = accesses;
        let walked = self.steady().dim;
        let misaligned = self.misalignment(tensor, base, dims[0], alignment);
        self.steady().is_picky |= misaligned != Imm(0);
        self.require_zero(misaligned);
        for (side, dim) in dims
            .into_iter()
            .enumerate()
            .filter_map(|(side, dim)| Some((side, dim.filter(|&dim| dim != walked)?)))
        {
            let (valid, spread) = (self.spans[dim.0].valid, self.kernel[dim].role == Role::Spread);
            if outside == Outside::Redirected {
                // Redirected lanes need an element to read, and do not give the zeros that a sum needs.
                let least = if spread { 1 } else { self.tile(dim) };
                let short = self.b.choose(Test(S_LT, valid, Imm(least)), Imm(1), Imm(0));
                self.require_zero(short);
            }
            let cut = if side == 1 { self.straddle(Some(dim), length) } else { Imm(0) };
            if !spread {
                self.require_zero(cut);
            } else if cut != Imm(0) {
                // A vector that the edge cuts runs on into the next row. So the tensor's last row is
                // left to the plain loop, and one row must be enough to run on into.
                let (extent, stride) = (self.extent(walked), self.stride(tensor, walked));
                let bytes = length * self.kernel[tensor].element.bytes();
                let too_far = self.b.choose(Test(S_BELOW, stride, Imm(bytes)), cut, Imm(0));
                self.require_zero(too_far);
                let (last_row, limit) = (self.b.min(cut, Imm(1)), self.steady().limit);
                let end = self.b.sub(extent, last_row);
                self.steady().limit = self.b.min(limit, end);
            }
        }
    }

    /// The cursor for a load in some layout. `accesses` is None if hardware clips them itself.
    pub(super) fn cursor(
        &mut self,
        key: Option<(ValueId, View)>,
        tensor: ParamId,
        accesses: Option<Accesses>,
    ) -> usize {
        let is_shared = |cursor: &Cursor| key.is_some() && cursor.key == key;
        if let Some(known) = self.steady().cursors.iter().position(is_shared) {
            return known;
        }
        let gate = self.steady().gate;
        let first = self.at_depth(gate, |this| {
            let first = this.tile_base(tensor);
            accesses.into_iter().for_each(|accesses| this.require_fit(accesses, first));
            first
        });
        let checked = accesses.is_some_and(|accesses| accesses.outside == Outside::Dropped);
        let reg = self.b.sgprs(if checked { 4 } else { 2 });
        let steady = self.steady();
        steady.needs_trip |= !checked;
        steady.cursors.push(Cursor { key, tensor, first, reg, target: None });
        steady.cursors.len() - 1
    }

    /// The offset and immediate of an access, with both checks folded in before the loop.
    pub(super) fn fixed_offset(
        &mut self,
        accesses: Accesses,
        coordinates: [Option<Coordinate>; 2],
        immediate: bool,
    ) -> (Reg, u32) {
        let Accesses { tensor, outside, .. } = accesses;
        let inside = self.in_extent(coordinates[1], true);
        // A redirected lane must not be moved on by an immediate.
        let immediate = immediate
            && (outside == Outside::Dropped
                || inside.is_none() && accesses.dims[1] == Some(self.steady().dim));
        let (offset, constant) = self.row_offset(tensor, coordinates, outside, immediate);
        let offset = self.guarded(offset, inside, outside);
        (self.b.in_vgpr(offset), constant)
    }

    /// Loads the vector that holds an element.
    pub(super) fn fetch(&mut self, id: ValueId, tensor: ParamId, mut at: At) {
        let length = self.vector_length(tensor, at.view);
        let bytes = length * self.kernel[id].element.bytes();
        at.index[1] -= at.index[1] % length;
        let (alignment, outside) = match self.steady().addressing {
            Addressing::Buffer => (bytes.min(4), Outside::Dropped),
            Addressing::Global => (1, Outside::Redirected),
        };
        let accesses = Accesses {
            tensor,
            dims: at.view.map(|axis| self.threads.dim(axis)),
            length,
            alignment,
            outside,
        };
        let cursor = self.cursor(Some((id, at.view)), tensor, Some(accesses));
        let base = self.steady().cursors[cursor].reg;
        let (offset, immediate) = self.invariant(|this| {
            let coordinates = this.coordinates(at);
            this.fixed_offset(accesses, coordinates, true)
        });
        let data = self.b.vgprs(bytes.div_ceil(4));
        let load = match outside {
            Outside::Dropped => {
                self.buffer_access(opcode::buffer_load(bytes), Some(data), offset.into(), base)
            }
            Outside::Redirected => {
                Inst::new(opcode::global_load(bytes), &[data.into(), offset.into(), base.into()])
            }
        };
        self.b.push(load.at(immediate).noted("global read"));
        self.unpack(id.into(), at, length, data);
    }

    /// Ends a trip: moves every cursor to its next tile, and every LDS address to its next buffer.
    pub(super) fn advance_streams(&mut self, trips: Operand) {
        self.b.line = Default::default();
        let cursors = self.steady().cursors.clone();
        for &cursor in &cursors {
            self.advance(cursor, trips);
        }
        for (site, _) in self.steady().streams.clone() {
            for write in [true, false].into_iter().filter(|_| site.buffers > 1) {
                let addresses = site
                    .addresses
                    .borrow()
                    .iter()
                    .filter(|address| address.write == write)
                    .map(|address| address.reg)
                    .collect::<Vec<_>>();
                let targets = cursors
                    .iter()
                    .filter_map(|cursor| cursor.target)
                    .filter(|target| write && target.0 == site.region);
                self.rotate(
                    &site,
                    &addresses
                        .into_iter()
                        .chain(targets.map(|target| target.1))
                        .collect::<Vec<_>>(),
                );
            }
        }
    }

    fn advance(&mut self, Cursor { tensor, first, reg, .. }: Cursor, trips: Operand) {
        let (checked, open) = (reg.len == 4, self.open_size());
        let (left, step) = self.invariant(|this| {
            this.b.copy(reg.part(0, 2), first.into());
            if checked {
                let size = this.b.choose(Test(S_EQ, trips, Imm(0)), Imm(0), open);
                this.b.copy(reg.word(2), size);
                this.b.copy(reg.word(3), Imm(this.b.chip.buffer.word3));
            }
            let dim = this.steady().dim;
            let stride = this.stride(tensor, dim);
            (this.b.duplicate(trips), this.b.mul_wide(stride, Imm(this.tile(dim))))
        });
        self.b.emit(S_SUB, &[left.into(), left.into(), Imm(1)]);
        let more = Test(S_LT, Imm(0), left.into());
        if checked {
            self.b.compare(more);
            self.b.push(
                Inst::new(S_SELECT, &[reg.word(2).into(), open, Imm(0)])
                    .noted("past the last tile, load nothing"),
            );
            return self.b.add_wide(reg, reg, step);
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
        self.b.add_wide(reg, reg, [0, 1].map(|word| taken.word(word).into()));
    }

    /// Moves addresses to a site's next buffer.
    fn rotate(&mut self, site: &Site, addresses: &[Reg]) {
        let (size, buffers) = (site.buffer_bytes(), site.buffers);
        let step = self.invariant(|this| this.b.duplicate(Imm(size)));
        for &address in addresses {
            let add = Inst::new(
                if address.scalar { S_ADD } else { V_ADD },
                &[address.into(), step.into(), address.into()],
            );
            self.b.push(add.noted("next LDS buffer"));
        }
        if buffers == 2 {
            return self.b.emit(S_MUL, &[step.into(), step.into(), Imm(u32::MAX)]);
        }
        // The buffer that the addresses now point at. From the last one the step goes back.
        let (buffer, back) = self.invariant(|this| {
            (this.b.duplicate(Imm(0)), this.b.duplicate(Imm(((buffers - 1) * size).wrapping_neg())))
        });
        self.b.emit(S_ADD, &[buffer.into(), buffer.into(), Imm(1)]);
        self.b.compare(Test(S_EQ, buffer.into(), Imm(buffers - 1)));
        self.b.emit(S_SELECT, &[step.into(), back.into(), Imm(size)]);
        self.b.emit(S_SELECT, &[buffer.into(), Imm(u32::MAX), buffer.into()]);
    }
}
