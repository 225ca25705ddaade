//! A kernel's members for one target, and the choice among them.

use crate::abi::{Formula, Limit, Steps};
use crate::code::Code;
use crate::{Compiled, Target};
use kernel_dsl_compiler::{self as compiler, Choice};
use rustc_hash::FxBuildHasher;
use std::cell::RefCell;
use std::hash::BuildHasher;
use std::sync::OnceLock;

#[derive(Debug)]
pub(crate) struct Family {
    /// The first is for large problems.
    pub members: Vec<Build>,
    pub choices: Steps,
    seen_extents: Steps,
}

#[derive(Debug)]
pub(crate) struct Build {
    pub compiled: Compiled,
    pub code: Code,
    /// Its limits' values, and then its launch formulas.
    steps: OnceLock<Steps>,
}

/// The member that a launch takes.
pub(crate) struct Chosen<'a> {
    pub build: &'a Build,
    pub choice: Choice<u64>,
    /// The value of each of its launch formulas.
    pub values: Vec<u64>,
}

/// How many rankings a thread remembers: enough for a network's few shapes, at any batch.
const RECENT: usize = 4096;

/// A family's members for one problem, the cheapest first.
#[derive(Clone, Default)]
struct Ranking {
    /// The id of its first member's code.
    family: Option<u64>,
    seen_extents: Vec<u64>,
    members: Vec<(usize, Choice<u64>)>,
}

struct Scratch {
    slots: Vec<u64>,
    recent: Vec<Ranking>,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::new(Scratch {
        slots: Vec::new(),
        recent: vec![Ranking::default(); RECENT],
    });
}

impl Family {
    pub fn new(compiler::Family { members, choices, seen_extents }: compiler::Family) -> Self {
        let build = |compiled: Compiled| Build {
            code: Code::new(compiled.target, compiled.asm.clone(), compiled.abi.symbol.clone()),
            compiled,
            steps: OnceLock::new(),
        };
        Self { members: members.into_iter().map(build).collect(), choices, seen_extents }
    }

    pub fn target(&self) -> Target {
        self.members[0].compiled.target
    }

    /// The cheapest member whose limits hold, given the value of each extent and stride. If there is
    /// none: the loosest limit that is broken, and its value.
    pub fn choose(&self, size: impl Fn(&Formula) -> u64) -> Result<Chosen<'_>, (&Limit, u64)> {
        SCRATCH.with_borrow_mut(|Scratch { slots, recent }| {
            let ranking = self.ranking(&size, slots, recent);
            let mut broken = Vec::new();
            for &(index, choice) in ranking {
                let build = &self.members[index];
                match build.launch_values(|leaf| input(leaf, choice, &size), slots) {
                    Ok(values) => return Ok(Chosen { build, choice, values }),
                    Err((limit, value)) => broken.push((index, limit, value)),
                }
            }
            let loosest = broken.into_iter().max_by_key(|&(index, limit, _)| (limit.max, !index));
            Err(loosest.map(|(_, limit, value)| (limit, value)).expect("a family has a member"))
        })
    }

    fn ranking<'r>(
        &self,
        size: impl Fn(&Formula) -> u64,
        slots: &mut Vec<u64>,
        recent: &'r mut [Ranking],
    ) -> &'r [(usize, Choice<u64>)] {
        let family = self.members[0].code.id;
        self.seen_extents.evaluate(&size, slots);
        let extents = || self.seen_extents.results.iter().map(|&slot| slots[slot as usize]);
        let hash = extents().fold(family, |hash, extent| FxBuildHasher.hash_one((hash, extent)));
        let known = &mut recent[hash as usize % RECENT];
        if known.family != Some(family) || !extents().eq(known.seen_extents.iter().copied()) {
            known.family = Some(family);
            known.seen_extents.clear();
            known.seen_extents.extend(extents());
            self.choices.evaluate(size, slots);
            let choice = |index| Choice::of(&self.choices, index).map(|slot| slots[slot as usize]);
            known.members.clear();
            known.members.extend((0..self.members.len()).map(|index| (index, choice(index))));
            known.members.sort_by_key(|(_, choice)| choice.cost);
        }
        &known.members
    }
}

impl Build {
    /// The value of each launch formula; or the first limit that is broken, and its value.
    fn launch_values(
        &self,
        input: impl Fn(&Formula) -> u64,
        slots: &mut Vec<u64>,
    ) -> Result<Vec<u64>, (&Limit, u64)> {
        let abi = &self.compiled.abi;
        let formulas = || abi.limits.iter().map(|limit| &limit.value).chain(abi.launch_formulas());
        let steps = self.steps.get_or_init(|| formulas().collect());
        steps.evaluate(input, slots);
        let mut values = steps.results.iter().map(|&slot| slots[slot as usize]);
        match abi.limits.iter().zip(&mut values).find(|(limit, value)| *value > limit.max) {
            Some(broken) => Err(broken),
            None => Ok(values.collect()),
        }
    }
}

/// The value of a formula's leaf, in whatever form the caller wants.
pub(crate) fn input<T>(leaf: &Formula, choice: Choice<T>, size: impl Fn(&Formula) -> T) -> T {
    match leaf {
        Formula::Splits => choice.splits,
        Formula::WholeTiles => choice.whole_tiles,
        Formula::TrimmedTile => choice.trimmed_tile,
        _ => size(leaf),
    }
}
