//! The chips that the simulator knows.

use crate::Error;
use crate::formats::Fp8;
use std::{fmt, str::FromStr};

/// A GPU architecture, by its LLVM name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arch {
    /// CDNA 2: MI200.
    Gfx90a,
    /// CDNA 3: MI300.
    Gfx942,
    /// CDNA 4: MI350.
    Gfx950,
    /// RDNA 3.
    Gfx1100,
    /// RDNA 4.
    Gfx1201,
    /// The wave32 data-centre chip with the Tensor Data Mover.
    Gfx1250,
}

impl Arch {
    /// Every architecture.
    pub const ALL: [Self; 6] =
        [Self::Gfx90a, Self::Gfx942, Self::Gfx950, Self::Gfx1100, Self::Gfx1201, Self::Gfx1250];

    /// The name that LLVM's `-mcpu` takes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gfx90a => "gfx90a",
            Self::Gfx942 => "gfx942",
            Self::Gfx950 => "gfx950",
            Self::Gfx1100 => "gfx1100",
            Self::Gfx1201 => "gfx1201",
            Self::Gfx1250 => "gfx1250",
        }
    }

    /// Whether this is a gfx9 chip: wave64, MFMA and AGPRs.
    pub fn is_cdna(self) -> bool {
        matches!(self, Self::Gfx90a | Self::Gfx942 | Self::Gfx950)
    }

    /// Whether this is a gfx12 chip: split barriers and one wait instruction for each counter.
    pub fn is_gfx12(self) -> bool {
        matches!(self, Self::Gfx1201 | Self::Gfx1250)
    }

    /// Lanes in a wave.
    pub fn wave_size(self) -> usize {
        if self.is_cdna() { 64 } else { 32 }
    }

    /// The most LDS that one workgroup can have, in bytes.
    pub fn max_lds(self) -> u32 {
        match self {
            Self::Gfx950 => 160 << 10,
            Self::Gfx1250 => 320 << 10,
            _ => 64 << 10,
        }
    }

    /// The formats that `fp8` and `bf8` stand for in this chip's mnemonics.
    pub fn fp8_formats(self) -> [Fp8; 2] {
        if self == Self::Gfx942 { [Fp8::E4M3Fnuz, Fp8::E5M2Fnuz] } else { [Fp8::E4M3, Fp8::E5M2] }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Arch {
    type Err = Error;

    /// Takes a name with or without features, such as `gfx942:xnack-`.
    fn from_str(text: &str) -> Result<Self, Error> {
        let name = text.split(':').next().unwrap_or(text).trim();
        let known = Self::ALL.into_iter().find(|arch| arch.name().eq_ignore_ascii_case(name));
        known.ok_or_else(|| Error::UnknownTarget(text.to_owned()))
    }
}
