//! The family that `variants(..)` writes out.

use super::cost::Cost;
use super::count::Count;
use super::machine::Machine;
use super::shapes::Shape;
use super::work::Work;
use super::{BackEnd, Family, extents};
use crate::abi::{Formula, MAX_EXTENT};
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
    let mut priced = Vec::new();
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
        let work = Work::of(&resolved, &options.overlaid(&own), &machine);
        let cost = Cost::new(&work, &machine, Shape::of(&member, kernel.dims.len(), &machine));
        let rank = misses(&arm.when).scaled(arms.len() as u64).plus(Formula::of(index as u64));
        priced.push((member, rank, cost.sharing(&extents(kernel, options))));
    }
    let is_for_large = |arm: &Variant| arm.when.values().all(|range| range.contains(&MAX_EXTENT));
    let large = arms.iter().position(is_for_large).unwrap_or(0);
    priced[..=large].rotate_right(1);
    Ok(Family::new(priced))
}

/// 0 if the extents are within the ranges, and otherwise 1.
fn misses(ranges: &Sizes) -> Formula {
    let distances = ranges.iter().flat_map(|(&dim, range)| {
        let below =
            (*range.start() > 0).then(|| Formula::of(*range.start()).beyond(Formula::Extent(dim)));
        let above = (*range.end() < MAX_EXTENT)
            .then(|| Formula::Extent(dim).beyond(Formula::of(*range.end())));
        below.into_iter().chain(above)
    });
    distances.fold(Formula::of(0), Formula::plus).least(Formula::of(1))
}
