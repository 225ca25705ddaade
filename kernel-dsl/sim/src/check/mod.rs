//! The checks that watch a workgroup run.
//!
//! They are written from the hardware's rules alone, and share nothing with any compiler's passes.
//! Bounds and undefined values are checked where the data moves, in `exec`.

mod handover;
mod hazards;
mod paths;
mod progress;
mod races;
mod registers;
mod report;
mod waits;

pub(crate) use handover::Suspects;
pub(crate) use progress::Watchdog;
pub(crate) use races::Touch;
pub(crate) use registers::undeclared_registers;
pub(crate) use report::Report;

use crate::exec::{Footprint, Lanes, Setup};
use crate::program::{Class, Instruction};
use crate::{Arch, Program};

pub(crate) struct Checks<'a> {
    program: &'a Program,
    pub report: Report<'a>,
    pub progress: progress::Progress,
    scoreboards: Vec<waits::Scoreboard>,
    sgpr_forwarding: Vec<hazards::SgprForwarding>,
    expert_scheduling: Vec<hazards::ExpertScheduling>,
    paths: paths::Paths,
    races: races::Races,
    handover: Option<handover::Handover<'a>>,
}

impl<'a> Checks<'a> {
    pub fn new(setup: &'a Setup<'a>) -> Self {
        let program = setup.program;
        Self {
            program,
            report: Report::new(program),
            progress: progress::Progress::default(),
            scoreboards: (0..setup.waves).map(|_| waits::Scoreboard::new(program.arch)).collect(),
            sgpr_forwarding: vec![hazards::SgprForwarding::default(); setup.waves],
            expert_scheduling: vec![hazards::ExpertScheduling::default(); setup.waves],
            handover: handover::Handover::new(program, &setup.suspects),
            paths: paths::Paths::new(setup.waves),
            races: races::Races::new(setup.waves, setup.lds_bytes as usize),
        }
    }

    /// Forgets the last workgroup, but not its findings.
    pub fn start(&mut self, workgroup: [u32; 3]) {
        self.report.workgroup = workgroup;
        self.progress.start();
        self.scoreboards.iter_mut().for_each(waits::Scoreboard::drain);
        self.sgpr_forwarding.fill(hazards::SgprForwarding::default());
        self.expert_scheduling.fill(hazards::ExpertScheduling::default());
        self.paths.start(self.program.entry);
        self.races.start();
        self.handover.iter_mut().for_each(handover::Handover::start);
    }

    /// A wave is about to execute an instruction, with these lanes on.
    #[inline]
    pub fn issue(&mut self, wave: usize, pc: u32, instruction: &Instruction, exec: u64) {
        self.scoreboards[wave].issue(pc, instruction, exec, &mut self.report);
        if matches!(instruction.class, Class::Atomic | Class::Cache) {
            self.signal_or_write_back(wave, pc, instruction, exec);
        }
        if matches!(self.program.arch, Arch::Gfx1201) {
            self.sgpr_forwarding[wave].issue(pc, instruction, &mut self.report);
        }
        if self.program.arch.is_gfx12() {
            let (code, scoreboard) = (&self.program.instructions, &self.scoreboards[wave]);
            self.expert_scheduling[wave].issue(pc, code, scoreboard, &mut self.report);
        }
    }

    /// The instruction just issued touches device memory.
    pub fn global_access(&mut self, wave: usize, pc: u32, lanes: &Lanes, touch: Touch) {
        match (touch, self.issued(wave, pc), &mut self.handover) {
            (Touch::Read, _, Some(handover)) => handover.load(pc, lanes, &mut self.report),
            (Touch::Write, Some(issued), Some(handover)) => handover.store(issued, lanes),
            _ => {}
        }
    }

    fn issued(&self, wave: usize, pc: u32) -> Option<handover::Issued> {
        let stores = self.handover.as_ref()?.store_count;
        let ticket = self.scoreboards[wave].latest(self.program.instructions[pc as usize].counter?);
        Some(handover::Issued { wave, pc, ticket, phase: self.races.phase(), stores })
    }

    fn signal_or_write_back(&mut self, wave: usize, pc: u32, instruction: &Instruction, exec: u64) {
        let (Some(issued), Some(handover)) = (self.issued(wave, pc), &mut self.handover) else {
            return;
        };
        if handover::is_write_back(instruction) {
            handover.write_back(issued);
        } else if exec != 0 && handover::is_signal(instruction) {
            let known = |other: usize| {
                if other == wave {
                    self.scoreboards[wave].completed()
                } else {
                    self.races.ordered(other)
                }
            };
            handover.signal(self.report.workgroup, pc, issued.phase, known);
        }
    }

    /// A wave has taken a branch.
    pub fn jump(&mut self, wave: usize, from: u32, to: u32) {
        self.paths.close(wave, from, self.program, &mut self.report);
        self.paths.open(wave, to);
    }

    /// The head and the branch of the loop that a wave last went round.
    pub fn last_loop(&self, wave: usize) -> Option<(u32, u32)> {
        self.paths.last_loop(wave)
    }

    /// A wave has signalled the barrier.
    pub fn arrive(&mut self, wave: usize) {
        self.races.publish(wave, self.scoreboards[wave].completed());
    }

    /// Every wave that is still running has waited for the barrier.
    pub fn open_barrier(&mut self) {
        self.races.open_barrier(|wave| self.scoreboards[wave].instructions);
    }

    /// A wave has ended. The hardware first lets its memory operations complete.
    pub fn end(&mut self, wave: usize, pc: u32) {
        self.paths.close(wave, pc, self.program, &mut self.report);
        self.scoreboards[wave].drain();
        self.races.publish_at_end(wave, self.scoreboards[wave].completed());
    }

    /// The instruction just issued touches LDS. `is_unchanged(lane, address)` says whether a write
    /// leaves that byte as it was.
    pub fn lds_access(
        &mut self,
        wave: usize,
        pc: u32,
        footprint: &Footprint,
        touch: Touch,
        is_unchanged: &dyn Fn(usize, usize) -> bool,
    ) {
        if let Some(counter) = self.program.instructions[pc as usize].counter {
            let scoreboard = &self.scoreboards[wave];
            let (ticket, position) = (scoreboard.latest(counter), scoreboard.instructions);
            let access = races::Event { wave, pc, touch, ticket, position };
            self.races.access(
                access,
                footprint,
                scoreboard.completed(),
                is_unchanged,
                &mut self.report,
            );
        }
    }
}
