//! A pipelined copy of a loop. Its body is lowered as if every tile were whole, while the
//! conditions for that to be true are collected; they then decide how many trips it gets.

use super::assume::Assumptions;
use super::lds::Site;
use super::passes::Passes;
use super::stream::Cursor;
use super::walk::Trips;
use super::{Selector, Span, Walk};
use crate::error::Result;
use crate::ir::DimId;
use crate::machine::Operand::{self, Imm};
use crate::machine::opcode::{AWAIT_ALL, S_ADD, S_EQ, S_NE};
use crate::machine::{Drain, Inst, Reg, Test};
use crate::pipeline::{self, Stream};
use crate::plan::{Overlap, Variant};
use std::rc::Rc;

/// How a steady loop's loads are addressed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Addressing {
    /// Range-checked, so that prefetches past the end cost nothing. Needs whole aligned words.
    Buffer,
    /// Any alignment, but every lane must read inside the tensor.
    Global,
}

pub(super) struct Steady {
    pub dim: DimId,
    pub addressing: Addressing,
    /// The depths of the scopes that decide whether to enter, and that run once on entering.
    pub gate: usize,
    preheader: usize,
    /// Not zero if this copy cannot run at all.
    pub unfit: Operand,
    /// It takes only tiles that end by this position.
    pub limit: Operand,
    /// Some tiles that it turns down could run with global addressing.
    pub is_picky: bool,
    /// Its prefetches are not range-checked, so it cannot be entered for no trips.
    pub needs_trip: bool,
    pub cursors: Vec<Cursor>,
    pub streams: Vec<(Rc<Site>, Stream)>,
    pub assumptions: Assumptions,
    pub overlap: Overlap,
    /// The tile's start: the register that counts, and its value for the trip.
    position: Option<[Reg; 2]>,
}

impl Selector<'_> {
    pub(super) fn steady(&mut self) -> &mut Steady {
        self.steady.as_mut().expect("a steady loop is being lowered")
    }

    /// Builds code that does not vary from trip to trip, before the steady loop if there is one.
    pub(super) fn invariant<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> T {
        match &self.steady {
            Some(steady) => self.at_depth(steady.preheader.min(self.b.depth()), build),
            None => build(self),
        }
    }

    /// Builds code in the current scope as if no steady loop were being lowered.
    pub(super) fn outside_steady_loop<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> T {
        let steady = self.steady.take();
        let result = build(self);
        self.steady = steady;
        result
    }

    /// The current tile's first position.
    pub(super) fn start(&mut self, dim: DimId) -> Operand {
        let first = self.spans[dim.0].start;
        let Some(steady) = self.steady.as_ref().filter(|steady| steady.dim == dim) else {
            return first;
        };
        let position = steady.position.unwrap_or_else(|| {
            let counter = self.invariant(|this| this.b.duplicate(first));
            let now = self.b.duplicate(counter.into());
            self.b.emit(S_ADD, &[counter.into(), counter.into(), Imm(self.tile(dim))]);
            [counter, now]
        });
        self.steady().position = Some(position);
        position[1].into()
    }

    /// Lowers one pipelined copy and moves `trips.start` past it. Returns whether it may leave whole tiles.
    pub(super) fn steady_loop(
        &mut self,
        trips: &mut Trips,
        walk: Walk,
        addressing: Addressing,
    ) -> Result<bool> {
        let (dim, size, gate) =
            (trips.walk.dim().unwrap(), self.tile(trips.walk.dim().unwrap()), self.b.depth());
        let (first, regions) = (addressing == Addressing::Buffer, self.lds.regions());
        self.spans[dim.0] = Span { start: trips.start, valid: Imm(size) };
        self.steady = Some(Steady {
            dim,
            addressing,
            gate,
            preheader: gate + 1,
            unfit: Imm(0),
            limit: trips.end,
            is_picky: false,
            needs_trip: !first,
            cursors: Vec::new(),
            streams: Vec::new(),
            assumptions: Assumptions::default(),
            overlap: self.plan.choices.overlap(first),
            position: None,
        });
        if first {
            self.assume(trips);
        }
        self.variant = if first { Variant::Steady } else { Variant::Anywhere };
        self.b.constant_depth = Some(gate + 1);
        self.b.open_scope();
        self.b.open_scope();
        self.trip(trips, walk)?;
        let count = self.at_depth(gate, |this| this.trip_count(trips.start, size));
        self.advance_streams(count);
        let body = self.b.close_scope();
        let steady = self.steady.take().expect("it was just set");
        (self.variant, self.b.constant_depth) = (Variant::Anywhere, None);

        if first {
            self.at_depth(gate, |this| this.initialise(trips));
        }
        let own_regions =
            body.iter().filter_map(Inst::region).collect::<std::collections::BTreeSet<_>>().len()
                as u32;
        if own_regions > 0
            && (regions > 0 || self.lds.regions() > own_regions || !self.walks.is_empty())
        {
            self.b.sync(Drain::Lds, "LDS is free");
        }
        let streams: Vec<Stream> = steady.streams.iter().map(|stream| stream.1).collect();
        let pipelined =
            pipeline::pipeline(self.plan, steady.overlap, &mut self.b.registers, body, &streams)?;
        let entered = Test(S_NE, count, Imm(0));
        let masked_from = steady.assumptions.masked_from;
        let unmasked = masked_from.map(|end| self.tiles_between(trips.start, end, size));
        self.run_pipeline(
            pipelined,
            Passes { count, is_positive: steady.needs_trip, unmasked },
            first,
        );
        // Otherwise launches that skip this loop would pay for the waits on its last prefetches.
        if !first {
            self.b.emit(AWAIT_ALL, &[]);
        }
        let all = self.b.close_scope();
        if steady.needs_trip {
            self.b.branch(entered, [all, Vec::new()], "");
        } else {
            self.b.extend(all);
        }
        self.b.forget();
        let walked = self.b.mul(count, Imm(size));
        let from = trips.start;
        trips.start = self.b.add(from, walked);
        self.restart_if_wrong(&steady.assumptions.scalings, trips, from);
        Ok(steady.is_picky || !steady.assumptions.is_empty())
    }

    fn tiles_between(&mut self, start: Operand, end: Operand, size: u32) -> Operand {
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
