//! Each operand, as hardware will decode it, is the register that was assigned.

use super::{Checked, fault};
use crate::allocate::Usage;
use crate::machine::opcode::ADDRESS_FIRST;
use crate::machine::{AGPR0, Detail, Function, Inst, Reg, SGPR0, Unit, VCC};
use crate::target::Chip;

/// The fields of `s_set_vgpr_msb`, which have two bits each.
const SRC0: u32 = 0;
const SRC1: u32 = 1;
const SRC2: u32 = 2;
const DST: u32 = 3;

/// The field that extends each operand, in the order of the text, as in LLVM's
/// `getVGPRLoweringOperandTables`. An operand that has none is one of the first 256 VGPRs.
fn fields(inst: &Inst) -> &'static [u32] {
    match inst.unit() {
        Unit::LdsWrite | Unit::AsyncStore => &[SRC0, SRC1],
        _ if inst.op.has(ADDRESS_FIRST) => &[SRC0, SRC1],
        _ if inst.op.results == 2 => &[DST, DST, SRC0, SRC1, SRC2],
        _ => &[DST, SRC0, SRC1, SRC2],
    }
}

fn is_declared(reg: Reg, usage: Usage) -> bool {
    let end = reg.first + reg.width();
    match reg.first {
        VCC.. => !reg.is_virtual(),
        SGPR0.. => end <= SGPR0 + usage.sgprs,
        AGPR0.. => end <= AGPR0 + usage.agprs,
        _ => end <= usage.vgprs,
    }
}

pub(super) fn check<'f>(chip: &Chip, function: &'f Function, usage: Usage) -> Checked<'f> {
    for block in &function.blocks {
        let mut mode = 0;
        for inst in &block.insts {
            for &reg in inst.regs() {
                if !is_declared(reg, usage) {
                    return fault(inst, "uses a register that the kernel does not declare");
                }
            }
            if inst.unit() == Unit::Matrix
                && inst.reads()[..2].iter().any(|factor| factor.overlaps(inst.writes()[0]))
            {
                return fault(inst, "overwrites its own factor");
            }
            if inst.unit() == Unit::Salu && has_two_literals(inst) {
                return fault(inst, "has two literals");
            }
            if chip.vgprs > 256 {
                mode = mode_set_by(inst).unwrap_or(mode);
                check_high_bits(inst, mode)?;
            }
        }
        if let Some(last) = block.insts.last().filter(|_| mode != 0) {
            return fault(last, "ends a block with `s_set_vgpr_msb` still in force");
        }
    }
    Ok(())
}

fn has_two_literals(inst: &Inst) -> bool {
    let operands = (0..inst.operand_count()).map(|index| inst.operand(index));
    let mut literals = operands.filter(|operand| operand.is_literal());
    literals.next().is_some_and(|first| literals.any(|other| other != first))
}

fn mode_set_by(inst: &Inst) -> Option<u32> {
    let Detail::Text(text) = &inst.detail else { return None };
    let bits = u32::from_str_radix(text.strip_prefix("s_set_vgpr_msb 0x")?, 16).ok()?;
    Some(bits & 0xff)
}

fn check_high_bits(inst: &Inst, mode: u32) -> Checked<'_> {
    for index in 0..inst.operand_count() {
        let Some(reg) = inst.operand(index).reg().filter(|reg| !reg.scalar) else { continue };
        let bank = fields(inst).get(index).map_or(0, |field| mode >> (2 * field) & 3);
        if reg.first / 256 != bank || (reg.first + reg.width() - 1) / 256 != bank {
            let (meant, found) = (reg.first, bank * 256 + reg.first % 256);
            return fault(inst, format!("names v{found} where v{meant} is meant"));
        }
    }
    Ok(())
}
