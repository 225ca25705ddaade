//! Scaled conversions between narrow and wide floats.

use super::wave::Wave;
use crate::isa::matrix::bits;
use crate::isa::narrow::{self, Conversion, Packed, ScalePlace};
use crate::isa::{Input, Row, float, lanes};
use crate::program::MatrixInput;
use std::array::from_fn;

/// One dword of an operand, in every lane.
fn dword(wave: &Wave, input: Input, index: usize) -> Row {
    match input {
        Input::Registers(registers) if !registers.is_scalar() => {
            wave.vectors[registers.index() + index]
        }
        uniform => [wave.input(uniform) as u32; 64],
    }
}

/// The value whose code starts at `bit` of an operand, in every lane.
fn values(wave: &Wave, source: Packed, format: MatrixInput, bit: usize) -> [f32; 64] {
    let (mut codes, shift) = (dword(wave, source.input, bit / 32), bit % 32);
    codes.iter_mut().for_each(|code| *code >>= shift);
    if shift + bits(format) > 32 {
        let next = dword(wave, source.input, bit / 32 + 1);
        codes.iter_mut().zip(next).for_each(|(code, next)| *code |= next << (32 - shift));
    }
    let (keep, flip) = (u32::MAX >> u32::from(source.abs), u32::from(source.neg) << 31);
    match (format, narrow::values(format)) {
        (MatrixInput::F16, _) => codes.map(float::from_f16),
        (MatrixInput::Bf16, _) => codes.map(float::from_bf16),
        (_, []) => codes.map(|code| f32::from_bits(code & keep ^ flip)),
        (_, table) => codes.map(|code| table[code as usize & (table.len() - 1)]),
    }
}

pub(super) fn execute(wave: &mut Wave, conversion: &Conversion) {
    let Conversion { from, to, count, ref sources, destination, .. } = *conversion;
    let words = dword(wave, conversion.scale, 0);
    let factors: [f64; 64] = from_fn(|lane| {
        let exponent = match conversion.scale_place {
            ScalePlace::Exponent => words[lane] >> 23,
            ScalePlace::Bytes(bytes) => words[lane % 16] >> (8 * bytes[lane / 16 % 2]),
        };
        let scale = narrow::power_of_two(exponent & 0xff);
        if bits(from) < bits(to) { scale } else { scale.recip() }
    });
    let mut results = wave.vectors[destination.indices()].to_vec();
    for index in 0..count {
        let bit = conversion.source_bit + index / sources.len() * bits(from);
        let values = values(wave, sources[index % sources.len()], from, bit);
        // A product can be inexact in f32 only far below the least value of a narrower format.
        let scaled: [f32; 64] = from_fn(|lane| (f64::from(values[lane]) * factors[lane]) as f32);
        let codes = match to {
            MatrixInput::F32 => scaled.map(f32::to_bits),
            MatrixInput::F16 => scaled.map(float::to_f16),
            MatrixInput::Bf16 => scaled.map(float::to_bf16),
            MatrixInput::Fp8(format) => {
                scaled.map(|value| float::to_fp8(value, format, lanes::saturates(wave.mode)))
            }
            _ => scaled.map(|value| narrow::encode(to, value)),
        };
        let bit = conversion.destination_bit + index * bits(to);
        let mask = ((1u64 << bits(to)) - 1) << (bit % 32);
        for (half, row) in results[bit / 32..=(bit + bits(to) - 1) / 32].iter_mut().enumerate() {
            for (word, &code) in row.iter_mut().zip(&codes) {
                let [mask, code] = [mask, u64::from(code) << (bit % 32)].map(|x| x >> (32 * half));
                *word = *word & !mask as u32 | code as u32;
            }
        }
    }
    for (index, row) in destination.indices().zip(&results) {
        wave.write(index, row, wave.exec());
    }
}
