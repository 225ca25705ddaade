//! Steady loops for trimmed tiles, which leave out the products and the traffic of the rows that
//! those lack. All the sizes share the code before and after their loops.

use super::threads::AxisId;
use super::values::At;
use super::{Selector, Walk};
use crate::abi::Formula;
use crate::ir::{DimId, Loop, Pipelining};
use crate::machine::Operand::{self, Imm};
use crate::machine::Test;
use crate::machine::opcode::S_LT;

impl Selector<'_> {
    /// A loop for each size, of which a launch runs the smallest that covers its tiles. Returns the
    /// position at which that stops.
    pub(super) fn steady_loops(
        &mut self,
        inner: &Loop,
        form: Pipelining,
        bounds: [Operand; 2],
        walk: Walk,
    ) -> Operand {
        let earlier = self.lds.regions();
        let Some((dim, smaller)) = self.plan.trimmed_sizes().filter(|_| form.is_main) else {
            return self.steady_loop(inner, form, bounds, walk, earlier, None);
        };
        let (stop, tile) = (self.b.sgprs(1), self.tile_at_launch(dim));
        let sizes = [self.plan.tile(dim)].into_iter().chain(smaller.iter().copied());
        let arm = |size: u32| {
            self.scoped(|this| {
                let walk = Walk { outside: this.b.depth(), ..walk };
                let own = this.steady_loop(inner, form, bounds, walk, earlier, Some(size));
                this.b.copy(stop, own);
            })
        };

        let mut arms: Vec<_> = sizes.map(arm).collect();
        let mut rest = arms.pop().unwrap_or_default();
        for (own, &next) in arms.into_iter().zip(&smaller).rev() {
            let is_needed = Test(S_LT, Imm(next), tile);
            rest = self.scoped(|this| this.b.branch(is_needed, [own, rest], "a trimmed tile"));
        }
        self.b.extend(rest);
        stop.into()
    }

    pub(super) fn tile_at_launch(&mut self, dim: DimId) -> Operand {
        match self.plan.tile_at_launch(dim) {
            Formula::Number(size) => Imm(size as u32),
            size => self.computed_argument("trimmed_tile", size),
        }
    }

    /// How many of a lane's elements along an axis the loop that is being selected has.
    pub(super) fn untrimmed_len(&self, axis: AxisId) -> u32 {
        let is_kept =
            |&index: &u32| !self.is_trimmed_off(At { view: [axis; 2], index: [index; 2] });
        (0..self.threads.len(axis)).take_while(is_kept).count() as u32
    }

    /// Whether that loop has no use for an element, in any lane.
    pub(super) fn is_trimmed_off(&self, at: At) -> bool {
        let size = self.steady.as_ref().and_then(|steady| steady.trimmed);
        size.is_some_and(|size| self.trimmed_position(at) >= size)
    }

    /// No lane has an element before this position along the trimmed dimension.
    pub(super) fn trimmed_position(&self, at: At) -> u32 {
        let is_trimmed = |dim| self.plan.request.is_trimmed(dim);
        let side = (0..2).find(|&side| self.threads.dim(at.view[side]).is_some_and(is_trimmed));
        // The part of a copy's position that is the same in all lanes can be negative.
        side.map_or(0, |side| (self.threads.part(at, side) as i32).max(0) as u32)
    }
}
