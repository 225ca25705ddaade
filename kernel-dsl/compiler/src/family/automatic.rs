//! Chooses a family for any kernel.
//!
//! It lists the tiles that the options leave open, and estimates each on a sample of problems. The
//! planner sketches the rest of the options for the likeliest, and the few of those that cover the
//! sample best are compiled. A member's cost then comes from what it really needs of a CU.

use super::cost::Cost;
use super::cover::{self, Regrets};
use super::machine::Machine;
use super::shapes::{self, Shape};
use super::work::Work;
use super::{BackEnd, Family, extents, problems, significant_tiles};
use crate::analysis::Facts;
use crate::driver::{canonical, with_target_types};
use crate::error::Result;
use crate::ir::{DimId, Kernel, Role};
use crate::plan::{self, Request};
use crate::{Compiled, Options, Target, try_compile};
use std::collections::BTreeSet;
use std::thread;

const MAX_MEMBERS: usize = 8;
/// The most tiles that the planner is asked about.
const SHORTLIST: usize = 48;
/// The planner's tile along a dimension that must fit in one, at most.
const USUAL_WHOLE: u64 = 128;

pub(super) fn compile(
    kernel: &Kernel,
    options: &Options,
    target: Target,
    back_end: BackEnd,
) -> Result<Family> {
    let (resolved, machine) = (crate::resolve(kernel, options)?, Machine::of(target));
    let mut common = options.common();
    for (&dim, sizes) in &options.sizes {
        if resolved[dim].role == Role::Whole && *sizes.end() > USUAL_WHOLE {
            common
                .tile
                .entry(dim)
                .or_insert(sizes.end().next_multiple_of(32).min(u32::MAX.into()) as u32);
        }
    }
    let large = back_end(kernel, &common, target)?;
    let canonical = canonical(kernel, options)?;
    let work = Work::of(&canonical, options, &machine);
    let Options { sizes, invariant, .. } = options.clone();
    let view = Options { sizes, invariant, ..common };
    let search = Search::new(kernel, &work, &machine, view, &large);
    let mut members = vec![large];
    let planned = with_target_types(canonical.clone(), options, target, &mut |_, _| ())?;
    members.extend(search.others(&Facts::new(&planned), &significant_tiles(&resolved)));
    let extents = extents(&resolved, &search.options);
    let priced = members.into_iter().map(|member| {
        let cost = search.cost_of(&member);
        (member, cost.cycles(&extents, cost.memory(&extents)), cost.sharing(&extents))
    });
    Ok(Family::new(priced.collect()))
}

struct Search<'a> {
    kernel: &'a Kernel,
    work: &'a Work<'a>,
    machine: &'a Machine,
    options: Options,
    large: Shape,
    /// The extents of each problem, and the cycles that its memory takes.
    problems: Vec<(Vec<u64>, u64)>,
}

impl<'a> Search<'a> {
    fn new(
        kernel: &'a Kernel,
        work: &'a Work<'a>,
        machine: &'a Machine,
        options: Options,
        large: &Compiled,
    ) -> Self {
        let large = Shape::of(large, kernel.dims.len(), machine);
        let cost = Cost::new(work, machine, large.clone());
        let problems = problems::sample(work, &options, &large).into_iter().map(|mut extents| {
            options
                .invariant
                .iter()
                .for_each(|&dim| extents[dim.0] = super::typical(&options, dim));
            let memory = cost.memory(&extents);
            (extents, memory)
        });
        Self { kernel, work, machine, problems: problems.collect(), options, large }
    }

    fn cost_of(&self, member: &Compiled) -> Cost<'a> {
        Cost::new(self.work, self.machine, Shape::of(member, self.kernel.dims.len(), self.machine))
    }

    fn cycles(&self, cost: &Cost) -> Vec<u64> {
        let kernel = self.work.kernel;
        let whole: Vec<usize> =
            (0..kernel.dims.len()).filter(|&dim| kernel.dims[dim].role == Role::Whole).collect();
        let each = |(extents, memory): &(Vec<u64>, u64)| match whole
            .iter()
            .all(|&dim| extents[dim] <= cost.shape.tile[dim])
        {
            true => cost.cycles(extents, *memory),
            false => u64::MAX,
        };
        self.problems.iter().map(each).collect()
    }

    fn options_for(&self, shape: &Shape) -> Options {
        let (tile, common) = (shape.tiles(self.work.kernel), self.options.common());
        common.overlaid(&Options {
            tile,
            splits_at_launch: shape.splits.is_none(),
            ..Options::default()
        })
    }

    fn estimate(&self, shape: &Shape) -> Vec<u64> {
        self.cycles(&Cost::new(self.work, self.machine, shape.clone()))
    }

    /// The members besides the one for large problems.
    fn others(&self, facts: &Facts, significant: &BTreeSet<DimId>) -> Vec<Compiled> {
        let target = self.machine.target;
        let mut shapes =
            shapes::candidates(self.work, &self.options, significant, &self.large, self.machine);
        let options = &Options { splits_at_launch: true, ..self.options.common() };
        if self.options.split_k.is_none()
            && plan::check_request(Request { facts, options, target }).is_ok()
        {
            shapes.iter_mut().for_each(|shape| shape.splits = None);
        }
        shapes.retain(|shape| (&shape.tile, shape.splits) != (&self.large.tile, self.large.splits));
        if self.work.multiplies() {
            let guesses: Vec<_> = shapes.iter().map(|shape| self.estimate(shape)).collect();
            let sketched = |index: usize| {
                let options = &self.options_for(&shapes[index]);
                let sketch = plan::search::sketch(Request { facts, options, target })?;
                Some(Shape::sketched(&sketch, self.kernel.dims.len(), self.machine))
            };
            shapes =
                cover::shortlist(&guesses, SHORTLIST).into_iter().filter_map(sketched).collect();
        }
        self.best_of(&shapes)
    }

    fn best_of(&self, shapes: &[Shape]) -> Vec<Compiled> {
        let (large, estimates): (_, Vec<_>) =
            (self.estimate(&self.large), shapes.iter().map(|shape| self.estimate(shape)).collect());
        let least: Vec<u64> = (0..large.len())
            .map(|index| estimates.iter().map(|cycles| cycles[index]).fold(large[index], u64::min))
            .collect();
        let regrets = |cycles: &Vec<u64>| cover::regrets(cycles, &least);
        let (given, mut table): (_, Vec<Regrets>) =
            (regrets(&large), estimates.iter().map(regrets).collect());
        // A second round replaces those that were refused, or that turned out worse than they looked.
        let mut built: Vec<Option<Compiled>> = vec![None; shapes.len()];
        for _ in 0..2 {
            let mut wanted = cover::pick(&given, &table, MAX_MEMBERS - 1);
            wanted.retain(|&index| built[index].is_none());
            let options: Vec<Options> =
                wanted.iter().map(|&index| self.options_for(&shapes[index])).collect();
            for (index, member) in wanted.into_iter().zip(self.compile_all(&options)) {
                match &member {
                    Some(member) if self.is_as_guessed(member, &shapes[index]) => {}
                    Some(member) => table[index] = regrets(&self.cycles(&self.cost_of(member))),
                    None => table[index] = given.clone(),
                }
                built[index] = member;
            }
        }
        let mut built: Vec<Compiled> = built.into_iter().flatten().collect();
        let table: Vec<Regrets> =
            built.iter().map(|member| regrets(&self.cycles(&self.cost_of(member)))).collect();
        let (kept, mut index) = (cover::pick(&given, &table, MAX_MEMBERS - 1), 0..);
        built.retain(|_| index.next().is_some_and(|index| kept.contains(&index)));
        built
    }

    /// Small surprises would only trade one guess for another, at the price of a build.
    fn is_as_guessed(&self, member: &Compiled, guess: &Shape) -> bool {
        let real = self.cost_of(member).shape;
        (real.ahead == 0, real.resident == 1) == (guess.ahead == 0, guess.resident == 1)
    }

    /// On a thread each, as Cargo builds a macro without optimisation and runs it on one core.
    fn compile_all(&self, all: &[Options]) -> Vec<Option<Compiled>> {
        const STACK_BYTES: usize = 16 << 20;
        let compile = |options| try_compile(self.kernel, options, self.machine.target).ok();
        thread::scope(|scope| {
            let spawn = |options| {
                thread::Builder::new()
                    .stack_size(STACK_BYTES)
                    .spawn_scoped(scope, move || compile(options))
            };
            let threads: Vec<_> = all.iter().map(spawn).collect();
            let finish =
                |(thread, options): (std::io::Result<thread::ScopedJoinHandle<_>>, _)| match thread
                {
                    Ok(thread) => {
                        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                    }
                    Err(_) => compile(options),
                };
            threads.into_iter().zip(all).map(finish).collect()
        })
    }
}
