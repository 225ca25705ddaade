//! Loads and stores that are right at every edge and for every alignment.
//!
//! Each batch of vectors has two forms: wide accesses, and one access for each element. A scalar
//! test takes the second only if the tensor is misaligned or the extent cuts through a vector.

use super::Selector;
use super::memory::{Coordinate, Outside};
use super::values::{At, Elem};
use crate::Mover;
use crate::ir::{ParamId, Role, ValueId};
use crate::machine::Operand::{self, Imm};
use crate::machine::opcode::{self, BUFFER_STORE_HIGH_HALF, S_EQ, V_SHR};
use crate::machine::{Drain, Reg, Test};

/// Vectors in a batch. Loads come in large ones to overlap their latency; stores in small ones to
/// overlap the arithmetic of the next.
const LOAD_BATCH: usize = 16;
const STORE_BATCH: usize = 4;
/// Masks along a row are reused only if there are at most this many; they take scarce SGPRs.
const KEPT_MASKS: u32 = 8;

/// A tile of a tensor that is being loaded or stored.
#[derive(Clone, Copy)]
struct Window {
    tensor: ParamId,
    descriptor: Reg,
    /// Elements in a vector.
    length: u32,
    /// Not zero if vectors cannot be used.
    unfit: Operand,
    owners: Option<Reg>,
}

impl Selector<'_> {
    fn window(&mut self, tensor: ParamId, at: At, size: Operand) -> Window {
        let (base, length) = (self.tile_base(tensor), self.vector_length(tensor, at.view));
        let bytes = length * self.kernel[tensor].element.bytes();
        let (misaligned, cut) = (
            self.misalignment(tensor, base, self.threads.dim(at.view[0]), bytes.min(4)),
            self.straddle(self.threads.dim(at.view[1]), length),
        );
        Window {
            tensor,
            descriptor: self.descriptor(base, size),
            length,
            unfit: self.b.or(misaligned, cut),
            owners: None,
        }
    }

    /// The offset of a vector, with every check but the one along its row.
    fn vector_offset(&mut self, window: Window, at: At) -> (Operand, u32) {
        let coordinates = self.coordinates(at);
        let (offset, immediate) =
            self.row_offset(window.tensor, coordinates, Outside::Dropped, true);
        (self.guarded(offset, window.owners, Outside::Dropped), immediate)
    }

    /// The lanes in which the element `first` of a vector is within its row.
    fn in_row(&mut self, at: At, first: u32, keep: bool) -> Option<Reg> {
        let shift = |column: Coordinate| Coordinate {
            constant: column.constant + first,
            max: column.max + first,
            ..column
        };
        let column = self.coordinates(at)[1].map(shift);
        self.in_extent(column, keep)
    }

    /// Emits a batch in both forms. `form` gets the vectors' offsets and the elements in one access.
    fn either_way(
        &mut self,
        window: Window,
        vectors: &[At],
        mut form: impl FnMut(&mut Self, &[(Operand, u32)], u32),
    ) {
        let offsets: Vec<_> = vectors.iter().map(|&at| self.vector_offset(window, at)).collect();
        if window.unfit == Imm(0) {
            return form(self, &offsets, window.length);
        }
        let arms = [window.length, 1].map(|count| self.scoped(|this| form(this, &offsets, count)));
        self.b.branch(
            Test(S_EQ, window.unfit, Imm(0)),
            arms,
            "misaligned or cut by the edge: element by element",
        );
    }

    /// Loads the batch that holds an element. What lies past an extent reads as zero.
    pub(super) fn load(&mut self, id: ValueId, tensor: ParamId, at: At) -> Elem {
        let at = self.in_memory_order(tensor, at);
        if self.steady.is_some() {
            self.fetch(id, tensor, at);
        } else {
            let window = self.window(tensor, at, self.open_size());
            let number = ((at.index[0] * self.threads.len(at.view[1]) + at.index[1])
                / window.length) as usize;
            let vectors = self.elements(at.view).step_by(window.length as usize);
            let mut batch: Vec<At> =
                vectors.skip(number / LOAD_BATCH * LOAD_BATCH).take(LOAD_BATCH).collect();
            // Column by column, so that each column's masks are made once and soon dropped.
            batch.sort_by_key(|at| at.index[1]);
            self.load_batch(id, window, &batch);
            self.b.forget();
        }
        self.recall(id.into(), at).expect("the element was just loaded")
    }

    fn load_batch(&mut self, id: ValueId, window: Window, batch: &[At]) {
        let element = self.kernel[id].element;
        let (bytes, words) = (element.bytes(), (window.length * element.bytes()).div_ceil(4));
        let results: Vec<Reg> = batch.iter().map(|_| self.b.vgprs(words)).collect();
        self.either_way(window, batch, |this, offsets, count| {
            let in_place = count == window.length || bytes >= 4;
            for ((&at, &(offset, immediate)), &result) in batch.iter().zip(offsets).zip(&results) {
                let mut fields = Vec::new();
                for first in (0..window.length).step_by(count as usize) {
                    let inside = this.in_row(at, first, window.length / count <= KEPT_MASKS);
                    let offset = this.guarded(offset, inside, Outside::Dropped);
                    let to = if in_place {
                        result.part(first * bytes / 4, (count * bytes).div_ceil(4))
                    } else {
                        this.b.vgprs(1)
                    };
                    let load = this.buffer_access(
                        opcode::buffer_load(count * bytes),
                        Some(to),
                        offset,
                        window.descriptor,
                    );
                    this.b.push(load.at(immediate + first * bytes));
                    fields.push(Elem::Field(to.into(), 0));
                }
                if !in_place {
                    let words = this.pack(&fields, element);
                    this.fill(result, &words, Default::default());
                }
            }
        });
        for (&at, &result) in batch.iter().zip(&results) {
            self.unpack(id.into(), at, window.length, result);
        }
    }

    /// Loads all of an output's tile now, after every earlier store and before every later one.
    pub(super) fn load_pinned(&mut self, id: ValueId) {
        let crate::ir::Op::Load(tensor, _) = self.kernel[id].op else {
            unreachable!("only loads are pinned")
        };
        self.b.line = self.kernel[id].line;
        self.b.sync(Drain::Memory, "earlier stores have landed");
        self.b.fence(self.b.chip.coherence.workgroup_acquire);
        let view = self.home(&self.kernel[id].dims);
        for at in self.elements(view) {
            if self.recall(id.into(), at).is_none() {
                self.load(id, tensor, at);
            }
        }
        self.anchor(id, view);
        self.b.sync(Drain::Memory, "every wave has read the old values");
    }

    pub(super) fn store(&mut self, tensor: ParamId, value: ValueId) {
        let view = self.home(&self.kernel[value].dims);
        let view = self.in_memory_order(tensor, At { view, index: [0; 2] }).view;
        // Workgroups that differ only along dimensions that the tensor lacks leave it to the first.
        let lacked = |&dim: &crate::ir::DimId| {
            matches!(self.kernel[dim].role, Role::Batch | Role::Spread)
                && !self.kernel[tensor].dims.contains(&dim)
        };
        let lacked: Vec<_> = self.plan.request.dims().filter(lacked).collect();
        let elsewhere =
            lacked.into_iter().fold(Imm(0), |bits, dim| self.b.or(bits, self.spans[dim.0].start));
        if elsewhere == Imm(0) {
            return self.store_here(tensor, value, view);
        }
        let store = self.scoped(|this| this.store_here(tensor, value, view));
        self.b.branch(
            Test(S_EQ, elsewhere, Imm(0)),
            [store, Vec::new()],
            "only the first of the workgroups that share this output",
        );
    }

    fn store_here(&mut self, tensor: ParamId, value: ValueId, view: super::threads::View) {
        match self.plan.request.options.store.get(&tensor) {
            Some(Mover::Tdm) => self.store_by_tdm(tensor, value, view),
            Some(Mover::AsyncCopy) => self.store_by_async_copy(tensor, value, view),
            _ => self.store_from_registers(tensor, value, view),
        }
    }

    pub(super) fn store_from_registers(
        &mut self,
        tensor: ParamId,
        value: ValueId,
        view: super::threads::View,
    ) {
        let bytes = self.kernel[tensor].element.bytes();
        let is_contiguous = self.threads.dim(view[1]) == self.facts.contiguous(tensor);
        let regrouping = if is_contiguous { self.regrouping(view, bytes) } else { None };
        let view = regrouping.as_ref().map_or(view, |regrouping| regrouping.to);
        let window = Window {
            owners: self.owners(view),
            ..self.window(tensor, At { view, index: [0; 2] }, self.open_size())
        };
        let mut vectors: Vec<At> = self.elements(view).step_by(window.length as usize).collect();
        if let Some(regrouping) = &regrouping {
            vectors.sort_by_cached_key(|&at| self.first_of_pair(regrouping, at));
        }
        let columns = self.threads.len(view[1]);
        // Masks that every batch needs are made once, outside their branches.
        for count in [window.length, 1].into_iter().filter(|&count| columns / count <= KEPT_MASKS) {
            for index in (0..columns).step_by(count as usize) {
                self.in_row(At { view, index: [0, index] }, 0, true);
            }
        }
        // Once the first stores are under way, memory is the limit and batches can be larger.
        let (first, rest) = vectors.split_at(vectors.len().min(4 * STORE_BATCH));
        for batch in first.chunks(STORE_BATCH).chain(rest.chunks(2 * STORE_BATCH)) {
            let packed = |&at: &At| {
                if let Some(regrouping) = &regrouping {
                    self.regroup(value, regrouping, at, window.length);
                }
                self.packed(value.into(), at, window.length)
            };
            let data: Vec<Reg> = batch.iter().map(packed).collect();
            self.either_way(window, batch, |this, offsets, count| {
                for first in (0..window.length).step_by(count as usize) {
                    for ((&at, &(offset, immediate)), data) in batch.iter().zip(offsets).zip(&data)
                    {
                        let (byte, whole) = (first * bytes, opcode::buffer_store(count * bytes));
                        let part = data.part(byte / 4, (count * bytes).div_ceil(4));
                        let (op, part) = match byte % 4 {
                            0 => (whole, part),
                            _ if bytes == 2 => (BUFFER_STORE_HIGH_HALF, part),
                            byte => {
                                (whole, this.b.remembered(V_SHR, &[Imm(8 * byte), part.into()]))
                            }
                        };
                        let inside = this.in_row(at, first, columns / count <= KEPT_MASKS);
                        let store = this.buffer_access(op, Some(part), offset, window.descriptor);
                        this.b.push(store.at(immediate + byte).only_in(inside));
                    }
                }
            });
        }
    }
}
