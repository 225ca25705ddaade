//! The problems that a family is chosen for: a fixed sample, even in the logarithm of each extent.

use super::shapes::Shape;
use super::work::Work;
use crate::Options;
use crate::ir::{DimId, Role};
use std::ops::RangeInclusive;

const COUNT: u64 = 96;
/// Steps of a sequence that fills a cube evenly, in 65536ths: the fractions of the roots of primes.
const STEPS: [u64; 8] = [27146, 47975, 15471, 42320, 20750, 39685, 8068, 23521];
/// The sizes of heads, each about as often as it is met.
const HEADS: [u64; 7] = [128, 64, 128, 256, 128, 64, 128];
/// Larger tensors than this are rare enough to leave to the member for large problems.
const MOST_ELEMENTS: u64 = 1 << 30;

/// Each problem is an extent for each dimension.
pub(super) fn sample(work: &Work, options: &Options, large: &Shape) -> Vec<Vec<u64>> {
    let kernel = work.kernel;
    let problem = |index: u64| -> Vec<u64> {
        let extent = |dim: DimId| {
            let fraction = (index * STEPS[dim.0 % STEPS.len()]) & 0xffff;
            let extent = match options.sizes.get(&dim) {
                Some(sizes) => within(sizes, fraction, index),
                None => within(&usual(work, options, large, dim, index), fraction, 1),
            };
            let is_bounded = kernel[dim].role == Role::Whole && options.tile.contains_key(&dim);
            if is_bounded { extent.min(large.tile[dim.0]) } else { extent }
        };
        kernel.dim_ids().map(extent).collect()
    };
    let is_plausible = |extents: &Vec<u64>| {
        let elements = work.footprints.values().map(|(dims, _)| {
            dims.iter()
                .filter(|dim| !options.sizes.contains_key(dim))
                .fold(1, |all: u64, dim| all.saturating_mul(extents[dim.0]))
        });
        elements.max().unwrap_or(0) <= MOST_ELEMENTS
    };
    let mut problems: Vec<Vec<u64>> =
        (1..4 * COUNT).map(problem).filter(is_plausible).take(COUNT as usize).collect();
    problems.sort();
    problems.dedup();
    problems
}

/// The extents that engines commonly have along a dimension, by its place in the kernel.
fn usual(
    work: &Work,
    options: &Options,
    large: &Shape,
    dim: DimId,
    index: u64,
) -> RangeInclusive<u64> {
    let (kernel, tile) = (work.kernel, large.tile[dim.0]);
    let is_peer = |other: &DimId| kernel[*other].role == kernel[dim].role && !work.is_head(*other);
    let peers = || kernel.dim_ids().filter(is_peer);
    let is_first = peers().next() == Some(dim);
    match kernel[dim].role {
        _ if work.is_head(dim) => {
            let head = options
                .tile
                .get(&dim)
                .map_or(HEADS[index as usize % HEADS.len()], |&own| own.into());
            head..=head
        }
        // A batch of products is often one, but a batch of heads never is.
        Role::Batch if is_first && work.is_chained() => 4..=2048,
        Role::Batch if is_first && index.is_multiple_of(3) => 2..=1024,
        Role::Batch | Role::Bound => 1..=1,
        Role::Stepped => 1..=16,
        Role::Whole if options.tile.contains_key(&dim) => tile..=tile,
        Role::Whole if work.is_row(dim) => 32..=4096,
        Role::Whole => 1..=tile,
        Role::Walked if work.multiplies() => 128..=32768,
        // Tokens usually come first, and features second.
        Role::Spread
            if work.multiplies()
                && is_first != (index.is_multiple_of(8) && peers().count() > 1) =>
        {
            1..=16384
        }
        Role::Spread if work.multiplies() => 128..=32768,
        _ if work.is_row(dim) && kernel.dims.len() == 1 => 1024..=1 << 28,
        _ if work.is_row(dim) => 64..=1 << 18,
        _ => 1..=32768,
    }
}

/// The extent at a fraction of a range's logarithm, in 65536ths. It is rounded to three significant
/// bits, as 5120 and 7168 have. Every sixteenth `index` takes an end of the range.
fn within(range: &RangeInclusive<u64>, fraction: u64, index: u64) -> u64 {
    let (low, high) = ((*range.start()).max(1), (*range.end()).max(1));
    // In quarters of a doubling. Integers keep the choice the same on every host.
    let log = |n: u64| 4 * u64::from(n.ilog2()) + ((n << 2 >> n.ilog2()) & 3);
    let quarters = log(low) + (((log(high) - log(low) + 1) * fraction) >> 16);
    match index % 32 {
        0 => low,
        16 => high,
        _ => ((4 + quarters % 4) << (quarters / 4) >> 2).clamp(low, high),
    }
}
