//! Tiles in LDS: their addresses, and writing and reading them in any layout.

use super::Selector;
use super::threads::View;
use super::values::{At, Elem, Term};
use crate::ir::ValueId;
use crate::layout::lds::LdsLayout;
use crate::machine::Operand::{self, Imm};
use crate::machine::opcode::{self, DS_READ_4, DS_WRITE_4};
use crate::machine::{Detail, Drain, Inst, Reg, Region, ScopeId};
use crate::target::TransposingRead;
use std::cell::RefCell;
use std::rc::Rc;

pub(super) const MAX_IMMEDIATE: u32 = 1 << 16;
/// A whole number of rows of banks, so that every wave's part has the same conflicts.
const PART_ALIGNMENT: u32 = 256;

/// LDS is a stack: a tile is freed once its reads have been emitted. Waves that split a walk have a
/// stack each.
pub(super) struct Allocator {
    pub top: u32,
    peak: u32,
    regions: u32,
    /// Where this wave's stack starts.
    own_part: Operand,
    /// While those waves' results lie across all the stacks: their region.
    pub wave_results: Option<Region>,
    shared_peak: u32,
}

impl Allocator {
    pub fn new() -> Self {
        Self { top: 0, peak: 0, regions: 0, own_part: Imm(0), wave_results: None, shared_peak: 0 }
    }

    /// Makes room for the results of all the waves, which must have finished with their stacks.
    pub fn share(&mut self, bytes: u32) -> Region {
        let (peak, region) = (self.peak, self.reserve(bytes, 1));
        (self.peak, self.shared_peak, self.wave_results) = (peak, self.top, Some(region));
        region
    }

    /// Whether any earlier code may still be using LDS.
    pub fn was_used(&self) -> bool {
        self.regions > 0
    }

    pub fn regions(&self) -> u32 {
        self.regions
    }

    fn reserve(&mut self, buffer_bytes: u32, buffers: u32) -> Region {
        let region = Region { number: self.regions, base: self.top, buffer_bytes, buffers };
        self.top += buffer_bytes * buffers;
        let peak = if self.wave_results.is_some() { &mut self.shared_peak } else { &mut self.peak };
        *peak = self.top.max(*peak);
        self.regions += 1;
        region
    }
}

/// A place in LDS for a tile, in one or more planes and one or more buffers.
pub(super) struct Site {
    pub layout: LdsLayout,
    /// The positions along its rows and its columns that share an entry.
    pub blocks: [u32; 2],
    pub base: u32,
    pub region: Region,
    pub planes: u32,
    pub buffers: u32,
    /// The address registers made so far.
    pub addresses: RefCell<Vec<Address>>,
}

#[derive(Clone, Copy)]
pub(super) struct Address {
    pub write: bool,
    key: (View, [u32; 4]),
    pub reg: Reg,
    /// A site can outlast the copy of the loop in which its addresses were made.
    scope: ScopeId,
}

impl Address {
    pub fn view(&self) -> View {
        self.key.0
    }
}

impl Site {
    pub fn buffer_bytes(&self) -> u32 {
        self.layout.size() * self.planes
    }
}

/// A dot's operand that waits in LDS.
#[derive(Clone)]
pub(super) struct Staged {
    pub site: Rc<Site>,
    /// What each plane holds.
    pub terms: Vec<Term>,
    /// The reader's rows and columns.
    pub view: View,
    /// Elements in one plain read.
    pub vector: u32,
    pub transposing: Option<(TransposingRead, View)>,
    /// It is read on every trip, though it does not change.
    pub is_held: bool,
}

impl Selector<'_> {
    pub(super) fn site(
        &mut self,
        layout: LdsLayout,
        blocks: [u32; 2],
        planes: u32,
        buffers: u32,
    ) -> Rc<Site> {
        let region = self.lds.reserve(layout.size() * planes, buffers);
        Rc::new(Site {
            layout,
            blocks,
            base: region.base,
            region,
            planes,
            buffers,
            addresses: RefCell::default(),
        })
    }

    /// An address, moved to this wave's part of LDS.
    pub(super) fn in_own_part(&mut self, address: u32) -> Operand {
        self.invariant(|this| this.b.add(this.lds.own_part, Imm(address)))
    }

    /// The code that `build` makes, after that which finds each wave's part of LDS, whose size only
    /// it can tell. Returns the bytes of all the parts.
    pub(super) fn sharing_out_lds(&mut self, build: impl FnOnce(&mut Self)) -> u32 {
        let splits = self.plan.choices.wave_splits;
        let start = (splits > 1).then(|| self.b.sgprs(1));
        self.lds.own_part = start.map_or(Imm(0), Operand::Reg);
        let code = self.scoped(build);
        let each = self.lds.peak.next_multiple_of(if splits > 1 { PART_ALIGNMENT } else { 1 });
        if let Some(start) = start {
            let before = self.b.mul(self.threads.split, Imm(each));
            self.b.copy(start, before);
        }
        self.b.extend(code);
        (each * splits).max(self.lds.shared_peak)
    }

    /// The barrier before a site is written. `first` says that LDS has not been used yet.
    pub(super) fn acquire(&mut self, site: &Site, first: bool) {
        if self.steady.is_some() {
            self.b.sync(Drain::Reads(site.region), "every wave has read the buffer");
        } else if !first || !self.walks.is_empty() {
            self.b.sync(Drain::Lds, "LDS is free");
        }
    }

    /// The barrier between writing a site and reading it.
    pub(super) fn publish(&mut self, site: &Site) {
        let drain = if self.steady.is_some() {
            Drain::Writes { region: site.region, except: 0 }
        } else {
            Drain::Lds
        };
        self.b.sync(drain, "every wave has written the tile");
    }

    pub(super) fn swizzle(&mut self, steps: &[(u32, u32)], linear: Operand) -> Operand {
        steps.iter().fold(linear, |address, &(shift, mask)| {
            let shifted = self.b.shr(linear, shift);
            let bits = self.b.and(shifted, Imm(mask));
            self.b.xor(address, bits)
        })
    }

    /// [`LdsLayout::linear`] of a thread's position. `bits` are those that the column may have.
    fn linear(&mut self, layout: &LdsLayout, row: Operand, column: Operand, bits: u32) -> Operand {
        let mut address = self.b.mul(row, Imm(layout.pitch));
        let mut within = column;
        if layout.block < layout.columns && bits >= layout.block {
            let slab = self.b.div(column, layout.block);
            let slab = self.b.mul(slab, Imm(layout.slab_bytes()));
            address = self.b.add(address, slab);
            within = self.b.rem(column, layout.block);
        }
        if let Some(deal) = layout.deal {
            within = deal.fields().into_iter().fold(Imm(0), |placed, (mask, shift)| {
                let field = self.b.and(column, Imm(mask & bits));
                let moved = if shift < 0 {
                    self.b.shr(field, shift.unsigned_abs())
                } else {
                    self.b.shl(field, shift as u32)
                };
                self.b.or(placed, moved)
            });
        }
        let bytes = self.b.mul(within, Imm(layout.bytes));
        self.b.add(address, bytes)
    }

    /// The register and immediate that address an element. As much as possible of what the element's
    /// index adds goes in the immediate; what meets the swizzle or a carry needs another register.
    pub(super) fn lds_address(
        &mut self,
        site: &Site,
        at: At,
        plane: u32,
        write: bool,
    ) -> (Reg, u32) {
        let layout = &site.layout;
        let [rows, columns] = at.view.map(|axis| self.threads.get(axis));
        let [row, column] = [0, 1].map(|side| self.threads.part(at, side));
        let sliced = layout.block < layout.columns || layout.deal.is_some();
        let carried_column = if sliced && columns.thread_bits & column & (layout.block - 1) != 0 {
            column
        } else {
            0
        };
        let (constant, period) = (layout.linear(row, column - carried_column), layout.period());
        let low = constant % period;
        // Where the parts of an address are bit fields, those of thread and index can be told apart.
        let slabs_apart =
            columns.thread_bits < layout.block || layout.slab_bytes().is_multiple_of(period);
        let in_fields = layout.slab_bytes().is_power_of_two()
            && rows.axis.span() <= layout.rows
            && layout.block.is_power_of_two();
        let regular = layout.pitch.is_power_of_two() && (slabs_apart || in_fields);
        let thread_bits =
            || layout.linear(rows.thread_bits, 0) | layout.linear(0, columns.thread_bits);
        let separable = low == 0 || regular && carried_column == 0 && thread_bits() & low == 0;
        let (added, flipped, kept) = match separable {
            true => (0, layout.swizzled(low) & layout.changed_bits(), low & !layout.changed_bits()),
            false => (low, 0, 0),
        };
        let immediate = site.base + plane * layout.size() + constant - low + kept;
        // The base goes in the register if that lets the whole site share one.
        let from = if site.base + site.buffer_bytes() <= MAX_IMMEDIATE { 0 } else { site.base };
        let origin = from + (immediate - from) / MAX_IMMEDIATE * MAX_IMMEDIATE;
        let key = (at.view, [carried_column, added, flipped, origin]);
        let known = site
            .addresses
            .borrow()
            .iter()
            .find(|own| own.write == write && own.key == key && self.b.is_open(own.scope))
            .map(|address| address.reg);
        let reg = known.unwrap_or_else(|| {
            let (reg, scope) = self.invariant(|this| {
                let (row, column) = (this.thread_part(at.view[0]), this.thread_part(at.view[1]));
                let column = this.b.add(column, Imm(carried_column));
                let linear = this.linear(
                    layout,
                    row,
                    column,
                    if carried_column == 0 { columns.thread_bits } else { u32::MAX },
                );
                let linear = this.b.add(linear, Imm(added));
                let address = this.swizzle(&layout.swizzle, linear);
                let address = this.b.xor(address, Imm(flipped));
                let origin = this.in_own_part(origin);
                let address = this.b.add(address, origin);
                let address = this.b.in_vgpr(address);
                let reg = if site.buffers > 1 { this.b.duplicate(address.into()) } else { address };
                (reg, this.b.scope())
            });
            site.addresses.borrow_mut().push(Address { write, key, reg, scope });
            reg
        });
        (reg, immediate - origin)
    }

    /// Writes each term to its plane, in accesses of at most `bytes`.
    pub(super) fn write_lds(&mut self, site: &Site, terms: &[Term], firsts: View, bytes: u32) {
        let (layout, view) = (&site.layout, self.counted_in(site.blocks, firsts));
        let axes = view.map(|axis| self.threads.get(axis));
        let vector = layout.vector(&axes[1].axis, bytes);
        let owners = self.invariant(|this| this.owners(view));
        let mut vectors: Vec<At> = self.elements(view).step_by(vector as usize).collect();
        // In a transposition each load has a part of many rows. Going down them first frees it soonest.
        let rows_per_load = axes[0].axis.vector(16);
        vectors.sort_by_key(|at| (at.index[0] / rows_per_load, at.index[1]));
        for at in vectors {
            let (own, firsts) =
                (At { view: firsts, ..at }, [0, 1].map(|side| self.threads.part(at, side)));
            let sizes = [layout.rows, layout.columns];
            if firsts[0] >= sizes[0] || firsts[1] >= sizes[1] || self.is_trimmed_off(own) {
                continue;
            }
            let data: Vec<Reg> =
                terms.iter().map(|&term| self.packed_for_lds(term, own, vector)).collect();
            let mut lanes = owners;
            for side in
                (0..2).filter(|&side| firsts[side] + axes[side].max_thread_part >= sizes[side])
            {
                let inside = self.invariant(|this| {
                    let thread = this.thread_part(view[side]);
                    this.lanes_below(thread, firsts[side], Imm(sizes[side]))
                });
                lanes = self.both(lanes, Some(inside));
            }
            for (plane, data) in (0..).zip(data) {
                let (address, immediate) = self.lds_address(site, at, plane, true);
                let write = Inst::new(
                    opcode::ds_write(vector * layout.bytes),
                    &[address.into(), data.into()],
                );
                self.b.push(
                    write
                        .at(immediate)
                        .only_in(lanes)
                        .with(Detail::Lds(site.region))
                        .noted("local write"),
                );
            }
        }
    }

    pub(super) fn read_instruction(
        &mut self,
        site: &Site,
        op: opcode::Op,
        bytes: u32,
        at: At,
        plane: u32,
    ) -> Reg {
        let (data, (address, immediate)) =
            (self.b.vgprs(bytes.div_ceil(4)), self.lds_address(site, at, plane, false));
        self.b.push(
            Inst::new(op, &[data.into(), address.into()])
                .at(immediate)
                .with(Detail::Lds(site.region))
                .noted("local read"),
        );
        data
    }

    /// Reads the vector that holds an element.
    fn read_lds(&mut self, site: &Site, term: Term, plane: u32, mut at: At, vector: u32) {
        at.index[1] -= at.index[1] % vector;
        let bytes = vector * site.layout.bytes;
        let entry = At { view: self.counted_in(site.blocks, at.view), ..at };
        let data = self.read_instruction(site, opcode::ds_read(bytes), bytes, entry, plane);
        self.unpack_spaced(term, at, vector, data, 8 * site.layout.bytes);
    }

    pub(super) fn is_staged(&self, term: Term) -> bool {
        self.sites.iter().any(|staged| staged.terms.contains(&term))
    }

    /// The tile in LDS that is to be read in this layout, with its axes in either order.
    pub(super) fn staged_in(&self, term: Term, view: View) -> Option<&Staged> {
        let holds = |staged: &&Staged| {
            staged.terms.contains(&term) && [view, [view[1], view[0]]].contains(&staged.view)
        };
        self.sites.iter().find(holds)
    }

    /// Reads an element from LDS, if it waits there in this layout.
    pub(super) fn read_staged(&mut self, term: Term, at: At) -> Option<Elem> {
        let flipped = At { view: [at.view[1], at.view[0]], index: [at.index[1], at.index[0]] };
        let staged = self.staged_in(term, at.view)?.clone();
        let plane = staged.terms.iter().position(|&held| held == term)? as u32;
        let (mut at, mut flipped) =
            if staged.view == at.view { (at, flipped) } else { (flipped, at) };
        match staged.transposing {
            Some((read, view)) => {
                let count = read.bytes / read.element_bytes;
                at.index[0] -= at.index[0] % count;
                let op = opcode::ds_transposing_read(read.element_bytes);
                let data = self.read_instruction(
                    &staged.site,
                    op,
                    read.bytes,
                    At { view, index: at.index },
                    plane,
                );
                let wanted = std::mem::replace(&mut flipped.index[1], at.index[0]);
                self.unpack(term, flipped, count, data);
                flipped.index[1] = wanted;
            }
            None => self.read_lds(&staged.site, term, plane, at, staged.vector),
        }
        self.recall(term, flipped)
    }

    /// Passes a tile through LDS: `write` fills a site that has room for both layouts, and `read` empties it.
    pub(super) fn through_lds(
        &mut self,
        views: [View; 2],
        bytes: u32,
        write: impl FnOnce(&mut Self, &Site),
        read: impl FnOnce(&mut Self, &Site),
    ) {
        let span = |side: usize| {
            views.iter().map(|view| self.threads.get(view[side]).axis.span()).fold(1, u32::max)
        };
        let layout = LdsLayout::padded(
            span(0),
            span(1).next_multiple_of(16),
            bytes,
            if span(0) > 1 { 16 } else { 0 },
        );
        let (top, first) = (self.lds.top, !self.lds.was_used());
        let site = self.site(layout, [1; 2], 1, 1);
        self.acquire(&site, first);
        write(self, &site);
        self.publish(&site);
        read(self, &site);
        self.free_lds(top);
    }

    /// In a steady loop trips overlap, so every site stays until the loop ends.
    pub(super) fn free_lds(&mut self, top: u32) {
        if self.steady.is_none() {
            self.lds.top = top;
        }
    }

    /// Gives an anchor's elements another layout.
    pub(super) fn convert(&mut self, value: ValueId, mut from: View, mut to: View) {
        let run = |this: &Self, side: usize| {
            this.threads.get(from[side]).axis.vector(16)
                * this.threads.get(to[side]).axis.vector(16)
        };
        if self.kernel[value].dims.len() == 1 || run(self, 0) > run(self, 1) {
            from.reverse();
            to.reverse();
        }
        let read = |this: &mut Self, site: &Site| {
            let vector = site.layout.vector(&this.threads.get(to[1]).axis, 16);
            for at in this.elements(to).step_by(vector as usize) {
                this.read_lds(site, value.into(), 0, at, vector);
            }
        };
        self.through_lds(
            [from, to],
            self.kernel[value].element.bytes(),
            |this, site| this.write_lds(site, &[value.into()], from, 16),
            read,
        );
    }

    /// Writes a word to the slot that `to` names, in the given lanes, and reads the slot that `from` names.
    pub(super) fn exchange(
        &mut self,
        word: Operand,
        lanes: Option<Reg>,
        [to, from]: [Operand; 2],
    ) -> Reg {
        let (result, word) = (self.b.vgprs(1), self.b.in_vgpr(word));
        let access =
            |this: &mut Self, site: &Site, slot: Operand, inst: &dyn Fn(Operand) -> Inst| {
                let address = this.b.mul(slot, Imm(4));
                let base = this.in_own_part(site.base);
                let address = this.b.add(address, base);
                let address = this.b.in_vgpr(address).into();
                this.b.push(inst(address).with(Detail::Lds(site.region)));
            };
        // The smallest site has a word for each wave.
        self.through_lds(
            [At::SCALAR.view; 2],
            4,
            |this, site| {
                access(this, site, to, &|address| {
                    Inst::new(DS_WRITE_4, &[address, word.into()]).only_in(lanes)
                })
            },
            |this, site| {
                access(this, site, from, &|address| Inst::new(DS_READ_4, &[result.into(), address]))
            },
        );
        result
    }
}
