//! A pipelined copy of a loop. Its body is lowered as if every tile were whole, while the
//! conditions for that to be true are collected; they then decide how many trips it gets.

use super::lds::Site;
use super::stream::Cursor;
use super::values::At;
use super::walk::Trips;
use super::{Lowerer, Span, Walk};
use crate::error::Result;
use crate::ir::{Binary, Compare, DimId, Op, Role, ValueId};
use crate::machine::Operand::{self, Imm};
use crate::machine::opcode::{S_ADD, S_EQ, S_LT, S_NE, S_SUB};
use crate::machine::{Drain, Inst, Reg, Test};
use crate::pipeline::{self, Stream};
use crate::plan::Variant;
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
    /// The comparisons whose result is the same for all its tiles.
    assumed: Vec<(ValueId, bool)>,
    /// The tile's start: the register that counts, and its value for the trip.
    position: Option<[Reg; 2]>,
}

impl Lowerer<'_> {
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
        let (dim, size, gate) = (trips.walk.dim, self.tile(trips.walk.dim), self.b.depth());
        let (first, regions) = (addressing == Addressing::Buffer, self.lds.regions());
        let (assumed, limit) =
            if first { self.unmasked_prefix(trips) } else { (Vec::new(), trips.end) };
        self.spans[dim.0] = Span { start: trips.start, valid: Imm(size) };
        self.steady = Some(Steady {
            dim,
            addressing,
            gate,
            preheader: gate + 1,
            unfit: Imm(0),
            limit,
            is_picky: !assumed.is_empty(),
            needs_trip: !first,
            cursors: Vec::new(),
            streams: Vec::new(),
            assumed,
            position: None,
        });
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
        let left = self.b.duplicate(count);
        let control = [
            Inst::new(S_SUB, &[left.into(), left.into(), Imm(1)]).noted("trips left"),
            Inst::new(S_NE, &[left.into(), Imm(0)]),
        ];
        let pipelined =
            pipeline::pipeline(self.plan, &mut self.b.registers, body, &streams, control)?;
        self.b.extend(pipelined.fill);
        let entered = Test(S_NE, count, Imm(0));
        let title = if first {
            crate::machine::MAIN_LOOP
        } else {
            "steady loop for misaligned tensors and masked tiles"
        };
        let repeated = self.scoped(|this| this.b.repeat(pipelined.trip, title, true));
        if steady.needs_trip {
            self.b.extend(repeated);
            let all = self.b.close_scope();
            self.b.branch(entered, [all, Vec::new()], "");
        } else {
            self.b.branch(entered, [repeated, Vec::new()], "");
            let all = self.b.close_scope();
            self.b.extend(all);
        }
        self.b.forget();
        let walked = self.b.mul(count, Imm(size));
        trips.start = self.b.add(trips.start, walked);
        Ok(steady.is_picky)
    }

    fn trip_count(&mut self, start: Operand, size: u32) -> Operand {
        let Steady { limit, unfit, .. } = *self.steady();
        let limit = self.b.max(limit, start);
        let room = self.b.sub(limit, start);
        let count = self.b.div(room, size);
        if unfit == Imm(0) {
            count
        } else {
            self.b.choose(Test(S_EQ, unfit, Imm(0)), count, Imm(0))
        }
    }

    pub(super) fn assumed(&self, comparison: ValueId) -> Option<Operand> {
        self.known_condition(comparison).map(|holds| Imm(if holds { u32::MAX } else { 0 }))
    }

    pub(super) fn known_condition(&self, condition: ValueId) -> Option<bool> {
        self.steady
            .as_ref()?
            .assumed
            .iter()
            .find(|assumed| assumed.0 == condition)
            .map(|assumed| assumed.1)
    }

    /// In a loop that stops early, a comparison of its position with a bound is usually a mask for
    /// its last tiles. Returns such comparisons, and the position up to which they do not change.
    fn unmasked_prefix(&mut self, trips: &Trips) -> (Vec<(ValueId, bool)>, Operand) {
        let (mut assumed, mut limit) = (Vec::new(), trips.end);
        let own = |id: &ValueId| {
            self.facts.loop_of(*id).is_some_and(|walk| std::ptr::eq(walk, trips.walk))
        };
        for id in
            self.facts.live().filter(|id| trips.walk.until.is_some() && own(id)).collect::<Vec<_>>()
        {
            let Op::Compare(how, x, y) = self.kernel[id].op else { continue };
            let is_position = |value: ValueId| self.kernel[value].op == Op::Index(trips.walk.dim);
            // Normalised to `position < bound`, or `<=`, or the opposite of either.
            let (bound, holds, inclusive) = match how {
                Compare::Lt | Compare::Le if is_position(x) => (y, true, how == Compare::Le),
                Compare::Gt | Compare::Ge if is_position(y) => (x, true, how == Compare::Ge),
                Compare::Gt | Compare::Ge if is_position(x) => (y, false, how == Compare::Gt),
                Compare::Lt | Compare::Le if is_position(y) => (x, false, how == Compare::Lt),
                _ => continue,
            };
            let Some((lowest, range)) = self.lowest_of(bound) else { continue };
            let highest = self.b.add(lowest, Imm(range + 1));
            let first_changed = self.b.add(lowest, Imm(inclusive.into()));
            // If the bound wraps round within the tile, nothing is known.
            let first_changed = self.b.choose(Test(S_LT, lowest, highest), first_changed, Imm(0));
            limit = self.b.min(limit, first_changed);
            assumed.push((id, holds));
        }
        (assumed, limit)
    }

    /// The lowest value over the tile, and the range, of a position plus or minus scalars.
    fn lowest_of(&mut self, id: ValueId) -> Option<(Operand, u32)> {
        let scalar = |id: ValueId| self.kernel[id].dims.is_empty();
        let (how, x, y) = match self.kernel[id].op {
            _ if self.facts.level[id.0] > self.walks.len() => return None,
            _ if scalar(id) => {
                let value = self.number(id, At::SCALAR);
                return Some((self.b.uniform(value), 0));
            }
            Op::Index(dim) if self.kernel[dim].role != Role::Batch => {
                return Some((self.spans[dim.0].start, self.tile(dim) - 1));
            }
            Op::Binary(how @ (Binary::Add | Binary::Sub), x, y)
                if scalar(y) || how == Binary::Add && scalar(x) =>
            {
                (how, x, y)
            }
            _ => return None,
        };
        let (x, y) = (self.lowest_of(x)?, self.lowest_of(y)?);
        Some((
            if how == Binary::Add { self.b.add(x.0, y.0) } else { self.b.sub(x.0, y.0) },
            x.1 + y.1,
        ))
    }
}
