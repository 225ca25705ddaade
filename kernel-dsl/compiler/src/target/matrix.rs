//! The matrix instructions, and where each one keeps its elements.

use crate::ir::Element;
use crate::named::named_enum;
use std::fmt::Write;

named_enum! {
    /// What a matrix instruction multiplies.
    Input {
        F64 = "f64",
        F32 = "f32",
        Tf32 = "tf32",
        F16 = "f16",
        Bf16 = "bf16",
        I8 = "i8",
        /// Either format, in the chip's own flavour.
        Fp8 = "fp8",
    }
}

impl Input {
    /// The size of one element.
    pub const fn bytes(self) -> u32 {
        match self {
            Self::F64 => 8,
            Self::F32 | Self::Tf32 => 4,
            Self::F16 | Self::Bf16 => 2,
            Self::I8 | Self::Fp8 => 1,
        }
    }
}

/// Which part of a wave a digit of an accumulator's row number selects.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum RowPart {
    Register,
    /// The lane number, divided by the instruction's size.
    LaneGroup,
}

/// A square MFMA or WMMA: `D[i][j] += A[i][k] · B[k][j]`. A lane holds one `i` of A, and one `j`
/// of B and of D.
#[derive(Debug, PartialEq)]
pub struct Mma {
    /// The mnemonic. If it ends in `_`, the operands' fp8 formats follow.
    pattern: &'static str,
    modifiers: &'static str,
    /// What it multiplies.
    pub input: Input,
    /// Its M and N.
    pub size: u32,
    /// Its K.
    pub k: u32,
    /// How long it occupies the matrix pipe.
    pub cycles: u32,
    /// The digits of D's row number, lowest first.
    pub(crate) row_digits: &'static [(u32, RowPart)],
    /// How many groups of lanes hold different K; the rest repeat them.
    pub(crate) k_groups: u32,
    /// How many consecutive K a lane holds before the next group's turn.
    pub(crate) k_run: u32,
}

impl Mma {
    /// The mnemonic for operands of these types.
    pub fn mnemonic(&self, operands: [Element; 2]) -> String {
        let mut text = String::new();
        self.write_mnemonic(operands, &mut text);
        text
    }

    pub(crate) fn write_mnemonic(&self, operands: [Element; 2], text: &mut String) {
        text.push_str(self.pattern);
        if self.pattern.ends_with('_') {
            let [a, b] = operands.map(|element| if is_e5m2(element) { "bf8" } else { "fp8" });
            text.extend([a, "_", b]);
        }
    }

    /// The positions along K that share a scale in a scaled instruction.
    pub(crate) const SCALED_BLOCK: u32 = 32;

    /// Whether it takes an `e8m0` scale for each block of each operand.
    pub(crate) fn is_scaled(&self) -> bool {
        self.pattern.contains("_scale_")
    }

    /// What follows the operands. `scale_bytes` says which byte of each scale's register counts.
    pub(crate) fn write_modifiers(
        &self,
        operands: [Element; 2],
        scale_bytes: [u8; 2],
        text: &mut String,
    ) {
        if !self.modifiers.is_empty() {
            text.extend([" ", self.modifiers]);
        }
        if scale_bytes != [0; 2] {
            let [a, b] = scale_bytes;
            _ = write!(text, " op_sel:[{},{},0] op_sel_hi:[{},{},0]", a & 1, b & 1, a >> 1, b >> 1);
        }
        for (side, element) in
            operands.into_iter().enumerate().filter(|_| self.pattern.ends_with("f8f6f4"))
        {
            let (code, name) = match element {
                Element::F4E2M1 => (4, "FP4"),
                _ if is_e5m2(element) => (1, "BF8"),
                _ => continue,
            };
            _ = match self.pattern.starts_with("v_mfma") {
                true => write!(text, " {}:{code}", ["cbsz", "blgp"][side]),
                false => write!(text, " matrix_{}_fmt:MATRIX_FMT_{name}", ["a", "b"][side]),
            };
        }
    }

    /// Elements of A, or of B, in one lane.
    pub(crate) fn k_per_lane(&self) -> u32 {
        self.k / self.k_groups
    }

    /// Elements of D in one lane.
    pub(crate) fn rows_per_lane(&self) -> u32 {
        self.row_digits.iter().filter(|digit| digit.1 == Register).map(|digit| digit.0).product()
    }
}

fn is_e5m2(element: Element) -> bool {
    matches!(element, Element::F8E5M2 | Element::F8E5M2Fnuz)
}

use Input::*;
use RowPart::*;

const fn mfma(pattern: &'static str, input: Input, size: u32, k: u32, cycles: u32) -> Mma {
    let row_digits: &[_] = match (input, size) {
        (F64, _) => &[(4, LaneGroup), (4, Register)],
        (_, 16) => &[(4, Register), (4, LaneGroup)],
        _ => &[(4, Register), (2, LaneGroup), (4, Register)],
    };
    let k_groups = 64 / size;
    let k_run = if k / k_groups > 16 { 16 } else { k / k_groups };
    Mma { pattern, modifiers: "", input, size, k, cycles, row_digits, k_groups, k_run }
}

const fn wmma(pattern: &'static str, input: Input, k: u32, k_run: u32, cycles: u32) -> Mma {
    // Both operands of `iu8` are signed.
    let modifiers = if matches!(input, I8) { "neg_lo:[1,1,0]" } else { "" };
    let row_digits = &[(8, Register), (2, LaneGroup)];
    Mma { pattern, modifiers, input, size: 16, k, cycles, row_digits, k_groups: 2, k_run }
}

/// The first WMMA: both halves of the wave hold all of K.
const fn repeating_wmma(pattern: &'static str, input: Input) -> Mma {
    Mma {
        row_digits: &[(2, LaneGroup), (8, Register)],
        k_groups: 1,
        ..wmma(pattern, input, 16, 16, 32)
    }
}

pub(super) const GFX90A: &[Mma] = &[
    mfma("v_mfma_f32_16x16x16f16", F16, 16, 16, 32),
    mfma("v_mfma_f32_32x32x8f16", F16, 32, 8, 64),
    mfma("v_mfma_f32_16x16x16bf16_1k", Bf16, 16, 16, 32),
    mfma("v_mfma_f32_32x32x8bf16_1k", Bf16, 32, 8, 64),
    mfma("v_mfma_i32_16x16x16i8", I8, 16, 16, 32),
    mfma("v_mfma_i32_32x32x8i8", I8, 32, 8, 64),
    mfma("v_mfma_f32_16x16x4f32", F32, 16, 4, 32),
    mfma("v_mfma_f32_32x32x2f32", F32, 32, 2, 64),
    mfma("v_mfma_f64_16x16x4f64", F64, 16, 4, 32),
];

/// The instructions that gfx942 and gfx950 share, after a chip's own.
macro_rules! with_cdna3 {
    ($($own:expr),* $(,)?) => {
        &[
            $($own,)*
            mfma("v_mfma_f32_16x16x16_f16", F16, 16, 16, 16),
            mfma("v_mfma_f32_32x32x8_f16", F16, 32, 8, 32),
            mfma("v_mfma_f32_16x16x16_bf16", Bf16, 16, 16, 16),
            mfma("v_mfma_f32_32x32x8_bf16", Bf16, 32, 8, 32),
            mfma("v_mfma_i32_16x16x32_i8", I8, 16, 32, 16),
            mfma("v_mfma_i32_32x32x16_i8", I8, 32, 16, 32),
            mfma("v_mfma_f32_16x16x32_", Fp8, 16, 32, 16),
            mfma("v_mfma_f32_32x32x16_", Fp8, 32, 16, 32),
            mfma("v_mfma_f32_16x16x4_f32", F32, 16, 4, 32),
            mfma("v_mfma_f32_32x32x2_f32", F32, 32, 2, 64),
        ]
    };
}

pub(super) const GFX942: &[Mma] = with_cdna3![
    mfma("v_mfma_f32_16x16x8_xf32", Tf32, 16, 8, 16),
    mfma("v_mfma_f32_32x32x4_xf32", Tf32, 32, 4, 32),
    mfma("v_mfma_f64_16x16x4_f64", F64, 16, 4, 32),
];

pub(super) const GFX950: &[Mma] = with_cdna3![
    mfma("v_mfma_f32_16x16x32_f16", F16, 16, 32, 16),
    mfma("v_mfma_f32_32x32x16_f16", F16, 32, 16, 32),
    mfma("v_mfma_f32_16x16x32_bf16", Bf16, 16, 32, 16),
    mfma("v_mfma_f32_32x32x16_bf16", Bf16, 32, 16, 32),
    mfma("v_mfma_i32_16x16x64_i8", I8, 16, 64, 16),
    mfma("v_mfma_i32_32x32x32_i8", I8, 32, 32, 32),
    mfma("v_mfma_f32_16x16x128_f8f6f4", Fp8, 16, 128, 32),
    mfma("v_mfma_f32_32x32x64_f8f6f4", Fp8, 32, 64, 64),
    mfma("v_mfma_f64_16x16x4_f64", F64, 16, 4, 64),
];

pub(super) const GFX1100: &[Mma] = &[
    repeating_wmma("v_wmma_f32_16x16x16_f16", F16),
    repeating_wmma("v_wmma_f32_16x16x16_bf16", Bf16),
    repeating_wmma("v_wmma_i32_16x16x16_iu8", I8),
];

pub(super) const GFX1201: &[Mma] = &[
    wmma("v_wmma_f32_16x16x16_f16", F16, 16, 4, 16),
    wmma("v_wmma_f32_16x16x16_bf16", Bf16, 16, 4, 16),
    wmma("v_wmma_i32_16x16x16_iu8", I8, 16, 8, 8),
    wmma("v_wmma_f32_16x16x16_", Fp8, 16, 8, 8),
];

pub(super) const GFX1250: &[Mma] = &[
    wmma("v_wmma_f32_16x16x32_f16", F16, 32, 8, 8),
    wmma("v_wmma_f32_16x16x32_bf16", Bf16, 32, 8, 8),
    wmma("v_wmma_i32_16x16x64_iu8", I8, 64, 16, 16),
    wmma("v_wmma_f32_16x16x128_", Fp8, 128, 16, 8),
    wmma("v_wmma_f32_16x16x64_", Fp8, 64, 16, 8),
    wmma("v_wmma_f32_16x16x4_f32", F32, 4, 2, 16),
];

/// The scaled instructions, each with the size of its wider operand's elements.
pub(super) const GFX950_SCALED: &[(u32, Mma)] = &[
    (8, mfma("v_mfma_scale_f32_16x16x128_f8f6f4", Fp8, 16, 128, 32)),
    (8, mfma("v_mfma_scale_f32_32x32x64_f8f6f4", Fp8, 32, 64, 64)),
    (4, mfma("v_mfma_scale_f32_16x16x128_f8f6f4", Fp8, 16, 128, 16)),
    (4, mfma("v_mfma_scale_f32_32x32x64_f8f6f4", Fp8, 32, 64, 32)),
];

pub(super) const GFX1250_SCALED: &[(u32, Mma)] = &[
    (8, wmma("v_wmma_scale_f32_16x16x128_f8f6f4", Fp8, 128, 16, 16)),
    (4, wmma("v_wmma_scale_f32_16x16x128_f8f6f4", Fp8, 128, 16, 8)),
];
