//! Number formats: the 16-bit floats, the four flavours of fp8, and the element types of buffers.

pub use half::{bf16, f16};
use serde::{Deserialize, Serialize};

/// An 8-bit floating-point format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fp8 {
    /// OCP e4m3: largest value 448, no infinity.
    E4M3,
    /// OCP e5m2: largest value 57344, with IEEE infinities.
    E5M2,
    /// gfx942's e4m3: largest value 240; 0x80 is the only NaN, and there is no -0.
    E4M3Fnuz,
    /// gfx942's e5m2: largest value 57344; 0x80 is the only NaN, and there is no -0.
    E5M2Fnuz,
}

static FP8_VALUES: [[f32; 256]; 4] = [
    Fp8::E4M3.tabulate(),
    Fp8::E5M2.tabulate(),
    Fp8::E4M3Fnuz.tabulate(),
    Fp8::E5M2Fnuz.tabulate(),
];

impl Fp8 {
    /// Mantissa bits, exponent bias, and the code of the largest finite value.
    const fn parameters(self) -> (u32, i32, u8) {
        match self {
            Self::E4M3 => (3, 7, 0x7e),
            Self::E5M2 => (2, 15, 0x7b),
            Self::E4M3Fnuz => (3, 8, 0x7f),
            Self::E5M2Fnuz => (2, 16, 0x7f),
        }
    }

    const fn is_fnuz(self) -> bool {
        matches!(self, Self::E4M3Fnuz | Self::E5M2Fnuz)
    }

    const fn tabulate(self) -> [f32; 256] {
        let (mantissa_bits, bias, largest) = self.parameters();
        let mut values = [f32::NAN; 256];
        let mut code = 0;
        while code <= largest as usize {
            let (exponent, fraction) =
                ((code >> mantissa_bits) as i32, code & ((1 << mantissa_bits) - 1));
            let (exponent, mantissa) = if exponent == 0 {
                (1, fraction)
            } else {
                (exponent, fraction | 1 << mantissa_bits)
            };
            values[code] = mantissa as f32 * power_of_two(exponent - bias - mantissa_bits as i32);
            values[code | 0x80] = -values[code];
            code += 1;
        }
        if self.is_fnuz() {
            values[0x80] = f32::NAN;
        } else if matches!(self, Self::E5M2) {
            (values[0x7c], values[0xfc]) = (f32::INFINITY, f32::NEG_INFINITY);
        }
        values
    }

    /// The value of every byte.
    pub fn values(self) -> &'static [f32; 256] {
        &FP8_VALUES[self as usize]
    }

    /// The value of a byte.
    pub fn decode(self, byte: u8) -> f32 {
        self.values()[byte as usize]
    }

    /// The largest finite value.
    pub fn max(self) -> f32 {
        self.decode(self.parameters().2)
    }

    /// Rounds to nearest even. What is too large becomes infinity if the format has one, else NaN.
    pub fn encode(self, value: f32) -> u8 {
        let (mantissa_bits, bias, largest) = self.parameters();
        let sign = if value.is_sign_negative() { 0x80 } else { 0 };
        let nan = if self.is_fnuz() { 0x80 } else { sign | 0x7f };
        if value.is_nan() {
            return nan;
        }
        let magnitude = value.abs().min(2.0 * self.max());
        let exponent = ((magnitude.to_bits() >> 23) as i32 - 127).max(1 - bias);
        let mantissa =
            (magnitude * power_of_two(mantissa_bits as i32 - exponent)).round_ties_even() as i32;
        match ((exponent + bias - 1) << mantissa_bits) + mantissa {
            0 if self.is_fnuz() => 0,
            code if code <= i32::from(largest) => sign | code as u8,
            _ if self == Self::E5M2 => sign | 0x7c,
            _ => nan,
        }
    }

    /// Rounds to nearest even. What is too large, infinity included, becomes the largest finite value.
    pub fn encode_saturating(self, value: f32) -> u8 {
        self.encode(value.clamp(-self.max(), self.max()))
    }
}

const fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits(((exponent + 127) as u32) << 23)
}

/// The element type of a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dtype {
    /// IEEE double precision.
    F64,
    /// IEEE single precision.
    F32,
    /// IEEE half precision.
    F16,
    /// The upper half of an f32.
    Bf16,
    /// A signed 64-bit integer.
    I64,
    /// A signed 32-bit integer.
    I32,
    /// An unsigned 32-bit integer.
    U32,
    /// A signed byte.
    I8,
    /// An unsigned byte.
    U8,
    /// [`Fp8::E4M3`].
    F8E4M3,
    /// [`Fp8::E5M2`].
    F8E5M2,
    /// [`Fp8::E4M3Fnuz`].
    F8E4M3Fnuz,
    /// [`Fp8::E5M2Fnuz`].
    F8E5M2Fnuz,
    /// A power of two, or NaN.
    E8M0,
    /// A 4-bit float. Like the next two, it is packed with the even element in a byte's low half.
    F4E2M1,
    /// An unsigned 4-bit integer.
    U4,
    /// A signed 4-bit integer.
    I4,
}

impl Dtype {
    /// Bits in one element.
    pub fn bits(self) -> usize {
        if matches!(self, Self::F4E2M1 | Self::U4 | Self::I4) { 4 } else { 8 * self.size() }
    }

    /// The value of the element at `index` in packed bytes, if they reach that far.
    pub fn element(self, bytes: &[u8], index: usize) -> Option<f64> {
        let bit = index * self.bits();
        match bytes.get(bit / 8..bit / 8 + self.size())? {
            &[byte] => Some(self.decode(&[byte >> (bit % 8)])),
            whole => Some(self.decode(whole)),
        }
    }

    /// Bytes in one element, rounded up.
    pub fn size(self) -> usize {
        match self {
            Self::F64 | Self::I64 => 8,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F16 | Self::Bf16 => 2,
            _ => 1,
        }
    }

    /// Whether it is an integer type.
    pub fn is_integer(self) -> bool {
        matches!(
            self,
            Self::I64 | Self::I32 | Self::U32 | Self::I8 | Self::U8 | Self::U4 | Self::I4
        )
    }

    /// The value of the little-endian element at the start of `bytes`, which must hold one.
    pub fn decode(self, bytes: &[u8]) -> f64 {
        let mut padded = [0; 8];
        padded[..self.size()].copy_from_slice(&bytes[..self.size()]);
        let bits = u64::from_le_bytes(padded);
        match self {
            Self::F64 => f64::from_bits(bits),
            Self::F32 => f32::from_bits(bits as u32).into(),
            Self::F16 => f16::from_bits(bits as u16).into(),
            Self::Bf16 => bf16::from_bits(bits as u16).into(),
            Self::I32 => (bits as i32).into(),
            Self::I64 => bits as i64 as f64,
            Self::U32 => (bits as u32).into(),
            Self::E8M0 if bits == 0xff => f64::NAN,
            Self::E8M0 => 2_f64.powi(bits as i32 - 127),
            Self::F4E2M1 => {
                let size = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0][bits as usize & 7];
                if bits & 8 == 0 { size } else { -size }
            }
            Self::U4 => (bits as u8 & 15).into(),
            Self::I4 => ((bits as i8) << 4 >> 4).into(),
            Self::I8 => (bits as i8).into(),
            Self::U8 => (bits as u8).into(),
            Self::F8E4M3 => Fp8::E4M3.decode(bits as u8).into(),
            Self::F8E5M2 => Fp8::E5M2.decode(bits as u8).into(),
            Self::F8E4M3Fnuz => Fp8::E4M3Fnuz.decode(bits as u8).into(),
            Self::F8E5M2Fnuz => Fp8::E5M2Fnuz.decode(bits as u8).into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALL: [Fp8; 4] = [Fp8::E4M3, Fp8::E5M2, Fp8::E4M3Fnuz, Fp8::E5M2Fnuz];

    #[test]
    fn every_fp8_value_survives_a_round_trip() {
        for format in ALL {
            for byte in (0..=255).filter(|&byte| !format.decode(byte).is_nan()) {
                assert_eq!(format.encode(format.decode(byte)), byte, "{format:?}");
            }
        }
    }

    #[test]
    fn fp8_ties_go_to_the_even_code() {
        for format in ALL {
            for code in 0..format.parameters().2 {
                let tie = (format.decode(code) + format.decode(code + 1)) / 2.0;
                assert_eq!(format.encode(tie), code + code % 2);
                assert_eq!(
                    (format.encode(tie.next_down()), format.encode(tie.next_up())),
                    (code, code + 1)
                );
            }
        }
    }

    #[test]
    fn fp8_flavours_differ_at_the_edges() {
        assert_eq!(ALL.map(Fp8::max), [448.0, 57344.0, 240.0, 57344.0]);
        assert_eq!(ALL.map(|format| format.encode(-0.0)), [0x80, 0x80, 0, 0]);
        assert_eq!(ALL.map(|format| format.encode(1e9)), [0x7f, 0x7c, 0x80, 0x80]);
        assert_eq!(Fp8::E4M3.decode(Fp8::E4M3.encode_saturating(466.0)), 448.0);
        assert!(
            ALL.iter().all(|format| format.decode(format.encode_saturating(f32::NAN)).is_nan())
        );
    }
}
