//! The gaps of the WMMA chips, in vector instructions.

use super::{Rule, is_matrix, is_valu, on};
use crate::Arch;
use crate::isa::Op;
use crate::program::{Class, Instruction, MatrixInput, Registers};

/// No rule that starts at this instruction asks for more.
pub(super) fn reach(arch: Arch, first: &Instruction) -> u32 {
    match first.class {
        Class::Matrix(_) if arch == Arch::Gfx1250 => 9,
        Class::Matrix(_) => 1,
        Class::Transcendental => 6,
        _ => 0,
    }
}

fn vectors(all: &[Registers]) -> impl Iterator<Item = Registers> {
    all.iter().copied().filter(|registers| !registers.is_scalar())
}

/// Adds the rules that hold between two instructions.
pub(super) fn rules(arch: Arch, first: &Instruction, second: &Instruction, rules: &mut Vec<Rule>) {
    let read = |due| vectors(&first.writes).filter_map(move |d| on(d, &second.reads, due, "read"));
    let overwritten = |used, due| {
        vectors(used).filter_map(move |used| on(used, &second.writes, due, "overwritten"))
    };
    if let Op::Matrix(wmma) = &first.op {
        let shape = wmma.layout.shape;
        // On gfx1250 vector instructions run beside a WMMA, for half its cycles.
        let overlaps = arch == Arch::Gfx1250 && shape.inputs[0] != MatrixInput::F32;
        let shadow = if overlaps { shape.cycles / 2 } else { 0 };
        let start = rules.len();
        if let Op::Matrix(next) = &second.op {
            rules.extend(on(wmma.d, &next.factors, shadow + 1, "read as a factor"));
        } else if is_valu(second) {
            rules.extend(read(shadow));
            rules.extend(
                overwritten(&first.reads, shadow).chain(overwritten(&first.writes, shadow)),
            );
        }
        // For these, the newer LLVM in Triton 3.9 leaves half the gap that LLVM 22 does.
        if first.mnemonic.ends_with("f8f6f4") {
            rules[start..].iter_mut().for_each(|rule| rule.due -= shadow / 2);
        }
    } else if arch == Arch::Gfx1100 && (is_valu(second) || is_matrix(second)) {
        rules.extend(read(6));
    } else if arch == Arch::Gfx1250 && (second.class == Class::Valu || is_matrix(second)) {
        rules.extend(read(1).chain(overwritten(&first.reads, 1)));
    }
}
