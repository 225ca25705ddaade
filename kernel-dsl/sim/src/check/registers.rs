//! Registers that the descriptor does not declare, and that may so belong to another wave.

use super::Report;
use crate::program::{File, Registers};
use crate::{FindingKind, Program};

/// Reports the first use of an undeclared register of each file, whether or not a launch reaches it.
pub(crate) fn undeclared_registers(program: &Program, report: &mut Report) {
    let descriptor = &program.descriptor;
    let mut used =
        program.instructions.iter().flat_map(|each| each.reads.iter().chain(&each.writes));
    // With no AGPR in use, the registers past `accum_offset` are the wave's own and free.
    let uses_agprs = used.any(|registers| registers.file == File::Accumulator);
    let vgprs = if uses_agprs { descriptor.vgprs() } else { descriptor.next_free_vgpr };
    // After gfx9, every wave has all the SGPRs.
    let sgprs = if program.arch.is_cdna() { descriptor.next_free_sgpr } else { u32::MAX };
    let mut check = |what: &str, is_undeclared: &dyn Fn(&Registers) -> bool| {
        let first = (0..).zip(&program.instructions).find_map(|(pc, instruction)| {
            Some((
                pc,
                instruction
                    .reads
                    .iter()
                    .chain(&instruction.writes)
                    .find(|registers| is_undeclared(registers))?,
            ))
        });
        if let Some((pc, registers)) = first {
            report.add(FindingKind::UndeclaredRegister, None, pc, || {
                format!("{registers} is used, but the descriptor declares {what}")
            });
        }
    };
    let files = [
        (File::Vector, vgprs, "VGPRs"),
        (File::Accumulator, descriptor.next_free_vgpr - vgprs, "AGPRs"),
        (File::Scalar, sgprs, "SGPRs"),
    ];
    for (file, declared, name) in files {
        let is_ordinary = |registers: &Registers| {
            !registers.is_scalar() || registers.first < Registers::VCC.first
        };
        check(&format!("{declared} {name}"), &|registers| {
            registers.file == file
                && is_ordinary(registers)
                && u32::from(registers.end()) > declared
        });
    }
    if program.arch.is_cdna() && !descriptor.reserves_vcc {
        check("`.amdhsa_reserve_vcc 0`", &|registers| registers.overlaps(Registers::VCC));
    }
}
