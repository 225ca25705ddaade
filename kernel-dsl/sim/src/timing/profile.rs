//! Turns the books of a CU's run into figures.

use super::Cause;
use super::core::SIMDS;
use super::flow::Flow;
use super::ledger::{Gap, Ledger};
use super::record::{Stage, Trace};
use super::summary::{Idle, IdleCause, IdleLine, SteadyLoop, Workgroup};
use super::totals::Totals;
use crate::Program;
use std::collections::BTreeMap;

/// One CU's run of copies of one workgroup.
pub(super) struct Profile<'a> {
    pub program: &'a Program,
    pub flow: &'a Flow,
    pub trace: &'a Trace,
    pub ledger: &'a Ledger,
    /// The workgroups on the CU at once.
    pub resident: u32,
}

impl Profile<'_> {
    /// The loop with the most matrix work or, failing that, the most work.
    fn hottest_loop(&self) -> Option<usize> {
        let heat = |&index: &usize| {
            let totals = self.trace.waves[0].loops[index];
            let each = &self.flow.loops[index];
            (
                totals.trips * self.flow.flops(each),
                totals.trips * each.blocks.len() as u64 + totals.skipped,
            )
        };
        let entered = |&index: &usize| self.ledger.passages[0].loops[index].is_some();
        (0..self.flow.loops.len()).filter(entered).max_by_key(heat)
    }

    /// The gaps, each counted `weight` times, as shares of `cycles`.
    fn idle(&self, cycles: f64, weight: impl Fn(&Gap) -> f64) -> Idle {
        let (mut causes, mut lines) = (BTreeMap::new(), BTreeMap::new());
        for gap in self.ledger.gaps.iter().flatten() {
            let share = gap.cycles as f64 * weight(gap) / (cycles * SIMDS as f64);
            if share > 0.0 {
                *causes.entry(gap.cause).or_default() += share;
                *lines.entry((gap.pc, gap.cause)).or_default() += share;
            }
        }
        let line = |((pc, cause), share): ((u32, Cause), f64)| {
            let instruction = &self.program.instructions[pc as usize];
            IdleLine { line: instruction.line, text: instruction.text.clone(), cause, share }
        };
        let mut idle = Idle {
            causes: causes.into_iter().map(|(cause, share)| IdleCause { cause, share }).collect(),
            lines: lines
                .into_iter()
                .filter(|((_, cause), _)| *cause != Cause::NoWave)
                .map(line)
                .collect(),
        };
        idle.causes.sort_by(|a, b| b.share.total_cmp(&a.share));
        idle.lines.sort_by(|a, b| b.share.total_cmp(&a.share));
        idle
    }

    pub fn steady_loop(&self) -> Option<SteadyLoop> {
        let index = self.hottest_loop()?;
        let (window, totals) = (self.ledger.windows[index], self.trace.waves[0].loops[index]);
        if window.work == 0 {
            return None;
        }
        let blocks =
            self.flow.loops[index].blocks.iter().map(|&block| &self.flow.blocks[block].code);
        let ends =
            [blocks.clone().map(|code| code.start).min()?, blocks.map(|code| code.end - 1).max()?];
        let (mut work, mut conflicts) = (0.0, 0.0);
        for (wave, each) in self.trace.loops_with(index) {
            let trips = wave.loops[each].steady_trips.max(1) as f64;
            let steady = wave.steps.iter().filter(|step| {
                step.stage == Stage::Steady && self.flow.loop_at(step.pc) == Some(each)
            });
            conflicts += steady.map(|step| f64::from(step.conflicts)).sum::<f64>() / trips;
            work += wave.loops[each].steady as f64 / trips;
        }
        Some(SteadyLoop {
            lines: ends.map(|pc| self.program.instructions[pc].line),
            trips: totals.trips,
            cycles_per_trip: window.cycles as f64 * work / window.work as f64,
            matrix_use: window.busy as f64 / (window.cycles * SIMDS as u64) as f64,
            bank_conflict_cycles: conflicts,
            idle: self.idle(window.cycles as f64, |gap| (gap.window == Some(index)).into()),
            doubts: Vec::new(),
        })
    }

    pub fn workgroup(&self, totals: &Totals) -> Workgroup {
        let (ledger, hottest) = (self.ledger, self.hottest_loop());
        let copies = ledger.passages.len() as f64;
        let mut phases = [0.0; 3];
        for passage in &ledger.passages {
            let (start, end) = (passage.span.start, passage.span.end);
            let inside = hottest.and_then(|index| passage.loops[index].clone()).unwrap_or(end..end);
            let cycles = [inside.start - start, inside.end - inside.start, end - inside.end];
            phases
                .iter_mut()
                .zip(cycles)
                .for_each(|(phase, cycles)| *phase += cycles as f64 / copies);
        }
        let start_of =
            |index: usize| ledger.passages[0].loops[index].as_ref().map(|span| span.start);
        for (index, cycles) in ledger.skipped_cycles(self.trace).into_iter().enumerate() {
            let order = start_of(index).cmp(&hottest.and_then(start_of));
            phases[(order as isize + 1) as usize] += cycles * f64::from(self.resident) / copies;
        }
        let (cycles, repeats) = (ledger.total(self.trace), ledger.repeats(self.trace));
        Workgroup {
            prologue: phases[0],
            main_loop: phases[1],
            epilogue: phases[2],
            matrix_use: totals.matrix_cycles * copies / (cycles * SIMDS as f64),
            bank_conflict_cycles: totals.conflicts,
            idle: self.idle(cycles, |gap| 1.0 + gap.window.map_or(0.0, |index| repeats[index])),
        }
    }
}
