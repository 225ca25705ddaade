//! The types of a tile's elements.

use crate::named::named_enum;

named_enum! {
    /// The type of a tile's elements.
    Element {
        /// Never in memory.
        Bool = "bool",
        I8 = "i8",
        I32 = "i32",
        F16 = "f16",
        Bf16 = "bf16",
        F32 = "f32",
        F64 = "f64",
        /// The OCP flavour.
        F8E4M3 = "f8e4m3",
        /// The OCP flavour.
        F8E5M2 = "f8e5m2",
        /// gfx942's flavour.
        F8E4M3Fnuz = "f8e4m3fnuz",
        /// gfx942's flavour.
        F8E5M2Fnuz = "f8e5m2fnuz",
        U8 = "u8",
        U32 = "u32",
        I64 = "i64",
        /// Two to a byte, the even position in the low half; likewise `u4` and `i4`.
        F4E2M1 = "f4e2m1",
        U4 = "u4",
        I4 = "i4",
        /// A power of two, or NaN.
        E8M0 = "e8m0",
    }
}

impl Element {
    /// The size in memory.
    pub const fn bits(self) -> u32 {
        match self {
            Self::F64 | Self::I64 => 64,
            Self::I32 | Self::U32 | Self::F32 | Self::Bool => 32,
            Self::F16 | Self::Bf16 => 16,
            Self::F4E2M1 | Self::U4 | Self::I4 => 4,
            _ => 8,
        }
    }

    /// The same, rounded up to whole bytes.
    pub const fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    /// Whether it is one of the four 8-bit floats, which have no arithmetic but `cast` and `dot`.
    pub const fn is_fp8(self) -> bool {
        matches!(self, Self::F8E4M3 | Self::F8E5M2 | Self::F8E4M3Fnuz | Self::F8E5M2Fnuz)
    }

    /// Whether it is an integer of any size or sign.
    pub const fn is_integer(self) -> bool {
        self.is_unsigned() || matches!(self, Self::I4 | Self::I8 | Self::I32 | Self::I64)
    }

    /// Whether it is an integer with no sign.
    pub const fn is_unsigned(self) -> bool {
        matches!(self, Self::U4 | Self::U8 | Self::U32)
    }

    /// The type that `dot` yields, which is also the one that arithmetic is done in.
    pub const fn widened(self) -> Self {
        match self {
            Self::Bool | Self::F64 | Self::I64 | Self::U32 => self,
            _ if self.is_integer() => Self::I32,
            _ => Self::F32,
        }
    }
}
