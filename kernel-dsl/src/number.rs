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

    /// Converts as a kernel's `cast` does: to nearest even, saturating to fp8 and to integers.
    fn nearest(value: f64) -> Self {
        let mut number = Self::new_zeroed();
        let bytes = encode(Self::ELEMENT, value).to_le_bytes();
        number.as_mut_bytes().copy_from_slice(&bytes[..size_of::<Self>()]);
        number
    }

    /// The exact value.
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
                _ => Dtype::I32,
            }
        }
    };
}

numbers!(
    f64: F64, f32: F32, f16: F16, bf16: Bf16, i32: I32, i8: I8,
    f8e4m3: F8E4M3, f8e5m2: F8E5M2, f8e4m3fnuz: F8E4M3Fnuz, f8e5m2fnuz: F8E5M2Fnuz
);

macro_rules! fp8 {
    ($($(#[$doc:meta])* $name:ident: $format:ident),*) => {$(
        $(#[$doc])*
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
        #[repr(transparent)]
        pub struct $name(u8);

        impl $name {
            /// The number with this encoding.
            pub const fn from_bits(bits: u8) -> Self {
                Self(bits)
            }

            /// The encoding.
            pub const fn to_bits(self) -> u8 {
                self.0
            }

            /// Rounds to nearest even, and saturates.
            pub fn from_f32(value: f32) -> Self {
                Self(Fp8::$format.encode_saturating(value))
            }

            /// The exact value.
            pub fn to_f32(self) -> f32 {
                Fp8::$format.decode(self.0)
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

fp8! {
    /// OCP e4m3, for gfx950, gfx1201 and gfx1250: up to 448, with no infinity.
    f8e4m3: E4M3,
    /// OCP e5m2, for gfx950, gfx1201 and gfx1250: up to 57344, with infinities.
    f8e5m2: E5M2,
    /// gfx942's e4m3: up to 240. Byte 0x80 is NaN; there is no infinity and no -0.
    f8e4m3fnuz: E4M3Fnuz,
    /// gfx942's e5m2: up to 57344. Byte 0x80 is NaN; there is no infinity and no -0.
    f8e5m2fnuz: E5M2Fnuz
}

/// The bits of the element nearest to `value`, zero-extended.
pub(crate) fn encode(element: Element, value: f64) -> u64 {
    let value = element.round(value);
    match element {
        Element::F64 => value.to_bits(),
        Element::F32 => (value as f32).to_bits().into(),
        Element::F16 => f16::from_f32(value as f32).to_bits().into(),
        Element::Bf16 => bf16::from_f32(value as f32).to_bits().into(),
        Element::I32 | Element::Bool => (value as i32 as u32).into(),
        Element::I8 => (value as i8 as u8).into(),
        Element::F8E4M3 => Fp8::E4M3.encode(value as f32).into(),
        Element::F8E5M2 => Fp8::E5M2.encode(value as f32).into(),
        Element::F8E4M3Fnuz => Fp8::E4M3Fnuz.encode(value as f32).into(),
        Element::F8E5M2Fnuz => Fp8::E5M2Fnuz.encode(value as f32).into(),
        _ => value as i64 as u64,
    }
}

/// Writes `values` into the elements of `bytes` at `positions`.
pub(crate) fn scatter(element: Element, values: &[f64], positions: &[usize], bytes: &mut [u8]) {
    let size = element.bytes() as usize;
    for (&value, position) in values.iter().zip(positions) {
        bytes[position * size..][..size]
            .copy_from_slice(&encode(element, value).to_le_bytes()[..size]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The IR's rounding and the codecs were written apart.
    #[test]
    fn casts_agree_with_the_codecs() {
        let same =
            |x: f64, y: f32| x.to_bits() == f64::from(y).to_bits() || x.is_nan() && y.is_nan();
        for high in (0..=u32::MAX).step_by(1 << 15) {
            for x in [high, high + 1, high + 0x1000].map(f32::from_bits) {
                let cast = |element: Element| element.round(x.into());
                assert!(same(cast(Element::F16), f16::from_f32(x).into()), "{x}");
                assert!(same(cast(Element::Bf16), bf16::from_f32(x).into()), "{x}");
                assert!(same(cast(Element::F8E4M3), f8e4m3::from_f32(x).into()), "{x}");
                assert!(same(cast(Element::F8E5M2), f8e5m2::from_f32(x).into()), "{x}");
                assert!(same(cast(Element::F8E4M3Fnuz), f8e4m3fnuz::from_f32(x).into()), "{x}");
                assert!(same(cast(Element::F8E5M2Fnuz), f8e5m2fnuz::from_f32(x).into()), "{x}");
            }
        }
    }
}
