//! The first thread's LDS addresses, by running only the instructions that they depend on.

use crate::machine::opcode::*;
use crate::machine::{Function, Inst, M0, Operand, PHYSICAL, SCC, VGPR0};
use crate::verify::predecessors;
use std::collections::{BTreeMap, BTreeSet};

/// The slot that holds an LDS access's address.
fn address_slot(inst: &Inst) -> Option<u32> {
    let (operand, word) = match inst.unit() {
        Unit::DirectToLds => return Some(M0.first),
        Unit::LdsWrite | Unit::AsyncLoad => (0, 0),
        Unit::LdsRead | Unit::AsyncStore => (1, 0),
        Unit::TensorLoad | Unit::TensorStore => (0, 1),
        _ => return None,
    };
    Some(inst.operand(operand).reg()?.first + word)
}

/// What the addresses in regions of several buffers depend on, in one block and after it.
#[derive(Clone, Default)]
pub(super) struct Slice {
    /// The slots that they need at the start of the block, in order.
    pub inputs: Vec<u32>,
    /// The instructions that they need, in order.
    pub positions: Vec<usize>,
}

pub(super) fn slices(function: &Function, successors: &[Vec<usize>]) -> Vec<Slice> {
    let predecessors = predecessors(successors);
    let mut slices = vec![Slice::default(); successors.len()];
    let rotates = |inst: &Inst| inst.region().is_some_and(|region| region.buffers > 1);
    let mut stale: BTreeSet<usize> = (0..successors.len())
        .filter(|&block| function.blocks[block].insts.iter().any(rotates))
        .collect();
    while let Some(block) = stale.pop_last() {
        let (mut needed, mut positions) = (vec![false; PHYSICAL as usize], Vec::new());
        // A superset of the slots that are needed.
        let mut inputs: Vec<u32> =
            successors[block].iter().flat_map(|&next| &slices[next].inputs).copied().collect();
        inputs.iter().for_each(|&slot| needed[slot as usize] = true);
        for (position, inst) in function.blocks[block].insts.iter().enumerate().rev() {
            let is_needed = inst.writes().iter().any(|reg| needed[reg.slots()].contains(&true));
            let before = inputs.len();
            if is_needed {
                positions.push(position);
                inst.writes().iter().for_each(|reg| needed[reg.slots()].fill(false));
                inputs.extend(inst.reads().iter().filter(|reg| reg.len == 1).map(|reg| reg.first));
            }
            if rotates(inst) {
                inputs.extend(address_slot(inst));
            }
            inputs[before..].iter().for_each(|&slot| needed[slot as usize] = true);
        }
        inputs.retain(|&slot| std::mem::take(&mut needed[slot as usize]));
        inputs.sort_unstable();
        positions.reverse();
        if inputs != slices[block].inputs {
            stale.extend(&predecessors[block]);
        }
        slices[block] = Slice { inputs, positions };
    }
    slices
}

/// The slots whose value in the first thread is known.
#[derive(Clone, PartialEq)]
pub(super) struct Known(BTreeMap<u32, u32>);

impl Known {
    pub fn at_launch() -> Self {
        Self([(VGPR0, 0)].into())
    }

    pub fn only(&self, slots: &[u32]) -> Self {
        Self(slots.iter().filter_map(|slot| Some((*slot, *self.0.get(slot)?))).collect())
    }

    pub fn address(&self, inst: &Inst) -> Option<u32> {
        Some(self.0.get(&address_slot(inst)?)?.wrapping_add(inst.offset))
    }

    pub fn compute(&mut self, inst: &Inst) {
        let result = self.result(inst);
        for slot in inst.writes().iter().flat_map(|reg| reg.slots()) {
            self.0.remove(&(slot as u32));
        }
        self.0.extend(result.map(|value| (inst.writes()[0].first, value)));
    }

    /// The first register that an instruction writes.
    fn result(&self, inst: &Inst) -> Option<u32> {
        let source = |index: usize| match inst.operand(inst.op.results + index) {
            Operand::Imm(bits) => Some(bits),
            Operand::Reg(reg) if reg.len == 1 => self.0.get(&reg.first).copied(),
            _ => None,
        };
        let is = |ops: &[Op]| ops.contains(&inst.op);
        if is(&[S_SELECT]) {
            return source(usize::from(*self.0.get(&SCC.first)? == 0));
        }
        let x = source(0)?;
        if is(&[S_MOV, V_MOV, V_ACC_MOV, V_ACC_READ, V_ACC_WRITE, V_READ_FIRST_LANE]) {
            return Some(x);
        }
        let y = source(1)?;
        Some(match () {
            _ if is(&[S_ADD, V_ADD]) => x.wrapping_add(y),
            _ if is(&[V_ADD3]) => x.wrapping_add(y).wrapping_add(source(2)?),
            _ if is(&[S_SUB, V_SUB]) => x.wrapping_sub(y),
            _ if is(&[S_MUL, V_MUL]) => x.wrapping_mul(y),
            _ if is(&[V_MUL_U24]) => (x & 0xff_ffff).wrapping_mul(y & 0xff_ffff),
            _ if is(&[S_MUL_HI]) => ((u64::from(x) * u64::from(y)) >> 32) as u32,
            _ if is(&[S_AND, V_AND]) => x & y,
            _ if is(&[S_OR, V_OR]) => x | y,
            _ if is(&[S_XOR, V_XOR]) => x ^ y,
            _ if is(&[S_SHL]) => x.wrapping_shl(y),
            _ if is(&[S_SHR]) => x.wrapping_shr(y),
            _ if is(&[V_SHL]) => y.wrapping_shl(x),
            _ if is(&[V_SHR]) => y.wrapping_shr(x),
            _ if is(&[S_MIN, V_MIN]) => (x as i32).min(y as i32) as u32,
            _ if is(&[S_MAX, V_MAX]) => (x as i32).max(y as i32) as u32,
            _ if is(&[S_EQ]) => (x == y).into(),
            _ if is(&[S_NE]) => (x != y).into(),
            _ if is(&[S_LT]) => ((x as i32) < y as i32).into(),
            _ if is(&[S_BELOW]) => (x < y).into(),
            _ => return None,
        })
    }
}
