//! Finds a nearby value that works for an option that was refused. Each one is tried before it is offered.

use super::check::{MAX_GRID, MAX_SPLITS};
use crate::error::{Blame, Error};
use crate::ir::{DimId, Kernel, Role};
use crate::{Mover, OptionName, Options};

/// The most alternatives that are compiled for one refusal.
const TRIES: usize = 24;

/// Adds, to an error, the first nearby options for which `works` holds.
pub(crate) fn with_remedy(
    mut error: Error,
    kernel: &Kernel,
    options: &Options,
    works: impl Fn(&Options) -> bool,
) -> Error {
    let before = options.spelled(kernel);
    let remedy = alternatives(error.blame, kernel, options)
        .into_iter()
        .filter(|other| other != options)
        .take(TRIES)
        .find(works);
    let changes = remedy.map(|remedy| remedy.spelled(kernel)).unwrap_or_default();
    let changes: Vec<String> =
        changes.into_iter().filter(|option| !before.contains(option)).collect();
    if !changes.is_empty() {
        error.message += &format!("; `{}` works", changes.join(", "));
    }
    error
}

fn changed(options: &Options, change: impl FnOnce(&mut Options)) -> Options {
    let mut options = options.clone();
    change(&mut options);
    options
}

/// Candidates in order of their distance from `value`.
fn nearest(value: u32, candidates: impl Iterator<Item = u32>) -> Vec<u32> {
    let mut candidates: Vec<u32> = candidates.collect();
    candidates.sort_by_key(|candidate| candidate.abs_diff(value));
    candidates
}

fn alternatives(blame: Blame, kernel: &Kernel, options: &Options) -> Vec<Options> {
    let number =
        |field: fn(&mut Options) -> &mut Option<u32>, candidates: &[u32]| -> Vec<Options> {
            let value = field(&mut options.clone()).unwrap_or(0);
            let with = |candidate| changed(options, |options| *field(options) = Some(candidate));
            nearest(value, candidates.iter().copied()).into_iter().map(with).collect()
        };
    match blame {
        Blame::Dim(OptionName::Tile, dim) => {
            [resized(options, dim, kernel[dim].role), shrunk(kernel, options)].concat()
        }
        Blame::Dim(OptionName::Waves, _) | Blame::Option(OptionName::Waves) => fewer_waves(options),
        Blame::Option(OptionName::Tile) => shrunk(kernel, options),
        Blame::Option(OptionName::LdsBuffers) => {
            [number(|options| &mut options.lds_buffers, &[1, 2, 3, 4]), shrunk(kernel, options)]
                .concat()
        }
        Blame::Option(OptionName::PrefetchGlobal) => {
            number(|options| &mut options.prefetch_global, &[0, 1, 2])
        }
        Blame::Option(OptionName::PrefetchLocal) => {
            number(|options| &mut options.prefetch_local, &[0, 1, 2])
        }
        Blame::Option(OptionName::ReadAhead) => {
            number(|options| &mut options.read_ahead, &[0, 1, 8])
        }
        Blame::Option(OptionName::Skew) => number(|options| &mut options.skew, &[0, 1]),
        Blame::Option(OptionName::VectorWidth) => {
            number(|options| &mut options.vector_width, &[1, 2, 4, 8])
        }
        Blame::Option(OptionName::WaveSize) => number(|options| &mut options.wave_size, &[32, 64]),
        Blame::Option(OptionName::Band) => {
            number(|options| &mut options.band, &[1, 2, 4, 8, 16, 1024])
        }
        Blame::Option(OptionName::SplitK) => {
            number(|options| &mut options.split_k, &[1, MAX_SPLITS])
        }
        Blame::Option(OptionName::Workgroups) => {
            number(|options| &mut options.workgroups, &[1, MAX_GRID])
        }
        Blame::Option(OptionName::SplitWaves) => {
            number(|options| &mut options.split_waves, &[1, 2, 4, 8])
        }
        Blame::Tensor(OptionName::Load, tensor)
            if options.load[&tensor] == Mover::DirectToRegisters =>
        {
            vec![changed(options, |options| _ = options.load.insert(tensor, Mover::Staged))]
        }
        _ => Vec::new(),
    }
}

/// The nearest multiples, along one dimension, of what waves and instructions may need. A smaller tile
/// along a whole dimension would turn the author's extents away.
fn resized(options: &Options, dim: DimId, role: Role) -> Vec<Options> {
    let Some(&size) = options.tile.get(&dim).filter(|&&size| size <= 512) else {
        return Vec::new();
    };
    // A tile that fits no instruction is probably an extent, such as a head of 72.
    let only_up = role == Role::Whole || role == Role::Spread && !size.is_multiple_of(16);
    let waves = options.waves.get(&dim).copied().unwrap_or(1).clamp(1, 32);
    let multiples = [16, 32, 64, 128].into_iter().flat_map(|unit| {
        [size / (unit * waves), size / (unit * waves) + 1].map(|n| n * unit * waves)
    });
    let mut sizes = nearest(
        size,
        multiples
            .filter(|&other| other > if only_up { size } else { 0 })
            .chain([1].into_iter().filter(|_| size == 0)),
    );
    sizes.dedup();
    sizes
        .into_iter()
        .map(|size| changed(options, |options| _ = options.tile.insert(dim, size)))
        .collect()
}

/// Smaller tiles: one dimension halved, then the largest halved again and again. A whole dimension
/// keeps its tile, which the author's extents must fit in.
fn shrunk(kernel: &Kernel, options: &Options) -> Vec<Options> {
    let free = || options.tile.keys().copied().filter(|&dim| kernel[dim].role != Role::Whole);
    let halve = |options: &Options, dim: DimId| {
        let unit = 16 * options.waves.get(&dim).copied().unwrap_or(1).clamp(1, 32);
        let half = ((options.tile[&dim] / 2).min(256) / unit).max(1) * unit;
        changed(options, |options| {
            _ = options.tile.insert(dim, half.min(options.tile[&dim].max(unit)))
        })
    };
    let mut found: Vec<Options> = free().rev().map(|dim| halve(options, dim)).collect();
    let mut smaller = options.clone();
    for _ in 0..12 {
        let Some(dim) = free().max_by_key(|dim| smaller.tile[dim]) else { break };
        smaller = halve(&smaller, dim);
        if !found.contains(&smaller) {
            found.push(smaller.clone());
        }
    }
    found
}

fn fewer_waves(options: &Options) -> Vec<Options> {
    let cap = |most: u32| {
        changed(options, |options| {
            options
                .waves
                .values_mut()
                .for_each(|count| *count = 1 << (*count).clamp(1, most).ilog2())
        })
    };
    [8, 4, 2, 1].map(cap).to_vec()
}
