//! Tiles that a launch may trim along one dimension, so that their number suits the chip.

use super::{Choices, Plan, Request};
use crate::abi::Formula;
use crate::analysis::gcd;
use crate::error::{Blame, Result, refuse};
use crate::ir::{DimId, Op, Role};
use crate::layout::Source;
use crate::{OptionName, Schedule};

/// The sizes below the whole tile. Each costs a steady loop's code and build time.
pub(crate) const TRIMMING_STEPS: u32 = 3;

/// The distance between the sizes from `tile` down to `least`, which are multiples of `unit`.
pub(crate) fn trimming_step(tile: u32, least: u32, unit: u32) -> u32 {
    (tile - least).div_ceil(TRIMMING_STEPS).max(1).next_multiple_of(unit)
}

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
    let (tile, name) = (choices.tile[dim.0], &request.facts.kernel[dim].name);
    if (1..=tile).contains(&least) {
        return Ok(());
    }
    refuse(
        Blame::Dim(OptionName::MinTile, dim),
        format!("`min_tile` along `{name}` is from 1 to the tile, {tile}, not {least}"),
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
        let units = dots.filter_map(|(dot, plan)| {
            let last = plan.result[dot.free.iter().position(|&free| free == dim)?].digits.last()?;
            Some(if last.source == Source::Register { last.stride } else { self.tile(dim) })
        });
        let (tile, unit) = (self.tile(dim), units.fold(1, |all, own| all / gcd(all, own) * own));
        let step = trimming_step(tile, least, unit);
        Some((dim, (1..=(tile - least) / step).map(|steps| tile - steps * step).collect()))
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{TARGET, gemm_function, parse};

    /// The matrix instructions in each steady loop, or the refusal.
    fn loops(options: &str, trip: &str) -> Result<Vec<u32>, String> {
        let (kernel, options) = parse(options, &gemm_function(trip));
        let compiled =
            crate::try_compile(&kernel, &options, TARGET).map_err(|error| error.message)?;
        Ok(compiled.report.loops.iter().map(|each| each.mfmas).collect())
    }

    #[test]
    fn there_are_at_most_three_smaller_sizes_and_none_is_below_the_least() {
        let with_least = |least| {
            let tile = "tile(M = 128, N = 16, K = 16), waves(M = 1), mma = (16, 16, 16)";
            loops(&format!("{tile}, min_tile(M = {least})"), "acc += dot::<K>(a, b);").unwrap()
        };
        assert_eq!(with_least(128), [8]);
        assert_eq!(with_least(90), [8, 7, 6]);
        assert_eq!(with_least(32), [8, 6, 4, 2]);
    }

    #[test]
    fn a_kernel_that_could_notice_is_refused() {
        let refusal = |factor| {
            loops("min_tile(M = 16)", &format!("acc += dot::<K>(a * ({factor}).cast::<f16>(), b);"))
        };
        assert!(refusal("M::tile_start()").unwrap_err().contains("tell apart"));
        assert!(refusal("index::<M>() / 64").unwrap_err().contains("blocks"));
        assert!(refusal("index::<M>() % 64").is_ok());
    }
}
