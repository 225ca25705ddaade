//! Registers whose number depends on M0: `v_movrel*`, and gfx9's `s_set_gpr_idx_on`.

use super::wave::Wave;
use super::{ALL_LANES, Executor};
use crate::FindingKind;
use crate::isa::{INDEXED_DESTINATION, Input, Op};
use crate::program::{File, Instruction, Registers};

impl Wave {
    /// The operands of this instruction that M0 moves.
    #[inline(always)]
    pub(super) fn indexed_operands(&self, instruction: &Instruction) -> u8 {
        if let Op::Vector(vector) = &instruction.op { vector.indexed | self.indexed } else { 0 }
    }
}

impl Executor<'_> {
    /// The instruction with the registers that it really uses.
    #[cold]
    pub(super) fn with_index_applied(
        &mut self,
        wave: &Wave,
        original: &Instruction,
    ) -> Instruction {
        let (mut instruction, operands) = (original.clone(), wave.indexed_operands(original));
        let is_defined = self.require_defined(wave, Registers::M0, ALL_LANES, "chooses a register");
        let index = if is_defined {
            wave.scalar(Registers::M0) & if wave.indexed == 0 { 0x3ff } else { 0xff }
        } else {
            0
        } as u16;
        let declared = self.setup.used_registers[0];
        let mut shift = |registers: &mut Registers, listed: &mut [Registers]| {
            let moved = Registers { first: registers.first + index, ..*registers };
            if usize::from(moved.end()) > declared {
                return self.report(wave, FindingKind::UndeclaredRegister, None, || {
                    format!(
                        "indexing reaches {moved}, but the descriptor declares {declared} VGPRs"
                    )
                });
            }
            listed
                .iter_mut()
                .filter(|listed| *listed == registers)
                .take(1)
                .for_each(|listed| *listed = moved);
            *registers = moved;
        };
        if let Op::Vector(vector) = &mut instruction.op {
            let part = &mut vector.parts[0];
            for (_, source) in part
                .sources
                .iter_mut()
                .enumerate()
                .filter(|(slot, _)| *slot < 3 && operands >> slot & 1 == 1)
            {
                if let Input::Registers(registers @ Registers { file: File::Vector, .. }) =
                    &mut source.input
                {
                    shift(registers, &mut instruction.reads);
                }
            }
            if let Some(to) = part.destination.as_mut().filter(|to| {
                to.registers.file == File::Vector && operands & INDEXED_DESTINATION != 0
            }) {
                shift(&mut to.registers, &mut instruction.writes);
            }
        }
        instruction
    }
}
