//! The 4-bit and 6-bit floats, and the conversions of several values between a narrow and a wide format.

use super::Input;
use crate::program::{MatrixInput, Registers};

/// The value of each code of a float that has neither infinities nor NaNs.
const fn tabulate<const CODES: usize>(mantissa_bits: u32) -> [f32; CODES] {
    let exponent_bits = CODES.ilog2() - 1 - mantissa_bits;
    let steps_in_one = 1 << (mantissa_bits + (1 << (exponent_bits - 1)) - 2);
    let (mut values, mut code) = ([0.0; CODES], 0);
    while code < CODES / 2 {
        let (exponent, fraction) = (code >> mantissa_bits, code & ((1 << mantissa_bits) - 1));
        let steps = if exponent == 0 {
            fraction
        } else {
            (fraction | 1 << mantissa_bits) << (exponent - 1)
        };
        values[code] = steps as f32 / steps_in_one as f32;
        values[code + CODES / 2] = -values[code];
        code += 1;
    }
    values
}

/// The value of each code of a float of 8 bits or fewer. Other formats have no table.
pub fn values(format: MatrixInput) -> &'static [f32] {
    match format {
        MatrixInput::Fp4 => &const { tabulate::<16>(1) },
        MatrixInput::Fp6 => &const { tabulate::<64>(3) },
        MatrixInput::Bf6 => &const { tabulate::<64>(2) },
        MatrixInput::Fp8(format) => format.values(),
        _ => &[],
    }
}

/// Rounds to the nearest even code of a 4-bit or 6-bit float, and saturates. No source says what a
/// NaN becomes; here it saturates too.
pub fn encode(format: MatrixInput, value: f32) -> u32 {
    let (magnitudes, size) = (&values(format)[..values(format).len() / 2], value.abs());
    let rounds_past = |code: &usize| {
        let tie = (magnitudes[*code] + magnitudes[code + 1]) / 2.0;
        size > tie || size == tie && code % 2 == 1 || size.is_nan()
    };
    let code = (0..magnitudes.len() - 1).take_while(rounds_past).count();
    (code + usize::from(value.is_sign_negative()) * magnitudes.len()) as u32
}

/// The value of an E8M0 byte.
pub fn power_of_two(byte: u32) -> f64 {
    if byte == 0xff { f64::NAN } else { f64::from_bits(u64::from(byte + 1023 - 127) << 52) }
}

/// `v_cvt_scalef32_*` or `v_cvt_scale_*`. Widening multiplies by the scale, and narrowing divides.
#[derive(Clone, Debug)]
pub(crate) struct Conversion {
    pub from: MatrixInput,
    pub to: MatrixInput,
    pub count: usize,
    /// The values come from these in turn.
    pub sources: Vec<Packed>,
    /// The bit at which the values start in each source.
    pub source_bit: usize,
    pub destination: Registers,
    /// The bit at which the results start. The bits that they do not cover stay.
    pub destination_bit: usize,
    pub scale: Input,
    pub scale_place: ScalePlace,
}

impl Conversion {
    /// Whether it writes only a part of its register.
    pub fn is_partial(&self) -> bool {
        self.count * super::matrix::bits(self.to) < 32
    }
}

/// An operand of a [`Conversion`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Packed {
    pub input: Input,
    pub abs: bool,
    pub neg: bool,
}

/// Where a lane finds the exponent of its scale.
#[derive(Clone, Copy, Debug)]
pub(crate) enum ScalePlace {
    /// In its own f32.
    Exponent,
    /// Lanes `i` and `i + 16` both read lane `i`, at these two bytes.
    Bytes([u32; 2]),
}

#[cfg(test)]
mod tests {
    use super::*;
    use MatrixInput::{Bf6, Fp4, Fp6};

    #[test]
    fn narrow_floats_have_their_published_values() {
        assert_eq!(values(Fp4)[..10], [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0, -0.0, -0.5]);
        assert_eq!([1, 8, 31].map(|code| values(Fp6)[code]), [0.125, 1.0, 7.5]);
        assert_eq!([1, 4, 31].map(|code| values(Bf6)[code]), [0.0625, 0.25, 28.0]);
        assert_eq!([0.25, 2.5, 5.0, -1e9].map(|value| encode(Fp4, value)), [0, 4, 6, 15]);
    }
}
