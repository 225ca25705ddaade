//! One trip of a pipelined loop. It is selected as if every tile were whole, while the conditions
//! on its accesses are collected; they then decide how many trips it gets.

use super::buffers::Streamed;
use super::cursor::Cursor;
use super::{Selector, Span, Walk};
use crate::ir::{DimId, Loop, Over, Pipelining, ValueId};
use crate::machine::Operand::{self, Imm};
use crate::machine::opcode::{AWAIT_ALL, S_ADD, S_EQ, S_NE};
use crate::machine::{Drain, Inst, Reg, Test, Trip};
use crate::plan::Reserve;
use std::collections::BTreeSet;

pub(super) struct Steady {
    pub dim: Option<DimId>,
    /// The main copy uses buffer instructions. They are range-checked, so that prefetches past the
    /// end cost nothing, but need whole aligned words. The fallback takes any alignment.
    pub is_main: bool,
    /// It is for tiles that have been trimmed to this size, or further.
    pub trimmed: Option<u32>,
    /// The depth of the scope that decides whether to enter. The next runs once on entering.
    gate: usize,
    /// Not zero if this copy cannot run at all.
    unfit: Operand,
    /// It takes only tiles that end by this position.
    limit: Operand,
    /// Its prefetches are not range-checked, so it cannot be entered for no trips.
    pub needs_trip: bool,
    pub cursors: Vec<Cursor>,
    pub streams: Vec<Streamed>,
    /// For each load of a kind of reserve: the lanes that make it on this trip.
    pub refills: Vec<(Reserve, Vec<Reg>)>,
    /// The trip's first position.
    position: Option<Reg>,
}

impl Selector<'_> {
    pub(super) fn steady(&mut self) -> &mut Steady {
        self.steady.as_mut().expect("a pipelined loop is being selected")
    }

    /// Builds code that does not vary from trip to trip, before the pipelined loop if there is one.
    pub(super) fn invariant<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> T {
        match &self.steady {
            Some(steady) => self.at_depth((steady.gate + 1).min(self.b.depth()), build),
            None => build(self),
        }
    }

    /// Builds code that runs before the loop is entered.
    pub(super) fn at_gate<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> T {
        let gate = self.steady().gate;
        self.at_depth(gate, build)
    }

    /// Keeps the loop from running unless a scalar, made at the gate, is zero.
    pub(super) fn require_zero(&mut self, unfit: Operand) {
        let before = self.steady().unfit;
        self.steady().unfit = self.at_gate(|this| this.b.or(before, unfit));
    }

    /// Keeps the loop to the tiles that end by a position, made at the gate.
    pub(super) fn require_end(&mut self, end: Operand) {
        let before = self.steady().limit;
        self.steady().limit = self.at_gate(|this| this.b.min(before, end));
    }

    /// Whether a value changes from trip to trip of a pipelined loop.
    pub(super) fn varies(&self, id: ValueId) -> bool {
        self.steady.is_some() && self.facts.level[id.0] >= self.walks.len()
    }

    /// The current tile's first position; at the gate, the first tile's.
    pub(super) fn start(&mut self, dim: DimId) -> Operand {
        let (first, depth) = (self.spans[dim.0].start, self.b.depth());
        match self.steady.as_ref().filter(|steady| steady.dim == Some(dim) && depth > steady.gate) {
            Some(Steady { position: Some(position), .. }) => (*position).into(),
            Some(_) => self.count_from(first, self.tile(dim)),
            None => first,
        }
    }

    fn count_from(&mut self, first: Operand, step: u32) -> Operand {
        let counter = self.invariant(|this| this.b.duplicate(first)).into();
        let now = self.b.duplicate(counter);
        self.b.emit(S_ADD, &[counter, counter, Imm(step)]);
        self.steady().position = Some(now);
        now.into()
    }

    /// Returns the position at which it stops. `earlier` regions of LDS may still be in use.
    pub(super) fn steady_loop(
        &mut self,
        inner: &Loop,
        form: Pipelining,
        [from, until]: [Operand; 2],
        walk: Walk,
        earlier: u32,
        trimmed: Option<u32>,
    ) -> Operand {
        let (size, regions, is_main) = (self.step(inner), self.lds.regions(), form.is_main);
        let unmasked =
            form.unmasked_until.map(|end| self.unmasked_tiles(from, size, form.unmasked_from, end));
        self.steady = Some(Steady {
            dim: inner.dim(),
            is_main,
            trimmed,
            gate: walk.outside,
            unfit: Imm(0),
            limit: until,
            needs_trip: !is_main,
            cursors: Vec::new(),
            streams: Vec::new(),
            refills: Vec::new(),
            position: None,
        });
        self.b.constant_depth = Some(walk.outside + 1);
        self.b.open_scope();
        self.b.open_scope();
        match inner.over {
            Over::Tiles(dim) | Over::Each(dim) => self.spans[dim.0] = Span::new(from, Imm(size)),
            Over::Range(counter) => {
                let position = self.count_from(from, 1);
                self.bind_scalar(counter, position);
            }
        }
        self.trip(inner, walk);
        let count = self.at_gate(|this| this.trip_count(from, size));
        self.advance_cursors(count);
        let streams = self.rotate_buffers();
        let insts = self.b.close_scope();
        let Steady { needs_trip, .. } = self.steady.take().expect("it was just set");
        self.b.constant_depth = None;

        self.at_depth(walk.outside, |this| this.initialise(inner));
        let own_regions =
            insts.iter().filter_map(Inst::region).collect::<BTreeSet<_>>().len() as u32;
        if own_regions > 0
            && (earlier > 0 || self.lds.regions() - regions > own_regions || !self.walks.is_empty())
        {
            self.b.sync(Drain::Lds, "LDS is free");
        }
        self.b.pipeline(Trip {
            insts,
            streams,
            is_main,
            count,
            is_positive: needs_trip,
            unmasked,
            line: inner.line,
        });
        // Otherwise launches that skip this loop would pay for the waits on its last prefetches.
        if !is_main {
            self.b.emit(AWAIT_ALL, &[]);
        }
        let all = self.b.close_scope();
        if needs_trip {
            self.b.branch(Test(S_NE, count, Imm(0)), [all, Vec::new()], "");
        } else {
            self.b.extend(all);
        }
        self.b.forget();
        let walked = self.b.mul(count, Imm(size));
        self.b.add(from, walked)
    }

    /// The numbers of the first tile that needs no mask, and of the next that needs one again.
    fn unmasked_tiles(
        &mut self,
        from: Operand,
        size: u32,
        first: Option<ValueId>,
        end: ValueId,
    ) -> [Operand; 2] {
        let first = first.map_or(Imm(0), |first| {
            let first = self.scalar_integer(first);
            let rounded = self.b.add(first, Imm(size - 1));
            self.tiles_between(from, rounded, size)
        });
        let end = self.scalar_integer(end);
        [first, self.tiles_between(from, end, size)]
    }

    pub(super) fn tiles_between(&mut self, start: Operand, end: Operand, size: u32) -> Operand {
        let end = self.b.max(end, start);
        let room = self.b.sub(end, start);
        self.b.div(room, size)
    }

    fn trip_count(&mut self, start: Operand, size: u32) -> Operand {
        let Steady { limit, unfit, .. } = *self.steady();
        let count = self.tiles_between(start, limit, size);
        if unfit == Imm(0) {
            count
        } else {
            self.b.choose(Test(S_EQ, unfit, Imm(0)), count, Imm(0))
        }
    }
}
