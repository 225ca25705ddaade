//! The matrix products of a kernel, and how they depend on each other.

use super::{Facts, gcd};
use crate::ir::{Binary, Carried, DimId, Op, ParamId, Placed, Role, ValueId};

/// A dot. Its operands each have one dimension of their own.
#[derive(Clone, Debug)]
pub(crate) struct Dot {
    pub id: ValueId,
    /// The dot, or the sum that it accumulates into.
    pub result: ValueId,
    /// The other term of that sum.
    pub addend: Option<ValueId>,
    pub dim: DimId,
    /// Without their scales.
    pub operands: [ValueId; 2],
    pub scales: [Option<ValueId>; 2],
    /// The length of the blocks of `dim` on which both scales are constant, or 0 for any.
    pub block: u32,
    /// Each operand's own dimension.
    pub free: [DimId; 2],
    /// See [`MatrixUse`](crate::machine::MatrixUse).
    pub level: u16,
    pub rank: u16,
    /// It does nothing but add to a variable that nothing else in its loop touches, but for a rescale.
    pub only_accumulates: bool,
    /// The dimension of its result that a later dot contracts, or else that a reduction removes.
    pub folded: Option<DimId>,
    /// For each operand, the loads in it that have both its dimensions.
    pub loads: [Vec<(ValueId, ParamId)>; 2],
    /// For each operand, the loads in it and in its scale that have an entry for each block.
    pub sparse_loads: [Vec<(ValueId, ParamId)>; 2],
}

impl Facts<'_> {
    /// Whether a dimension is like the head of attention: one tile usually holds all of it. A
    /// dimension of a later product alone can have several, but each repeats the earlier product.
    pub fn is_head(&self, dim: DimId) -> bool {
        let is_later = |dot: &Dot| dot.operands.iter().any(|&operand| self.tile_anchors(operand));
        let mut own = self.dots.iter().filter(|dot| dot.free.contains(&dim)).peekable();
        match self.kernel[dim].role {
            Role::Whole => !self.dots.is_empty(),
            role => role == Role::Spread && own.peek().is_some() && own.all(is_later),
        }
    }
}

pub(super) fn find(facts: &Facts) -> Vec<Dot> {
    let kernel = facts.kernel;
    let mut dots: Vec<Dot> = Vec::new();
    // For each value, the level of the latest dot of the same trip that it depends on, plus one.
    let mut behind = vec![0; facts.uses.len()];
    for id in facts.live() {
        let (value, operands) = (&kernel[id], kernel[id].op.operands());
        let same_trip =
            operands.iter().filter(|operand| facts.level[operand.0] == facts.level[id.0]);
        behind[id.0] = same_trip.map(|operand| behind[operand.0]).max().unwrap_or(0);
        match value.op {
            Op::Dot(dim, x, y)
                if value.dims.len() == 2
                    && kernel[x].dims.len() == 2
                    && kernel[y].dims.len() == 2 =>
            {
                let own = |operand: ValueId| {
                    kernel[operand].dims[usize::from(kernel[operand].dims[0] == dim)]
                };
                let free = [own(x), own(y)];
                let sparse_loads = [x, y].map(|x| facts.sparse_loads(x, &kernel[x].dims));
                let [(x, first), (y, second)] = [x, y].map(|operand| kernel.unscaled(operand));
                let runs = first.into_iter().chain(second).map(|scale| facts.runs[dim.0][scale.0]);
                dots.push(Dot {
                    id,
                    result: id,
                    addend: None,
                    dim,
                    operands: [x, y],
                    scales: [first, second],
                    block: runs.fold(0, gcd),
                    sparse_loads,
                    free,
                    level: behind[id.0],
                    rank: 0,
                    only_accumulates: false,
                    folded: None,
                    loads: [x, y].map(|x| facts.tile_loads(x)),
                });
                behind[id.0] += 1;
            }
            Op::Binary(Binary::Add, x, y) => {
                let can_absorb = |dot: &Dot, term: ValueId| {
                    dot.id == term
                        && facts.uses[term.0] == 1
                        && facts.level[term.0] == facts.level[id.0]
                };
                let fused = [(y, x), (x, y)].into_iter().find_map(|(term, addend)| {
                    Some((dots.iter().position(|dot| can_absorb(dot, term))?, addend))
                });
                let Some((index, addend)) = fused else { continue };
                let in_trip = facts.level[addend.0] == facts.level[id.0];
                let (level, rank) = match dots.iter().find(|dot| in_trip && dot.result == addend) {
                    Some(previous) => (previous.level, previous.rank + 1),
                    None => (if in_trip { behind[addend.0] } else { 0 }, 0),
                };
                let dot = &mut dots[index];
                (dot.result, dot.addend) = (id, Some(addend));
                (dot.level, dot.rank) = (dot.level, 0).max((level, rank));
                behind[id.0] = dot.level + 1;
            }
            _ => {}
        }
    }
    for index in 0..dots.len() {
        dots[index].folded = folded(facts, &dots, &kernel[dots[index].id].dims);
    }
    dots
}

fn folded(facts: &Facts, dots: &[Dot], shape: &[DimId]) -> Option<DimId> {
    let has_shape = |x: ValueId| facts.kernel[x].dims == shape;
    let contracted = dots
        .iter()
        .filter(|next| next.operands.iter().any(|&x| has_shape(x) && facts.tile_anchors(x)));
    let reduced = facts.live().filter_map(|id| match facts.kernel[id].op {
        Op::Reduce(_, dim, x)
        | Op::ReducePer(_, dim, _, x)
        | Op::Cumsum(dim, x)
        | Op::Placed(Placed::ReduceInLane(_, _, dim, x))
            if has_shape(x) =>
        {
            Some(dim)
        }
        _ => None,
    });
    contracted.map(|next| next.dim).chain(reduced).next()
}

impl Facts<'_> {
    /// The loads in an expression that have these dimensions, but only an entry for each block.
    pub fn sparse_loads(&self, root: ValueId, dims: &[DimId]) -> Vec<(ValueId, ParamId)> {
        let mut loads = self.loads_over(root, dims);
        loads.retain(|load| self.is_sparse(load.0));
        loads
    }

    /// Whether an operand is made from bytes that each hold two neighbours along the contraction.
    pub fn is_packed(&self, dot: &Dot, side: usize) -> bool {
        dot.loads[side].iter().any(|load| self.access(load.0).row_block(dot.dim) == 2)
    }

    /// The index of the dot that computes a value.
    pub fn dot_for(&self, result: ValueId) -> Option<usize> {
        self.dots.iter().position(|dot| dot.result == result)
    }

    /// The first dot whose result has these dimensions.
    pub fn dot_shaped(&self, dims: &[DimId]) -> Option<usize> {
        self.dots.iter().position(|dot| self.kernel[dot.id].dims == dims)
    }

    /// The dots that a trip adds to a variable, if nothing else in the loop touches it.
    fn accumulation(&self, carried: &Carried) -> Option<Vec<usize>> {
        let (mut value, mut dots) = (carried.next, Vec::new());
        while value != carried.current {
            if self.rescales.contains(&value) && self.uses[value.0] == 1 {
                value = self.kernel[value].op.operands()[0];
                continue;
            }
            dots.push(self.dot_for(value).filter(|_| self.uses[value.0] == 1)?);
            value = self.dots[dots[dots.len() - 1]].addend?;
        }
        (self.uses[value.0] == 1).then_some(dots)
    }

    pub(super) fn mark_accumulations(&mut self) {
        let variables = self.loops.iter().flat_map(|walk| &walk.carried);
        for dot in
            variables.filter_map(|carried| self.accumulation(carried)).flatten().collect::<Vec<_>>()
        {
            self.dots[dot].only_accumulates = true;
        }
    }

    /// Whether a dot's operand changes on every trip of a loop that can be pipelined.
    pub fn is_streamed(&self, dot: &Dot, value: ValueId) -> bool {
        self.level[value.0] == self.level[dot.result.0]
            && self.anchor_level[value.0] < Some(self.level[value.0])
            && self.is_in_pipeline(value)
    }

    /// Whether a dot's operand stays the same for all the trips of the dot's loop.
    pub fn is_resident(&self, dot: &Dot, value: ValueId) -> bool {
        self.level[value.0] < self.level[dot.result.0]
    }

    /// Whether an operand is computed from an anchor that has both its dimensions.
    pub fn tile_anchors(&self, operand: ValueId) -> bool {
        let dims = &self.kernel[operand].dims;
        self.expression(operand)
            .into_iter()
            .any(|id| self.is_anchor(id) && self.kernel[id].dims == *dims)
    }
}
