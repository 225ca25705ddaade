//! Follows undefined values through arithmetic.
//!
//! An instruction with an undefined input is executed several times, with different bits in the
//! undefined places. The bytes of the result that come out differently are undefined. So selects,
//! masks, byte permutes and half-register writes all discard exactly what they discard on the
//! hardware, with no rule for each instruction.

use super::wave::{Undefined, Wave};
use super::{ALL_LANES, Executor, alu, conversion, cross_lane};
use crate::FindingKind;
use crate::isa::{Input, Op, Row};
use crate::program::{Instruction, Registers};

/// What to put in the undefined bits, given a number that differs between registers and lanes.
/// All ones come last, so that what stays in an undefined register looks like NaN.
const FILLINGS: [fn(u32) -> u32; 4] = [|_| 0, scramble, |seed| !scramble(seed), |_| u32::MAX];

fn scramble(seed: u32) -> u32 {
    let product = seed.wrapping_add(1).wrapping_mul(0x9e37_79b9);
    (product ^ product >> 15).wrapping_mul(0x85eb_ca6b)
}

/// One register, as it was before the instruction. A scalar uses lane 0.
struct Saved {
    register: Registers,
    values: Row,
    undefined_bits: Row,
}

impl Wave {
    pub(super) fn values(&self, register: Registers) -> Row {
        if register.is_scalar() {
            [self.scalars[register.index()]; 64]
        } else {
            self.vectors[register.index()]
        }
    }

    fn save(&self, register: Registers) -> Saved {
        let mut undefined_bits = [0; 64];
        if register.is_scalar() {
            undefined_bits[0] = self.undefined_scalars[register.index()].any as u32;
        } else {
            for (byte, &lanes) in self.undefined_vectors[register.index()].bytes.iter().enumerate()
            {
                super::for_lanes!(lane in lanes => { undefined_bits[lane] |= 0xff << (8 * byte) });
            }
        }
        Saved { register, values: self.values(register), undefined_bits }
    }

    fn restore(
        &mut self,
        Saved { register, values, undefined_bits }: &Saved,
        filling: fn(u32) -> u32,
    ) {
        let index = register.index();
        let filled = |lane: usize| {
            values[lane] & !undefined_bits[lane]
                | filling((index * 64 + lane) as u32) & undefined_bits[lane]
        };
        if register.is_scalar() {
            self.scalars[index] = filled(0);
        } else if self.undefined_vectors[index].any == 0 {
            self.vectors[index] = *values;
        } else {
            self.vectors[index] = std::array::from_fn(filled);
        }
    }
}

pub(super) fn each_register(all: &[Registers]) -> impl Iterator<Item = Registers> {
    all.iter().flat_map(|&registers| (0..registers.count).map(move |index| registers.nth(index)))
}

impl Executor<'_> {
    /// Executes an instruction that works on registers alone.
    #[inline]
    pub(super) fn arithmetic(&mut self, wave: &mut Wave, instruction: &Instruction) {
        let exec = wave.exec();
        let read_lanes = if instruction.reads_other_lanes() { ALL_LANES } else { exec };
        for &registers in &instruction.reads {
            if let Some((_, origin)) = wave.first_undefined(registers, read_lanes) {
                return self.arithmetic_on_undefined(wave, instruction, origin.or(Some(wave.pc)));
            }
        }
        self.compute(wave, &instruction.op);
        for &registers in &instruction.writes {
            wave.define(registers, exec);
        }
    }

    #[inline]
    fn compute(&mut self, wave: &mut Wave, op: &Op) {
        match op {
            Op::Scalar(instruction) => alu::scalar(wave, instruction),
            Op::Vector(instruction) => alu::vector(wave, instruction, &mut self.frames),
            Op::Conversion(op) => conversion::execute(wave, op),
            Op::CrossLane(op) => cross_lane::execute(wave, op),
            _ => {}
        }
    }

    #[cold]
    fn arithmetic_on_undefined(
        &mut self,
        wave: &mut Wave,
        instruction: &Instruction,
        origin: Option<u32>,
    ) {
        let compared = undefined_comparisons(wave, &instruction.op);
        let written: Vec<_> = each_register(&instruction.writes).collect();
        let saved: Vec<_> = each_register(&instruction.reads)
            .chain(written.iter().copied())
            .map(|register| wave.save(register))
            .collect();
        let results = FILLINGS.map(|filling| {
            saved.iter().for_each(|saved| wave.restore(saved, filling));
            self.compute(wave, &instruction.op);
            written.iter().map(|&register| wave.values(register)).collect::<Vec<_>>()
        });
        for (position, &register) in written.iter().enumerate() {
            let differing = |lane: usize| {
                results.iter().fold(0, |bits, result| {
                    bits | result[position][lane] ^ results[0][position][lane]
                })
            };
            if register.is_scalar() {
                let is_upper = position > 0
                    && written[position - 1].end() == register.first
                    && register.first % 2 == 1;
                let bits = differing(0) | (compared >> if is_upper { 32 } else { 0 }) as u32;
                wave.undefined_scalars[register.index()] =
                    Undefined { any: bits.into(), origin, ..Undefined::NONE };
            } else {
                let mut bytes = [0; 4];
                for (lane, bits) in
                    (0..64).map(differing).enumerate().filter(|(_, bits)| *bits != 0)
                {
                    bytes
                        .iter_mut()
                        .zip(bits.to_le_bytes())
                        .for_each(|(lanes, byte)| *lanes |= u64::from(byte != 0) << lane);
                }
                wave.undefined_vectors[register.index()] = Undefined::new(bytes, origin);
            }
        }
        self.require_defined(wave, Registers::EXEC, ALL_LANES, "decides which lanes run");
        wave.define(Registers::EXEC, ALL_LANES);
    }

    /// Reports registers that are undefined in any of `lanes`, and returns whether they are defined.
    #[inline]
    pub(super) fn require_defined(
        &mut self,
        wave: &Wave,
        registers: Registers,
        lanes: u64,
        consequence: &str,
    ) -> bool {
        let Some((register, origin)) = wave.first_undefined(registers, lanes) else { return true };
        self.report_undefined(wave, origin, &register, consequence);
        false
    }

    pub(super) fn report_undefined(
        &mut self,
        wave: &Wave,
        origin: Option<u32>,
        holder: &dyn std::fmt::Display,
        consequence: &str,
    ) {
        self.first_undefined = self.first_undefined.or(origin);
        self.report(wave, FindingKind::UndefinedValue, origin, || match origin {
            None => format!("{holder} was never set, and {consequence}"),
            Some(_) => {
                format!("{holder} comes from something that was never set, and {consequence}")
            }
        });
    }
}

/// The bits of a comparison's result that have an undefined operand. No few fillings could show
/// that `x == 5` depends on `x`.
fn undefined_comparisons(wave: &Wave, op: &Op) -> u64 {
    match op {
        Op::Scalar(instruction) => u64::from(instruction.op.immediate != 0),
        Op::Vector(instruction) if instruction.parts[0].destination.is_none() => {
            let sources = instruction.parts[0].sources.iter();
            let lanes = sources.filter_map(|source| {
                let Input::Registers(registers) = source.input else { return None };
                let used = source.field.mask();
                let lanes = registers.indices().map(|index| match registers.is_scalar() {
                    true if wave.undefined_scalars[index].any as u32 & used != 0 => ALL_LANES,
                    true => 0,
                    false => (0..4)
                        .filter(|byte| used >> (8 * byte) & 1 == 1)
                        .fold(0, |lanes, byte| lanes | wave.undefined_vectors[index].bytes[byte]),
                });
                lanes.reduce(|all, lanes| all | lanes)
            });
            lanes.fold(0, |all, lanes| all | lanes) & wave.exec()
        }
        _ => 0,
    }
}
