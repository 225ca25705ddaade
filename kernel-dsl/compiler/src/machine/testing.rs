//! Small functions, written instruction by instruction, for the passes' own tests.

use super::Operand::Imm;
use super::opcode::*;
use super::{
    BlockKind, Builder, Detail, Drain, Function, Inst, M0, MatrixUse, Reg, Region, SGPR0, Test,
    VGPR0,
};
use crate::ir::Element;
use crate::target::{Input, Target, Workgroup};

pub(crate) fn workgroup(target: Target) -> Workgroup {
    Workgroup { target, waves: 4, waves_per_simd: 1 }
}

pub(crate) fn v(first: u32, len: u16) -> Reg {
    Reg { first: VGPR0 + first, len, scalar: false }
}

pub(crate) fn s(first: u32, len: u16) -> Reg {
    Reg { first: SGPR0 + first, len, scalar: true }
}

pub(crate) fn region(number: u32, base: u32, buffers: u32) -> Region {
    Region { number, base, buffer_bytes: 1024, buffers }
}

/// A function whose code `write` gives.
pub(crate) fn function(target: Target, write: impl FnOnce(&mut Builder)) -> Function {
    let mut b = Builder::new(target.chip());
    write(&mut b);
    b.finish()
}

/// `sum += a · b`, by the target's first f16 instruction.
pub(crate) fn product(target: Target, sum: Reg, a: Reg, b: Reg) -> Inst {
    let mma = target.matrix_instructions().iter().find(|mma| mma.input == Input::F16).unwrap();
    let operands = [Element::F16; 2];
    let detail = MatrixUse {
        mma,
        operands,
        scale_bytes: [0; 2],
        level: 0,
        rank: 0,
        step: 0,
        steps: 1,
        sub_iteration: None,
    };
    Inst::new(MATRIX, &[sum.into(), a.into(), b.into(), sum.into()]).with(Detail::Matrix(detail))
}

/// Each instruction's mnemonic, or the whole of a wait or a no-op.
pub(crate) fn listing(target: Target, function: &Function) -> Vec<String> {
    let text = |inst: &Inst| match &inst.detail {
        Detail::Text(text) => text.clone(),
        _ => inst.op.name(target.chip().encoding).into(),
    };
    function.blocks.iter().flat_map(|block| &block.insts).map(text).collect()
}

/// A loop that copies the next tile into one of two buffers while it adds up the other, and then
/// stores the total. Without `rotates`, every copy goes to the first buffer.
pub(crate) fn double_buffered_sum(target: Target, rotates: bool) -> Function {
    function(target, |b| {
        let (segment, thread) = (b.input(SGPR0, 2, true), b.input(VGPR0, 1, false));
        let (arguments, tiles) = (b.sgprs(8), region(0, 2048, 2));
        b.emit(S_LOAD_8, &[arguments.into(), segment.into(), Imm(0)]);
        let (memory, left) = (arguments.part(0, 4), b.duplicate(arguments.word(4).into()));
        let offset = b.mul(thread.into(), Imm(4));
        let address = b.add(offset, Imm(tiles.base));
        let (address, filling) = (b.duplicate(address), b.duplicate(Imm(tiles.base)));
        let (step, total) = (b.duplicate(Imm(tiles.buffer_bytes)), b.vgprs(1));
        b.copy(total, Imm(0));
        let copy = |b: &mut Builder| {
            let copy = if b.chip.copy_engines {
                let to = b.add(offset, filling.into());
                b.forget();
                Inst::new(ASYNC_LOAD, &[to, offset, memory.part(0, 2).into()])
            } else {
                b.emit(S_MOV, &[M0.into(), filling.into()]);
                Inst::new(LOAD_TO_LDS_4, &[offset, memory.into(), Imm(0)])
            };
            b.push(copy.with(Detail::Lds(tiles)));
            if rotates {
                b.emit(S_XOR, &[filling.into(), filling.into(), Imm(tiles.buffer_bytes)]);
            }
        };
        copy(b);
        b.open_scope();
        b.sync(Drain::Lds, "");
        copy(b);
        let element = b.vgprs(1);
        b.push(Inst::new(DS_READ_4, &[element.into(), address.into()]).with(Detail::Lds(tiles)));
        let sum = b.valu(V_ADD_F32, &[total.into(), element.into()]);
        b.copy(total, sum);
        b.valu_into(V_ADD, &[address], &[step.into(), address.into()]);
        b.emit(S_MUL, &[step.into(), step.into(), Imm(u32::MAX)]);
        b.emit(S_SUB, &[left.into(), left.into(), Imm(1)]);
        b.compare(Test(S_NE, left.into(), Imm(0)));
        let body = b.close_scope();
        b.repeat(body, "", BlockKind::PlainLoop);
        b.emit(BUFFER_STORE_4, &[total.into(), offset, memory.into(), Imm(0)]);
    })
}
