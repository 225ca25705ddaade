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
    }
}

impl Element {
    /// The size in memory.
    pub const fn bytes(self) -> u32 {
        match self {
            Self::F64 => 8,
            Self::I32 | Self::F32 | Self::Bool => 4,
            Self::F16 | Self::Bf16 => 2,
            _ => 1,
        }
    }

    /// Whether it is one of the four 8-bit floats, which have no arithmetic but `cast` and `dot`.
    pub const fn is_fp8(self) -> bool {
        matches!(self, Self::F8E4M3 | Self::F8E5M2 | Self::F8E4M3Fnuz | Self::F8E5M2Fnuz)
    }

    /// Whether it is `i8` or `i32`.
    pub const fn is_integer(self) -> bool {
        matches!(self, Self::I8 | Self::I32)
    }

    /// The type that `dot` yields, which is also the one that arithmetic is done in.
    pub const fn widened(self) -> Self {
        match self {
            Self::Bool | Self::F64 => self,
            Self::I8 | Self::I32 => Self::I32,
            _ => Self::F32,
        }
    }
}
