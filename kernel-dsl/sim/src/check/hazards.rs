//! The distances that software must keep between instructions, because the hardware does not.
//!
//! On CDNA a distance is counted in wait states: one for each instruction, and N + 1 for `s_nop N`.
//! On the WMMA chips only vector instructions count. The figures are those of AMD's CDNA 4 ISA
//! guide and of LLVM 22's hazard pass.

use super::Report;
use crate::isa::{Address, Control, CrossLane, Input, MatrixInstruction, Op, Place};
use crate::program::{Class, File, Instruction, MatrixInput, Registers};
use crate::{Arch, FindingKind, Program};

/// A distance that is due, the registers that it guards, and what the second instruction does to them.
type Rule = (u32, Registers, &'static str);

/// Checks the last `fresh` of the instructions that a wave executed against those before them.
pub(super) fn check(program: &Program, executed: &[u32], fresh: usize, report: &mut Report) {
    let arch = program.arch;
    for (position, &pc) in executed.iter().enumerate() {
        let first = &program.instructions[pc as usize];
        let (reach, mut distance, mut transcendentals) = (reach(arch, first), 0, 0);
        for (later, &later_pc) in executed.iter().enumerate().skip(position + 1) {
            let second = &program.instructions[later_pc as usize];
            let is_forwarding = arch == Arch::Gfx1100 && first.class == Class::Transcendental;
            if distance >= reach
                || is_forwarding && (transcendentals > 1 || drains_vector_results(second))
            {
                break;
            }
            let rule = if arch.is_cdna() {
                cdna(arch, first, second)
            } else {
                wmma_chips(arch, first, second)
            };
            if let Some((due, registers, action)) =
                rule.filter(|&(due, ..)| due > distance && later + fresh >= executed.len())
            {
                let (plural, verb) =
                    (if distance == 1 { "" } else { "s" }, if due == 1 { "is" } else { "are" });
                report.add(FindingKind::Hazard, Some(pc), later_pc, || match arch.is_cdna() {
                    true => format!("{registers} is {action} after {distance} wait state{plural}, where {due} {verb} due"),
                    false if is_forwarding => format!("{registers} is {action} with no `s_waitcnt_depctr depctr_va_vdst(0)` since the transcendental"),
                    false => format!("{registers} is {action} after {distance} vector instruction{plural}, where {due} {verb} due"),
                });
            }
            transcendentals += u32::from(second.class == Class::Transcendental);
            distance += match second.class {
                Class::Nop(states) if arch.is_cdna() => states,
                _ => u32::from(arch.is_cdna() || is_valu(second) || is_matrix(second)),
            };
        }
    }
}

/// No rule that starts at this instruction asks for more.
fn reach(arch: Arch, first: &Instruction) -> u32 {
    let writes_scalars = first.writes.iter().any(|registers| registers.is_scalar());
    match first.class {
        Class::Matrix(_) if arch.is_cdna() => 20,
        Class::Valu | Class::Transcendental if arch.is_cdna() => {
            if writes_scalars {
                5
            } else {
                2
            }
        }
        Class::Store | Class::Atomic if arch.is_cdna() => 2,
        Class::Salu if arch.is_cdna() => 1,
        Class::Matrix(_) => {
            if arch == Arch::Gfx1250 {
                9
            } else {
                1
            }
        }
        Class::Transcendental => 6,
        _ => 0,
    }
}

fn is_valu(instruction: &Instruction) -> bool {
    matches!(instruction.class, Class::Valu | Class::Transcendental)
}

fn is_matrix(instruction: &Instruction) -> bool {
    matches!(instruction.class, Class::Matrix(_))
}

fn is_vector_memory(instruction: &Instruction) -> bool {
    matches!(
        instruction.class,
        Class::Load | Class::Store | Class::Atomic | Class::LoadToLds | Class::StoreFromLds
    )
}

fn is_lds(instruction: &Instruction) -> bool {
    matches!(instruction.class, Class::LdsRead | Class::LdsWrite | Class::LdsPermute)
}

fn drains_vector_results(instruction: &Instruction) -> bool {
    is_vector_memory(instruction)
        || is_lds(instruction)
        || matches!(instruction.op, Op::Control(Control::WaitAlu { vector_results: true, .. }))
}

/// The rule, if `registers` overlaps any of `touched`.
fn on(registers: Registers, touched: &[Registers], due: u32, action: &'static str) -> Option<Rule> {
    let shared = touched.iter().find(|touched| touched.overlaps(registers))?;
    Some((due, if shared.count < registers.count { *shared } else { registers }, action))
}

fn strictest(rules: impl IntoIterator<Item = Option<Rule>>) -> Option<Rule> {
    rules.into_iter().flatten().max_by_key(|&(due, ..)| due)
}

fn registers_of(input: &Input) -> &[Registers] {
    if let Input::Registers(registers) = input { std::slice::from_ref(registers) } else { &[] }
}

fn cdna(arch: Arch, first: &Instruction, second: &Instruction) -> Option<Rule> {
    match (&first.op, first.class) {
        (Op::Matrix(mfma), _) => after_mfma(arch, mfma, second),
        (_, Class::Valu | Class::Transcendental) => {
            strictest(first.writes.iter().map(|&written| after_valu(arch, first, written, second)))
        }
        (_, Class::Salu) if first.writes.contains(&Registers::M0) => {
            on(Registers::M0, &second.address_reads, 1, "used as an LDS address")
        }
        (Op::Transfers(transfers), Class::Store) if is_valu(second) && transfers[0].bytes > 8 => {
            let (Place::Registers { registers, .. }, Place::Memory(address)) =
                (transfers[0].from, transfers[0].to)
            else {
                return None;
            };
            // The ISA guide and LLVM 22 ask for nothing with a scalar offset, but gfx950 corrupts the data.
            let has_scalar_offset =
                matches!(address, Address::Buffer { scalar_offset: Input::Registers(_), .. });
            on(
                registers,
                &second.writes,
                1 + u32::from(arch != Arch::Gfx90a) - u32::from(has_scalar_offset),
                "overwritten behind a wide store",
            )
        }
        _ => None,
    }
}

/// The wait states due after an MFMA, by what is done next.
struct MfmaDelays {
    valu_reads: u32,
    memory_reads: u32,
    overwrites: u32,
    accumulates_same: u32,
    accumulates_part: u32,
    overwrites_c: u32,
}

fn mfma_delays(arch: Arch, mfma: &MatrixInstruction) -> MfmaDelays {
    let shape = mfma.layout.shape;
    let passes = shape.cycles / 4;
    let uniform = |result, accumulates_part, overwrites_c| {
        let accumulates_same = if passes == 2 && arch != Arch::Gfx90a { 2 } else { 0 };
        MfmaDelays {
            valu_reads: result,
            memory_reads: result,
            overwrites: result,
            accumulates_same,
            accumulates_part,
            overwrites_c,
        }
    };
    match (shape.inputs[0], arch) {
        (MatrixInput::F64, _) if shape.m == 4 => {
            MfmaDelays { memory_reads: 9, accumulates_same: 4, ..uniform(6, 4, 0) }
        }
        (MatrixInput::F64, Arch::Gfx950) => {
            MfmaDelays { memory_reads: 18, overwrites: 11, ..uniform(19, 17, 0) }
        }
        (MatrixInput::F64, _) => MfmaDelays { memory_reads: 18, ..uniform(11, 9, 0) },
        (_, Arch::Gfx90a) => uniform(passes + 3, passes, passes - 1),
        (MatrixInput::F32, _) => uniform(passes + 2, passes, 0),
        (_, Arch::Gfx950) => uniform(passes + 3 + u32::from(passes > 2), passes + 2, passes - 1),
        _ => uniform(passes + 3, passes + 1, passes - 1),
    }
}

fn after_mfma(arch: Arch, mfma: &MatrixInstruction, second: &Instruction) -> Option<Rule> {
    if let Op::Matrix(next) = &second.op {
        let is_same = matches!(next.c, Input::Registers(c) if c == mfma.d);
        if !second.reads.iter().any(|read| read.overlaps(mfma.d)) {
            return None;
        }
        let delays = mfma_delays(arch, mfma);
        let accumulates = if is_same { delays.accumulates_same } else { delays.accumulates_part };
        return strictest([
            on(mfma.d, &next.factors, delays.valu_reads, "read as a factor"),
            on(mfma.d, registers_of(&next.c), accumulates, "read as part of another accumulator"),
        ]);
    }
    if !(is_valu(second) || is_vector_memory(second) || is_lds(second)) {
        return None;
    }
    let delays = mfma_delays(arch, mfma);
    strictest([
        registers_of(&mfma.c).first().and_then(|&c| {
            on(c, &second.writes, delays.overwrites_c, "overwritten behind the MFMA that reads it")
        }),
        on(mfma.d, &second.writes, delays.overwrites, "overwritten"),
        on(
            mfma.d,
            &second.reads,
            if is_valu(second) { delays.valu_reads } else { delays.memory_reads },
            "read",
        ),
    ])
}

fn after_valu(
    arch: Arch,
    first: &Instruction,
    written: Registers,
    second: &Instruction,
) -> Option<Rule> {
    let since_gfx942 = u32::from(arch != Arch::Gfx90a);
    let is_dpp = matches!(&second.op, Op::Vector(vector) if vector.dpp.is_some());
    let lane_select = match &second.op {
        Op::CrossLane(CrossLane::Read { lane, .. }) => {
            Some(lane.as_ref().map_or(&[][..], registers_of))
        }
        Op::CrossLane(CrossLane::Write { lane, .. }) => Some(registers_of(lane)),
        _ => None,
    };
    let read = |due, action| on(written, &second.reads, due, action);
    if written.file != File::Scalar {
        let delays_result = first.class == Class::Transcendental
            && second.class != Class::Transcendental
            || matches!(&first.op, Op::Vector(vector) if vector.shifts_result);
        return match &second.op {
            Op::Matrix(_) => read(2, "read by an MFMA"),
            Op::CrossLane(CrossLane::SwapRows { .. }) => read(2, "read by a lane swap"),
            Op::CrossLane(CrossLane::Read { .. }) => {
                read(since_gfx942, "read into a scalar register")
            }
            _ if is_dpp => read(2, "read by a DPP instruction"),
            _ if is_valu(second) && delays_result => read(since_gfx942, "read"),
            _ => None,
        };
    }
    let masked = |due, action| written.overlaps(Registers::EXEC).then_some((due, written, action));
    // The ISA guide lets a carry be used at once.
    let takes_carry =
        second.mnemonic.starts_with("v_addc") || second.mnemonic.starts_with("v_subb");
    let operands = if takes_carry {
        second.reads.split_last().map_or(&[][..], |(_, operands)| operands)
    } else {
        &second.reads
    };
    strictest([
        read(5, "read by a memory instruction").filter(|_| is_vector_memory(second)),
        on(written, operands, 2 * since_gfx942, "read by a vector instruction")
            .filter(|_| is_valu(second)),
        lane_select.and_then(|lane| on(written, lane, 4, "used to select a lane")),
        read(4, "read by `v_div_fmas`").filter(|_| {
            written.overlaps(Registers::VCC) && second.mnemonic.starts_with("v_div_fmas")
        }),
        masked(5, "used by a DPP instruction").filter(|_| is_dpp),
        masked(4, "used by an MFMA").filter(|_| is_matrix(second)),
        masked(4 * since_gfx942, "used by a lane read or write").filter(|_| lane_select.is_some()),
    ])
}

fn wmma_chips(arch: Arch, first: &Instruction, second: &Instruction) -> Option<Rule> {
    let vectors = |all: &[Registers]| {
        all.iter().copied().filter(|registers| !registers.is_scalar()).collect::<Vec<_>>()
    };
    match (&first.op, &second.op) {
        (Op::Matrix(wmma), next) => {
            let shape = wmma.layout.shape;
            // On gfx1250 vector instructions run beside a WMMA, for half its cycles.
            let shadow = if arch == Arch::Gfx1250 && shape.inputs[0] != MatrixInput::F32 {
                shape.cycles / 2
            } else {
                0
            };
            match next {
                Op::Matrix(next) => on(wmma.d, &next.factors, shadow + 1, "read as a factor"),
                _ if is_valu(second) => {
                    let overwritten = first
                        .reads
                        .iter()
                        .chain(&first.writes)
                        .map(|&used| on(used, &second.writes, shadow, "overwritten"));
                    strictest(overwritten.chain([on(wmma.d, &second.reads, shadow, "read")]))
                }
                _ => None,
            }
        }
        _ if arch == Arch::Gfx1100 && (is_valu(second) || is_matrix(second)) => strictest(
            vectors(&first.writes).into_iter().map(|result| on(result, &second.reads, 6, "read")),
        ),
        _ if arch == Arch::Gfx1250 && (second.class == Class::Valu || is_matrix(second)) => {
            let read = vectors(&first.writes)
                .into_iter()
                .map(|result| on(result, &second.reads, 1, "read"));
            strictest(
                read.chain(
                    vectors(&first.reads)
                        .into_iter()
                        .map(|source| on(source, &second.writes, 1, "overwritten")),
                ),
            )
        }
        _ => None,
    }
}

/// gfx1201: once a vector instruction has read an SGPR, a scalar write to it must be waited for
/// before a vector instruction reads it again. A memory instruction in between does as well.
#[derive(Clone, Default)]
pub(super) struct SgprForwarding {
    read_by_valu: u128,
    /// The rewritten registers, each with the instruction that wrote it.
    rewritten: Vec<(Registers, u32)>,
}

impl SgprForwarding {
    pub fn issue(&mut self, pc: u32, instruction: &Instruction, report: &mut Report) {
        let is_sgpr = |registers: &&Registers| {
            registers.is_scalar() && registers.first < Registers::VCC.end()
        };
        let bits = |registers: &Registers| ((1 << registers.count) - 1) << registers.first;
        if is_valu(instruction) {
            for read in instruction.reads.iter().filter(is_sgpr) {
                self.read_by_valu |= bits(read);
                if let Some(&(_, writer)) =
                    self.rewritten.iter().find(|(written, _)| written.overlaps(*read))
                {
                    report.add(FindingKind::Hazard, Some(writer), pc, || format!("{read} is read again with no `s_wait_alu depctr_sa_sdst(0)` since it was rewritten"));
                }
            }
        } else if is_vector_memory(instruction)
            || instruction.class == Class::ScalarLoad
            || matches!(instruction.op, Op::Control(Control::WaitAlu { scalar_results: true, .. }))
        {
            self.rewritten.clear();
        } else {
            for written in instruction
                .writes
                .iter()
                .filter(is_sgpr)
                .filter(|written| self.read_by_valu & bits(written) != 0)
            {
                self.rewritten.retain(|(earlier, _)| earlier != written);
                self.rewritten.push((*written, pc));
            }
        }
    }
}
