//! Scalar and vector arithmetic: fetches the operands, applies modifiers, and stores the results.

use super::for_lanes;
use super::wave::Wave;
use crate::isa::lanes::Frame;
use crate::isa::scalar::{Operands, Scc};
use crate::isa::{
    Dpp, Input, Row, ScalarInstruction, Type, VectorInstruction, VectorPart, VectorSource, float,
};
use crate::program::Registers;

/// The bits of MODE that let subnormal inputs and results through.
const F32_INPUTS: u32 = 1 << 4;
const F32_RESULTS: u32 = 1 << 5;
const F16_F64_INPUTS: u32 = 1 << 6;
const F16_F64_RESULTS: u32 = 1 << 7;
const CLAMPS_NAN_TO_ZERO: u32 = 1 << 8;

/// Replaces each lane's `$value` with an expression of it.
macro_rules! update {
    ($row:expr, |$value:ident| $new:expr) => {{
        let (row, mut lane): (&mut Row, _) = ($row, 0);
        while lane < 64 {
            let $value = row[lane];
            row[lane] = $new;
            lane += 1;
        }
    }};
}

pub(super) fn scalar(wave: &mut Wave, instruction: &ScalarInstruction) {
    let (op, [a, b, c]) = (&instruction.op, instruction.inputs);
    let mut operands = Operands {
        a: wave.input(a),
        b: wave.input(b),
        c: wave.input(c),
        scc: wave.scalar(Registers::SCC) != 0,
    };
    if let [Type::F16, ..] = op.sources {
        let widen = |bits: u64| float::from_f16(bits as u32).to_bits().into();
        operands = Operands {
            a: widen(operands.a),
            b: widen(operands.b),
            c: if op.reads_destination { widen(operands.c) } else { operands.c },
            ..operands
        };
    }
    let full = (op.run)(operands);
    let result = match op.result {
        Some(Type::B64) => full,
        Some(Type::F16) => float::to_f16(f32::from_bits(full as u32)).into(),
        _ => full as u32 as u64,
    };
    if let Some(registers) = instruction.destination {
        wave.set_scalar(registers, if instruction.saves_exec { operands.b } else { result });
    }
    if let (true, Input::Registers(exec)) = (instruction.saves_exec, b) {
        wave.set_scalar(exec, result);
    }
    let scc = match op.scc {
        Scc::Keeps => return,
        Scc::NonZero => result != 0,
        Scc::Carry => result != full,
        Scc::From(holds) => holds(operands),
    };
    wave.set_scalar(Registers::SCC, scc as u64);
}

pub(super) fn vector(wave: &mut Wave, instruction: &VectorInstruction, frames: &mut [Frame; 2]) {
    let mut active = wave.exec();
    let (parts, mut index): (&[VectorPart], _) = (&instruction.parts, 0);
    while index < parts.len() {
        let (part, frame) = (&parts[index], &mut frames[index]);
        for (slot, source) in part.sources.iter().enumerate() {
            fetch(wave, source, &mut frame.low[slot], &mut frame.high[slot]);
            if let (0, Some(dpp)) = (slot, &instruction.dpp) {
                active = permute(dpp, active, [&mut frame.low[0], &mut frame.high[0]]);
            }
            modify(source, wave.mode, &mut frame.low[slot], &mut frame.high[slot]);
        }
        (frame.context.immediate, frame.context.mode, frame.mask) = (part.immediate, wave.mode, 0);
        (part.run)(frame);
        index += 1;
    }
    store(wave, &parts[0], &mut frames[0], active);
    if let [_, second] = parts {
        store(wave, second, &mut frames[1], active);
    }
}

#[inline]
fn fetch(wave: &Wave, source: &VectorSource, low: &mut Row, high: &mut Row) {
    match source.input {
        Input::Registers(registers) if !registers.is_scalar() => {
            *low = wave.vectors[registers.index()];
            if registers.count > 1 {
                *high = wave.vectors[registers.index() + 1];
            }
        }
        uniform => {
            let value = wave.input(uniform);
            *low = [value as u32; 64];
            if matches!(source.ty, Type::B64 | Type::F64 | Type::Mask) {
                *high = [(value >> 32) as u32; 64];
            }
        }
    }
}

/// Returns the lanes that write.
fn permute(dpp: &Dpp, exec: u64, rows: [&mut Row; 2]) -> u64 {
    let source = |lane: usize| {
        dpp.from[lane].map(usize::from).filter(|&from| dpp.reads_inactive || exec >> from & 1 == 1)
    };
    for row in rows {
        *row = std::array::from_fn(|lane| source(lane).map_or(0, |from| row[from]));
    }
    let writing = (0..64)
        .fold(0, |mask, lane| mask | u64::from(dpp.zero_fills || source(lane).is_some()) << lane);
    exec & dpp.enabled & writing
}

#[inline]
fn modify(source: &VectorSource, mode: u32, low: &mut Row, high: &mut Row) {
    let VectorSource { ty, field, abs, neg, .. } = *source;
    if field.bits < 32 {
        update!(low, |word| field.extract(word));
    }
    if abs || neg {
        let sign = if ty.is_16_bit() { 1 << 15 } else { 1 << 31 };
        let (keep, flip) = (if abs { !sign } else { u32::MAX }, if neg { sign } else { 0 });
        update!(if matches!(ty, Type::F64 | Type::B64) { high } else { low }, |word| word & keep
            ^ flip);
    }
    match ty {
        Type::F32 if mode & F32_INPUTS == 0 => flush_f32(low),
        Type::Bf16 => update!(low, |word| word << 16),
        Type::F64 if mode & F16_F64_INPUTS == 0 => flush_f64(low, high),
        Type::F16 => {
            if mode & F16_F64_INPUTS == 0 {
                flush_f16(low);
            }
            update!(low, |word| float::from_f16(word).to_bits());
        }
        _ => {}
    }
}

fn flush_f16(row: &mut Row) {
    update!(row, |word| if word & 0x7c00 == 0 { word & 0x8000 } else { word });
}

fn flush_f32(row: &mut Row) {
    update!(row, |word| float::flush(f32::from_bits(word)).to_bits());
}

fn flush_f64(low: &mut Row, high: &mut Row) {
    for (low, high) in low.iter_mut().zip(high).filter(|(_, high)| **high & 0x7ff0_0000 == 0) {
        (*low, *high) = (0, *high & 1 << 31);
    }
}

/// The output multiplier and `clamp`.
fn scale_and_clamp(part: &VectorPart, ty: Type, frame: &mut Frame) {
    let zeroes_nan = frame.context.mode & CLAMPS_NAN_TO_ZERO != 0;
    let finish = |value: f64| match value * f64::from(part.scale.unwrap_or(1.0)) {
        value if part.clamps && value.is_nan() && zeroes_nan => 0.0,
        value if part.clamps => value.clamp(0.0, 1.0),
        value => value,
    };
    for (low, high) in frame.result.iter_mut().zip(&mut frame.result_high) {
        if ty == Type::F64 {
            let bits = finish(f64::from_bits(u64::from(*high) << 32 | u64::from(*low))).to_bits();
            (*low, *high) = (bits as u32, (bits >> 32) as u32);
        } else {
            *low = (finish(f32::from_bits(*low).into()) as f32).to_bits();
        }
    }
}

fn store(wave: &mut Wave, part: &VectorPart, frame: &mut Frame, active: u64) {
    if let Some(destination) = &part.destination {
        if part.clamps || part.scale.is_some() {
            scale_and_clamp(part, destination.ty, frame);
        }
        let (result, mode) = (&mut frame.result, wave.mode);
        match destination.ty {
            Type::F32 if mode & F32_RESULTS == 0 => flush_f32(result),
            Type::Bf16 => update!(result, |word| float::to_bf16(f32::from_bits(word))),
            Type::F64 if mode & F16_F64_RESULTS == 0 => flush_f64(result, &mut frame.result_high),
            Type::F16 => {
                if frame.context.saturates() {
                    let limit = |value: f32| {
                        if value.is_finite() { value.clamp(-65504.0, 65504.0) } else { value }
                    };
                    update!(result, |word| limit(f32::from_bits(word)).to_bits());
                }
                update!(result, |word| float::to_f16(f32::from_bits(word)));
                if mode & F16_F64_RESULTS == 0 {
                    flush_f16(result);
                }
            }
            _ => {}
        }
        let (registers, field) = (destination.registers, destination.field);
        if registers.is_scalar() {
            return wave.set_scalar(registers, (result[0] & field.mask()).into());
        }
        if field.bits < 32 {
            let (old, kept) = (
                &wave.vectors[registers.index()],
                if destination.preserves { !field.mask() } else { 0 },
            );
            let low_bits = crate::isa::Field { shift: 0, ..field };
            for_lanes!(lane in active => { result[lane] = low_bits.extract(result[lane]) << field.shift | old[lane] & kept });
        }
        wave.write(registers.index(), result, active);
        if registers.count > 1 {
            wave.write(registers.index() + 1, &frame.result_high, active);
        }
    }
    if !part.masks.is_empty() {
        part.masks.iter().for_each(|&registers| wave.set_scalar(registers, frame.mask & active));
    }
}
