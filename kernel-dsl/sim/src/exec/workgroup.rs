//! Gives the waves of a workgroup their turns, with every check watching.

use super::late::InFlight;
use super::wave::Wave;
use super::{Executor, Setup};
use crate::check::Checks;
use crate::program::{Class, Instruction};
use crate::{FindingKind, Options, Result, WaveOrder};

/// The work, in scalar instructions, after which a wave lets the others run.
const TURN: u64 = 1 << 16;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Running,
    AtBarrier,
    Ended,
}

/// Why a workgroup stopped running.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pause {
    Finished,
    /// A wave has used up its turn.
    Busy,
    /// It can never finish, and has said why.
    Stuck,
}

pub(crate) struct Workgroup<'a> {
    executor: Executor<'a>,
    /// In the order in which they run.
    waves: Vec<Turn>,
    /// Instructions executed so far, by all the workgroups that have used this one's place.
    pub instructions: u64,
}

struct Turn {
    wave: Wave,
    state: State,
    /// Whether it has signalled the barrier that is next to complete.
    has_signalled: bool,
    /// Its operations in flight, if they complete late.
    in_flight: Option<InFlight>,
}

/// Roughly the host's time for an instruction, so that the runaway limit takes a steady time to reach.
#[inline(always)]
fn work(class: &Class) -> u64 {
    match class {
        Class::Salu | Class::Nop(_) | Class::Wait(_) | Class::Hint => 1,
        Class::Valu | Class::Branch { .. } => 4,
        _ => 16,
    }
}

impl<'a> Workgroup<'a> {
    pub fn new(setup: &'a Setup<'a>, options: &Options) -> Self {
        let mut waves: Vec<_> = (0..setup.waves)
            .map(|id| Turn {
                wave: Wave::new(setup, id),
                state: State::Ended,
                has_signalled: false,
                in_flight: options.completes_late.then(InFlight::default),
            })
            .collect();
        if options.wave_order == WaveOrder::Reverse {
            waves.reverse();
        }
        Self { executor: Executor::new(setup, Some(Checks::new(setup))), waves, instructions: 0 }
    }

    pub fn checks(&mut self) -> &mut Checks<'a> {
        self.executor.checks()
    }

    pub fn start(&mut self, id: [u32; 3]) {
        let setup = self.executor.setup;
        self.executor.lds.poison();
        self.checks().start(id);
        for turn in &mut self.waves {
            turn.wave.poison(setup);
            turn.wave.start(setup, id);
            turn.in_flight.iter_mut().flatten().for_each(|queue| queue.clear());
            (turn.state, turn.has_signalled) = (State::Running, false);
        }
    }

    /// Runs each wave up to a barrier, its end or the end of its turn, and opens the barrier if it is complete.
    pub fn advance(&mut self) -> Result<Pause> {
        for turn in self.waves.iter_mut().filter(|turn| turn.state == State::Running) {
            self.instructions += turn.run(&mut self.executor)?;
        }
        if self.waves.iter().any(|turn| turn.state == State::Running) {
            return Ok(Pause::Busy);
        }
        if self.waves.iter().all(|turn| turn.state == State::Ended) {
            return Ok(Pause::Finished);
        }
        if let Some(turn) =
            self.waves.iter().find(|turn| turn.state == State::AtBarrier && !turn.has_signalled)
        {
            let report = &mut self.executor.checks().report;
            report.wave = turn.wave.id;
            report.add(FindingKind::Deadlock, None, turn.wave.pc - 1, || {
                "the wave waits at a barrier that it has not signalled".into()
            });
            return Ok(Pause::Stuck);
        }
        self.checks().open_barrier();
        for turn in self.waves.iter_mut().filter(|turn| turn.state == State::AtBarrier) {
            (turn.state, turn.has_signalled) = (State::Running, false);
        }
        Ok(Pause::Busy)
    }

    /// Reports the loop that does not end, and a barrier that waits for it.
    pub fn report_runaway(&mut self) {
        let Some(looping) = self.waves.iter().find(|turn| turn.state == State::Running) else {
            return;
        };
        let checks = self.executor.checks();
        let (head, branch) =
            checks.last_loop(looping.wave.id).unwrap_or((looping.wave.pc, looping.wave.pc));
        checks.report.wave = looping.wave.id;
        checks.report.add(FindingKind::Runaway, Some(head), branch, || {
            "this loop has run past the limit, and touches little or no new memory".into()
        });
        if let Some(waiting) = self.waves.iter().find(|turn| turn.state == State::AtBarrier) {
            checks.report.wave = waiting.wave.id;
            checks.report.add(FindingKind::Deadlock, Some(branch), waiting.wave.pc - 1, || {
                format!("wave {} never reaches this barrier", looping.wave.id)
            });
        }
    }
}

impl<'a> Executor<'a> {
    #[inline(always)]
    fn checks(&mut self) -> &mut Checks<'a> {
        self.checks.as_mut().expect("a workgroup's executor has checks")
    }
}

impl Turn {
    /// Returns how many instructions it executed.
    fn run(&mut self, executor: &mut Executor) -> Result<u64> {
        let (instructions, wave): (&[Instruction], _) =
            (&executor.setup.program.instructions, &mut self.wave);
        executor.checks().report.wave = wave.id;
        let (mut executed, mut done) = (0, 0);
        while matches!(self.state, State::Running) && done < TURN {
            let pc = wave.pc;
            if pc as usize >= instructions.len() {
                let last = instructions.len() as u32 - 1;
                executor.checks().report.add(FindingKind::Runaway, None, last, || {
                    "the wave runs past the last instruction without an `s_endpgm`".into()
                });
                executor.checks().end(wave.id, last);
                self.state = State::Ended;
                break;
            }
            let (mut instruction, indexed) = (&instructions[pc as usize], &mut None);
            if wave.indexed_operands(instruction) != 0 {
                instruction = indexed.insert(executor.with_index_applied(wave, instruction));
            }
            executor.checks().issue(
                wave.id,
                pc,
                instruction,
                if wave.skips_vectors { 0 } else { wave.exec() },
            );
            match &mut self.in_flight {
                None => executor.step(wave, instruction)?,
                Some(in_flight) => executor.step_late(wave, instruction, in_flight)?,
            }
            match instruction.class {
                Class::Branch { .. } if wave.pc != pc + 1 => {
                    executor.checks().jump(wave.id, pc, wave.pc)
                }
                Class::Barrier | Class::BarrierSignal => {
                    if std::mem::replace(&mut self.has_signalled, true) {
                        executor.checks().report.add(FindingKind::Deadlock, None, pc, || {
                            "the wave signals the barrier twice without waiting for it".into()
                        });
                    }
                    executor.checks().arrive(wave.id);
                    if instruction.class == Class::Barrier {
                        self.state = State::AtBarrier;
                    }
                }
                Class::BarrierWait => self.state = State::AtBarrier,
                Class::End => {
                    executor.checks().end(wave.id, pc);
                    self.state = State::Ended;
                }
                _ => {}
            }
            (executed, done) = (executed + 1, done + work(&instruction.class));
        }
        executor.checks().progress.add_work(done);
        Ok(executed)
    }
}
