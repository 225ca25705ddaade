//! Tiles that a launch may trim along one dimension, so that their number suits the chip.

use super::{Choices, Plan, Request};
use crate::abi::Formula;
use crate::analysis::gcd;
use crate::error::{Blame, Result, refuse};
use crate::ir::{DimId, Op, Role};
use crate::layout::Source;
use crate::{OptionName, Schedule};

/// Each size has a steady loop of its own.
const MAX_SIZES: u32 = 8;

impl Request<'_> {
    /// The dimension of `min_tile`, and its least tile.
    pub fn trimmed(&self) -> Option<(DimId, u32)> {
        self.options.min_tile.first_key_value().map(|(&dim, &least)| (dim, least))
    }

    pub fn is_trimmed(&self, dim: DimId) -> bool {
        self.options.min_tile.contains_key(&dim)
    }

    /// Why a dimension's tile cannot be trimmed, as the end of a sentence about the dimension.
    pub fn trimming_obstacle(&self, dim: DimId) -> Option<&'static str> {
        let (facts, kernel) = (self.facts, self.facts.kernel);
        let sees_tiles = |op: &Op| matches!(*op, Op::TileStart(own) | Op::TileEnd(own) | Op::Cumsum(own, _) if own == dim);
        if kernel[dim].role != Role::Spread || !self.is_result_dim(dim) {
            Some("is not a dimension of a dot's result that is spread over workgroups")
        } else if facts.live().any(|id| sees_tiles(&kernel[id].op)) {
            Some("has tiles that the kernel can tell apart")
        } else if facts.live().any(|id| facts.runs[dim.0][id.0] > 1) {
            Some("is divided into blocks, on which tiles must start")
        } else {
            None
        }
    }
}

pub(super) fn check_request(request: Request) -> Result<()> {
    let (Some((dim, _)), blame) = (request.trimmed(), Blame::Option(OptionName::MinTile)) else {
        return Ok(());
    };
    if request.options.min_tile.len() > 1 {
        return refuse(blame, "a launch trims a tile along one dimension only");
    }
    if matches!(request.options.schedule, Some(Schedule::Groups(_))) {
        return refuse(
            blame,
            "a schedule's groups count the instructions of one loop, and `min_tile` makes several; use a preset",
        );
    }
    request.trimming_obstacle(dim).map_or(Ok(()), |why| {
        let name = &request.facts.kernel[dim].name;
        refuse(blame, format!("a launch cannot trim the tile of `{name}`, which {why}"))
    })
}

pub(super) fn check_choices(request: Request, choices: &Choices) -> Result<()> {
    let Some((dim, least)) = request.trimmed() else { return Ok(()) };
    let (tile, step) = (choices.tile[dim.0], choices.waves[dim.0] * choices.mma_size);
    let lowest = tile.saturating_sub((MAX_SIZES - 1) * step).max(step);
    if (lowest..=tile).contains(&least) && least.is_multiple_of(step) {
        return Ok(());
    }
    let name = &request.facts.kernel[dim].name;
    refuse(
        Blame::Dim(OptionName::MinTile, dim),
        format!(
            "with these waves, a tile of {tile} along `{name}` can be trimmed to a multiple of {step} from {lowest} up, not to {least}"
        ),
    )
}

impl Plan<'_> {
    /// The distance between the starts of a launch's tiles.
    pub fn tile_at_launch(&self, dim: DimId) -> Formula {
        if self.request.is_trimmed(dim) { Formula::TrimmedTile } else { self.tile(dim).into() }
    }

    /// The trimmed dimension, and the sizes below its tile that have a steady loop, the largest first.
    /// Each leaves out whole instructions in every wave.
    pub fn trimmed_sizes(&self) -> Option<(DimId, Vec<u32>)> {
        let (dim, least) = self.request.trimmed()?;
        let dots = self.request.facts.dots.iter().zip(&self.dots);
        let steps = dots.filter_map(|(dot, plan)| {
            let last = plan.result[dot.free.iter().position(|&free| free == dim)?].digits.last()?;
            Some(if last.source == Source::Register { last.stride } else { self.tile(dim) })
        });
        let step = steps.fold(1, |all, step| all / gcd(all, step) * step);
        let sizes = (least.div_ceil(step)..self.tile(dim) / step).rev().map(|count| count * step);
        Some((dim, sizes.collect()))
    }
}
