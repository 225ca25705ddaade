//! The layout of every tile: first those of the dots, then the others to match.

use super::{DotPlan, Plan, Request};
use crate::analysis::{Access, Dot};
use crate::ir::{DimId, Store};
use crate::layout::{Axis, Source, blocked, power_of_two_in};
use crate::target::Mma;

impl Plan<'_> {
    pub(super) fn lay_out_dots(&mut self, instructions: &[&'static Mma]) {
        let (request, facts) = (self.request, self.request.facts);
        let stored = request.stored_dim();
        self.vector_width = stored
            .map(|(dim, bytes, dot)| self.choose_vector_width(dim, bytes, dot, instructions[dot]));
        for (index, (dot, &mma)) in facts.dots.iter().zip(instructions).enumerate() {
            let same = facts.dot_shaped(&facts.kernel[dot.id].dims).filter(|&first| first < index);
            let across = match same {
                Some(earlier) => {
                    usize::from(dot.free[1] == facts.dots[earlier].free[self.dots[earlier].across])
                }
                None => self.choose_across(dot, stored),
            };
            let division = |side: usize| {
                let dim = dot.free[side];
                let mut division = request.divisions(&self.choices, dot)[side];
                division.interleave = match (stored, self.vector_width) {
                    (Some((stored, ..)), Some(width)) if stored == dim => {
                        width.min(power_of_two_in(division.fragments))
                    }
                    // The next dot's other operand should be read 16 bytes at a time.
                    _ => match facts.dots.iter().position(|next| next.dim == dim && side != across)
                    {
                        Some(next) => (16 / instructions[next].input.bytes() / mma.rows_per_lane())
                            .clamp(1, power_of_two_in(division.fragments)),
                        None => 1,
                    },
                };
                division
            };
            let result = [0, 1].map(|side| {
                if side == across { division(side).columns(mma) } else { division(side).rows(mma) }
            });
            let operand = [0, 1].map(|side| {
                if side == across { result[side].clone() } else { division(side).operand_rows(mma) }
            });
            self.dots.push(DotPlan { mma, across, result, operand, route: Default::default() });
        }
    }

    /// The side that must lie across lanes, so that what is later contracted or reduced lies in registers.
    fn forced_across(&self, dot: &Dot) -> Option<usize> {
        let facts = self.request.facts;
        let fed = || {
            (0..2).find(|&side| {
                facts.tile_anchors(dot.operands[side])
                    && !self.request.changes_waves(&self.choices, dot, side)
            })
        };
        // A lane's results then share a scale, which costs one product for all of them.
        let by_row = |side: usize| {
            dot.scales[side].is_some_and(|scale| facts.runs[dot.free[side].0][scale.0] == 1)
        };
        let scaled = || (by_row(0) != by_row(1)).then(|| usize::from(by_row(1)));
        dot.folded.map(|dim| usize::from(dot.free[0] == dim)).or_else(fed).or_else(scaled)
    }

    /// Whether the operand that has `dim` is read by transposing reads. Those give neighbouring
    /// lanes neighbouring columns, so its fragments cannot be interleaved.
    fn is_read_transposed(&self, dot: &Dot, dim: DimId) -> bool {
        let (facts, side) = (self.request.facts, usize::from(dot.free[1] == dim));
        dot.loads[side].iter().any(|&(_, tensor)| {
            self.choices.movers[tensor.0].is_dma()
                && facts.contiguous(tensor) == Some(dim)
                && self.transposing_read(tensor).is_some()
        })
    }

    /// Whether a dimension could lie across lanes with its fragments interleaved.
    fn can_interleave_across(&self, dot: &Dot, dim: DimId) -> bool {
        self.forced_across(dot)
            .map_or(!self.is_read_transposed(dot, dim), |across| dot.free[across] == dim)
    }

    fn choose_vector_width(&self, dim: DimId, bytes: u32, dot: usize, mma: &Mma) -> u32 {
        let fragments = self.request.fragments_along(&self.choices, dot, dim);
        let most = power_of_two_in(fragments);
        match self.request.options.vector_width {
            Some(width) => width,
            None if self.is_read_transposed(&self.request.facts.dots[dot], dim) => 1,
            None if 16 / bytes <= most
                && self.can_interleave_across(&self.request.facts.dots[dot], dim) =>
            {
                16 / bytes
            }
            None => (16 / bytes / mma.rows_per_lane()).clamp(1, most),
        }
    }

    fn choose_across(&self, dot: &Dot, stored: Option<(DimId, u32, usize)>) -> usize {
        if let Some(side) = self.forced_across(dot) {
            return side;
        }
        match (stored, self.vector_width) {
            // Lanes along an output's rows store whole cache lines, if each lane has 16 bytes.
            (Some((dim, bytes, _)), Some(width)) if dot.free.contains(&dim) => {
                let along = width * bytes >= 16 && self.can_interleave_across(dot, dim);
                usize::from((dot.free[1] == dim) == along)
            }
            _ => 0,
        }
    }

    /// A dimension's axis in the first dot whose result has it.
    fn matrix_axis(&self, dim: DimId) -> Option<&Axis> {
        let mut dots = self.request.facts.dots.iter().zip(&self.dots);
        dots.find_map(|(dot, plan)| {
            Some(&plan.result[dot.free.iter().position(|&free| free == dim)?])
        })
    }

    /// The axes in which tiles with these dimensions are kept, stored and reduced.
    pub fn layout_of(&self, dims: &[DimId]) -> Vec<Axis> {
        let facts = self.request.facts;
        if let Some(dot) = facts.dot_shaped(dims) {
            let side = |dim: &DimId| usize::from(facts.dots[dot].free[1] == *dim);
            return dims.iter().map(|dim| self.dots[dot].result[side(dim)].clone()).collect();
        }
        match *dims {
            [dim] => vec![self.matrix_axis(dim).cloned().unwrap_or_else(|| self.vector_axis(dim))],
            [x, y] => match (self.matrix_axis(x), self.matrix_axis(y)) {
                (Some(axis), _) => vec![axis.clone(), self.beside(axis, y)],
                (_, Some(axis)) => vec![self.beside(axis, x), axis.clone()],
                _ => self.blocked_layout([x, y]),
            },
            _ => Vec::new(),
        }
    }

    /// How many elements of such a tile each lane holds.
    pub fn elements_per_lane(&self, dims: &[DimId]) -> u32 {
        self.layout_of(dims).iter().map(Axis::len).product()
    }

    /// An axis for `dim` over the lanes that an accumulator's axis leaves free.
    fn beside(&self, other: &Axis, dim: DimId) -> Axis {
        let size = self.choices.mma_size;
        let across = other.digits.iter().any(|digit| digit.source == Source::Lane(1));
        let (source, lanes) = if across {
            (Source::Lane(size), self.chip.lanes / size)
        } else {
            (Source::Lane(1), size)
        };
        let each = self.tile(dim).div_ceil(lanes);
        let run = power_of_two_in(each).min(power_of_two_in(self.tile(dim))).min(8);
        Axis::dense(&[(Source::Register, run), (source, lanes), (Source::Register, each / run)])
    }

    fn vector_axis(&self, dim: DimId) -> Axis {
        let facts = self.request.facts;
        let tile = facts
            .live()
            .map(|id| facts.kernel.term_dims(id))
            .find(|dims| dims.len() == 2 && dims.contains(&dim));
        match tile {
            Some(dims) => self.layout_of(&dims).swap_remove(usize::from(dims[1] == dim)),
            None => {
                self.blocked_candidates([1, self.tile(dim)], 4, None).swap_remove(0).1[1].clone()
            }
        }
    }

    fn blocked_layout(&self, dims: [DimId; 2]) -> Vec<Axis> {
        let (facts, kernel) = (self.request.facts, self.request.facts.kernel);
        let has = |access: &Access, dim: &DimId| {
            access.positions.iter().any(|position| kernel[position.value].dims.contains(dim))
        };
        let tiles = facts.accesses().filter(|access| dims.iter().all(|dim| has(access, dim)));
        // The first that can move in vectors decides.
        let block =
            |access: &Access| dims.map(|dim| access.row_block(dim)).into_iter().product::<u32>();
        let first = tiles
            .map(|access| {
                (
                    access.is_sparse(kernel),
                    access.run(kernel).is_none(),
                    block(access),
                    access.tensor,
                )
            })
            .min();
        let (tensor, block) = (first.map(|first| first.3), first.map_or(1, |first| first.2));
        let flipped = tensor.is_some_and(|tensor| facts.contiguous(tensor) == Some(dims[0]));
        let [rows, columns] = if flipped { [dims[1], dims[0]] } else { dims };
        let bytes = tensor.map_or(4, |tensor| kernel[tensor].element.bytes());
        // Where bytes are all there is to move, a lane takes both halves of each.
        let pair = if block == 2 && self.tile(columns).is_multiple_of(2) { 2 } else { 1 };
        // A block that one lane has all of is reduced once, and without the help of others.
        let reduced =
            self.request.whole_blocks(columns).map(|block| power_of_two_in(block.0)).max();
        let share =
            self.tile(rows) * self.tile(columns) / (self.chip.lanes * self.choices.wave_count);
        let longest = (64 / bytes).min(1 << share.max(1).ilog2());
        let (block, bytes) = match reduced.map_or(1, |block| block.min(longest)) {
            run if run * bytes > 16 * pair => (run, 16),
            _ => (pair, bytes),
        };
        let shape = [self.tile(rows), self.tile(columns) / block];
        let [down, across] = self.blocked_candidates(shape, bytes, None).swap_remove(0).1;
        let mut axes = vec![down, across.filled(block)];
        if flipped {
            axes.reverse();
        }
        axes
    }

    pub fn blocked_candidates(
        &self,
        [rows, columns]: [u32; 2],
        bytes: u32,
        transposed_run: Option<u32>,
    ) -> Vec<(u32, [Axis; 2])> {
        let (lanes, waves) = (self.chip.lanes, self.choices.wave_count);
        blocked::candidates(blocked::Shape { rows, columns, bytes, transposed_run, lanes, waves })
    }

    /// Whether tiles with these dimensions live in AGPRs: no loop does anything but accumulate on them.
    pub fn prefers_agprs(&self, dims: &[DimId]) -> bool {
        let facts = self.request.facts;
        let mut dots =
            facts.dots.iter().zip(&self.dots).filter(|(dot, _)| facts.kernel[dot.id].dims == dims);
        self.uses_agprs
            && facts.dot_shaped(dims).is_some()
            && dots.all(|(dot, plan)| {
                (facts.level[dot.result.0] == 0 || dot.only_accumulates)
                    && (dot.scales == [None; 2] || plan.mma.is_scaled())
            })
    }
}

impl Request<'_> {
    /// The contiguous dimension and element size of the first output that has a dot's shape, and that dot.
    pub(super) fn stored_dim(&self) -> Option<(DimId, u32, usize)> {
        let facts = self.facts;
        facts.stores.iter().find_map(|&(&Store { tensor, value, adds, .. }, _)| {
            let dot = facts.dot_shaped(&facts.kernel[value].dims)?;
            let dim = facts.contiguous(tensor).filter(|dim| facts.dots[dot].free.contains(dim))?;
            // An atomic adds one word, so a lane gains nothing from having more of a row.
            let bytes = facts.kernel[tensor].element.bytes();
            Some((dim, if adds { 4 * bytes.min(4) } else { bytes }, dot))
        })
    }
}
