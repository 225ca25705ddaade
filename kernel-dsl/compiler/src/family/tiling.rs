//! How a shape cuts a problem into tiles, and how far a launch trims those.

use super::count::Count;
use super::shapes::{Shape, Trimming};
use super::work::Work;
use crate::ir::DimId;

/// The lists are by dimension.
pub(super) struct Tiling<N> {
    pub counts: Vec<N>,
    /// The positions that the first output tile has, or walks.
    pub spans: Vec<N>,
    /// The steps by which the tile is trimmed, and its size after that.
    pub cut: N,
    pub trimmed_tile: N,
}

impl<N: Count> Tiling<N> {
    /// With the tile trimmed by so many steps.
    pub fn new(work: &Work, shape: &Shape, extents: &[N], cut: N) -> Self {
        let count = |dim: DimId| extents[dim.0].parts(shape.stride(dim, work));
        let mut counts: Vec<N> = work.kernel.dim_ids().map(count).collect();
        let mut tile: Vec<N> = shape.tile.iter().map(|&size| N::of(size)).collect();
        let mut trimmed_tile = N::of(0);
        if let Some(Trimming { dim, step, .. }) = shape.trimming {
            trimmed_tile = tile[dim.0].minus(&cut.scaled(step));
            (tile[dim.0], counts[dim.0]) =
                (trimmed_tile.clone(), extents[dim.0].shares(&trimmed_tile));
        }
        let mut spans = extents.to_vec();
        work.grid.iter().for_each(|dim| spans[dim.0] = spans[dim.0].least(&tile[dim.0]));
        Self { counts, spans, cut, trimmed_tile }
    }

    /// The most steps by which a whole tile can be trimmed before the tiles take another round of so
    /// many `units`, or allow fewer splits. Only the `worthwhile` number of those counts.
    pub fn best_cut(
        &self,
        work: &Work,
        shape: &Shape,
        Trimming { dim, step, steps }: Trimming,
        extents: &[N],
        units: u64,
        worthwhile: &N,
    ) -> N {
        let others = work.grid.iter().filter(|&&other| other != dim);
        let across = product(N::of(1), others, &self.counts).at_least(1);
        let tiles = across.times(&self.counts[dim.0]).at_least(1);
        let room = match shape.splits {
            Some(fixed) => tiles.scaled(fixed).parts(units).scaled(units).divided(fixed),
            None => {
                let whole = tiles.minus(&N::of(1)).divided(units).scaled(units);
                let splits = N::of(units).over(&tiles.minus(&whole)).least(worthwhile);
                whole.plus(&N::of(units).over(&splits))
            }
        };
        let needed = extents[dim.0].shares(&room.over(&across).at_least(1));
        N::of(shape.tile[dim.0]).beyond(&needed).divided(step).at_most(steps)
    }
}

pub(super) fn product<'d, N: Count>(
    first: N,
    dims: impl IntoIterator<Item = &'d DimId>,
    of: &[N],
) -> N {
    dims.into_iter().fold(first, |all, dim| all.times(&of[dim.0]))
}
