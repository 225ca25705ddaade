//! Floating-point details in which the hardware differs from Rust's operators.

use crate::formats::{Fp8, bf16, f16};
use std::cmp::Ordering;

/// A subnormal becomes a zero of the same sign.
#[inline(always)]
pub fn flush(value: f32) -> f32 {
    let bits = value.to_bits();
    f32::from_bits(if bits & 0x7f80_0000 == 0 { bits & 0x8000_0000 } else { bits })
}

pub fn from_f16(bits: u32) -> f32 {
    f16::from_bits(bits as u16).to_f32()
}

pub fn to_f16(value: f32) -> u32 {
    f16::from_f32(value).to_bits().into()
}

pub fn to_f16_toward_zero(value: f32) -> u32 {
    let nearest = to_f16(value);
    nearest - u32::from(from_f16(nearest).abs() > value.abs())
}

pub fn from_bf16(bits: u32) -> f32 {
    f32::from_bits(bits << 16)
}

pub fn to_bf16(value: f32) -> u32 {
    bf16::from_f32(value).to_bits().into()
}

/// With `saturates`, a finite value that is too large becomes the largest one.
pub fn to_fp8(value: f32, format: Fp8, saturates: bool) -> u32 {
    let limit = if saturates && value.is_finite() { format.max() } else { f32::INFINITY };
    format.encode(value.clamp(-limit, limit)).into()
}

/// Narrows so that rounding the result again, to fewer bits, is the same as rounding once.
pub fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    if !nearest.is_finite() || f64::from(nearest) == value {
        return nearest;
    }
    f32::from_bits((nearest.to_bits() - u32::from(f64::from(nearest).abs() > value.abs())) | 1)
}

/// The bit of a comparison's immediate that accepts this outcome.
#[inline(always)]
pub fn outcome(ordering: Option<Ordering>) -> u32 {
    match ordering {
        Some(Ordering::Less) => 1,
        Some(Ordering::Equal) => 2,
        Some(Ordering::Greater) => 4,
        None => 8,
    }
}

/// The outcomes that a comparison such as `ge` or `nlt` accepts.
pub fn accepted_outcomes(predicate: &str) -> Option<u32> {
    Some(match predicate {
        "f" => 0,
        "lt" => 1,
        "eq" => 2,
        "le" => 3,
        "gt" => 4,
        "lg" | "ne" => 5,
        "ge" => 6,
        "o" => 7,
        "u" => 8,
        "t" | "tru" => 15,
        "nge" | "nlg" | "ngt" | "nle" | "neq" | "nlt" => 15 ^ accepted_outcomes(&predicate[1..])?,
        _ => return None,
    })
}

/// The bit of `v_cmp_class` for a float with these field widths.
pub fn class(bits: u64, exponent_bits: u32, mantissa_bits: u32) -> u32 {
    let (all_ones, mantissa) = ((1 << exponent_bits) - 1, bits & ((1 << mantissa_bits) - 1));
    let magnitude = match (bits >> mantissa_bits & all_ones, mantissa) {
        (0, 0) => 0,
        (0, _) => 1,
        (exponent, _) if exponent != all_ones => 2,
        (_, 0) => 3,
        _ => return 1 << (mantissa >> (mantissa_bits - 1)),
    };
    if bits >> (exponent_bits + mantissa_bits) & 1 == 1 {
        1 << (5 - magnitude)
    } else {
        1 << (6 + magnitude)
    }
}

/// `value * 2^exponent`.
pub fn ldexp(value: f64, exponent: i32) -> f64 {
    let power = |exponent: i32| f64::from_bits(((exponent + 1023) as u64) << 52);
    let exponent = exponent.clamp(-2200, 2200);
    let last = exponent.clamp(-1022, 1023);
    let rest = exponent - last;
    value * power(rest / 2) * power(rest - rest / 2) * power(last)
}

/// A fraction in [0.5, 1) and its exponent.
pub fn frexp(value: f64) -> (f64, i32) {
    if value == 0.0 || !value.is_finite() {
        return (value, 0);
    }
    let (normal, offset) = if value.is_subnormal() { (ldexp(value, 64), -64) } else { (value, 0) };
    let exponent = (normal.to_bits() >> 52 & 0x7ff) as i32 - 1022;
    (ldexp(normal, -exponent), exponent + offset)
}

macro_rules! for_width {
    ($module:ident, $float:ty, scale $scale:literal, gap $gap:literal, tiny $tiny:literal) => {
        pub mod $module {
            const MANTISSA_BITS: u32 = <$float>::MANTISSA_DIGITS - 1;

            fn exponent(value: $float) -> i32 {
                (value.abs().to_bits() >> MANTISSA_BITS) as i32
            }

            /// A NaN loses to a number, unless it signals in IEEE mode. -0 is below +0.
            #[inline(always)]
            fn choose(a: $float, b: $float, ieee: bool, wanted: std::cmp::Ordering) -> $float {
                if a.is_nan() || b.is_nan() {
                    let signals = |value: $float| {
                        value.is_nan() && value.to_bits() >> (MANTISSA_BITS - 1) & 1 == 0
                    };
                    if ieee && (signals(a) || signals(b)) {
                        <$float>::NAN
                    } else if a.is_nan() {
                        b
                    } else {
                        a
                    }
                } else if a.total_cmp(&b) == wanted {
                    a
                } else {
                    b
                }
            }

            #[inline(always)]
            pub fn min(a: $float, b: $float, ieee: bool) -> $float {
                choose(a, b, ieee, std::cmp::Ordering::Less)
            }

            #[inline(always)]
            pub fn max(a: $float, b: $float, ieee: bool) -> $float {
                choose(a, b, ieee, std::cmp::Ordering::Greater)
            }

            pub fn minimum(a: $float, b: $float) -> $float {
                if a.is_nan() || b.is_nan() { <$float>::NAN } else { min(a, b, false) }
            }

            pub fn maximum(a: $float, b: $float) -> $float {
                if a.is_nan() || b.is_nan() { <$float>::NAN } else { max(a, b, false) }
            }

            pub fn fract(value: $float) -> $float {
                let fraction = value - value.floor();
                if fraction == 1.0 { fraction.next_down() } else { fraction }
            }

            fn scaled(value: $float, exponent: i32) -> $float {
                super::ldexp(value.into(), exponent) as $float
            }

            /// Scales the numerator or the denominator, whichever `value` is, so that no step of the
            /// division underflows. The flag says that the quotient comes out scaled.
            pub fn div_scale(
                value: $float,
                denominator: $float,
                numerator: $float,
            ) -> ($float, bool) {
                let scale_if = |condition: bool, exponent| {
                    if condition { scaled(value, exponent) } else { value }
                };
                let tiny_reciprocal = (1.0 / denominator).is_subnormal();
                let tiny_quotient = (numerator / denominator).abs() < <$float>::MIN_POSITIVE;
                if numerator == 0.0 || denominator == 0.0 {
                    (<$float>::NAN, false)
                } else if exponent(numerator) - exponent(denominator) >= $gap {
                    (scale_if(value == denominator, $scale), true)
                } else if denominator.is_subnormal() {
                    (scaled(value, $scale), false)
                } else if tiny_reciprocal {
                    (scale_if(!tiny_quotient || value == denominator, -$scale), tiny_quotient)
                } else if tiny_quotient {
                    (scale_if(value == numerator, $scale), true)
                } else {
                    (scale_if(exponent(numerator) <= $tiny, $scale), false)
                }
            }

            /// The last step of a division, which undoes `div_scale`.
            pub fn div_fmas(a: $float, b: $float, c: $float, is_scaled: bool) -> $float {
                match (is_scaled, c.abs() >= 1.0) {
                    (false, _) => a.mul_add(b, c),
                    (true, true) => scaled(a.mul_add(b, c), $scale),
                    (true, false) => {
                        super::ldexp(f64::from(a).mul_add(b.into(), c.into()), -$scale) as $float
                    }
                }
            }

            /// Gives the quotient its sign, and replaces it in the special cases of division.
            pub fn div_fixup(quotient: $float, denominator: $float, numerator: $float) -> $float {
                let exact = numerator / denominator;
                let ordinary = exact != 0.0 && exact.is_finite();
                if ordinary { quotient.copysign(exact) } else { exact }
            }
        }
    };
}

for_width!(single, f32, scale 64, gap 96, tiny 23);
for_width!(double, f64, scale 128, gap 768, tiny 53);
