//! Movers that bypass registers: direct-to-LDS loads, asynchronous copies and the Tensor Data Mover.

use super::Selector;
use super::cursor::Shape;
use super::lds::Site;
use super::memory::{Base, Outside};
use super::threads::{Landing, View};
use super::values::At;
use crate::Mover;
use crate::analysis::Access;
use crate::dma::tdm::{self, Descriptor, Field, Padding};
use crate::ir::{DimId, Store};
use crate::machine::Operand::{self, Imm};
use crate::machine::opcode::{
    self, ASYNC_LOAD, ASYNC_STORE, LOAD_TO_LDS_4, LOAD_TO_LDS_16, S_ADD, S_EQ, TENSOR_LOAD,
    TENSOR_STORE, V_ADD,
};
use crate::machine::{Detail, Inst, M0, Reg, Test};
use crate::plan::Transit;

impl Selector<'_> {
    /// Starts the copy of a load's tile into a site.
    pub(super) fn copy_to_lds(&mut self, transit: &Transit, site: &Site) {
        let id = transit.value;
        let access = self.facts.access(id);
        self.b.line = self.kernel[id].line;
        if transit.mover != Mover::Tdm {
            return self.copy_by_lanes(access, transit, site);
        }
        let first = self.in_own_part(site.base);
        let (base, target) = match self.steady {
            Some(_) => {
                let number = self.cursor(None, access.clone(), None);
                let cursor = &self.steady().cursors[number];
                (
                    Base { pointer: cursor.moving, ..cursor.first },
                    self.target(number, site, first).into(),
                )
            }
            None => (self.tile_base(access.tensor, &access.positions), first),
        };
        self.tensor_transfer(TENSOR_LOAD, access, transit.dims, site, base, target);
    }

    /// The register that says where in LDS a cursor's next tile goes.
    fn target(&mut self, cursor: usize, site: &Site, first: Operand) -> Reg {
        let reg = self.invariant(|this| this.b.duplicate(first));
        self.steady().cursors[cursor].target = Some((site.region, reg));
        reg
    }

    /// Lanes fill LDS in order, so each one loads the element that the layout wants at its address.
    fn copy_by_lanes(&mut self, access: &Access, transit: &Transit, site: &Site) {
        let (layout, bytes, direct) =
            (&site.layout, transit.write_bytes, transit.mover == Mover::DirectToLds);
        // No source says what an asynchronous copy does with a misaligned address.
        let (alignment, outside) =
            if direct { (4, Outside::Dropped) } else { (bytes, Outside::Redirected) };
        let places = self.landings(transit, site);
        let shape = Shape {
            view: places[0].1.view,
            length: (bytes / layout.bytes).max(1),
            alignment,
            outside,
            store: None,
        };
        let number = self.cursor(None, access.clone(), Some(shape));
        let first = self.invariant(|this| {
            let (number, each) = if direct {
                (this.wave(), bytes * this.b.chip.lanes)
            } else {
                (this.threads.id, bytes)
            };
            let offset = this.b.mul(number, Imm(each));
            let base = this.in_own_part(site.base);
            this.b.add(offset, base)
        });
        let (cursor, target) =
            (self.steady().cursors[number].clone(), self.target(number, site, first));
        for (place, at) in places {
            if self.is_trimmed_off(at) {
                continue;
            }
            let mut offset = self.trip_offset(number, shape, at, false).0;
            let base = self.current(number, at);
            if layout.bytes > bytes {
                // Two lanes share an element.
                let half = self.invariant(|this| {
                    let half = this.b.rem(this.threads.id, 2);
                    this.b.mul(half, Imm(bytes))
                });
                let add = |this: &mut Self| this.b.remembered(V_ADD, &[offset.into(), half]);
                offset = if cursor.access.is_window() { self.invariant(add) } else { add(self) };
            }
            let copy = if direct {
                self.b.emit(S_ADD, &[M0.into(), target.into(), Imm(place)]);
                self.buffer_access(
                    if bytes == 16 { LOAD_TO_LDS_16 } else { LOAD_TO_LDS_4 },
                    None,
                    offset.into(),
                    base,
                )
            } else {
                let address = self.b.valu(V_ADD, &[Imm(place), target.into()]);
                Inst::new(ASYNC_LOAD, &[address, offset.into(), base.into()])
            };
            self.b.push(copy.with(Detail::Lds(site.region)).noted("global read, to LDS"));
        }
    }

    /// Each stretch of a site that one instruction fills, and the first element of each lane's piece.
    fn landings(&mut self, transit: &Transit, site: &Site) -> Vec<(u32, At)> {
        let (layout, bytes) = (&site.layout, transit.write_bytes);
        let (stretch, slabs, period) = (
            self.plan.threads() * bytes,
            layout.columns / layout.block,
            layout.period().max(layout.pitch),
        );
        let places: Vec<u32> = (0..layout.slab_bytes() * slabs).step_by(stretch as usize).collect();
        let row = |place: u32| {
            (place % layout.slab_bytes() / layout.pitch).wrapping_sub(place % period / layout.pitch)
        };
        let landing = |&place: &u32| {
            let first = place % period;
            let mut rows: Vec<u32> = places
                .iter()
                .filter(|&&other| other % period == first)
                .map(|&other| row(other))
                .collect();
            rows.sort_unstable();
            rows.dedup();
            let index = [
                rows.partition_point(|&other| other < row(place)) as u32,
                place / layout.slab_bytes(),
            ];
            let (pitch, swizzle) = (layout.pitch, layout.swizzle.clone());
            let columns = Landing {
                bytes,
                first,
                swizzle,
                pitch,
                element_bytes: Some(layout.bytes),
                block: site.blocks[1],
            };
            // Most swizzles stay within a row, and tiles can then share the positions of their rows.
            let swizzle = layout
                .swizzle
                .iter()
                .copied()
                .filter(|step| step.1 >= pitch || !pitch.is_power_of_two())
                .collect();
            let last_row = (first + stretch) / pitch - 1;
            let view = [
                self.threads.intern_landing(
                    transit.dims[0],
                    Landing { swizzle, element_bytes: None, block: 1, ..columns },
                    rows,
                    last_row,
                ),
                self.threads.intern_landing(
                    transit.dims[1],
                    columns,
                    (0..slabs).map(|slab| slab * layout.block * site.blocks[1]).collect(),
                    (layout.block - 1) * site.blocks[1],
                ),
            ];
            (place, At { view, index })
        };
        places.iter().map(landing).collect()
    }

    /// The words of a descriptor group, with run-time values of at most a word ORed into fields.
    fn descriptor_group(&mut self, constant: &[u32], fields: &[(Field, Operand)]) -> Reg {
        let group = self.b.sgprs(constant.len() as u32);
        for (word, &bits) in (0..).zip(constant) {
            let mut value = Imm(bits);
            for &(field, part) in fields.iter().filter(|field| field.0.bit / 32 == word) {
                let shifted = self.b.shl(part, field.bit % 32);
                value = self.b.or(value, shifted);
            }
            self.b.copy(group.word(word), value);
        }
        group
    }

    /// Each wave moves its share of the rows. Hardware clips them at the extents.
    fn tensor_transfer(
        &mut self,
        op: opcode::Op,
        access: &Access,
        [rows, columns]: [DimId; 2],
        site: &Site,
        base: Base,
        target: Operand,
    ) {
        let layout = &site.layout;
        let row_bytes = layout.columns * layout.bytes;
        let each = self.plan.tdm_rows(self.tile(rows), row_bytes);
        let padding = (layout.pitch > row_bytes)
            .then_some(Padding { interval: row_bytes, amount: layout.pitch - row_bytes });
        let descriptor =
            Descriptor::for_tile(&[each.into(), layout.columns.into()], layout.bytes, padding)
                .expect("the planner keeps tiles within TDM's limits");
        let [addresses, shape] = [0, 1].map(|group| &descriptor.groups()[group]);
        for first in (0..layout.rows).step_by((each * self.plan.choices.wave_count) as usize) {
            let (shape, in_memory, in_lds) = self.invariant(|this| {
                let (wave, [stride, _]) = (this.wave(), this.stride(access.tensor, rows));
                let row = this.b.mul(wave, Imm(each));
                let row = this.b.add(row, Imm(first));
                let valid = this.unless(base.absent, this.spans[rows.0].valid);
                let left = this.b.sub(valid, row);
                let fields = [
                    (tdm::TENSOR_DIM[0], this.valid_entries(columns, site.blocks[1])),
                    (tdm::TENSOR_DIM[1], this.b.max(left, Imm(0))),
                    (tdm::STRIDE[0], this.b.div(stride, layout.bytes)),
                ];
                (
                    this.descriptor_group(shape, &fields),
                    this.b.mul_wide(row, stride),
                    this.b.mul(row, Imm(layout.pitch)),
                )
            });
            let group = self.b.sgprs(4);
            let (global, lds) = (
                group.part(tdm::GLOBAL_ADDRESS.bit / 32, 2),
                group.word(tdm::LDS_ADDRESS.bit / 32),
            );
            self.b.copy(group.word(0), Imm(addresses[0]));
            let target = if target.is_literal() && in_lds.is_literal() {
                self.b.duplicate(target).into()
            } else {
                target
            };
            self.b.emit(S_ADD, &[lds.into(), target, in_lds]);
            self.b.add_wide(global, base.pointer, in_memory);
            self.b.emit(
                opcode::S_OR,
                &[global.word(1).into(), global.word(1).into(), Imm(addresses[3])],
            );
            self.b
                .push(Inst::new(op, &[group.into(), shape.into()]).with(Detail::Lds(site.region)));
        }
    }

    /// Writes an output's tile to LDS in rows as memory has them, and lets `copy` send it on.
    fn store_through_lds(
        &mut self,
        &Store { tensor, value, .. }: &Store,
        view: View,
        copy: impl FnOnce(&mut Self, &Site, [DimId; 2]),
    ) {
        let dims = view.map(|axis| {
            self.threads.dim(axis).expect("the planner admits only two-dimensional tiles")
        });
        let layout = self.plan.tdm_layout(
            self.tile(dims[0]),
            self.tile(dims[1]),
            self.kernel[tensor].element.bytes(),
            false,
        );
        let (top, first) = (self.lds.top, !self.lds.was_used());
        let site = self.site(layout, [1; 2], 1, 1);
        self.acquire(&site, first);
        self.write_lds(&site, &[value.into()], view, 16);
        self.publish(&site);
        copy(self, &site, dims);
        // These stores are not ordered with the wave's others.
        if self.facts.stores.iter().filter(|store| store.0.tensor == tensor).count() > 1 {
            self.b.sync(crate::machine::Drain::Memory, "the tile has been stored");
        }
        self.free_lds(top);
    }

    pub(super) fn store_by_tdm(&mut self, store: &Store, access: &Access, view: View) {
        self.store_through_lds(store, view, |this, site, dims| {
            let base = this.tile_base(store.tensor, &access.positions);
            this.tensor_transfer(TENSOR_STORE, access, dims, site, base, Imm(site.base));
        });
    }

    pub(super) fn store_by_async_copy(&mut self, store: &Store, access: &Access, view: View) {
        let base = self.tile_base(store.tensor, &access.positions).pointer;
        let (bytes, columns) =
            (self.kernel[store.tensor].element.bytes(), self.threads.dim(view[1]));
        let (misaligned, cut) =
            (self.misalignment(access, base, 16), self.straddle(access, columns, 16 / bytes));
        let unfit = self.b.or(misaligned, cut);
        let copy = |this: &mut Self, site: &Site, dims: [DimId; 2]| {
            let (_, axes) = this
                .plan
                .blocked_candidates(dims.map(|dim| this.tile(dim)), bytes, None)
                .into_iter()
                .find(|found| found.1[1].vector(16 / bytes) * bytes == 16)
                .expect("rows are multiples of 16 bytes");
            let view = this.threads.view(&dims, &axes);
            for at in this.elements(view).step_by((16 / bytes) as usize) {
                let coordinates = this.coordinates(at);
                let (offset, _) = this.raw_offset(access, coordinates, false);
                let (address, immediate) = this.lds_address(site, at, 0, false);
                let (address, offset) =
                    (this.b.add(address.into(), Imm(immediate)), this.b.in_vgpr(offset));
                let [row, column] = coordinates.map(|coordinate| this.in_extent(coordinate, false));
                let lanes = this.both(row, column);
                let copy = Inst::new(ASYNC_STORE, &[offset.into(), address, base.into()]);
                this.b.push(copy.only_in(lanes).with(Detail::Lds(site.region)));
            }
        };
        let copied = self.scoped(|this| this.store_through_lds(store, view, copy));
        let direct = self.scoped(|this| this.store_from_registers(store, access, view));
        self.b.branch(
            Test(S_EQ, unfit, Imm(0)),
            [copied, direct],
            "misaligned or cut by the edge: from registers",
        );
    }
}
