//! How much work each workgroup of a grid does.

use super::flow::Flow;
use super::repeats::Repeats;
use super::slice::Slice;
use super::walk::{Observer, Undo, Visit, Walker};
use crate::Result;
use crate::exec::Stepper;
use std::collections::{BTreeMap, HashMap};

/// The effort to spend on measuring workgroups. Past it, the rest are inferred from the sample.
const BUDGET: u64 = 6_000_000;
/// The same, while all that were measured are equally long.
const UNIFORM_BUDGET: u64 = 400_000;
/// Workgroups that are measured however long they are.
const LEAST_SAMPLES: usize = 16;
/// What starting a workgroup costs, in the same unit.
const START_COST: u64 = 100;
/// Workgroups of each length among which the one to time is chosen.
const EXAMPLES: usize = 16;
/// Workgroups that talk through atomics depend on those before them, so this many are all run.
const COMMUNICATING_GROUPS: u64 = 1 << 13;
/// Past this effort the rest of them are sampled too, as their loops then dwarf what they say to each other.
const COMMUNICATING_BUDGET: u64 = 1 << 26;

/// The workgroups that do the same amount of work.
pub(super) struct Kind {
    pub work: u64,
    /// How many of the grid's workgroups it stands for.
    pub count: f64,
    /// Some of them, each with how to put memory back as it found it.
    pub examples: Vec<(u64, Undo)>,
}

/// The lengths of a launch's workgroups.
pub(super) struct Lengths {
    /// The measured workgroups in dispatch order, each with its work. The first is among them.
    samples: Vec<(u64, u64)>,
    monotonic: bool,
    /// In order of work.
    pub kinds: Vec<Kind>,
}

/// A loop's header, and every register that the branches from there on depend on.
type State = (usize, Vec<u32>);

/// Adds up each wave's work. A wave that enters a loop in a state seen before is not run further,
/// so a grid costs little more than its distinct lengths do.
struct Measure<'a> {
    flow: &'a Flow,
    branches: &'a Slice,
    work: Vec<u64>,
    /// The work that follows each state. Nothing, if waves or workgroups affect each other.
    known: Option<HashMap<State, u64>>,
    /// The state in which this workgroup entered its first loop, and its work until then.
    entered: Option<(State, u64)>,
    repeats: Repeats<'a>,
}

impl Observer for Measure<'_> {
    fn skips_rest(&mut self, wave: usize, block: usize, stepper: &mut Stepper) -> bool {
        let (Some(known), None, Some(_)) =
            (&self.known, &self.entered, self.flow.blocks[block].in_loop)
        else {
            return false;
        };
        let state = (block, stepper.contents(wave, self.branches.live_in[block].registers()));
        let rest = known.get(&state).copied();
        self.entered = Some((state, self.work[wave]));
        self.work[wave] += rest.unwrap_or(0);
        rest.is_some()
    }

    fn skips_to(&mut self, wave: usize, block: usize, stepper: &mut Stepper) -> Option<usize> {
        let passage = self.repeats.pass(wave, block, self.work[wave], stepper)?;
        self.work[wave] += passage.work;
        Some(passage.exit)
    }

    fn enter(&mut self, wave: usize, block: usize) -> Visit {
        self.work[wave] += self.flow.blocks[block].work;
        Visit::Pass
    }
}

impl Measure<'_> {
    /// The work of the workgroup that was just walked.
    fn take(&mut self) -> u64 {
        let work = self.work.iter_mut().map(std::mem::take).max().unwrap_or(0);
        self.repeats.restart();
        if let (Some(known), Some((state, before))) = (&mut self.known, self.entered.take()) {
            known.insert(state, work - before);
        }
        work
    }
}

/// Every workgroup once: the grid's two ends, then the rest in an order that has no period, so that
/// no sample of it falls in step with the grid's rows, columns or heads.
fn shuffled(groups: u64) -> impl Iterator<Item = u64> {
    let bits = groups.next_power_of_two().ilog2().max(2);
    let mix = move |index: u64| {
        let round = |x: u64, odd: u64| {
            let product = x.wrapping_add(1).wrapping_mul(odd) & ((1 << bits) - 1);
            product ^ product >> bits.div_ceil(2)
        };
        [0x9e37_79b9_7f4a_7c15, 0xbf58_476d_1ce4_e5b9, 0x94d0_49bb_1331_11eb]
            .into_iter()
            .fold(index, round)
    };
    let inner = (0..1 << bits).map(mix).filter(move |group| (1..groups - 1).contains(group));
    [0, groups - 1].into_iter().take(groups.min(2) as usize).chain(inner)
}

impl Lengths {
    /// Runs the branches of each workgroup, or of as many as the budget allows.
    pub fn measure(walker: &mut Walker, branches: &Slice, groups: u64) -> Result<Self> {
        let waves = if branches.communicates { walker.waves() } else { 1 };
        let mut measure = Measure {
            flow: walker.flow,
            branches,
            work: vec![0; waves],
            known: (!branches.communicates && !branches.spills).then(HashMap::new),
            entered: None,
            repeats: Repeats::new(walker.program, walker.flow, branches, waves),
        };
        let (mut samples, mut kinds) = (Vec::new(), BTreeMap::new());
        // Gives the effort, and the kinds so far.
        let mut sample = |group: u64| -> Result<(u64, usize)> {
            let (effort, undo) = walker.walk(group, waves, branches, &mut measure)?;
            let work = measure.take();
            let kind = kinds.entry(work).or_insert(Kind { work, count: 0.0, examples: Vec::new() });
            if kind.examples.len() < EXAMPLES {
                kind.examples.push((group, undo));
            }
            samples.push((group, work));
            Ok((effort + START_COST, kinds.len()))
        };
        let in_order = branches.uses_atomics && groups <= COMMUNICATING_GROUPS;
        let (mut next, mut spent) = (0, 0);
        while in_order && next < groups && spent <= COMMUNICATING_BUDGET {
            spent += sample(next)?.0;
            next += 1;
        }
        spent = 0;
        for (count, group) in (1..).zip(shuffled(groups).filter(|&group| group >= next)) {
            let (effort, kinds) = sample(group)?;
            spent += effort;
            let budget = if kinds == 1 { UNIFORM_BUDGET } else { BUDGET };
            if spent > budget && count >= LEAST_SAMPLES {
                break;
            }
        }
        samples.sort_unstable();
        for (index, &(group, work)) in samples.iter().enumerate() {
            let before = index.checked_sub(1).map_or(1, |index| group - samples[index].0);
            let after = samples.get(index + 1).map_or(1, |next| next.0 - group);
            kinds.entry(work).and_modify(|kind| kind.count += (before + after) as f64 / 2.0);
        }
        let work = || samples.iter().map(|&(_, work)| work);
        let monotonic = work().is_sorted() || work().rev().is_sorted();
        Ok(Self { samples, monotonic, kinds: kinds.into_values().collect() })
    }

    /// The work of a workgroup. Between samples it is interpolated if they only rise or only fall,
    /// and is otherwise the nearest one's.
    pub fn of(&self, group: u64) -> u64 {
        let index = self.samples.partition_point(|&(sampled, _)| sampled <= group);
        let (from, low) = self.samples[index - 1];
        let Some(&(to, high)) = self.samples.get(index) else { return low };
        let along = (group - from) as f64 / (to - from) as f64;
        let along = if self.monotonic { along } else { along.round() };
        (low as f64 + (high as f64 - low as f64) * along) as u64
    }

    /// The kind that is in the middle when each is weighted by its share of the work.
    pub fn typical(&self) -> &Kind {
        let share = |kind: &Kind| kind.work as f64 * kind.count;
        let mut left = self.kinds.iter().map(share).sum::<f64>() / 2.0;
        let middle = self.kinds.iter().find(|kind| {
            left -= share(kind);
            left <= 0.0
        });
        middle.unwrap_or(&self.kinds[0])
    }
}

#[cfg(test)]
mod tests {
    use super::shuffled;

    #[test]
    fn the_shuffled_order_has_each_workgroup_once() {
        for groups in [1, 2, 3, 64, 304, 1000, 4097] {
            let mut order: Vec<u64> = shuffled(groups).collect();
            order.sort_unstable();
            assert!(order.into_iter().eq(0..groups), "{groups}");
        }
    }
}
