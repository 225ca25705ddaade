//! Which configurations are worth trying.

use crate::abi::Formula;
use crate::ir::{self, DimId, ParamId, Role};
use crate::{Kernel, Mover, Options, Problem, Result, Source};
use kernel_dsl_compiler::{ANY_K, Family};

const MATRIX_TILES: [u32; 13] = [16, 32, 48, 64, 96, 128, 160, 192, 224, 256, 320, 384, 512];
const OTHER_TILES: [u32; 13] = [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096];

pub(super) struct Space<'a> {
    untuned: &'a Kernel,
    fixed: &'a Source,
    problems: &'a [Problem],
    extents: Vec<Vec<u64>>,
    /// The chip's CUs.
    units: u32,
    /// The dimensions that are spread over workgroups, and whose tile is free.
    spread: Vec<DimId>,
    /// The walked dimensions whose tile is free.
    walked: Vec<DimId>,
    /// The inputs that a loop reads, and their dimensions.
    streamed: Vec<(ParamId, Vec<DimId>)>,
}

impl<'a> Space<'a> {
    pub fn new(untuned: &'a Kernel, fixed: &'a Source, problems: &'a [Problem]) -> Result<Self> {
        let ir = &fixed.kernel;
        let extents = problems
            .iter()
            .map(|problem| Ok(untuned.dense_call(fixed.targets[0], problem)?.extents));
        let free = |role| {
            ir.dim_ids()
                .filter(|&dim| ir[dim].role == role && !fixed.options.tile.contains_key(&dim))
                .collect()
        };
        let is_streamed =
            |param: &ir::Param| param.dims.iter().any(|&dim| ir[dim].role == Role::Walked);
        let streamed = ir.params.iter().enumerate().filter(|(_, param)| is_streamed(param));
        Ok(Self {
            untuned,
            fixed,
            problems,
            extents: extents.collect::<Result<_>>()?,
            units: untuned.chip(fixed.targets[0])?.cus,
            spread: free(Role::Spread),
            walked: free(Role::Walked),
            streamed: streamed.map(|(index, param)| (ParamId(index), param.dims.clone())).collect(),
        })
    }

    /// The members that launches take now, and then the tiles that look best by the cost formula.
    pub fn seeds(&self, count: usize) -> Result<Vec<Options>> {
        let (ir, target, mut seeds) = (&self.fixed.kernel, self.fixed.targets[0], Vec::new());
        let mut can_split = false;
        for problem in self.problems {
            let call = self.untuned.dense_call(target, problem)?;
            let chosen = &call.build.compiled.options;
            let split_k = (!ir.loops().is_empty()).then(|| call.splits());
            let Options { tile, min_tile, split_waves, lds_buffers, splits_at_launch, .. } =
                chosen.clone();
            let mut fixed =
                Options { tile: tile.clone(), split_waves, split_k, ..Options::default() };
            let trimmed = call.evaluate(&Formula::TrimmedTile) as u32;
            fixed.tile.extend(min_tile.keys().map(|&dim| (dim, trimmed)));
            seeds.push(fixed);
            let own =
                Options { tile, min_tile, split_waves, splits_at_launch, ..Options::default() };
            if splits_at_launch || !own.min_tile.is_empty() {
                seeds.push(own.clone());
                // The family may have asked for other buffers than the planner would take.
                let has_buffers =
                    chosen.load.values().any(|&mover| mover != Mover::DirectToRegisters);
                seeds.extend(has_buffers.then_some(Options { lds_buffers, ..own }));
            }
        }
        for member in self.untuned.members(target)? {
            can_split |= member.options.splits_at_launch || member.options.split_k > Some(1);
        }
        let large = self.untuned.compiled(target)?;
        let promising = Family::promising(ir, &self.fixed.options, large, can_split, &self.extents);
        seeds.extend(promising.into_iter().take(count));
        Ok(seeds)
    }

    /// The tile sizes up to the first that covers the extent.
    fn tiles(&self, dim: DimId, chosen: &Options) -> &'static [u32] {
        let all = if chosen.waves.contains_key(&dim) { &MATRIX_TILES } else { &OTHER_TILES };
        let extent = self.extents.iter().map(|extents| extents[dim.0]).max().unwrap_or(0);
        &all[..all.len().min(1 + all.iter().filter(|&&tile| u64::from(tile) < extent).count())]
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
            for tile in beside(self.tiles(dim, chosen), chosen.tile.get(&dim).copied()) {
                // The waves that suited the old tile may not divide the new one.
                vary(&|o| {
                    o.tile.insert(dim, tile);
                    o.min_tile.remove(&dim);
                    o.waves.clear();
                });
            }
        }
        if let Some(splits) = asked.split_k {
            let others = [splits / 2, splits * 3 / 4, (splits * 4).div_ceil(3), splits * 2];
            others.into_iter().filter(|&n| n > 0).for_each(|n| vary(&|o| o.split_k = Some(n)));
        }
        if asked.splits_at_launch {
            vary(&|o| (o.split_k, o.splits_at_launch) = (Some(1), false));
        }
        let tiles = |extents: &Vec<u64>| {
            let dims = self.fixed.kernel.dim_ids();
            let in_grid = dims.filter(|&dim| self.fixed.kernel[dim].role.is_in_grid());
            let tile = |dim| chosen.tile.get(&dim).copied().unwrap_or(1).into();
            in_grid.map(|dim| extents[dim.0].div_ceil(tile(dim))).fold(1, u64::saturating_mul)
        };
        if self.extents.iter().map(tiles).any(|tiles| tiles > 2 * u64::from(self.units)) {
            vary(&|o| o.workgroups = Some(self.units));
        }
        if chosen.prefetch_global.is_some() {
            beside(&[1, 2, 3, 4], chosen.lds_buffers)
                .for_each(|n| vary(&|o| o.lds_buffers = Some(n)));
            beside(&[0, 1, 2], chosen.prefetch_global)
                .for_each(|n| vary(&|o| o.prefetch_global = Some(n)));
            beside(&[0, 1, 2, 3], chosen.prefetch_local)
                .for_each(|n| vary(&|o| o.prefetch_local = Some(n)));
        }
        if let Some(skew) = chosen.skew {
            vary(&|o| o.skew = Some(1 - skew));
        }
        if chosen.waves.is_empty() {
            return all;
        }
        for count in beside(&[1, 4, 8], chosen.split_waves) {
            vary(&|o| {
                (o.split_waves, o.waves) = ((count > 1).then_some(count), Default::default())
            });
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
        vary(&|o| {
            o.load
                .extend(self.streamed.iter().map(|&(tensor, _)| (tensor, Mover::DirectToRegisters)))
        });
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
        if let Some([m, ..]) = chosen.mma {
            let other = if m == 16 { [32, 32, ANY_K] } else { [16, 16, ANY_K] };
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
