//! Which configurations are worth trying.

use super::chosen;
use crate::ir::{self, DimId, ParamId, Role};
use crate::{Kernel, Mover, Options, Problem, Result};

const TILES: [u32; 13] = [16, 32, 48, 64, 96, 128, 160, 192, 224, 256, 320, 384, 512];
const SPLITS: [u32; 14] = [1, 2, 3, 4, 6, 8, 12, 16, 19, 24, 32, 38, 64, 76];

pub(super) struct Space {
    /// The last two dimensions that are spread over workgroups, and whose tile is free.
    spread: Vec<DimId>,
    /// The walked dimensions whose tile is free.
    walked: Vec<DimId>,
    /// The inputs that a loop reads, and their dimensions.
    streamed: Vec<(ParamId, Vec<DimId>)>,
    /// The extents of the largest problem.
    extents: Vec<usize>,
    /// The workgroups for each tile of `spread`, and the length of their walk.
    batches: f64,
    depth: f64,
    compute_units: f64,
}

impl Space {
    pub fn new(kernel: &Kernel, problems: &[Problem]) -> Result<Self> {
        let (ir, pinned) = (&kernel.source().kernel, &kernel.source().options);
        let all = problems.iter().map(|problem| problem.extents(ir)).collect::<Result<Vec<_>>>()?;
        let volume =
            |extents: &Vec<usize>| extents.iter().fold(1_usize, |n, &e| n.saturating_mul(e));
        let extents = all.into_iter().max_by_key(volume).unwrap_or_default();
        let having = |role| (0..ir.dims.len()).map(DimId).filter(move |&dim| ir[dim].role == role);
        let free =
            |role| having(role).filter(|dim| !pinned.tile.contains_key(dim)).collect::<Vec<_>>();
        let mut spread = free(Role::Spread);
        spread.drain(..spread.len().saturating_sub(2));
        let tiles = |dim: DimId| {
            extents[dim.0].div_ceil(chosen(kernel).tile.get(&dim).map_or(1, |&tile| tile as usize))
                as f64
        };
        let others =
            having(Role::Batch).chain(having(Role::Spread)).filter(|dim| !spread.contains(dim));
        let is_streamed =
            |param: &ir::Param| param.dims.iter().any(|&dim| ir[dim].role == Role::Walked);
        let streamed = ir.params.iter().enumerate().filter(|(_, param)| is_streamed(param));
        Ok(Self {
            batches: others.map(tiles).product(),
            depth: having(Role::Walked).map(|dim| extents[dim.0] as f64).product(),
            streamed: streamed.map(|(index, param)| (ParamId(index), param.dims.clone())).collect(),
            compute_units: kernel.chip(kernel.first_build().target)?.cus.into(),
            walked: free(Role::Walked),
            spread,
            extents,
        })
    }

    /// The tile sizes up to the first that covers the extent.
    fn tiles(&self, dim: DimId) -> &'static [u32] {
        let smaller = TILES.iter().filter(|&&tile| (tile as usize) < self.extents[dim.0]).count();
        &TILES[..TILES.len().min(smaller + 1)]
    }

    /// The tiles and splits that look best by a rough count of rounds, products and loads.
    pub fn seeds(&self, count: usize) -> Vec<Options> {
        let mut shapes = vec![Options::default()];
        for &dim in &self.spread {
            let sized = |shape: &Options, &tile| changed(shape, |o| o.tile.extend([(dim, tile)]));
            let sizes = self.tiles(dim).iter().filter(|&&tile| tile <= 256);
            shapes = shapes
                .iter()
                .flat_map(|shape| sizes.clone().map(|tile| sized(shape, tile)))
                .collect();
        }
        let mut ranked = Vec::new();
        for shape in shapes {
            let best = SPLITS
                .into_iter()
                .min_by(|&a, &b| self.cost(&shape, a).total_cmp(&self.cost(&shape, b)));
            // Not every kernel can be split, so the unsplit form is always a seed too.
            for split in best.into_iter().filter(|&split| split > 1).chain([1]) {
                let options = Options { split_k: (split > 1).then_some(split), ..shape.clone() };
                ranked.push((self.cost(&shape, split), options));
            }
        }
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (split, whole): (Vec<_>, Vec<_>) =
            ranked.into_iter().partition(|(_, o)| o.split_k.is_some());
        let worthwhile = |seed: &(f64, Options)| whole.first().is_none_or(|best| seed.0 < best.0);
        let split: Vec<_> = split.into_iter().filter(worthwhile).take(count / 2).collect();
        // A thin tile keeps memory busy only if it is deep, which single steps would not reach.
        let is_thin = |shape: &&Options| shape.tile.values().any(|&tile| tile <= 32);
        let deepened = |(shape, depth): (&Options, u32)| {
            changed(shape, |o| o.tile.extend(self.walked.iter().map(|&dim| (dim, depth))))
        };
        let thin = whole.iter().take(3).map(|seed| &seed.1).filter(is_thin);
        let deep: Vec<Options> =
            thin.flat_map(|shape| [(shape, 256), (shape, 512)]).map(deepened).collect();
        let rest = split.into_iter().chain(whole).map(|(_, options)| options);
        deep.into_iter().chain(rest).take(count).collect()
    }

    /// In multiply-adds. Loading an element costs about as much as 50 of them.
    fn cost(&self, shape: &Options, split: u32) -> f64 {
        let sides = || shape.tile.values().map(|&tile| f64::from(tile));
        let (area, perimeter, split) =
            (sides().product::<f64>(), sides().sum::<f64>(), f64::from(split));
        let tiles = shape
            .tile
            .iter()
            .map(|(dim, &tile)| self.extents[dim.0].div_ceil(tile as usize) as f64);
        let rounds = (tiles.product::<f64>() * self.batches * split / self.compute_units).ceil();
        let ends = area * (100.0 + 100.0 * (split - 1.0));
        rounds * (self.depth / split * area.max(50.0 * perimeter) + ends)
    }

    /// What differs in one choice from `asked`, which the compiler completed to `chosen`.
    pub fn neighbours(&self, asked: &Options, chosen: &Options) -> Vec<Options> {
        let base = &Options { tile: chosen.tile.clone(), ..asked.clone() };
        let mut all = Vec::new();
        let mut vary = |change: &dyn Fn(&mut Options)| all.push(changed(base, change));
        for &dim in &self.walked {
            let tile = chosen.tile.get(&dim).copied().unwrap_or(1);
            for tile in [tile * 2, tile / 2].into_iter().filter(|&tile| tile > 0) {
                vary(&|o| o.tile.extend([(dim, tile)]));
            }
        }
        for &dim in &self.spread {
            for tile in beside(self.tiles(dim), chosen.tile.get(&dim).copied()) {
                // The waves that suited the old tile may not divide the new one.
                vary(&|o| {
                    o.tile.insert(dim, tile);
                    o.waves.clear();
                });
            }
        }
        if !self.streamed.is_empty() {
            beside(&SPLITS, chosen.split_k.or(Some(1)))
                .for_each(|n| vary(&|o| o.split_k = Some(n)));
            beside(&[1, 2, 3, 4], chosen.lds_buffers)
                .for_each(|n| vary(&|o| o.lds_buffers = Some(n)));
            beside(&[0, 1, 2], chosen.prefetch_global)
                .for_each(|n| vary(&|o| o.prefetch_global = Some(n)));
            beside(&[0, 1, 2, 3], chosen.prefetch_local)
                .for_each(|n| vary(&|o| o.prefetch_local = Some(n)));
        }
        for mover in [Mover::Staged, Mover::DirectToLds] {
            vary(&|o| o.load.extend(self.streamed.iter().map(|&(tensor, _)| (tensor, mover))));
        }
        for (tensor, dims) in &self.streamed {
            // An operand can skip LDS when no two waves share a part of it.
            vary(&|o| {
                o.load.insert(*tensor, Mover::DirectToRegisters);
                o.waves = self
                    .spread
                    .iter()
                    .filter(|dim| !dims.contains(dim))
                    .map(|&dim| (dim, 1))
                    .collect();
            });
        }
        let dims: Vec<DimId> = chosen.waves.keys().copied().collect();
        for &dim in &dims {
            let waves = chosen.waves[&dim];
            let scaled = |o: &mut Options, count| {
                o.waves = chosen.waves.clone().into_iter().chain([(dim, count)]).collect()
            };
            vary(&|o| scaled(o, waves * 2));
            if waves.is_multiple_of(2) {
                vary(&|o| scaled(o, waves / 2));
                for other in dims.iter().filter(|&&other| other != dim) {
                    vary(&|o| {
                        scaled(o, waves / 2);
                        o.waves.insert(*other, chosen.waves[other] * 2);
                    });
                }
            }
        }
        if let Some([m, _, k]) = chosen.mma {
            let other = if m == 16 { [32, 32, k / 2] } else { [16, 16, k * 2] };
            vary(&|o| o.mma = Some(other));
        }
        beside(&[1, 2, 4, 8, 16, 32], chosen.band).for_each(|n| vary(&|o| o.band = Some(n)));
        beside(&[1, 2, 4, 8], chosen.vector_width)
            .for_each(|n| vary(&|o| o.vector_width = Some(n)));
        all
    }
}

fn changed(options: &Options, change: impl Fn(&mut Options)) -> Options {
    let mut options = options.clone();
    change(&mut options);
    options
}

/// The next value below `current` in an increasing list, and the next above.
fn beside(values: &[u32], current: Option<u32>) -> impl Iterator<Item = u32> {
    let current = current.unwrap_or(values[0]);
    let below = values.iter().rev().find(|&&value| value < current);
    below.into_iter().chain(values.iter().find(|&&value| value > current)).copied()
}
