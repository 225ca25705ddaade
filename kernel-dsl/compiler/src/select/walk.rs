//! Loops. Each has up to three copies, which take the tiles in turn:
//!
//! 1. the steady loop, for whole tiles of aligned tensors;
//! 2. a second pipelined loop, for the whole tiles that the first turned down;
//! 3. a plain loop that is right for any tile.

use super::steady::Addressing;
use super::values::At;
use super::variables::Variable;
use super::{Selector, Span, Walk};
use crate::error::Result;
use crate::ir::{Carried, Loop, ValueId};
use crate::machine::Operand::{self, Imm};
use crate::machine::opcode::{S_ADD, S_LT};
use crate::machine::{BlockKind, Test};
use crate::plan::Variant;

/// A loop's variables, and the positions that are left to walk.
pub(super) struct Trips<'l> {
    pub walk: &'l Loop,
    pub variables: &'l [Variable],
    pub start: Operand,
    pub end: Operand,
}

impl Selector<'_> {
    pub(super) fn walk(&mut self, walk: &Loop) -> Result<()> {
        let mut end = self.extent(walk.dim().unwrap());
        if let Some(until) = walk.until {
            let until = self.number(until, At::SCALAR);
            let until = self.b.uniform(until);
            let until = self.b.max(until, Imm(0));
            end = self.b.min(end, until);
        }
        let [start, end] = self.share_of_walk(walk.dim().unwrap(), end);
        self.release();
        let variables: Vec<Variable> =
            walk.carried.iter().map(|carried| self.variable(carried.result)).collect();
        let run = |this: &mut Self| this.run(Trips { walk, variables: &variables, start, end });
        let emulates =
            |dot| self.plan.request.is_emulated(dot) && self.facts.level[dot.result.0] > 0;
        if self.walks.is_empty() && self.facts.dots.iter().any(emulates) {
            self.or_exactly(&variables, run)?;
        } else {
            run(self)?;
        }
        self.release();
        for (carried, variable) in walk.carried.iter().zip(&variables) {
            if let Some(partial) = self.facts.partial(carried.result) {
                self.join_parts(partial, variable);
            }
        }
        self.add_up_splits(&variables);
        for (carried, variable) in walk.carried.iter().zip(&variables) {
            self.bind(carried.result, variable);
        }
        Ok(())
    }

    fn run(&mut self, mut trips: Trips) -> Result<()> {
        let walk = Walk { outside: self.b.depth(), lds_top: self.lds.top };
        if self.variant != Variant::Exact && self.facts.can_pipeline(trips.walk) {
            let turned_down = self.steady_loop(&mut trips, walk, Addressing::Buffer)?;
            if turned_down && self.plan.choices.second_loop.is_some() {
                self.steady_loop(&mut trips, walk, Addressing::Global)?;
            }
        } else {
            self.initialise(&trips);
        }
        self.plain_loop(&trips, walk)
    }

    pub(super) fn initialise(&mut self, trips: &Trips) {
        for (carried, variable) in trips.walk.carried.iter().zip(trips.variables) {
            self.b.line = self.kernel[carried.initial].line;
            match self.facts.partial(carried.result) {
                Some(partial) => self.initialise_parts(partial, variable),
                None => self.assign(variable, carried.initial),
            }
        }
    }

    /// Lowers one trip into the open scope.
    pub(super) fn trip(&mut self, trips: &Trips, walk: Walk) -> Result<()> {
        self.walks.push(walk);
        for (carried, variable) in trips.walk.carried.iter().zip(trips.variables) {
            self.bind(carried.current, variable);
        }
        self.statements(&trips.walk.body)?;
        let next: Vec<ValueId> =
            trips.walk.carried.iter().map(|carried: &Carried| carried.next).collect();
        self.commit(trips.variables, &next);
        self.walks.pop();
        self.lds.top = walk.lds_top;
        Ok(())
    }

    fn plain_loop(&mut self, trips: &Trips, walk: Walk) -> Result<()> {
        let (dim, size) = (trips.walk.dim().unwrap(), Imm(self.tile(trips.walk.dim().unwrap())));
        self.b.open_scope();
        let position = self.b.duplicate(trips.start);
        self.b.open_scope();
        let start = self.b.duplicate(position.into()).into();
        let left = self.b.sub(trips.end, start);
        self.spans[dim.0] = Span { start, valid: self.b.min(left, size) };
        self.trip(trips, walk)?;
        self.b.emit(S_ADD, &[position.into(), position.into(), size]);
        self.b.compare(Test(S_LT, position.into(), trips.end));
        let body = self.b.close_scope();
        self.b.repeat(body, "tiles at an edge, one at a time", BlockKind::PlainLoop);
        let all = self.b.close_scope();
        self.b.branch(Test(S_LT, trips.start, trips.end), [all, Vec::new()], "");
        Ok(())
    }
}
