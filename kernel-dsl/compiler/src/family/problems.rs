//! The problems that a family is chosen for: a fixed sample, even in the logarithm of each extent.

use super::cost::Cost;
use super::count::Each;
use super::shapes::{Shape, given_head};
use super::work::Work;
use crate::Options;
use crate::ir::{DimId, Role};
use std::ops::RangeInclusive;

const COUNT: u64 = 320;
/// Steps of a sequence that fills a cube evenly, in 65536ths: the fractions of the roots of primes.
const STEPS: [u64; 8] = [27146, 47975, 15471, 42320, 20750, 39685, 8068, 23521];
/// The sizes of heads, each about as often as it is met.
const HEADS: [u64; 7] = [128, 64, 128, 256, 128, 64, 128];
/// The widths of layers.
const FEATURES: RangeInclusive<u64> = 384..=32768;
/// Larger tensors than this are rare enough to leave to the member for large problems.
const MOST_ELEMENTS: u64 = 1 << 30;

/// Problems that are priced together.
pub(super) struct Sample {
    pub problems: Vec<Vec<u64>>,
    /// The same, by dimension.
    extents: Vec<Each>,
}

impl Sample {
    pub fn new(problems: Vec<Vec<u64>>) -> Self {
        Self { extents: Each::columns(&problems), problems }
    }

    /// On each problem; the greatest number for one that does not fit in the tile.
    pub fn cycles(&self, cost: &Cost) -> Vec<u64> {
        let kernel = cost.work.kernel;
        let mut cycles = cost.choice(&self.extents).cost.values(self.problems.len());
        for dim in kernel.dim_ids().filter(|&dim| kernel[dim].role == Role::Whole) {
            let pairs = self.problems.iter().zip(&mut cycles);
            let too_large = pairs.filter(|(extents, _)| extents[dim.0] > cost.shape.tile[dim.0]);
            too_large.for_each(|(_, cycles)| *cycles = u64::MAX);
        }
        cycles
    }
}

/// Each problem is an extent for each dimension.
pub(super) fn sample(work: &Work, options: &Options, large: &Shape) -> Vec<Vec<u64>> {
    let kernel = work.kernel;
    let problem = |index: u64| -> Vec<u64> {
        let is_round = index % 2 == 1;
        let extent = |dim: DimId| {
            let fraction = (index * STEPS[dim.0 % STEPS.len()]) & 0xffff;
            let extent = match options.sizes.get(&dim) {
                Some(sizes) => within(sizes, fraction, index, is_round),
                None => within(&usual(work, options, large, dim, index), fraction, 1, is_round),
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
    let has_batch = work.grid.iter().any(|&dim| kernel[dim].role == Role::Batch);
    match kernel[dim].role {
        _ if work.is_head(dim) => {
            let own = options.tile.get(&dim).map(|&own| own.into());
            let head = own.or(given_head(work, options));
            let head = head.unwrap_or(HEADS[index as usize % HEADS.len()]);
            head..=head
        }
        // A batch of products is often one, but a batch of heads never is.
        Role::Batch if is_first && work.is_chained() => 4..=2048,
        Role::Batch if is_first && is_batched(index) => 2..=1024,
        Role::Batch | Role::Bound => 1..=1,
        Role::Stepped => 1..=16,
        Role::Whole if options.tile.contains_key(&dim) => tile..=tile,
        Role::Whole if work.is_row(dim) => 32..=4096,
        Role::Whole => 1..=tile,
        Role::Walked if work.is_chained() => 128..=32768,
        // The products of a batch are small.
        _ if work.multiplies() && !work.is_chained() && has_batch && is_batched(index) => 64..=2048,
        Role::Walked if work.multiplies() => FEATURES,
        // Tokens usually come first, and features second.
        Role::Spread
            if work.multiplies()
                && is_first != (index.is_multiple_of(8) && peers().count() > 1) =>
        {
            1..=16384
        }
        Role::Spread if work.multiplies() => FEATURES,
        _ if work.is_row(dim) && kernel.dims.len() == 1 => 1024..=1 << 28,
        _ if work.is_row(dim) => 64..=1 << 18,
        _ => 1..=32768,
    }
}

/// The extent at a fraction of a range's logarithm, in 65536ths. A round one has two significant
/// bits, as 4096 and 6144 do. Others are multiples of 128 from 512 on, as 11008 is. Every sixteenth `index` takes an end of the range.
fn within(range: &RangeInclusive<u64>, fraction: u64, index: u64, is_round: bool) -> u64 {
    let (low, high) = ((*range.start()).max(1), (*range.end()).max(1));
    // In 32nds of a doubling. Integers keep the choice the same on every host.
    let log = |n: u64| 32 * u64::from(n.ilog2()) + ((n << 5 >> n.ilog2()) & 31);
    let steps = log(low) + (((log(high) - log(low) + 1) * fraction) >> 16);
    let extent = (32 + steps % 32) << (steps / 32) >> 5;
    let leading = 1 << extent.ilog2();
    let unit = if is_round { (leading >> 1).max(1) } else { (leading >> 2).clamp(1, 128) };
    match index % 32 {
        0 => low,
        16 => high,
        _ => (extent / unit * unit).clamp(low, high),
    }
}

/// Whether a problem of the sample is a batch of products, if the kernel allows one.
fn is_batched(index: u64) -> bool {
    index % 5 < 3
}
