//! The matrix instructions of each chip, and where their elements lie.

use crate::Arch::{self, Gfx90a, Gfx942, Gfx950, Gfx1100, Gfx1201, Gfx1250};
use crate::program::{MatrixInput, MatrixShape};

/// The element type of C and D.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Accumulator {
    F64,
    F32,
    I32,
    F16,
    Bf16,
}

/// Cycles in the matrix pipe, if the chip has this shape for this family of inputs.
///
/// From AMD's matrix instruction calculator; for gfx950 and gfx1250, from LLVM's scheduling models.
/// `narrow` says that neither input of an `f8f6f4` instruction has 8 bits.
pub fn cycles(arch: Arch, family: &str, [m, k, blocks]: [u32; 3], narrow: bool) -> Option<u32> {
    let by_size = |cycles_of_16x16: u32| cycles_of_16x16 * m / 16;
    Some(match (arch, family, m * k, blocks) {
        (Gfx90a | Gfx942 | Gfx950, "f32", 64, 1) => by_size(32),
        (Gfx90a | Gfx942 | Gfx950, "f32", _, 2..) if k == 1 => by_size(32),
        (Gfx90a | Gfx942 | Gfx950, "f16" | "bf16" | "i8", _, 2..) if k == 4 => by_size(32),
        (Gfx90a | Gfx942, "f64", _, _) if k == 4 && m < 32 => 16 + m / 16 * 16,
        (Gfx950, "f64", _, _) if k == 4 && m < 32 => 16 + m / 16 * 48,
        (Gfx90a, "bf16", _, 2..) if k == 2 => by_size(32),
        (Gfx90a, "bf16", 128, 1) | (Gfx90a, "f16" | "bf16" | "i8", 256, 1) => by_size(32),
        (Gfx942, "xf32", 128, 1) => by_size(16),
        (Gfx942 | Gfx950, "f16" | "bf16", 256, 1) | (Gfx942 | Gfx950, "i8" | "fp8", 512, 1) => {
            by_size(16)
        }
        (Gfx950, "f16" | "bf16", 512, 1) | (Gfx950, "i8", 1024, 1) => by_size(16),
        (Gfx950, "f8f6f4", 2048, 1) => by_size(if narrow { 16 } else { 32 }),
        (Gfx1100, "f16" | "bf16" | "iu8", 256, 1) => 32,
        (Gfx1201, "f16" | "bf16", 256, 1) => 16,
        (Gfx1201, "iu8" | "fp8", 256, 1) => 8,
        (Gfx1250, "f16" | "bf16", 512, 1) | (Gfx1250, "fp8", 1024 | 2048, 1) => 8,
        (Gfx1250, "f32", 64, 1) | (Gfx1250, "iu8", 1024, 1) => 16,
        (Gfx1250, "f8f6f4", 2048, 1) => {
            if narrow {
                8
            } else {
                16
            }
        }
        _ => return None,
    })
}

/// The same for `v_smfmac`. gfx950's deeper shapes are left out, as no source here gives their layout.
pub fn sparse_cycles(arch: Arch, family: &str, [m, k]: [u32; 2]) -> Option<u32> {
    let exists = matches!((family, m * k), ("f16" | "bf16", 512) | ("i8" | "fp8", 1024));
    (exists && matches!(arch, Gfx942 | Gfx950)).then_some(m)
}

pub fn bits(input: MatrixInput) -> usize {
    match input {
        MatrixInput::F64 => 64,
        MatrixInput::F32 | MatrixInput::Xf32 => 32,
        MatrixInput::F16 | MatrixInput::Bf16 => 16,
        MatrixInput::I8 | MatrixInput::U8 | MatrixInput::Fp8(_) => 8,
        MatrixInput::Fp6 | MatrixInput::Bf6 => 6,
        MatrixInput::Fp4 => 4,
    }
}

/// Where consecutive lanes hold one element each.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Strip {
    /// Counted from the operand's first register.
    pub register: usize,
    pub shift: usize,
    pub lane: usize,
}

#[derive(Debug)]
pub(crate) struct Layout {
    pub shape: MatrixShape,
    pub accumulator: Accumulator,
    /// For A and for B, a strip for each k. It runs over the rows or columns of one block after another.
    pub factors: [Vec<Strip>; 2],
    /// A strip for each row of each block of C and D. It runs over the columns.
    pub rows: Vec<Strip>,
    /// Where each strip starts, in words: among a factor's elements widened to a register each, and in C or D.
    pub factor_offsets: [Vec<usize>; 2],
    pub row_offsets: Vec<usize>,
    pub factor_registers: [u16; 2],
    pub accumulator_registers: u16,
}

impl Layout {
    /// `high` puts gfx1100's 16-bit results in the upper halves of their registers.
    pub fn new(arch: Arch, shape: MatrixShape, accumulator: Accumulator, high: bool) -> Self {
        let (m, k, blocks) = (shape.m as usize, shape.k as usize, shape.blocks as usize);
        let width = m * blocks;
        // On gfx1100 the upper half of the wave repeats the lower.
        let groups = if arch == Gfx1100 { 1 } else { arch.wave_size() / width };
        let factors: [Vec<Strip>; 2] = shape.inputs.map(|input| {
            // Groups of lanes take turns along K, with this many elements at a turn.
            let run = match (arch, bits(input)) {
                (Gfx950, 8) if m * k == 2048 => 16,
                (Gfx1201, 16) => 4,
                (Gfx1250, 16) => 8,
                (Gfx1250, 8) => 16,
                (Gfx1250, 4 | 6) => 32,
                _ => k / groups,
            };
            let strip = |k: usize| {
                let bit = (k / (run * groups) * run + k % run) * bits(input);
                Strip { register: bit / 32, shift: bit % 32, lane: k / run % groups * width }
            };
            (0..k).map(strip).collect()
        });
        let is_16_bit = matches!(accumulator, Accumulator::F16 | Accumulator::Bf16);
        let row = |index: usize| {
            let (block, row) = (index / m, index % m);
            let (element, lane) = match (arch, m) {
                (Gfx1100, _) => (row / 2, row % 2 * 16),
                (Gfx1201 | Gfx1250, _) => (row % 8, row / 8 * 16),
                _ if accumulator == Accumulator::F64 => (row / 4, row % 4 * 16 + block * 4),
                (_, 4) => (row, block * 4),
                (_, 16) => (block * 4 + row % 4, row / 4 * 16),
                _ => (block * 16 + row / 8 * 4 + row % 4, row / 4 % 2 * 32),
            };
            let (register, shift) = match accumulator {
                Accumulator::F64 => (2 * element, 0),
                _ if is_16_bit && arch == Gfx1100 => (element, 16 * usize::from(high)),
                _ if is_16_bit => (element / 2, element % 2 * 16),
                _ => (element, 0),
            };
            Strip { register, shift, lane }
        };
        let rows: Vec<_> = (0..width).map(row).collect();
        let last = rows.iter().map(|strip| strip.register as u16).max().unwrap_or(0);
        Self {
            shape,
            accumulator,
            factor_offsets: [0, 1].map(|side| {
                let offset = |strip: &Strip| {
                    (32 * strip.register + strip.shift) / bits(shape.inputs[side]) * 64 + strip.lane
                };
                factors[side].iter().map(offset).collect()
            }),
            row_offsets: rows.iter().map(|strip| 64 * strip.register + strip.lane).collect(),
            factors,
            rows,
            factor_registers: shape.inputs.map(|input| (k / groups * bits(input) / 32) as u16),
            accumulator_registers: last + 1 + u16::from(accumulator == Accumulator::F64),
        }
    }
}
