//! Register allocation: aligned tuples in VGPRs, AGPRs and SGPRs. There are no spills.
//!
//! It runs before scheduling, on an order that is already close to the final one. So it cannot be
//! defeated by an eager scheduler, and the scheduler sees every hazard. Short-lived values take
//! turns through the spare registers, which leaves the scheduler room to move them.

mod assign;
mod coalesce;
mod liveness;
#[cfg(test)]
mod tests;

use crate::error::Result;
use crate::machine::opcode::{S_MOV, V_ACC_MOV, V_ACC_READ, V_ACC_WRITE, V_MOV};
use crate::machine::{Function, Inst, Operand, Reg, Unit};
use crate::target::Workgroup;

/// How many registers of each file a kernel uses.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    pub vgprs: u32,
    pub agprs: u32,
    pub sgprs: u32,
}

pub(crate) fn allocate(
    workgroup: Workgroup,
    function: &mut Function,
    lds_bytes: u32,
) -> Result<Usage> {
    let ranges = liveness::live_ranges(function);
    let groups = coalesce::coalesce(workgroup.chip(), function, ranges);
    let (homes, usage) = assign::assign(workgroup, function, &groups, lds_bytes)?;
    let registers = &function.registers;
    for block in &mut function.blocks {
        let mut insts = Vec::with_capacity(block.insts.len());
        for mut inst in block.insts.drain(..) {
            for reg in inst.regs_mut() {
                if reg.is_virtual() {
                    let (root, offset) = groups.place_of(registers, *reg);
                    reg.first = homes[root] + offset;
                }
            }
            match inst.unit() {
                Unit::Input => {}
                Unit::Copy => expand_copy(&inst, &mut insts),
                _ => insts.push(inst),
            }
        }
        block.insts = insts;
    }
    Ok(usage)
}

fn expand_copy(copy: &Inst, insts: &mut Vec<Inst>) {
    let (to, from) = (copy.writes()[0], copy.operand(1));
    if from == to.into() {
        return;
    }
    let op = match (to.is_agpr(), from.reg().is_some_and(Reg::is_agpr)) {
        _ if to.scalar => S_MOV,
        (true, true) => V_ACC_MOV,
        (true, false) => V_ACC_WRITE,
        (false, true) => V_ACC_READ,
        (false, false) => V_MOV,
    };
    // The two may overlap.
    let downwards = matches!(from, Operand::Reg(from) if from.first < to.first);
    for index in 0..to.width() {
        let word = if downwards { to.width() - 1 - index } else { index };
        // A move between AGPRs is half as long as the write of a constant.
        let repeats = to.is_agpr() && word > 0 && matches!(from, Operand::Imm(_));
        let (op, from) =
            if repeats { (V_ACC_MOV, to.word(0).into()) } else { (op, from.word(word)) };
        let mut inst = Inst::new(op, &[to.word(word).into(), from]);
        (inst.line, inst.time, inst.note) = (copy.line, copy.time, copy.note);
        insts.push(inst);
    }
}
