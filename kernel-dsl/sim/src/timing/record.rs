//! Records what one workgroup issues, with long loops cut short.

use super::banks;
use super::cache::{self, Buffers, Caches, Level};
use super::chip::Chip;
use super::cost::Op;
use super::flow::Flow;
use super::walk::{Observer, Visit};
use crate::exec::{Access, Space};

/// Steps that one wave may record. Only loops around other loops get near it.
pub(super) const STEP_LIMIT: usize = 1 << 20;

/// Where in the program a step is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Stage {
    #[default]
    Outside,
    /// In a loop, while its queues fill or drain.
    Settling,
    /// In a trip that stands for those left out.
    Steady,
}

/// One issued instruction, with what it does to LDS or memory.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Step {
    pub pc: u32,
    pub stage: Stage,
    /// Dwords for each lane.
    pub dwords: u8,
    /// The buffer that it touches.
    pub buffer: u8,
    /// Cycles in LDS's banks or the CU's address unit, conflicts included.
    pub cycles: u16,
    /// The cycles that bank conflicts add.
    pub conflicts: u16,
    /// Bytes that its lanes ask for.
    pub bytes: u16,
    /// Bytes between L1 and L2.
    pub l2_bytes: u16,
    /// Bytes that are written, or read and new to the workgroup.
    pub far_bytes: u16,
    /// Those of `l2_bytes` whose lines queue on one of L1's tag banks.
    pub aliased_bytes: u16,
}

/// Totals of one wave for one of [`Flow::loops`].
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct LoopTotals {
    pub trips: u64,
    pub steady_trips: u64,
    /// The work in the steady trips.
    pub steady: u64,
    /// The work in all the trips that were recorded, and in those left out.
    pub recorded: u64,
    pub skipped: u64,
}

/// What one wave issues.
#[derive(Clone, Debug, Default)]
pub(super) struct WaveTrace {
    pub steps: Vec<Step>,
    pub loops: Vec<LoopTotals>,
}

impl WaveTrace {
    /// Each step, with how many of the real run's it stands for.
    pub fn weighted<'a>(&'a self, flow: &'a Flow) -> impl Iterator<Item = (&'a Step, f64)> {
        self.steps.iter().map(|step| match flow.loop_at(step.pc) {
            Some(index) if step.stage == Stage::Steady => {
                (step, 1.0 + self.loops[index].skipped as f64 / self.loops[index].steady as f64)
            }
            _ => (step, 1.0),
        })
    }
}

/// What one workgroup issues.
pub(super) struct Trace {
    pub waves: Vec<WaveTrace>,
    /// For each loop, the first wave's loop that it is timed with: itself, unless only other waves
    /// run it, as when two halves of a workgroup run two loops against each other.
    pub role: Vec<usize>,
}

impl Trace {
    /// Each wave with each of its loops that is timed with the first wave's loop `index`.
    pub fn loops_with(&self, index: usize) -> impl Iterator<Item = (&WaveTrace, usize)> {
        let loops = (0..self.role.len()).filter(move |&each| self.role[each] == index);
        loops.flat_map(|each| self.waves.iter().map(move |wave| (wave, each)))
    }
}

#[derive(Clone, Default)]
struct WaveState {
    trace: WaveTrace,
    in_loop: Option<usize>,
    /// The step at which each recorded trip of the current loop began.
    trip_starts: Vec<usize>,
    skipping: bool,
}

/// The [`Observer`] that records.
pub(super) struct Recorder<'a> {
    flow: &'a Flow,
    chip: &'a Chip,
    /// Without buffers, every access is taken as a coalesced L2 hit.
    memory: Option<(&'a Buffers, Caches)>,
    /// How many trips of each loop to record.
    kept_trips: Vec<usize>,
    waves: Vec<WaveState>,
    lines: Vec<u64>,
}

impl<'a> Recorder<'a> {
    pub fn new(
        flow: &'a Flow,
        chip: &'a Chip,
        waves: usize,
        memory: Option<(&'a Buffers, Caches)>,
    ) -> Self {
        // Short bodies need more trips before their queues reach a steady state.
        let kept = |each: &super::flow::Loop| {
            let length: usize =
                each.blocks.iter().map(|&block| flow.blocks[block].code.len()).sum();
            (3000 / length).clamp(6, 48).next_multiple_of(6) + 1
        };
        let trace =
            WaveTrace { steps: Vec::new(), loops: vec![LoopTotals::default(); flow.loops.len()] };
        let waves = vec![WaveState { trace, ..WaveState::default() }; waves];
        Self {
            flow,
            chip,
            memory,
            kept_trips: flow.loops.iter().map(kept).collect(),
            waves,
            lines: Vec::new(),
        }
    }

    /// Whether a wave has recorded all the trips that it will of its current loop.
    pub fn is_skipping(&self, wave: usize) -> bool {
        self.waves[wave].skipping
    }

    pub fn finish(mut self) -> Trace {
        self.waves.iter_mut().for_each(|wave| wave.leave_loop(self.flow));
        let waves: Vec<WaveTrace> = self.waves.into_iter().map(|wave| wave.trace).collect();
        let first = &waves[0].loops;
        let longest =
            (0..first.len()).max_by_key(|&index| first[index].steady + first[index].skipped);
        let role =
            |index: usize| if first[index].trips > 0 { index } else { longest.unwrap_or(index) };
        Trace { role: (0..first.len()).map(role).collect(), waves }
    }

    fn global(&mut self, access: &Access, step: &mut Step) {
        let line = self.chip.core().line;
        let bytes = access.bytes * access.lanes.count_ones();
        let base = self.chip.core().vector_cycles[usize::from(access.bytes > 4)];
        // Scratch memory is interleaved by lane, so spills coalesce.
        let (Some((buffers, caches)), Space::Global) = (&mut self.memory, access.space) else {
            let bytes = (access.bytes * access.addresses.len() as u32) as u16;
            *step = Step { cycles: base as u16, bytes, l2_bytes: bytes, ..*step };
            return;
        };
        self.lines.clear();
        cache::lines(access, line, &mut self.lines);
        step.cycles =
            base.max(self.lines.len() as u32 * line / self.chip.core().vector_bytes) as u16;
        step.bytes = bytes as u16;
        step.buffer = buffers.holding(access) as u8;
        if access.writes {
            // L1 writes through, in requests of 64 bytes (Prof).
            self.lines.clear();
            cache::lines(access, 64, &mut self.lines);
            step.l2_bytes = self.lines.len() as u16 * 64;
            step.far_bytes = step.bytes.min(step.l2_bytes);
            return;
        }
        for level in self.lines.iter().map(|&line| caches.read(line)) {
            step.l2_bytes += u16::from(level != Level::L1) * line as u16;
            step.far_bytes += u16::from(level == Level::Beyond) * line as u16;
        }
        step.aliased_bytes = (f64::from(step.l2_bytes) * cache::aliasing(&self.lines)) as u16;
    }

    /// A table's entry comes from as far away as a vector load's data. Kernel arguments are near.
    fn scalar(&mut self, access: &Access, step: &mut Step) {
        if let Some((buffers, caches)) = &mut self.memory
            && buffers.holding(access) < buffers.0.len()
            && caches.read(access.addresses[0] / u64::from(self.chip.core().line)) == Level::Beyond
        {
            step.far_bytes = self.chip.core().line as u16;
        }
    }
}

impl WaveState {
    /// Marks the recorded trips as steady, but for the first third and the last.
    fn leave_loop(&mut self, flow: &Flow) {
        let Some(index) = self.in_loop.take() else { return };
        self.skipping = false;
        let starts = std::mem::take(&mut self.trip_starts);
        if let [first, .., last] = starts[(starts.len() / 3).max(1).min(starts.len())..] {
            let totals = &mut self.trace.loops[index];
            totals.steady_trips += starts.iter().filter(|&&start| start > first).count() as u64;
            for step in &mut self.trace.steps[first..last] {
                step.stage = Stage::Steady;
                totals.steady += flow.work(step.pc);
            }
        }
    }
}

impl Observer for Recorder<'_> {
    fn enter(&mut self, wave: usize, index: usize) -> Visit {
        let (wave, block) = (&mut self.waves[wave], &self.flow.blocks[index]);
        if wave.in_loop != block.in_loop {
            wave.leave_loop(self.flow);
            wave.in_loop = block.in_loop;
        }
        if let Some(current) = block.in_loop {
            if self.flow.loops[current].header == index {
                wave.trace.loops[current].trips += 1;
                wave.skipping = wave.trip_starts.len() == self.kept_trips[current];
                if !wave.skipping {
                    wave.trip_starts.push(wave.trace.steps.len());
                }
            }
            if wave.skipping {
                wave.trace.loops[current].skipped += block.work;
                return Visit::Pass;
            }
            wave.trace.loops[current].recorded += block.work;
        }
        if wave.trace.steps.len() >= STEP_LIMIT {
            return Visit::Stop;
        }
        let stage = if block.in_loop.is_some() { Stage::Settling } else { Stage::Outside };
        let step = |pc| Step { pc: pc as u32, stage, dwords: 1, cycles: 2, ..Step::default() };
        wave.trace.steps.extend(block.code.clone().map(step));
        Visit::Inspect
    }

    fn wants(&self, op: Op) -> bool {
        matches!(op, Op::Lds { .. } | Op::Vector { .. } | Op::ScalarMemory)
    }

    fn access(&mut self, wave: usize, pc: usize, accesses: &[Access]) {
        let steps = &self.waves[wave].trace.steps;
        let at = steps.len() - (self.flow.blocks[self.flow.block_of[pc]].code.end - pc);
        let mut step = steps[at];
        if let Op::Vector { .. } = self.flow.ops[pc] {
            if let Some(access) = accesses.iter().find(|access| access.space != Space::Lds) {
                self.global(access, &mut step);
            }
        } else if self.flow.ops[pc] == Op::ScalarMemory {
            accesses.iter().for_each(|access| self.scalar(access, &mut step));
        } else if !accesses.is_empty() {
            (step.dwords, step.cycles) = (0, 0);
            for access in accesses {
                let (cycles, conflicts) = banks::cycles(access, self.chip);
                step.dwords += access.bytes.div_ceil(4) as u8;
                step.cycles += (cycles + conflicts) as u16;
                step.conflicts += conflicts as u16;
                step.bytes += (access.bytes * access.lanes.count_ones()) as u16;
            }
        }
        self.waves[wave].trace.steps[at] = step;
    }
}
