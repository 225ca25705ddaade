//! gfx1201: once a vector instruction has read an SGPR, a write to it must be waited for before a
//! vector instruction reads it again. A memory instruction in between does as well as the wait.

use super::{is_valu, is_vector_memory, scalar_bits};
use crate::FindingKind;
use crate::check::Report;
use crate::isa::{Control, Op};
use crate::program::{Class, Instruction, Registers};

/// The field of `s_wait_alu` that covers a write.
#[derive(Clone, Copy, PartialEq)]
enum Wait {
    ScalarResult,
    VectorToSgpr,
    VectorToVcc,
}

#[derive(Clone, Default)]
pub(in crate::check) struct SgprForwarding {
    read_by_valu: u128,
    /// The rewritten registers, each with the instruction that wrote it.
    rewritten: Vec<(Registers, u32, Wait)>,
}

fn sgprs(all: &[Registers]) -> impl Iterator<Item = Registers> {
    all.iter().copied().filter(|each| each.is_scalar() && each.first < Registers::VCC.end())
}

impl SgprForwarding {
    pub fn issue(&mut self, pc: u32, instruction: &Instruction, report: &mut Report) {
        let by_valu = |registers: Registers| {
            if registers.overlaps(Registers::VCC) { Wait::VectorToVcc } else { Wait::VectorToSgpr }
        };
        if let Op::Control(Control::WaitAlu(wait)) = instruction.op {
            let left = [wait.scalar_results, wait.vector_to_sgprs, wait.vector_to_vcc];
            return self.rewritten.retain(|&(.., needed)| left[needed as usize] > 0);
        }
        if is_vector_memory(instruction) || instruction.class == Class::ScalarLoad {
            return self.rewritten.clear();
        }
        for read in sgprs(&instruction.reads) {
            if !is_valu(instruction) {
                // The scalar unit waits for vector results by itself.
                self.rewritten.retain(|&(.., needed)| needed != by_valu(read));
                continue;
            }
            self.read_by_valu |= scalar_bits(&[read]);
            if let Some(&(_, writer, needed)) =
                self.rewritten.iter().find(|each| each.0.overlaps(read))
            {
                let field = ["sa_sdst", "va_sdst", "va_vcc"][needed as usize];
                report.add(FindingKind::Hazard, Some(writer), pc, || {
                    format!("{read} is read again with no `s_wait_alu depctr_{field}(0)` since it was rewritten")
                });
            }
        }
        for written in sgprs(&instruction.writes) {
            if self.read_by_valu & scalar_bits(&[written]) != 0 {
                let needed =
                    if is_valu(instruction) { by_valu(written) } else { Wait::ScalarResult };
                self.rewritten.retain(|&(earlier, ..)| earlier != written);
                self.rewritten.push((written, pc, needed));
            }
        }
    }
}
