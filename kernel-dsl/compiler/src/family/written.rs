//! The family that `variants(..)` writes out.

use super::{BackEnd, Family};
use crate::abi::{Formula, MAX_EXTENT, Operator};
use crate::error::{Blame, Error, Result, refuse};
use crate::ir::Kernel;
use crate::{Options, Sizes, Target, Variant};

const BLAME: Blame = Blame::Option("variants");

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
    let mut family = Family { members: Vec::new(), costs: Vec::new() };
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
        let member = back_end(kernel, &own, target).map_err(|error| match error.blame {
            _ if arm.options == Options::default() => error,
            Blame::Param(_) | Blame::Value(_) => error,
            _ => Error { blame: BLAME, message: format!("{place}, {}", error.message) },
        })?;
        family.members.push(member);
        family.costs.push(misses(&arm.when) * arms.len() as u32 + index as u32);
    }
    let is_for_large = |arm: &Variant| arm.when.values().all(|range| range.contains(&MAX_EXTENT));
    let large = arms.iter().position(is_for_large).unwrap_or(0);
    family.members[..=large].rotate_right(1);
    family.costs[..=large].rotate_right(1);
    Ok(family)
}

/// 0 if the extents are within the ranges, and otherwise 1.
fn misses(ranges: &Sizes) -> Formula {
    let apply = |operator, x, y| Formula::Apply(operator, Box::new([x, y]));
    let excess = |x: Formula, y: Formula| apply(Operator::Max, x, y.clone()) - y;
    let distances = ranges.iter().flat_map(|(&dim, range)| {
        let [low, high] = [*range.start(), *range.end()].map(Formula::Number);
        let below = (*range.start() > 0).then(|| excess(low, Formula::Extent(dim)));
        below
            .into_iter()
            .chain((*range.end() < MAX_EXTENT).then(|| excess(Formula::Extent(dim), high)))
    });
    distances.reduce(|x, y| x + y).map_or(0.into(), |sum| apply(Operator::Min, sum, 1.into()))
}
