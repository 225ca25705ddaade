//! A kernel's family: a few builds with different options, and a cost formula for each.
//!
//! Sizes are known only at launch, and no one tile suits them all. A launch takes the member with
//! the least cost among those whose limits it meets, or the first of several such.

mod automatic;
mod cost;
mod count;
mod cover;
mod machine;
mod problems;
mod shapes;
mod tiles;
mod trip;
mod work;
mod written;

pub use tiles::significant_tiles;

use crate::abi::{Formula, Steps};
use crate::driver::canonical;
use crate::error::Result;
use crate::ir::{DimId, Kernel};
use crate::{Compiled, Options, Target};
use cost::{Cost, Sharing};
use count::Count;
use machine::Machine;
use serde::{Deserialize, Serialize};
use shapes::Shape;
use work::Work;

/// A kernel compiled for one target, for problems of every size.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Family {
    /// At least one. The first is for large problems.
    pub members: Vec<Compiled>,
    /// One for each member, over the extents alone. Only their order means anything.
    pub costs: Steps,
    /// The number of splits that each member takes.
    pub splits: Steps,
}

/// [`compile`](crate::compile) or [`try_compile`](crate::try_compile).
type BackEnd = fn(&Kernel, &Options, Target) -> Result<Compiled>;

impl Family {
    /// Compiles the members that `variants` lists, or else those that serve the `sizes` best.
    /// `back_end` compiles what the author asked for, and so words any refusal.
    pub fn compile(
        kernel: &Kernel,
        options: &Options,
        target: Target,
        back_end: BackEnd,
    ) -> Result<Self> {
        let compile =
            if options.variants.is_empty() { automatic::compile } else { written::compile };
        compile(kernel, options, target, back_end)
    }

    /// From each member, its cost and how it shares tiles among workgroups.
    fn new(mut priced: Vec<(Compiled, Formula, Sharing<Formula>)>) -> Self {
        if let [(_, cost, _)] = &mut priced[..] {
            *cost = Formula::Number(0);
        }
        for (member, _, Sharing { whole, splits, .. }) in &mut priced {
            let whole = whole.clone().times(splits.clone().beyond(1.into()).least(1.into()));
            member.abi.formulas_mut().for_each(|formula| {
                formula.substitute(&|leaf| match leaf {
                    Formula::Splits => Some(splits.clone()),
                    Formula::WholeTiles => Some(whole.clone()),
                    _ => None,
                })
            });
        }
        Self {
            costs: priced.iter().map(|each| &each.1).collect(),
            splits: priced.iter().map(|each| &each.2.splits).collect(),
            members: priced.into_iter().map(|each| each.0).collect(),
        }
    }

    /// The tiles and splits that `options` leave open, cheapest first by the cost formula, summed
    /// over some problems' extents. `kernel` is resolved, and `large` is its member for large problems.
    pub fn promising(
        kernel: &Kernel,
        options: &Options,
        large: &Compiled,
        can_split: bool,
        problems: &[Vec<u64>],
    ) -> Vec<Options> {
        let machine = Machine::of(large.target);
        let Ok(canonical) = canonical(kernel, options) else { return Vec::new() };
        let work = Work::of(&canonical, options, &machine);
        let large = Shape::of(large, kernel.dims.len(), &machine);
        let sizes = problems
            .iter()
            .take(1)
            .flat_map(|extents| kernel.dim_ids().map(|dim| (dim, extents[dim.0]..=extents[dim.0])));
        let options = Options { sizes: sizes.collect(), ..options.clone() };
        let priced =
            shapes::candidates(&work, &options, &significant_tiles(kernel), &large, &machine)
                .into_iter()
                .map(|shape| {
                    let splits = shape.splits.filter(|_| !can_split || options.split_k.is_some());
                    let cost = Cost::new(&work, &machine, Shape { splits, ..shape });
                    let total = problems
                        .iter()
                        .map(|extents| cost.cycles(extents, cost.memory(extents)))
                        .fold(0, u64::saturating_add);
                    let sharings = || problems.iter().map(|extents| cost.sharing(extents));
                    // No fixed number splits only the last round.
                    let splits_at_launch =
                        sharings().any(|sharing| sharing.whole > 0 && sharing.splits > 1);
                    let splits = sharings().map(|sharing| sharing.splits as u32).min();
                    let split_k = splits.filter(|_| work.phases.len() > 1 && !splits_at_launch);
                    (
                        total,
                        Options {
                            tile: cost.shape.tiles(kernel),
                            split_k,
                            splits_at_launch,
                            ..Options::default()
                        },
                    )
                });
        let mut priced: Vec<_> = priced.collect();
        priced.sort_by_key(|each| each.0);
        priced.into_iter().map(|each| each.1).collect()
    }
}

/// The extents as the choice sees them: one that must not change the bits is a constant.
fn extents(kernel: &Kernel, options: &Options) -> Vec<Formula> {
    let extent = |dim| match options.invariant.contains(&dim) {
        true => Formula::Number(typical(options, dim)),
        false => Formula::Extent(dim),
    };
    kernel.dim_ids().map(extent).collect()
}

/// The geometric middle of a dimension's sizes.
fn typical(options: &Options, dim: DimId) -> u64 {
    const USUAL: u64 = 256;
    let middle = |sizes: &std::ops::RangeInclusive<u64>| {
        sizes.start().max(&1).saturating_mul(*sizes.end()).isqrt()
    };
    options.sizes.get(&dim).map_or(USUAL, middle).max(1)
}
