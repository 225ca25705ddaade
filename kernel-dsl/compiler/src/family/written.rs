//! The family that `variants(..)` writes out.

use super::cost::Cost;
use super::count::Count;
use super::machine::Machine;
use super::shapes::Shape;
use super::work::Work;
use super::{BackEnd, Choice, Family};
use crate::abi::MAX_EXTENT;
use crate::driver::canonical;
use crate::error::{Blame, Error, Result, refuse};
use crate::ir::Kernel;
use crate::{OptionName, Options, Sizes, Target, Variant};

const BLAME: Blame = Blame::Option(OptionName::Variants);

pub(super) fn compile(
    kernel: &Kernel,
    options: &Options,
    target: Target,
    back_end: BackEnd,
) -> Result<Family> {
    let (common, mut arms) = (options.common(), options.variants.clone());
    if arms.last().is_some_and(|last| !last.when.is_empty()) {
        arms.push(Variant::default());
    }
    if let Some(&dim) =
        options.invariant.iter().find(|dim| arms.iter().any(|arm| arm.when.contains_key(dim)))
    {
        let name = &kernel[dim].name;
        return refuse(
            BLAME,
            format!(
                "a variant that depends on `{name}` could change a result's bits, which `invariant({name})` forbids"
            ),
        );
    }
    let (resolved, machine) = (canonical(kernel, &common)?, Machine::of(target));
    let mut built = Vec::new();
    for (index, arm) in arms.iter().enumerate() {
        let place = format!("in the variant `{}`", arm.condition(kernel));
        let own = common.overlaid(&arm.options);
        if own != arm.options.overlaid(&common) {
            return refuse(
                BLAME,
                format!(
                    "{place}, an option contradicts one outside `variants`, which holds in every member"
                ),
            );
        }
        if crate::resolve(kernel, &own).is_ok_and(|other| other.dims != resolved.dims) {
            return refuse(
                BLAME,
                format!(
                    "{place}, a tile makes a batch dimension spread; give that tile outside `variants`"
                ),
            );
        }
        let member = back_end(kernel, &own, target).map_err(|error| match error.blame {
            _ if arm.options == Options::default() => error,
            Blame::Param(_) | Blame::Value(_) => error,
            _ => Error { blame: BLAME, message: format!("{place}, {}", error.message) },
        })?;
        built.push((index, member));
    }
    let is_for_large = |arm: &Variant| arm.when.values().all(|range| range.contains(&MAX_EXTENT));
    let large = arms.iter().position(is_for_large).unwrap_or(0);
    built[..=large].rotate_right(1);
    let shape = |(index, member): &(usize, _)| {
        let work = Work::of(&resolved, &options.overlaid(&arms[*index].options), &machine);
        (*index, work, Shape::of(member, kernel.dims.len(), &machine))
    };
    let shapes: Vec<_> = built.iter().map(shape).collect();
    let members = built.into_iter().map(|(_, member)| member).collect();
    Ok(Family::new(members, kernel, options, &[], |member, extents| {
        let (index, work, shape) = &shapes[member];
        let misses = misses(&arms[*index].when, extents);
        let cost = misses.scaled(arms.len() as u64).raised(*index as u64);
        Choice { cost, ..Cost::new(work, &machine, shape.clone()).choice(extents) }
    }))
}

/// 0 if the extents are within the ranges, and otherwise 1.
fn misses<N: Count>(ranges: &Sizes, extents: &[N]) -> N {
    let distances = ranges.iter().flat_map(|(dim, range)| {
        let (extent, &start, &end) = (&extents[dim.0], range.start(), range.end());
        let below = (start > 0).then(|| N::of(start).beyond(extent));
        below.into_iter().chain((end < MAX_EXTENT).then(|| extent.beyond(&N::of(end))))
    });
    distances.fold(N::of(0), |sum, distance| sum.plus(&distance)).at_most(1)
}
