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
mod tiling;
mod trip;
mod work;
mod written;

pub use tiles::significant_tiles;

use crate::abi::{Formula, Steps, StepsBuilder};
use crate::driver::canonical;
use crate::error::Result;
use crate::ir::{DimId, Kernel};
use crate::{Compiled, Options, Target};
use cost::Cost;
use count::{Count, Each, Term};
use machine::Machine;
use serde::{Deserialize, Serialize};
use shapes::Shape;
use std::cell::RefCell;
use work::Work;

/// A kernel compiled for one target, for problems of every size.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Family {
    /// At least one. The first is for large problems.
    pub members: Vec<Compiled>,
    /// Steps over the extents alone, whose results are a [`Choice`] for each member.
    pub choices: Steps,
    /// Steps whose results are the extents as `choices` sees them. Problems with the same get the same choice.
    pub seen_extents: Steps,
}

/// What a launch works out for a member: as values, or as the slots of steps that hold them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Choice<T> {
    /// Only the order of the members' costs means anything.
    pub cost: T,
    /// For [`Formula::Splits`].
    pub splits: T,
    /// For [`Formula::WholeTiles`].
    pub whole_tiles: T,
    /// For [`Formula::TrimmedTile`].
    pub trimmed_tile: T,
}

impl<T> Choice<T> {
    /// Applies `to` to each field.
    pub fn map<U>(self, to: impl Fn(T) -> U) -> Choice<U> {
        Choice::from(self.fields().map(to))
    }

    fn fields(self) -> [T; 4] {
        [self.cost, self.splits, self.whole_tiles, self.trimmed_tile]
    }

    fn from([cost, splits, whole_tiles, trimmed_tile]: [T; 4]) -> Self {
        Self { cost, splits, whole_tiles, trimmed_tile }
    }
}

impl Choice<u32> {
    /// One member's slots among a family's `choices`.
    pub fn of(choices: &Steps, member: usize) -> Self {
        Self::from(choices.results.as_chunks().0[member])
    }
}

/// [`compile`](crate::compile) or [`try_compile`](crate::try_compile).
type BackEnd = fn(&Kernel, &Options, Target) -> Result<Compiled>;

impl Family {
    /// Compiles the members that `variants` lists, or else those that serve the `sizes` best.
    /// `kernel` is resolved. `back_end` compiles what the author asked for, and so words any refusal.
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

    /// `choose` gives each member's [`Choice`], from its index and the extents as the choice sees them:
    /// one that must not change the bits is a constant, and the `coarse` ones are rounded up.
    fn new(
        members: Vec<Compiled>,
        kernel: &Kernel,
        options: &Options,
        coarse: &[DimId],
        choose: impl for<'b> Fn(usize, &[Term<'b>]) -> Choice<Term<'b>>,
    ) -> Self {
        let builder = RefCell::new(StepsBuilder::default());
        let extent = |dim| match options.invariant.contains(&dim) {
            true => Term::of(typical(options, dim)),
            false if coarse.contains(&dim) => rounded(Term::input(&builder, &Formula::Extent(dim))),
            false => Term::input(&builder, &Formula::Extent(dim)),
        };
        let extents: Vec<Term> = kernel.dim_ids().map(extent).collect();
        let seen: Vec<_> = extents.iter().map(|extent| extent.slot(&builder)).collect();
        let seen_extents = builder.borrow().clone().finish(&seen);
        let results = (0..members.len()).flat_map(|index| {
            let mut choice = choose(index, &extents);
            if members.len() == 1 {
                choice.cost = Term::of(0);
            }
            choice.fields().map(|term| term.slot(&builder))
        });
        let results: Vec<_> = results.collect();
        Self { choices: builder.take().finish(&results), seen_extents, members }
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
        let (extents, count) = (Each::columns(problems), problems.len());
        let price = |shape: Shape| {
            let splits = shape.splits.filter(|_| !can_split || options.split_k.is_some());
            let cost = Cost::new(&work, &machine, Shape { splits, ..shape });
            let choice = cost.choice(&extents).map(|each| each.values(count));
            // No fixed number splits only the last round.
            let splits_at_launch = choice.whole_tiles.iter().any(|&tiles| tiles > 0);
            let splits = choice.splits.iter().map(|&splits| splits as u32).min();
            let split_k = splits.filter(|_| work.phases.len() > 1 && !splits_at_launch);
            let options = Options { split_k, splits_at_launch, ..cost.shape.options(&work) };
            (choice.cost.into_iter().fold(0, u64::saturating_add), options)
        };
        let significant = significant_tiles(kernel);
        let shapes = shapes::candidates(&work, &options, &significant, &large, &machine);
        let mut priced: Vec<_> = shapes.into_iter().map(price).collect();
        priced.sort_by_key(|each| each.0);
        priced.into_iter().map(|each| each.1).collect()
    }
}

/// Above the smallest matrix instruction, the next multiple of that. It takes as many of any tile.
fn rounded(extent: Term) -> Term {
    const UNIT: u64 = 16;
    let padding = extent.parts(UNIT).scaled(UNIT).minus(&extent);
    extent.plus(&padding.times(&extent.beyond(&Term::of(UNIT)).at_most(1)))
}

/// The geometric middle of a dimension's sizes.
fn typical(options: &Options, dim: DimId) -> u64 {
    const USUAL: u64 = 256;
    let middle = |sizes: &std::ops::RangeInclusive<u64>| {
        sizes.start().max(&1).saturating_mul(*sizes.end()).isqrt()
    };
    options.sizes.get(&dim).map_or(USUAL, middle).max(1)
}
