//! gfx12's expert scheduling mode, in which memory instructions and the VALU no longer wait for each
//! other's use of VGPRs (LLVM's `SIInsertWaitcnts`).

use super::{is_lds, is_matrix, is_valu, is_vector_memory};
use crate::FindingKind;
use crate::check::Report;
use crate::check::waits::{Scoreboard, Ticket};
use crate::isa::{Control, Op};
use crate::program::{Instruction, Registers};
use std::collections::VecDeque;

/// The most that `va_vdst` and `vm_vsrc` count to. Anything older has finished.
const MOST_RESULTS: usize = 15;
const MOST_SOURCES: usize = 7;

#[derive(Clone, Default)]
pub(in crate::check) struct ExpertScheduling {
    is_on: bool,
    /// The vector instructions that may not have written their results, oldest first.
    results: VecDeque<u32>,
    /// The memory instructions that may not have read their sources.
    sources: VecDeque<(u32, Ticket)>,
}

fn keep_last<T>(queue: &mut VecDeque<T>, count: usize) {
    queue.drain(..queue.len().saturating_sub(count));
}

fn shared(these: &[Registers], those: &[Registers]) -> Option<Registers> {
    these.iter().copied().find(|each| !each.is_scalar() && those.iter().any(|o| o.overlaps(*each)))
}

impl ExpertScheduling {
    /// `scoreboard` has already seen the instruction.
    pub fn issue(
        &mut self,
        pc: u32,
        code: &[Instruction],
        scoreboard: &Scoreboard,
        report: &mut Report,
    ) {
        let instruction = &code[pc as usize];
        match instruction.op {
            Op::Control(Control::ExpertScheduling(is_on)) => {
                *self = Self { is_on, ..Self::default() }
            }
            _ if !self.is_on => {}
            Op::Control(Control::WaitAlu(wait)) => {
                keep_last(&mut self.results, wait.vector_results.into());
                keep_last(&mut self.sources, wait.memory_sources.into());
            }
            _ if is_valu(instruction) || is_matrix(instruction) => {
                self.sources.retain(|(_, ticket)| !ticket.is_within(scoreboard.completed()));
                for &(reader, _) in &self.sources {
                    if let Some(register) =
                        shared(&instruction.writes, &code[reader as usize].reads)
                    {
                        report.add(FindingKind::Hazard, Some(reader), pc, || {
                            format!("{register} is overwritten in expert mode with no `s_wait_alu depctr_vm_vsrc` since a memory instruction took it")
                        });
                    }
                }
                self.results.push_back(pc);
                keep_last(&mut self.results, MOST_RESULTS);
            }
            _ if is_vector_memory(instruction) || is_lds(instruction) => {
                for &writer in &self.results {
                    if let Some(register) =
                        shared(&instruction.reads, &code[writer as usize].writes)
                    {
                        report.add(FindingKind::Hazard, Some(writer), pc, || {
                            format!("{register} is read in expert mode with no `s_wait_alu depctr_va_vdst` since it was computed")
                        });
                    }
                }
                self.sources
                    .extend(instruction.counter.map(|counter| (pc, scoreboard.latest(counter))));
                keep_last(&mut self.sources, MOST_SOURCES);
            }
            _ => {}
        }
    }
}
