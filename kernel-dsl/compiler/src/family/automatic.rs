//! Chooses a family for any kernel.
//!
//! It lists the tiles that the options leave open, and estimates each on a sample of problems. The
//! planner sketches the rest of the options for the likeliest, and the few of those that cover the
//! sample best are compiled. A member's cost then comes from what it really needs of a CU.

use super::cost::Cost;
use super::cover::{self, Regrets};
use super::machine::Machine;
use super::problems::{self, Sample};
use super::shapes::{self, Shape};
use super::work::Work;
use super::{BackEnd, Family, significant_tiles};
use crate::analysis::Facts;
use crate::driver::{canonical, with_target_types};
use crate::error::Result;
use crate::ir::{DimId, Kernel, Role};
use crate::plan::{self, Request};
use crate::{Compiled, Options, Target, in_parallel, try_compile};
use std::cmp::Reverse;
use std::collections::BTreeMap;

const MAX_MEMBERS: usize = 8;
/// The most tiles that the planner is asked about. They are chosen on one problem in so many.
const SHORTLIST: usize = 48;
const SPARSE: usize = 6;
/// The planner's tile along a dimension that must fit in one, at most.
const USUAL_WHOLE: u64 = 128;

pub(super) fn compile(
    kernel: &Kernel,
    options: &Options,
    target: Target,
    back_end: BackEnd,
) -> Result<Family> {
    let (canonical, machine) = (canonical(kernel, options)?, Machine::of(target));
    let mut common = options.common();
    for (&dim, sizes) in &options.sizes {
        if canonical[dim].role == Role::Whole && *sizes.end() > USUAL_WHOLE {
            common
                .tile
                .entry(dim)
                .or_insert(sizes.end().next_multiple_of(32).min(u32::MAX.into()) as u32);
        }
    }
    let large = back_end(kernel, &common, target)?;
    let work = Work::of(&canonical, options, &machine);
    let Options { sizes, invariant, .. } = options.clone();
    let view = Options { sizes, invariant, ..common };
    let search = Search::new(kernel, &work, &machine, view, &large);
    let planned = with_target_types(canonical.clone(), options, target, &mut |_, _| ())?;
    let others = search.others(&Facts::new(&planned));
    let (members, costs): (_, Vec<Cost>) =
        [(large, search.large)].into_iter().chain(others).unzip();
    let sides = work.products().flat_map(|product| product.free);
    let coarse: Vec<DimId> = sides.filter(|dim| work.grid.contains(dim)).collect();
    Ok(Family::new(members, kernel, options, &coarse, |member, extents| {
        costs[member].choice(extents)
    }))
}

struct Search<'a> {
    kernel: &'a Kernel,
    work: &'a Work<'a>,
    machine: &'a Machine,
    options: Options,
    /// That of the member for large problems.
    large: Cost<'a>,
    sample: Sample,
}

impl<'a> Search<'a> {
    fn new(
        kernel: &'a Kernel,
        work: &'a Work<'a>,
        machine: &'a Machine,
        options: Options,
        large: &Compiled,
    ) -> Self {
        let large = Cost::new(work, machine, Shape::of(large, kernel.dims.len(), machine));
        let mut problems = problems::sample(work, &options, &large.shape);
        for &dim in &options.invariant {
            problems.iter_mut().for_each(|extents| extents[dim.0] = super::typical(&options, dim));
        }
        Self { kernel, work, machine, options, large, sample: Sample::new(problems) }
    }

    fn cost_of(&self, shape: Shape) -> Cost<'a> {
        Cost::new(self.work, self.machine, shape)
    }

    fn options_for(&self, shape: &Shape) -> Options {
        self.options.common().overlaid(&shape.options(self.work))
    }

    /// The members besides the one for large problems.
    fn others(&self, facts: &Facts) -> Vec<(Compiled, Cost<'a>)> {
        let (target, large) = (self.machine.target, &self.large.shape);
        let significant = significant_tiles(self.kernel);
        let mut shapes =
            shapes::candidates(self.work, &self.options, &significant, large, self.machine);
        let options = &Options { splits_at_launch: true, ..self.options.common() };
        if self.options.split_k.is_none()
            && plan::check_request(Request { facts, options, target }).is_ok()
        {
            shapes.iter_mut().for_each(|shape| shape.splits = None);
            // Splitting its waves gives a thin tile more of them.
            shapes.retain(|shape| {
                shape.wave_count * shape.wave_splits > 1 || !self.options.waves.is_empty()
            });
        } else {
            shapes.retain(|shape| shape.pinned.split_waves.is_none());
        }
        let trimmed = self.dim_to_trim(Request { facts, options, target });
        let cost_of = |shape: Shape| self.cost_of(trimmed.iter().fold(shape, Shape::trimmable));
        let mut costs: Vec<Cost> = shapes.into_iter().map(cost_of).collect();
        if self.work.multiplies() {
            let few = Sample::new(self.sample.problems.iter().step_by(SPARSE).cloned().collect());
            let guesses = in_parallel(&costs, 0, |cost| few.cycles(cost));
            let sketched = |&index: &usize| {
                let guess = &costs[index].shape;
                let options = &self.options_for(&Shape { trimming: None, ..guess.clone() });
                let sketch = plan::search::sketch(Request { facts, options, target })?;
                let shape = Shape::sketched(&sketch, self.kernel.dims.len(), self.machine);
                Some(cost_of(Shape { pinned: guess.pinned.clone(), ..shape }))
            };
            let likeliest = cover::shortlist(&guesses, SHORTLIST);
            costs = in_parallel(&likeliest, 0, sketched).into_iter().flatten().collect();
        }
        self.best_of(&costs)
    }

    /// The first open dimension, which usually counts tokens and so has extents of every kind. A chain of
    /// products would still do its other arithmetic on the whole tile.
    fn dim_to_trim(&self, request: Request) -> Option<DimId> {
        let Options { tile, min_tile, schedule, .. } = &self.options;
        let is_open =
            |dim: &DimId| !tile.contains_key(dim) && request.trimming_obstacle(*dim).is_none();
        let suits = !self.work.is_chained() && min_tile.is_empty() && schedule.is_none();
        request.dims().find(is_open).filter(|_| suits && self.work.phases.len() > 1)
    }

    fn best_of(&self, guesses: &[Cost]) -> Vec<(Compiled, Cost<'a>)> {
        let large = self.sample.cycles(&self.large);
        let estimates = in_parallel(guesses, 0, |cost| self.sample.cycles(cost));
        let least = cover::floor(&large, &estimates);
        let regrets = |cycles: &Vec<u64>| cover::regrets(cycles, &least);
        let (given, mut table): (_, Vec<Regrets>) =
            (regrets(&large), estimates.iter().map(regrets).collect());
        // A second round replaces those that were refused, or that turned out worse than they looked.
        let mut built = BTreeMap::new();
        for _ in 0..2 {
            let mut wanted = cover::pick(&given, &table, MAX_MEMBERS - 1);
            wanted.retain(|index| !built.contains_key(index));
            // The largest take longest, so they start first.
            wanted.sort_by_key(|&index| Reverse(guesses[index].shape.variable_bytes(self.work)));
            let members = in_parallel(&wanted, 0, |&index| {
                let options = self.options_for(&guesses[index].shape);
                try_compile(self.kernel, &options, self.machine.target).ok()
            });
            for (index, member) in wanted.into_iter().zip(members) {
                let Some(member) = member else {
                    table[index] = given.clone();
                    continue;
                };
                let cost = self.cost_of(Shape::of(&member, self.kernel.dims.len(), self.machine));
                let real = regrets(&self.sample.cycles(&cost));
                // Small surprises would only trade one guess for another, at the price of a build.
                if !cost.shape.runs_like(&guesses[index].shape) {
                    table[index] = real.clone();
                }
                built.insert(index, ((member, cost), real));
            }
        }
        let (members, table): (Vec<_>, Vec<Regrets>) = built.into_values().unzip();
        let kept = cover::pick(&given, &table, MAX_MEMBERS - 1);
        let members = members.into_iter().enumerate().filter(|(index, _)| kept.contains(index));
        members.map(|(_, member)| member).collect()
    }
}
