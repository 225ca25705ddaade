//! Loads and stores that are right at every edge and for every alignment.
//!
//! Each batch of vectors has two forms: wide accesses, and one access for each element. A scalar
//! test takes the second only if the tensor is misaligned or the extent cuts through a vector.

use super::Selector;
use super::memory::{Address, Base, Outside, Via};
use super::threads::View;
use super::values::{At, Elem};
use crate::Mover;
use crate::analysis::{Access, Kind};
use crate::ir::{Store, ValueId};
use crate::machine::Operand::{self, Imm};
use crate::machine::opcode::S_EQ;
use crate::machine::{Drain, Reg, Test};

/// Vectors in a batch. Loads come in large ones to overlap their latency; stores in small ones to
/// overlap the arithmetic of the next.
const LOAD_BATCH: usize = 16;
const STORE_BATCH: usize = 4;
/// Masks along a row are reused only if there are at most this many; they take scarce SGPRs.
const KEPT_MASKS: u32 = 8;

/// A tile of a tensor that is being loaded or stored.
#[derive(Clone, Copy)]
struct Window<'a> {
    access: &'a Access,
    base: Base,
    /// Without one, each lane has a pointer of its own.
    descriptor: Option<Reg>,
    /// Elements in a vector.
    length: u32,
    /// Not zero if vectors cannot be used.
    unfit: Operand,
    is_store: bool,
    owners: Option<Reg>,
}

/// What both forms of a batch know of a vector.
struct Vector {
    at: At,
    /// With a descriptor: its offset, with every check but the one along its row.
    offset: (Operand, u32),
    /// Without: see [`Selector::indices`].
    indices: Vec<Option<Operand>>,
}

impl Selector<'_> {
    fn window<'a>(&mut self, access: &'a Access, view: View, store: Option<&Store>) -> Window<'a> {
        let (base, bytes) = (
            self.tile_base(access.tensor, &access.positions),
            self.kernel[access.tensor].element.bytes(),
        );
        let skips = view.map(|axis| {
            store.is_some()
                && self.threads.dim(axis).is_some_and(|dim| self.spans[dim.0].skipped.is_some())
        });
        let length = if skips[1] { 1 } else { self.vector_length(access, view) };
        let adds_halves = store.is_some_and(|store| store.adds && bytes == 2);
        let has_descriptor = access.is_window() && skips == [false; 2] && !adds_halves;
        let alignment = if has_descriptor || adds_halves { (length * bytes).min(4) } else { 1 };
        let misaligned = self.misalignment(access, base.pointer, alignment);
        let mut unfit = self.cut_vectors(access, view, length, store.is_some());
        if let (true, Some(Kind::Run { shift, .. })) =
            (adds_halves && length > 1, access.positions.last().map(|last| &last.kind))
        {
            let shift = self.scalar_sum(shift);
            let odd = self.b.rem(shift, 2);
            unfit = self.b.or(unfit, odd);
        }
        let descriptor = has_descriptor.then(|| {
            let size = self.unless(base.absent, self.open_size());
            self.descriptor(base.pointer, size)
        });
        let owners = store.and_then(|_| self.owners(view));
        Window {
            access,
            base,
            descriptor,
            length,
            unfit: self.b.or(misaligned, unfit),
            is_store: store.is_some(),
            owners,
        }
    }

    /// A scalar that is not zero if some vector is partly to be left out.
    pub(super) fn cut_vectors(
        &mut self,
        access: &Access,
        view: View,
        length: u32,
        is_store: bool,
    ) -> Operand {
        let columns =
            self.threads.dim(view[1]).filter(|&dim| is_store || access.own(dim).is_some());
        let (by_tile, by_tensor) =
            (self.straddle(access, columns, length), self.cut_run(access, length));
        self.b.or(by_tile, by_tensor)
    }

    fn vector(&mut self, window: Window, at: At) -> Vector {
        if window.descriptor.is_none() {
            return Vector { at, offset: (Imm(0), 0), indices: self.indices(window.access, at) };
        }
        let coordinates = self.coordinates(at);
        let (offset, immediate) = self.raw_offset(window.access, coordinates, true);
        let inside = self.in_extent(coordinates[0], true);
        let offset = [inside, window.owners]
            .into_iter()
            .fold(offset, |offset, lanes| self.guarded(offset, lanes, Outside::Dropped));
        Vector { at, offset: (offset, immediate), indices: Vec::new() }
    }

    /// The address of the element `first` of a vector.
    fn address(&mut self, window: Window, vector: &Vector, first: u32, keep: bool) -> Address {
        let Window { access, base, is_store, .. } = window;
        let Some(descriptor) = window.descriptor else {
            let address =
                self.pointers(access, base, (vector.at, &vector.indices), first, is_store);
            return Address { lanes: self.both(address.lanes, window.owners), ..address };
        };
        Address {
            via: Via::Buffer { descriptor, offset: vector.offset.0 },
            immediate: vector.offset.1 + first * self.kernel[access.tensor].element.bytes(),
            lanes: self.in_row(vector.at.step(first), keep),
        }
    }

    /// The lanes in which an element is within its row.
    fn in_row(&mut self, at: At, keep: bool) -> Option<Reg> {
        let column = self.coordinates(at)[1];
        self.in_extent(column, keep)
    }

    /// Emits a batch in both forms. `form` gets the vectors, and the elements in one access.
    fn either_way(
        &mut self,
        window: Window,
        batch: &[At],
        mut form: impl FnMut(&mut Self, &[Vector], u32),
    ) {
        let vectors: Vec<_> = batch.iter().map(|&at| self.vector(window, at)).collect();
        if window.unfit == Imm(0) {
            return form(self, &vectors, window.length);
        }
        let arms = [window.length, 1].map(|count| self.scoped(|this| form(this, &vectors, count)));
        self.b.branch(
            Test(S_EQ, window.unfit, Imm(0)),
            arms,
            "misaligned or cut by the edge: element by element",
        );
    }

    /// Loads the batch that holds an element. What lies past an extent reads as zero.
    pub(super) fn load(&mut self, id: ValueId, at: At) -> Elem {
        let access = self.plan.placed_access(self.facts.access(id));
        let at = self.first_of_run(id, self.in_memory_order(access.tensor, at));
        if self.steady.is_some() {
            self.fetch(id, access, at);
        } else {
            let window = self.window(&access, at.view, None);
            let mut vectors: Vec<At> =
                self.elements(at.view).step_by(window.length as usize).collect();
            vectors.retain(|&at| self.first_of_run(id, at) == at);
            let number = vectors.partition_point(|vector| vector.index <= at.index) - 1;
            let mut batch =
                vectors.chunks(LOAD_BATCH).nth(number / LOAD_BATCH).unwrap_or_default().to_vec();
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
        self.either_way(window, batch, |this, vectors, count| {
            let in_place = count == window.length || bytes >= 4;
            for (vector, &result) in vectors.iter().zip(&results) {
                let mut fields = Vec::new();
                for first in (0..window.length).step_by(count as usize) {
                    let from =
                        this.address(window, vector, first, window.length / count <= KEPT_MASKS);
                    let to = if in_place {
                        result.part(first * bytes / 4, (count * bytes).div_ceil(4))
                    } else {
                        this.b.vgprs(1)
                    };
                    this.read(to, count * bytes, from);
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
        self.b.line = self.kernel[id].line;
        self.b.sync(Drain::Memory, "earlier stores have landed");
        self.b.fence(self.b.chip.coherence.workgroup_acquire);
        let view = self.home(&self.kernel[id].dims);
        let view = self.view_of_runs(id, view);
        for at in self.elements(view) {
            if self.recall(id.into(), at).is_none() {
                let elem = self
                    .recall(id.into(), self.first_of_run(id, at))
                    .unwrap_or_else(|| self.load(id, at));
                self.remember(id.into(), at, elem);
            }
        }
        self.anchor(id, view);
        self.b.sync(Drain::Memory, "every wave has read the old values");
    }

    pub(super) fn store(&mut self, store: &Store) {
        self.b.line = store.line;
        let access = self.plan.placed_access(&Access::new(self.kernel, store.tensor, &store.at));
        let view = self.home(&self.kernel[store.value].dims);
        let view = self.in_memory_order(store.tensor, At { view, index: [0; 2] }).view;
        let view = self.view_of_entries(&access, view);
        if self.steady.is_some() {
            return self.store_in_trip(store, access, view);
        }
        let here = |this: &mut Self| match this.plan.request.options.store.get(&store.tensor) {
            // Hardware clips a tile at its end, but not at its start.
            _ if this.spans.iter().any(|span| span.skipped.is_some()) => {
                this.store_from_registers(store, &access, view)
            }
            Some(Mover::Tdm) => this.store_by_tdm(store, &access, view),
            Some(Mover::AsyncCopy) => this.store_by_async_copy(store, &access, view),
            _ => this.store_from_registers(store, &access, view),
        };
        match self.is_repeat(store) {
            Imm(0) => here(self),
            elsewhere => {
                let arms = [self.scoped(here), Vec::new()];
                self.b.branch(
                    Test(S_EQ, elsewhere, Imm(0)),
                    arms,
                    "only the first of the workgroups that share this output",
                );
            }
        }
        self.release();
    }

    /// A scalar that is not zero if a store is left to another workgroup.
    pub(super) fn is_repeat(&mut self, store: &Store) -> Operand {
        store.repeats.iter().fold(Imm(0), |bits, dim| self.b.or(bits, self.spans[dim.0].start))
    }

    /// The first element of each vector, leaving out those that go where another of the lane's does.
    pub(super) fn stored_vectors(&self, store: &Store, view: View, length: u32) -> Vec<At> {
        let is_repeated = |at: At, side: usize| {
            let has = |id: &&ValueId| {
                self.threads
                    .dim(view[side])
                    .is_some_and(|dim| self.kernel[**id].dims.contains(&dim))
            };
            let mut firsts =
                store.at.iter().filter(has).map(|&id| self.first_of_run(id, at).index[side]);
            let skips =
                self.threads.dim(view[side]).is_some_and(|dim| self.spans[dim.0].skipped.is_some());
            !skips
                && firsts.next().is_some_and(|first| {
                    first != at.index[side] && firsts.all(|other| other == first)
                })
        };
        let vectors = self.elements(view).step_by(length as usize);
        vectors.filter(|&at| store.adds || !is_repeated(at, 0) && !is_repeated(at, 1)).collect()
    }

    pub(super) fn store_from_registers(&mut self, store: &Store, access: &Access, view: View) {
        let (value, bytes) = (store.value, self.kernel[store.tensor].element.bytes());
        // Positions are not swapped along with the data, and an anchor's exist in one layout only.
        let can_regroup = !store.adds
            && self.threads.dim(view[1]).is_some_and(|dim| access.row_block(dim) == 1)
            && access.run(self.kernel).map(|run| run.0) == self.threads.dim(view[1])
            && store.at.iter().all(|&index| {
                self.facts.anchor_level[index.0].is_none() || self.kernel[index].dims.is_empty()
            });
        let regrouping = if can_regroup { self.regrouping(view, bytes) } else { None };
        let view = regrouping.as_ref().map_or(view, |regrouping| regrouping.to);
        let window = self.window(access, view, Some(store));
        let mut vectors = self.stored_vectors(store, view, window.length);
        if let Some(regrouping) = &regrouping {
            vectors.sort_by_cached_key(|&at| self.first_of_pair(regrouping, at));
        }
        let columns = self.threads.len(view[1]);
        // Masks that every batch needs are made once, outside their branches.
        let is_kept = |&count: &u32| columns / count <= KEPT_MASKS && window.descriptor.is_some();
        for count in [window.length, 1].into_iter().filter(is_kept) {
            for index in (0..columns).step_by(count as usize) {
                self.in_row(At { view, index: [0, index] }, true);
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
            self.either_way(window, batch, |this, vectors, count| {
                for first in (0..window.length).step_by(count as usize) {
                    for (vector, &data) in vectors.iter().zip(&data) {
                        let to = this.address(window, vector, first, columns / count <= KEPT_MASKS);
                        this.write(store, data, first..first + count, to);
                    }
                }
            });
            if window.descriptor.is_none() {
                self.b.forget();
            }
        }
    }
}
