//! The element types, as Rust types on the host.

use crate::ir::Element;
use kernel_dsl_sim::formats::{Dtype, Fp8, bf16, f16};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A type that a [`Buffer`](crate::Buffer) can hold.
///
/// ```
/// use kernel_dsl::prelude::*;
///
/// assert_eq!(f8e4m3::nearest(466.0).value(), 448.0);
/// assert_eq!(i8::nearest(2.5), 2);
/// ```
///
/// The two flavours of fp8 give the same byte different values, so they do not mix:
///
/// ```compile_fail,E0308
/// # use kernel_dsl::prelude::*;
/// let gpu = Device::simulator(Target::Gfx942);
/// let buffer: Buffer<f8e4m3fnuz> = gpu.upload(&[f8e4m3::from_f32(1.0)], [1]).unwrap();
/// ```
pub trait Number: Copy + FromBytes + IntoBytes + Immutable + sealed::Sealed + 'static {
    /// Its name in the IR.
    const ELEMENT: Element;

    /// Converts as a kernel's `cast` does: to nearest even, saturating to the narrow floats and to
    /// integers. To `e8m0` it rounds the magnitude up.
    fn nearest(value: f64) -> Self {
        let mut number = Self::new_zeroed();
        let bytes = encode(Self::ELEMENT, value).to_le_bytes();
        number.as_mut_bytes().copy_from_slice(&bytes[..size_of::<Self>()]);
        number
    }

    /// Its value, which is exact for all but an `i64` past 2⁵³.
    fn value(self) -> f64 {
        dtype(Self::ELEMENT).decode(self.as_bytes())
    }
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! numbers {
    ($($ty:ty: $element:ident),*) => {
        $(
            impl sealed::Sealed for $ty {}
            impl Number for $ty {
                const ELEMENT: Element = Element::$element;
            }
        )*

        /// The simulator's name for a type.
        pub(crate) fn dtype(element: Element) -> Dtype {
            match element {
                $(Element::$element => Dtype::$element,)*
                Element::Bool => Dtype::I32,
            }
        }
    };
}

numbers!(
    f64: F64, f32: F32, f16: F16, bf16: Bf16, i32: I32, i8: I8, u8: U8, u32: U32, i64: I64,
    f4e2m1: F4E2M1, u4: U4, i4: I4, e8m0: E8M0,
    f8e4m3: F8E4M3, f8e5m2: F8E5M2, f8e4m3fnuz: F8E4M3Fnuz, f8e5m2fnuz: F8E5M2Fnuz
);

macro_rules! narrow {
    ($($(#[$doc:meta])* $name:ident),*) => {$(
        $(#[$doc])*
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
        #[repr(transparent)]
        pub struct $name(u8);

        impl $name {
            /// The number with this encoding. A 4-bit type takes the low half of the byte.
            pub const fn from_bits(bits: u8) -> Self {
                Self(bits & (u8::MAX >> (8 - Self::ELEMENT.bits())))
            }

            /// The encoding.
            pub const fn to_bits(self) -> u8 {
                self.0
            }

            /// Converts as a kernel's `cast` does.
            pub fn from_f32(value: f32) -> Self {
                Self::nearest(value.into())
            }

            /// The exact value.
            pub fn to_f32(self) -> f32 {
                self.value() as f32
            }
        }

        impl From<$name> for f32 {
            fn from(number: $name) -> f32 {
                number.to_f32()
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.to_f32() == other.to_f32()
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.to_f32().fmt(f)
            }
        }
    )*};
}

narrow! {
    /// OCP e4m3, for gfx950, gfx1201 and gfx1250: up to 448, with no infinity.
    f8e4m3,
    /// OCP e5m2, for gfx950, gfx1201 and gfx1250: up to 57344, with infinities.
    f8e5m2,
    /// gfx942's e4m3: up to 240. Byte 0x80 is NaN; there is no infinity and no -0.
    f8e4m3fnuz,
    /// gfx942's e5m2: up to 57344. Byte 0x80 is NaN; there is no infinity and no -0.
    f8e5m2fnuz,
    /// The element of MXFP4: 0, 0.5, 1, 1.5, 2, 3, 4 and 6, with a sign. A buffer holds two in a byte.
    f4e2m1,
    /// An integer from 0 to 15. A buffer holds two in a byte.
    u4,
    /// An integer from -8 to 7. A buffer holds two in a byte.
    i4,
    /// The scale of the MX formats: 2 to the power of its byte less 127. Byte 255 is NaN.
    e8m0
}

/// The bits of the element nearest to `value`, zero-extended.
pub(crate) fn encode(element: Element, value: f64) -> u64 {
    let value = element.round(value);
    match element {
        Element::F64 => value.to_bits(),
        Element::F32 => (value as f32).to_bits().into(),
        Element::F16 => f16::from_f32(value as f32).to_bits().into(),
        Element::Bf16 => bf16::from_f32(value as f32).to_bits().into(),
        Element::F8E4M3 => Fp8::E4M3.encode(value as f32).into(),
        Element::F8E5M2 => Fp8::E5M2.encode(value as f32).into(),
        Element::F8E4M3Fnuz => Fp8::E4M3Fnuz.encode(value as f32).into(),
        Element::F8E5M2Fnuz => Fp8::E5M2Fnuz.encode(value as f32).into(),
        Element::E8M0 if value.is_nan() => 0xff,
        Element::E8M0 => (value.to_bits() >> 52) + 127 - 1023,
        Element::F4E2M1 => {
            let smaller = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0].iter().filter(|&&x| x < value.abs());
            smaller.count() as u64 | u64::from(value.is_sign_negative()) << 3
        }
        Element::Bool
        | Element::I4
        | Element::I8
        | Element::I32
        | Element::I64
        | Element::U4
        | Element::U8
        | Element::U32 => value as i64 as u64 & u64::MAX >> (64 - element.bits()),
    }
}

/// Writes `values` into the elements of `bytes` at `positions`.
pub(crate) fn scatter(element: Element, values: &[f64], positions: &[usize], bytes: &mut [u8]) {
    for (&value, &position) in values.iter().zip(positions) {
        set_bits(element, bytes, position, encode(element, value));
    }
}

/// The bits of the element at `position` in packed memory, zero-extended.
pub(crate) fn bits_at(element: Element, bytes: &[u8], position: usize) -> u64 {
    let (bit, size, mut wide) =
        (position * element.bits() as usize, element.bytes() as usize, [0; 8]);
    wide[..size].copy_from_slice(&bytes[bit / 8..][..size]);
    u64::from_le_bytes(wide) >> (bit % 8) & u64::MAX >> (64 - element.bits())
}

pub(crate) fn set_bits(element: Element, bytes: &mut [u8], position: usize, bits: u64) {
    if element.bits() == 4 {
        let (byte, shift) = (&mut bytes[position / 2], position % 2 * 4);
        *byte = *byte & !(15 << shift) | (bits as u8 & 15) << shift;
    } else {
        let size = element.bytes() as usize;
        bytes[position * size..][..size].copy_from_slice(&bits.to_le_bytes()[..size]);
    }
}

/// The bytes that this many consecutive elements take.
pub(crate) fn bytes_for(element: Element, count: usize) -> usize {
    (count * element.bits() as usize).div_ceil(8)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The IR's rounding and the codecs were written apart.
    #[test]
    fn casts_agree_with_the_codecs() {
        let same =
            |x: f64, y: f32| x.to_bits() == f64::from(y).to_bits() || x.is_nan() && y.is_nan();
        let through = |format: Fp8, x| format.decode(format.encode_saturating(x));
        for high in (0..=u32::MAX).step_by(1 << 15) {
            for x in [high, high + 1, high + 0x1000].map(f32::from_bits) {
                let cast = |element: Element| element.round(x.into());
                assert!(same(cast(Element::F16), f16::from_f32(x).into()), "{x}");
                assert!(same(cast(Element::Bf16), bf16::from_f32(x).into()), "{x}");
                assert!(same(cast(Element::F8E4M3), through(Fp8::E4M3, x)), "{x}");
                assert!(same(cast(Element::F8E5M2), through(Fp8::E5M2, x)), "{x}");
                assert!(same(cast(Element::F8E4M3Fnuz), through(Fp8::E4M3Fnuz, x)), "{x}");
                assert!(same(cast(Element::F8E5M2Fnuz), through(Fp8::E5M2Fnuz, x)), "{x}");
            }
        }
    }

    #[test]
    fn every_narrow_code_encodes_as_itself() {
        for &element in Element::ALL.iter().filter(|element| element.bits() <= 8) {
            for code in 0..1 << element.bits() {
                let value = dtype(element).decode(&[code as u8]);
                // `cast` saturates, so it never gives an infinity.
                assert!(!value.is_finite() || encode(element, value) == code, "{element} {code}");
            }
        }
    }

    #[test]
    fn narrow_casts_round_as_stated() {
        let fp4 = [0.25, 0.75, 2.5, 5.0, 7.0, -0.1].map(|x| f4e2m1::from_f32(x).to_bits());
        assert_eq!(fp4, [0, 2, 4, 6, 7, 8]);
        let scales =
            [0.0, 1.0, 1.01, -3.0, f32::MAX, f32::NAN].map(|x| e8m0::from_f32(x).to_bits());
        assert_eq!(scales, [0, 127, 128, 129, 254, 255]);
        assert_eq!([-9.0, -1.0, 7.5].map(|x| i4::from_f32(x).to_bits()), [8, 15, 7]);
        assert_eq!(u4::from_bits(0xf3).to_f32(), 3.0);
    }
}
