//! Tunes for ranges of sizes: each interval by itself, and then as few variants as will do.

use super::{Candidate, Tuner, Tuning, time};
use crate::error::invalid;
use crate::ir::DimId;
use crate::{Options, Problem, Result, Source, Target};
use kernel_dsl_compiler::{Sizes, Variant};
use std::ops::RangeInclusive;

/// The most boxes that the ranges are cut into.
const MAX_BOXES: usize = 16;
const LEAST_BUDGET: usize = 16;
/// A box shares its neighbour's options if they are within this factor of its own.
const NEAR_ENOUGH: f64 = 1.02;

impl Tuner<'_> {
    /// Finds `variants(..)` for the ranges in the source's `sizes(..)`. `rest` gives any other
    /// extents, scalars and data.
    ///
    /// The ranges are cut into at most 16 boxes, even in the logarithm. The boxes share the budget,
    /// but each tries at least 16 configurations.
    pub fn run_sizes(&self, source: &Source, target: Target, rest: &Problem) -> Result<Tuning> {
        let (ir, options) = (&source.kernel, &source.options);
        if options.sizes.is_empty() {
            return invalid("tuning needs problem sizes, given or in the attribute's `sizes(..)`");
        }
        let untuned = source.on(target).compile()?;
        let fixed = untuned.with_fixed_result(target)?;
        // Each box is timed at its far corner, and at a ragged size within.
        let problems = |sizes: &Sizes| {
            let at = |extent: fn(&RangeInclusive<u64>) -> u64| {
                sizes.iter().fold(rest.clone(), |all, (&dim, range)| {
                    all.with(&ir[dim].name, extent(range) as f64)
                })
            };
            let mut pair = vec![
                at(|range| range.start().midpoint(*range.end()).max(1)),
                at(|range| *range.end()),
            ];
            pair.dedup();
            pair
        };
        let boxes = boxes(options);
        let each = Tuner { budget: (self.budget / boxes.len()).max(LEAST_BUDGET), ..*self };
        let (mut arms, mut tried, mut refused) = (Vec::<(Variant, crate::Kernel)>::new(), 0, 0);
        for (index, sizes) in boxes.iter().enumerate() {
            let mut tuning = each.search(&untuned, &fixed, &problems(sizes))?;
            (tried, refused) = (tried + tuning.tried, refused + tuning.refused);
            tuning
                .candidates
                .sort_by_key(|candidate| candidate.kernel.source() == untuned.source());
            let best = tuning.candidates.swap_remove(0);
            // Arms are tried in order, so each needs only its upper bounds.
            let is_bounded = |dim: &DimId| sizes[dim].end() < options.sizes[dim].end();
            let when: Sizes = sizes
                .keys()
                .copied()
                .filter(is_bounded)
                .map(|dim| (dim, 0..=*sizes[&dim].end()))
                .collect();
            let is_near = |kernel| {
                time(kernel, &problems(sizes))
                    .is_ok_and(|(_, score)| score <= best.score * NEAR_ENOUGH)
            };
            match arms.last_mut() {
                Some((arm, kernel)) if extends(&boxes[index - 1], sizes) && is_near(&*kernel) => {
                    arm.when = when
                }
                _ => arms.push((
                    Variant { when, options: best.kernel.source().options.common() },
                    best.kernel,
                )),
            }
        }
        let variants = arms.into_iter().map(|(arm, _)| arm);
        let tuned =
            fixed.with_options(Options { variants: variants.collect(), ..fixed.options.clone() });
        let problems: Vec<Problem> = boxes.iter().flat_map(problems).collect();
        let tuned = tuned.compile()?;
        let times = time(&tuned, &problems)?;
        let candidates = vec![Candidate::new(tuned, times)];
        Ok(Tuning {
            candidates,
            untuned_microseconds: time(&untuned, &problems)?.0,
            tried,
            refused,
            problems,
        })
    }
}

/// The ranges, cut up, with the last dimension changing fastest.
fn boxes(options: &Options) -> Vec<Sizes> {
    let is_cut = |dim: &DimId| {
        options.sizes[dim].start() < options.sizes[dim].end() && !options.invariant.contains(dim)
    };
    let count = options.sizes.keys().filter(|dim| is_cut(dim)).count() as u32;
    let most = (1..=MAX_BOXES).rfind(|most| most.saturating_pow(count) <= MAX_BOXES).unwrap_or(1);
    options.sizes.iter().fold(vec![Sizes::new()], |boxes, (dim, range)| {
        let parts = intervals(range, if is_cut(dim) { most } else { 1 });
        let with = |sizes: &Sizes, part: &RangeInclusive<u64>| {
            sizes.clone().into_iter().chain([(*dim, part.clone())]).collect()
        };
        boxes.iter().flat_map(|sizes| parts.iter().map(|part| with(sizes, part))).collect()
    })
}

/// At most this many intervals, which end on powers of two.
fn intervals(range: &RangeInclusive<u64>, most: usize) -> Vec<RangeInclusive<u64>> {
    let cuts: Vec<u64> = (2..32)
        .map(|power| 1 << power)
        .filter(|cut| range.start() <= cut && cut < range.end())
        .collect();
    let step = (cuts.len() + 1).div_ceil(most);
    let ends: Vec<u64> =
        cuts.into_iter().skip(step - 1).step_by(step).chain([*range.end()]).collect();
    let starts = [*range.start()].into_iter().chain(ends.iter().map(|end| end + 1));
    starts.zip(&ends).map(|(start, &end)| start..=end).collect()
}

/// Whether one box continues another along a single dimension.
fn extends(earlier: &Sizes, later: &Sizes) -> bool {
    earlier.values().zip(later.values()).filter(|(x, y)| x != y).count() == 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_tile_their_range() {
        assert_eq!(intervals(&(1..=20), 16), [1..=4, 5..=8, 9..=16, 17..=20]);
        assert_eq!(intervals(&(1..=8192), 4), [1..=16, 17..=128, 129..=1024, 1025..=8192]);
        assert_eq!(intervals(&(100..=100), 4), [100..=100]);
    }
}
