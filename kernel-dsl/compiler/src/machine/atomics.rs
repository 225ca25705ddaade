//! Atomic additions to memory.

use super::Operand::{self, Imm};
use super::opcode::*;
use super::{Builder, Inst, Reg};
use crate::ir::Element;

fn forms(element: Element) -> [Op; 2] {
    match element {
        Element::F32 => [BUFFER_ADD_F32, GLOBAL_ADD_F32],
        Element::F16 => [BUFFER_ADD_F16_PAIR, GLOBAL_ADD_F16_PAIR],
        Element::Bf16 => [BUFFER_ADD_BF16_PAIR, GLOBAL_ADD_BF16_PAIR],
        _ => [BUFFER_ADD, GLOBAL_ADD],
    }
}

impl Builder {
    /// Adds a word, which is one element or an aligned pair of 16-bit ones, where a buffer store with
    /// the same operands would write it. The chip's `atomic_adds` must list the type.
    pub fn atomic_add(
        &mut self,
        element: Element,
        data: Operand,
        (offset, immediate): (Operand, u32),
        descriptor: Reg,
    ) {
        let [in_buffer, global] = forms(element);
        let [data, offset] = [data, offset].map(|word| Operand::Reg(self.in_vgpr(word)));
        let add = if self.chip.buffer_atomic_adds.contains(&element) {
            let operands = [data, offset, descriptor.into(), self.no_scalar_offset()];
            Inst::new(in_buffer, &operands).modified(self.chip.coherence.buffer_atomic)
        } else {
            // No range is checked here, so the lanes that the buffer would drop are turned off.
            let inside = self.lanes_where(V_BELOW, offset, descriptor.word(2).into());
            Inst::new(global, &[offset, data, descriptor.part(0, 2).into()]).only_in(Some(inside))
        };
        self.push(add.at(immediate));
    }

    /// The instruction that does the same where each lane points.
    pub fn atomic_add_at(&mut self, element: Element, data: Operand, pointer: Reg) -> Inst {
        let operands = [pointer.into(), self.in_vgpr(data).into(), Operand::Text("off")];
        let scope = self.chip.coherence.buffer_atomic.trim_start_matches("offen").trim_start();
        Inst::new(forms(element)[1], &operands).modified(scope)
    }

    /// Sources disagree on whether a buffer's scalar offset is range-checked, so none is ever used.
    pub fn no_scalar_offset(&self) -> Operand {
        if self.chip.buffer.offset_is_register { Operand::Text("null") } else { Imm(0) }
    }
}
