//! How a workgroup's waves share each dot.

use super::{Choices, Request};
use crate::analysis::{Dot, gcd};
use crate::ir::DimId;
use crate::layout::matrix::Division;

impl Request<'_> {
    /// How each dimension of a dot's result is divided.
    ///
    /// Waves that differ only along a dimension that the result lacks would all compute the same
    /// tile. They divide one of its own instead, unless a later dot or reduction folds that away.
    pub(super) fn divisions(&self, choices: &Choices, dot: &Dot) -> [Division; 2] {
        let facts = self.facts;
        let unit = |dim: DimId| choices.waves[dim.0 + 1..].iter().product();
        let mut divisions = dot.free.map(|dim| {
            let waves = choices.waves[dim.0];
            let fragments = choices.tile[dim.0] / (waves * choices.mma_size);
            Division { waves, wave_unit: unit(dim), fragments, interleave: 1 }
        });
        let lacked = self.dims().filter(|dim| !dot.free.contains(dim) && choices.waves[dim.0] > 1);
        let Some(spare) = lacked.max_by_key(|dim| choices.waves[dim.0]) else { return divisions };
        // Tiles of one shape have one layout.
        let first =
            facts.dot_shaped(&facts.kernel[dot.id].dims).map_or(dot, |first| &facts.dots[first]);
        let share = |side: usize| match divisions[side] {
            Division { waves: 1, fragments, .. } if first.folded != Some(dot.free[side]) => {
                gcd(fragments, choices.waves[spare.0])
            }
            _ => 1,
        };
        // Dividing an operand that stays in registers spares those too.
        let is_resident = |side: usize| {
            facts.is_resident(first, first.operands[usize::from(first.free[1] == dot.free[side])])
        };
        let side = (0..2)
            .max_by_key(|&side| (share(side), is_resident(side), dot.free[side]))
            .unwrap_or(0);
        if let waves @ 2.. = share(side) {
            let fragments = divisions[side].fragments / waves;
            divisions[side] = Division { waves, wave_unit: unit(spare), fragments, interleave: 1 };
        }
        divisions
    }

    /// A wave's instruction tiles along each dimension of a dot's result.
    pub(super) fn fragments(&self, choices: &Choices, dot: &Dot) -> [u32; 2] {
        self.divisions(choices, dot).map(|division| division.fragments)
    }

    pub(super) fn fragments_along(&self, choices: &Choices, dot: usize, dim: DimId) -> u32 {
        let dot = &self.facts.dots[dot];
        self.fragments(choices, dot)[usize::from(dot.free[1] == dim)]
    }

    /// Whether an operand that an earlier dot gave must change hands between waves.
    pub(super) fn changes_waves(&self, choices: &Choices, dot: &Dot, side: usize) -> bool {
        let Some(earlier) = self.facts.dot_shaped(&self.facts.kernel[dot.operands[side]].dims)
        else {
            return choices.waves[dot.dim.0] > 1;
        };
        let (earlier, own) = (&self.facts.dots[earlier], self.divisions(choices, dot)[side]);
        let mut theirs = self.divisions(choices, earlier);
        theirs.rotate_left(usize::from(earlier.free[0] == dot.dim));
        theirs[0].waves != own.waves || theirs[1].waves > 1
    }
}
