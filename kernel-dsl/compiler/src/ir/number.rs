//! The values that each element type can hold.

use super::Element;

/// The precision and range of a floating-point type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    /// Bits after the point.
    pub fraction_bits: i32,
    /// The exponent of the smallest normal number.
    pub min_exponent: i32,
}

impl Format {
    /// What `precision = tf32` rounds to.
    pub const TF32: Self = Self { fraction_bits: 10, min_exponent: -126 };

    /// The distance from 1 to the next number.
    pub fn epsilon(self) -> f64 {
        power_of_two(-self.fraction_bits)
    }

    /// The smallest normal number.
    pub fn min_positive(self) -> f64 {
        power_of_two(self.min_exponent)
    }

    /// Rounds to nearest even, with no upper limit. Not for `f64`.
    pub fn round(self, x: f64) -> f64 {
        let exponent = (x.to_bits() >> 52 & 0x7ff) as i32 - 1023;
        let step = power_of_two(exponent.max(self.min_exponent) - self.fraction_bits);
        (x / step).round_ties_even() * step
    }
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

impl Element {
    /// The format of a floating-point type.
    pub const fn format(self) -> Option<Format> {
        let (fraction_bits, min_exponent) = match self {
            Self::Bool | Self::I4 | Self::I8 | Self::I32 | Self::I64 => return None,
            Self::U4 | Self::U8 | Self::U32 => return None,
            Self::F4E2M1 => (1, 0),
            Self::E8M0 => (0, -127),
            Self::F16 => (10, -14),
            Self::Bf16 => (7, -126),
            Self::F32 => (23, -126),
            Self::F64 => (52, -1022),
            Self::F8E4M3 => (3, -6),
            Self::F8E5M2 => (2, -14),
            Self::F8E4M3Fnuz => (3, -7),
            Self::F8E5M2Fnuz => (2, -15),
        };
        Some(Format { fraction_bits, min_exponent })
    }

    /// The largest finite value.
    pub const fn largest(self) -> f64 {
        match self {
            Self::Bool => 1.0,
            Self::I8 => i8::MAX as f64,
            Self::I32 => i32::MAX as f64,
            Self::I4 => 7.0,
            Self::I64 => i64::MAX as f64,
            Self::U4 => 15.0,
            Self::U8 => u8::MAX as f64,
            Self::U32 => u32::MAX as f64,
            Self::F4E2M1 => 6.0,
            Self::E8M0 => f32::from_bits(0x7f00_0000) as f64,
            Self::F16 => 65504.0,
            Self::Bf16 => f32::from_bits(0x7f7f_0000) as f64,
            Self::F32 => f32::MAX as f64,
            Self::F64 => f64::MAX,
            Self::F8E4M3 => 448.0,
            Self::F8E4M3Fnuz => 240.0,
            Self::F8E5M2 | Self::F8E5M2Fnuz => 57344.0,
        }
    }

    /// The value that [`Op::Cast`](super::Op::Cast) to this type gives.
    pub fn round(self, x: f64) -> f64 {
        let largest = self.largest();
        match (self, self.format()) {
            (Self::F64 | Self::Bool, _) => x,
            (Self::F32, _) => f64::from(x as f32),
            (_, None) => {
                let lowest = if self.is_unsigned() { 0.0 } else { -largest - 1.0 };
                x.round_ties_even().clamp(lowest, largest) as i64 as f64
            }
            (Self::E8M0, _) if x.is_nan() => x,
            (Self::E8M0, Some(format)) => {
                let magnitude = x.abs().clamp(format.min_positive(), largest);
                f64::from_bits(magnitude.to_bits().next_multiple_of(1 << 52))
            }
            // It has no NaN.
            (Self::F4E2M1, _) if x.is_nan() => 0.0,
            (Self::F8E4M3 | Self::F8E5M2 | Self::F4E2M1, Some(format)) => {
                format.round(x.clamp(-largest, largest))
            }
            // Adding zero turns -0, which these two lack, into 0.
            (Self::F8E4M3Fnuz | Self::F8E5M2Fnuz, Some(format)) => {
                format.round(x.clamp(-largest, largest)) + 0.0
            }
            (_, Some(format)) => match format.round(x) {
                rounded if rounded.abs() > largest => f64::INFINITY.copysign(x),
                rounded => rounded,
            },
        }
    }
}
