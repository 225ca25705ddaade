//! An operand names one of 256 VGPRs. On a chip with more, `s_set_vgpr_msb` supplies two more bits
//! for each of three sources and the destination. Every block starts and ends with all of them 0.

use super::Insertions;
use crate::machine::opcode::ADDRESS_FIRST;
use crate::machine::{Block, Inst, Unit};

/// The mode in which an instruction's operands name its registers, changing as little as it can.
fn mode_for(inst: &Inst, mut mode: u32) -> u32 {
    for index in 0..inst.operand_count() - inst.scale_count() {
        let Some(reg) = inst.operand(index).reg().filter(|reg| !reg.scalar) else { continue };
        let field = match (inst.unit(), index) {
            _ if inst.op.has(ADDRESS_FIRST) => index,
            (Unit::Store | Unit::AsyncLoad, 0) => 3,
            (Unit::Store | Unit::AsyncLoad, _) => index - 1,
            _ => index.checked_sub(inst.op.results).unwrap_or(3),
        };
        mode = mode & !(3 << (2 * field)) | (reg.first / 256) << (2 * field);
    }
    mode
}

pub(super) fn insertions(block: &Block) -> Insertions {
    let (mut insertions, mut mode) = (Vec::new(), 0);
    for position in 0..=block.insts.len() {
        let inst = block.insts.get(position).filter(|inst| inst.unit() != Unit::Branch);
        let wanted = inst.map_or(0, |inst| mode_for(inst, mode));
        if wanted != mode {
            // The high byte repeats the mode that was in force.
            let text = format!("s_set_vgpr_msb {:#x}", mode << 8 | wanted);
            insertions.push((position, Inst::control(text)));
            mode = wanted;
        }
    }
    insertions
}
