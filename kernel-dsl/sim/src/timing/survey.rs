//! Cheap looks at the whole grid: how long each workgroup is, and which lines neighbours share.

use super::cache::{self, Buffers};
use super::chip::Chip;
use super::flow::Flow;
use super::slice::Slice;
use super::walk::{Observer, Undo, Visit, Walker};
use crate::Result;
use crate::exec::{Access, Space};
use std::collections::BTreeMap;

/// The effort to spend on measuring workgroups. Past it, only a sample is measured.
const LENGTH_BUDGET: u64 = 1_000_000;
/// Workgroups that are measured however long they are.
const LEAST_SAMPLES: u64 = 16;
/// What starting a workgroup costs, in the same unit.
const START_COST: u64 = 300;
/// Workgroups that talk through atomics depend on those before them, so this many are all run.
const COMMUNICATING_GROUPS: u64 = 1 << 13;
/// Loads to spend on finding shared lines.
const SHARING_BUDGET: usize = 6000;

/// The workgroups that do the same amount of work.
pub(super) struct Kind {
    pub work: u64,
    /// How many were measured.
    pub count: u64,
    /// One of them, and how to put memory back as it found it.
    pub example: (u64, Undo),
}

/// The lengths of a launch's workgroups.
pub(super) struct Lengths {
    /// The work of every `stride`th workgroup.
    samples: Vec<u64>,
    stride: u64,
    monotonic: bool,
    /// In order of work.
    pub kinds: Vec<Kind>,
}

struct Measure<'a>(&'a Flow, Vec<u64>);

impl Observer for Measure<'_> {
    fn enter(&mut self, wave: usize, block: usize) -> Visit {
        self.1[wave] += self.0.blocks[block].work;
        Visit::Pass
    }
}

impl Lengths {
    /// Runs the branches of each workgroup in dispatch order.
    pub fn measure(walker: &mut Walker, branches: &Slice, groups: u64) -> Result<Self> {
        let waves = if branches.communicates { walker.waves() } else { 1 };
        let memory = walker.memory;
        let mut run = |group| {
            let mut measure = Measure(walker.flow, vec![0; waves]);
            let (steps, undo) = walker.walk(group, waves, branches, &mut measure)?;
            Result::<_>::Ok((measure.1.into_iter().max().unwrap_or(0), steps, undo))
        };
        let mut stride = 1;
        if !(branches.uses_atomics && groups <= COMMUNICATING_GROUPS) {
            // Lengths often grow or shrink along the grid, so its two ends give their mean cost.
            let mut cost = START_COST;
            for group in [0, groups - 1] {
                let (_, steps, undo) = run(group)?;
                undo.restore(memory)?;
                cost += steps / 2;
            }
            stride = coprime_stride(groups / (LENGTH_BUDGET / cost).max(LEAST_SAMPLES), groups);
        }
        let (mut samples, mut kinds) = (Vec::new(), BTreeMap::new());
        for group in (0..groups).step_by(stride as usize) {
            let (work, _, undo) = run(group)?;
            kinds.entry(work).or_insert(Kind { work, count: 0, example: (group, undo) }).count += 1;
            samples.push(work);
        }
        let monotonic = samples.is_sorted() || samples.iter().rev().is_sorted();
        Ok(Self { samples, stride, monotonic, kinds: kinds.into_values().collect() })
    }

    /// The work of a workgroup. Between samples it is interpolated if they only rise or only fall,
    /// and is otherwise the nearest one's.
    pub fn of(&self, group: u64) -> u64 {
        let sample = |index: u64| self.samples[(index as usize).min(self.samples.len() - 1)];
        let (index, past) = (group / self.stride, group % self.stride);
        if !self.monotonic {
            return sample(index + u64::from(2 * past > self.stride));
        }
        let (from, to) = (sample(index) as f64, sample(index + 1) as f64);
        (from + (to - from) * past as f64 / self.stride as f64) as u64
    }

    /// The kind that is in the middle when each is weighted by its share of the work.
    pub fn typical(&self) -> &Kind {
        let share = |kind: &Kind| kind.work as f64 * kind.count as f64;
        let mut left = self.kinds.iter().map(share).sum::<f64>() / 2.0;
        let middle = self.kinds.iter().find(|kind| {
            left -= share(kind);
            left <= 0.0
        });
        middle.unwrap_or(&self.kinds[0])
    }
}

/// The first stride from `least` on that shares no factor with the grid, and so meets every row
/// and column of it alike.
fn coprime_stride(least: u64, groups: u64) -> u64 {
    fn gcd(a: u64, b: u64) -> u64 {
        if b == 0 { a } else { gcd(b, a % b) }
    }
    (least.max(1)..).find(|&stride| gcd(stride, groups) == 1).unwrap_or(1)
}

struct FirstLines<'a> {
    buffers: &'a Buffers,
    line: u32,
    loads_left: usize,
    lines: Vec<Vec<u64>>,
}

impl Observer for FirstLines<'_> {
    fn enter(&mut self, _: usize, _: usize) -> Visit {
        if self.loads_left == 0 { Visit::Stop } else { Visit::Inspect }
    }

    fn wants(&self, op: super::cost::Op) -> bool {
        self.loads_left > 0 && matches!(op, super::cost::Op::Vector { writes: false, .. })
    }

    fn access(&mut self, _: usize, _: usize, accesses: &[Access]) {
        for access in accesses.iter().filter(|access| access.space == Space::Global) {
            cache::lines(access, self.line, &mut self.lines[self.buffers.holding(access)]);
        }
        self.loads_left -= 1;
    }
}

/// For each buffer, the share of a workgroup's new lines that its die's L2 has to fetch for it.
///
/// The `together` workgroups that start at once run in step, so a line that several of one die
/// read in their first trips is fetched once. Each is represented by its first wave.
pub(super) fn l2_miss_shares(
    walker: &mut Walker,
    addresses: &Slice,
    chip: &Chip,
    buffers: &Buffers,
    together: u64,
) -> Result<Vec<f64>> {
    let neighbours = (0..together).step_by(chip.dies as usize);
    let loads = (SHARING_BUDGET / neighbours.clone().count()).clamp(24, 256);
    let mut read = vec![Vec::new(); buffers.0.len() + 1];
    let distinct = |lines: &mut Vec<u64>| {
        lines.sort_unstable();
        lines.dedup();
        lines.len() as f64
    };
    for group in neighbours {
        let lines = vec![Vec::new(); read.len()];
        let mut first = FirstLines { buffers, line: chip.line(), loads_left: loads, lines };
        walker.walk(group, 1, addresses, &mut first)?.1.restore(walker.memory)?;
        for (all, mut own) in read.iter_mut().zip(first.lines) {
            distinct(&mut own);
            all.append(&mut own);
        }
    }
    let share = |mut lines: Vec<u64>| match lines.len() {
        0 => 1.0,
        requests => distinct(&mut lines) / requests as f64,
    };
    Ok(read.into_iter().map(share).collect())
}
