//! Splits a walk among workgroups. Each leaves its results in a workspace and takes a ticket. The
//! last to arrive merges them all in order and carries on; the others end. None ever waits for
//! another, so the kernel cannot hang, and the result does not depend on who was last.
//!
//! A workgroup's share can be split again among its waves, which meet first, in LDS.

use super::grid::{Grid, Share};
use super::replace_loops;
use crate::abi::Formula;
use crate::analysis::Facts;
use crate::ir::{
    Binary, Carried, Compare, If, Kernel, Line, Loop, LoopForm, Meeting, Merge, Merged, Merger, Op,
    Over, Placed, Statement, ValueId, contains, visit_mut,
};
use crate::plan::{MAX_SPLITS, Plan};
use std::collections::BTreeMap;

/// Registers that the partial results in flight may take.
const IN_FLIGHT: u32 = 96;
/// Reading more than this takes longer than a second round of tickets.
const ONE_ROUND_BYTES: u32 = 160 << 10;
const LARGE_RESULTS: u32 = 96 << 10;

/// One workgroup reads only so fast, so more results of this many bytes meet in two rounds.
fn splits_in_one_round(bytes: u32) -> u32 {
    (ONE_ROUND_BYTES / bytes.max(1)).max(8)
}

/// The same if each launch chooses. It seldom takes many splits of a large tile, so a second round
/// is not worth its code.
pub(crate) fn splits_in_one_round_at_launch(bytes: u32) -> u32 {
    if bytes >= LARGE_RESULTS { MAX_SPLITS } else { splits_in_one_round(bytes) }
}

pub(crate) fn split_walks(kernel: &mut Kernel, plan: &Plan) {
    let (before, is_split) = (kernel.clone(), plan.request.splits() * plan.choices.wave_splits > 1);
    let facts = is_split.then(|| Facts::new(&before));
    if is_split {
        leave_other_paths_to_the_first(kernel, plan);
    }
    replace_loops(kernel, &mut |kernel, mut inner| {
        let written = inner.merge.take();
        let Some(facts) = &facts else { return vec![Statement::Loop(inner)] };
        let mut grid = Grid::new(kernel, plan, inner.line);
        let Share { split_tile: tile, index, count, is_whole, .. } = grid.share();
        let (wave, is_first) = (grid.wave_split(), is_first_split(&mut grid));
        if plan.request.splits() > 1 {
            take_share(&mut grid, plan, &mut inner, index, plan.splits(), Some(is_whole));
        }
        if plan.choices.wave_splits > 1 {
            take_share(&mut grid, plan, &mut inner, wave, plan.choices.wave_splits.into(), None);
        }
        let identities: Vec<ValueId> =
            inner.carried.iter().map(|carried| carried.initial).collect();
        let mut walk = SplitWalk {
            kernel,
            plan,
            line: inner.line,
            tile,
            count,
            identities,
            ignores_zeros: false,
        };
        let merger = written.unwrap_or_else(|| walk.implied_merger(facts, &mut inner, is_first));
        walk.meet(inner, &merger, index)
    });
}

fn is_first_split(grid: &mut Grid) -> ValueId {
    let (index, wave) = (grid.share().index, grid.wave_split());
    let (either, zero) =
        (grid.kernel.binary(Binary::Or, index, wave), grid.kernel.number(0.0, index));
    grid.kernel.compare(Compare::Eq, either, zero)
}

/// On a path that skips the loop, all but the first split end at once.
fn leave_other_paths_to_the_first(kernel: &mut Kernel, plan: &Plan) {
    let condition = is_first_split(&mut Grid::new(kernel, plan, Line::default()));
    visit_mut(&mut kernel.body, &mut |statement| {
        let Statement::If(branch) = statement else { return };
        let loops = branch
            .arms
            .each_ref()
            .map(|arm| contains(arm, |inner| matches!(inner, Statement::Loop(_))));
        for side in (0..2).filter(|&side| !loops[side] && loops[1 - side]) {
            let exit =
                If { condition, arms: [Vec::new(), vec![Statement::Exit]], merges: Vec::new() };
            branch.arms[side].insert(0, Statement::If(exit));
        }
    });
}

/// Narrows a loop's bounds to one split's tiles. Shares differ by one tile at most.
fn take_share(
    grid: &mut Grid,
    plan: &Plan,
    inner: &mut Loop,
    index: ValueId,
    splits: Formula,
    is_whole: Option<ValueId>,
) {
    let ([from, until], size) = (inner.bounds(), inner.dim().map_or(1, |dim| plan.tile(dim)));
    let rounded = grid.kernel.binary_by(Binary::Add, until, size - 1);
    let [first, end] = [from, rounded].map(|x| grid.kernel.binary_by(Binary::Div, x, size));
    let tiles = grid.kernel.binary(Binary::Sub, end, first);
    let ([mut each, mut extra], kernel) = (grid.divide(tiles, "splits", splits), &mut *grid.kernel);
    if let Some(is_whole) = is_whole {
        let none = kernel.number(0.0, extra);
        (each, extra) =
            (kernel.select(is_whole, tiles, each), kernel.select(is_whole, none, extra));
    }
    let next = kernel.binary_by(Binary::Add, index, 1);
    [inner.from, inner.until] = [index, next].map(|split| {
        let (even, longer) =
            (kernel.binary(Binary::Mul, split, each), kernel.binary(Binary::Min, split, extra));
        let tile =
            [even, longer].into_iter().fold(first, |sum, x| kernel.binary(Binary::Add, sum, x));
        let position = kernel.binary_by(Binary::Mul, tile, size);
        let position = kernel.binary(Binary::Max, position, from);
        Some(kernel.binary(Binary::Min, position, until))
    });
}

struct SplitWalk<'a> {
    kernel: &'a mut Kernel,
    plan: &'a Plan<'a>,
    line: Line,
    /// The number of the output tile, and how many workgroups share it.
    tile: ValueId,
    count: ValueId,
    identities: Vec<ValueId>,
    /// Merging in zeros changes nothing.
    ignores_zeros: bool,
}

/// One round of merging: `count` results meet in groups of `size`.
#[derive(Clone, Copy)]
struct Round {
    /// Which of the results this workgroup holds.
    index: ValueId,
    count: ValueId,
    size: u32,
    /// Each result lies in the workspace of the first split that is part of it; this many apart.
    spacing: u32,
    /// Among the tile's counters.
    first_counter: ValueId,
}

/// Splits whose results are merged, so many in each trip.
#[derive(Clone, Copy)]
struct Group {
    meeting: Meeting,
    members: ValueId,
    at_once: u32,
}

impl SplitWalk<'_> {
    /// The merger of variables that are sums and extremes. A sum's initial value must count once.
    fn implied_merger(&mut self, facts: &Facts, inner: &mut Loop, is_first: ValueId) -> Merger {
        let kernel = &mut *self.kernel;
        let mut variables = Vec::new();
        self.ignores_zeros = true;
        for (carried, identity) in inner.carried.iter_mut().zip(&mut self.identities) {
            let how =
                facts.combination(carried).expect("the planner admits only sums and extremes");
            self.ignores_zeros &= how == Binary::Add;
            if how == Binary::Add {
                let zero = kernel.number(0.0, carried.initial);
                *identity = kernel.broadcast(zero, &kernel[carried.initial].dims.clone());
                carried.initial = kernel.select(is_first, carried.initial, *identity);
            }
            let [earlier, later] = [carried.current; 2].map(|like| kernel.joined_like(like));
            variables.push(Merged { earlier, later, result: kernel.binary(how, earlier, later) });
        }
        Merger {
            body: variables.iter().map(|merged| Statement::Let(merged.result)).collect(),
            variables,
        }
    }

    /// Registers in each lane for one split's results.
    fn words(&self) -> u32 {
        let words = |&id: &ValueId| {
            self.plan.elements_per_lane(&self.kernel[id].dims)
                * self.kernel[id].element.bytes().div_ceil(4)
        };
        self.identities.iter().map(words).sum::<u32>().max(1)
    }

    fn meet(&mut self, mut inner: Loop, merger: &Merger, index: ValueId) -> Vec<Statement> {
        let results: Vec<ValueId> = inner.carried.iter().map(|carried| carried.result).collect();
        inner
            .carried
            .iter_mut()
            .for_each(|carried| carried.result = self.kernel.joined_like(carried.result));
        let mut merged: Vec<ValueId> = inner.carried.iter().map(|carried| carried.result).collect();
        let mut statements = vec![Statement::Loop(inner)];
        if self.plan.choices.wave_splits > 1 {
            let meeting = self.meeting_of_waves(merger, &merged);
            merged = meeting.carried.iter().map(|carried| carried.result).collect();
            statements.push(Statement::Loop(meeting));
        }
        for round in self.rounds(index) {
            merged = self.round(round, merger, &merged, &mut statements);
        }
        results.into_iter().zip(merged).for_each(|(old, new)| self.kernel.replace(old, new));
        statements
    }

    fn rounds(&mut self, index: ValueId) -> Vec<Round> {
        let (bytes, most) =
            (self.words() * 4 * self.plan.all_threads(), self.plan.request.splits());
        let size = match self.plan.splits() {
            Formula::Number(1) => return Vec::new(),
            Formula::Number(_) if most > splits_in_one_round(bytes) => (most - 1).isqrt() + 1,
            Formula::Number(_) => most,
            _ => most.min(splits_in_one_round_at_launch(bytes)),
        };
        let first_counter = self.kernel.number(0.0, index);
        let mut rounds = vec![Round { index, count: self.count, size, spacing: 1, first_counter }];
        if most > size {
            let rounded = self.kernel.binary_by(Binary::Add, self.count, size - 1);
            let [index, count] =
                [index, rounded].map(|x| self.kernel.binary_by(Binary::Div, x, size));
            let (size, spacing) = (most.div_ceil(size), size);
            rounds.push(Round { index, count, size, spacing, first_counter: count });
        }
        rounds
    }

    /// Adds the statement in which a group meets, unless there is one result in all, and returns the group's.
    fn round(
        &mut self,
        round: Round,
        merger: &Merger,
        own: &[ValueId],
        statements: &mut Vec<Statement>,
    ) -> Vec<ValueId> {
        let meeting = self.meeting(round, merger, own);
        let kernel = &mut *self.kernel;
        let merge = |(carried, &own): (&Carried, &ValueId)| Merge {
            arms: [carried.result, own],
            result: kernel.joined_like(own),
        };
        let merges: Vec<Merge> = meeting.carried.iter().zip(own).map(merge).collect();
        let (one, results) =
            (kernel.number(1.0, round.count), merges.iter().map(|merge| merge.result).collect());
        let condition = kernel.compare(Compare::Ne, round.count, one);
        statements.push(Statement::If(If {
            condition,
            arms: [vec![Statement::Loop(meeting)], Vec::new()],
            merges,
        }));
        results
    }

    fn meeting_of_waves(&mut self, merger: &Merger, own: &[ValueId]) -> Loop {
        let waves = self.plan.choices.wave_splits;
        let most = (IN_FLIGHT / self.words()).max(1);
        // So that every slot that is read exists.
        let at_once = (1..=most).filter(|&count| waves.is_multiple_of(count)).max().unwrap_or(1);
        let members = self.kernel.integer(waves, self.tile);
        let group = Group { meeting: Meeting::Waves, members, at_once };
        self.merging(group, merger, own, |_, member| (member, None))
    }

    fn meeting(&mut self, round: Round, merger: &Merger, own: &[ValueId]) -> Loop {
        let at_once =
            round.size.div_ceil(round.size.div_ceil((IN_FLIGHT / self.words()).clamp(1, 12)));
        let kernel = &mut *self.kernel;
        let base = kernel.binary(Binary::Mul, self.tile, self.count);
        let slot = |kernel: &mut Kernel, result: ValueId| {
            let offset = kernel.binary_by(Binary::Mul, result, round.spacing);
            kernel.binary(Binary::Add, base, offset)
        };
        let group = kernel.binary_by(Binary::Div, round.index, round.size);
        let first = kernel.binary_by(Binary::Mul, group, round.size);
        let left = kernel.binary(Binary::Sub, round.count, first);
        let members = kernel.binary_by(Binary::Min, left, round.size);
        let counter = [round.first_counter, group]
            .into_iter()
            .fold(base, |sum, x| kernel.binary(Binary::Add, sum, x));
        let meeting = Meeting::Workgroups { slot: slot(kernel, round.index), counter, members };
        self.merging(Group { meeting, members, at_once }, merger, own, |kernel, member| {
            let exists = kernel.compare(Compare::Lt, member, members);
            let result = kernel.binary(Binary::Add, first, member);
            let (place, nowhere) = (slot(kernel, result), kernel.number(-1.0, members));
            (kernel.select(exists, place, nowhere), Some(exists))
        })
    }

    /// The loop that merges a group's results in order. `find` gives a member's slot, and whether
    /// there is such a member, if that is in doubt.
    fn merging(
        &mut self,
        Group { meeting, members, at_once }: Group,
        merger: &Merger,
        own: &[ValueId],
        find: impl Fn(&mut Kernel, ValueId) -> (ValueId, Option<ValueId>),
    ) -> Loop {
        let kernel = &mut *self.kernel;
        let trip = kernel.joined_like(members);
        let current: Vec<ValueId> = own.iter().map(|&like| kernel.joined_like(like)).collect();
        let (mut body, mut next) = (Vec::new(), current.clone());
        for step in 0..at_once {
            let member = kernel.binary_by(Binary::Mul, trip, at_once);
            let member = kernel.binary_by(Binary::Add, member, step);
            let (slot, exists) = find(kernel, member);
            let mut renamed = BTreeMap::new();
            for ((merged, &own), &so_far) in merger.variables.iter().zip(own).zip(&next) {
                let theirs = kernel.add(
                    Op::Placed(Placed::Partial(own, slot)),
                    kernel[own].element,
                    members,
                );
                renamed.extend([(merged.earlier, so_far), (merged.later, theirs)]);
            }
            let mut copy = merger.body.clone();
            kernel.renew(&mut copy, &mut renamed);
            body.extend(copy);
            for (merged, so_far) in merger.variables.iter().zip(&mut next) {
                let both = renamed.get(&merged.result).copied().unwrap_or(merged.result);
                let doubt = exists.filter(|_| !self.ignores_zeros && step > 0);
                *so_far = doubt.map_or(both, |exists| kernel.select(exists, both, *so_far));
            }
        }
        let variable = |index: usize| Carried {
            initial: self.identities[index],
            current: current[index],
            next: next[index],
            result: kernel.joined_like(current[index]),
        };
        let carried = (0..own.len()).map(variable).collect();
        let rounded = kernel.binary_by(Binary::Add, members, at_once - 1);
        let (from, until) = (
            Some(kernel.number(0.0, members)),
            Some(kernel.binary_by(Binary::Div, rounded, at_once)),
        );
        Loop {
            over: Over::Range(trip),
            from,
            until,
            carried,
            body,
            merge: None,
            form: LoopForm::Splits(meeting),
            line: self.line,
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{gemm_function, placed};

    fn split(options: &str) -> String {
        placed(
            "split",
            &format!("tile(M = 64, N = 64), {options}"),
            &gemm_function("acc += dot::<K>(a, b);"),
        )
    }

    #[test]
    fn few_splits_meet_once_and_many_twice() {
        assert_eq!(
            [1, 4, 64].map(|n| split(&format!("split_k = {n}")).matches("splits meet").count()),
            [0, 1, 2]
        );
    }

    #[test]
    fn waves_meet_before_workgroups() {
        let text = split("split_waves = 4, split_k = 2");
        assert!(text.find("waves meet").unwrap() < text.find("splits meet").unwrap(), "{text}");
        assert!(!split("split_waves = 4").contains("splits meet"));
    }

    #[test]
    fn a_path_without_the_loop_is_left_to_the_first_split() {
        let function = gemm_function("if i > 0 { acc += dot::<K>(a, b); }");
        assert_eq!(placed("split", "split_k = 2", &function).matches("exit").count(), 1);
    }
}
