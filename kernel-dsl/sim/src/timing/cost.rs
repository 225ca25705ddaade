//! What each instruction needs in order to issue.

use super::chip::{Chip, TURN};
use crate::Arch;
use crate::program::{Class, Counter, Instruction, MatrixInput, MatrixShape};

/// The counters of a CDNA wave: `vmcnt`, and `lgkmcnt`.
pub(super) const COUNTERS: usize = 2;
pub(super) const VMCNT: usize = 0;
pub(super) const LGKMCNT: usize = 1;
/// The most operations that each counter holds (LLVM's field widths).
pub(super) const COUNTER_LIMIT: [u8; COUNTERS] = [63, 15];

/// An instruction, reduced to what the CU model asks of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Op {
    /// Holds the matrix pipe for `cycles`, and shuts other VALU work out for the first `exclusive`.
    Matrix {
        cycles: u32,
        exclusive: u32,
    },
    /// Holds the VALU for `cycles`. Some instructions cannot overlap an MFMA.
    Valu {
        cycles: u32,
        overlaps: bool,
    },
    Lds {
        writes: bool,
    },
    Vector {
        writes: bool,
        to_lds: bool,
        is_atomic: bool,
    },
    ScalarMemory,
    Scalar,
    Branch,
    Wait([u8; COUNTERS]),
    /// Occupies only its own wave.
    Pause {
        cycles: u32,
    },
    Barrier,
    Priority(u8),
    End,
}

impl Op {
    pub fn of(instruction: &Instruction, chip: &Chip) -> Self {
        let turn = TURN as u32;
        match instruction.class {
            Class::Matrix(shape) => {
                let exclusive = exclusive_cycles(shape, &instruction.mnemonic, chip);
                Self::Matrix { cycles: shape.cycles, exclusive }
            }
            Class::Valu => Self::Valu { cycles: turn, overlaps: !instruction.excludes_matrix() },
            Class::Transcendental => Self::Valu { cycles: chip.transcendental(), overlaps: true },
            Class::LdsRead | Class::LdsPermute => Self::Lds { writes: false },
            Class::LdsWrite => Self::Lds { writes: true },
            Class::Cache if instruction.mnemonic.starts_with("s_") => Self::ScalarMemory,
            Class::Load | Class::Atomic if instruction.mnemonic.starts_with("s_") => {
                Self::ScalarMemory
            }
            Class::Store if instruction.mnemonic.starts_with("s_") => Self::ScalarMemory,
            Class::Load => Self::Vector { writes: false, to_lds: false, is_atomic: false },
            Class::LoadToLds => Self::Vector { writes: false, to_lds: true, is_atomic: false },
            Class::Store | Class::StoreFromLds | Class::Atomic | Class::Cache => Self::Vector {
                writes: true,
                to_lds: false,
                is_atomic: instruction.class == Class::Atomic,
            },
            Class::ScalarLoad => Self::ScalarMemory,
            Class::Salu => Self::Scalar,
            Class::Branch { .. } => Self::Branch,
            Class::Wait(waits) => {
                let limit = |counter| waits.limit(counter).map_or(u8::MAX, |n| n as u8);
                Self::Wait([limit(Counter::Vector), limit(Counter::Lds)])
            }
            Class::Nop(states) => Self::Pause { cycles: states * turn },
            Class::Sleep(units) => {
                Self::Pause { cycles: turn + (units & 127) * super::chip::SLEEP as u32 }
            }
            Class::Hint | Class::BarrierSignal => Self::Pause { cycles: turn },
            Class::Barrier | Class::BarrierWait => Self::Barrier,
            Class::SetPriority(level) => Self::Priority(level as u8 & 3),
            Class::End => Self::End,
        }
    }

    /// A measure of progress, by which trips that are not simulated are scaled from those that are.
    pub fn work(self) -> u64 {
        match self {
            Self::Matrix { cycles, .. } => cycles.into(),
            _ => TURN,
        }
    }
}

/// VALU is shut out for the first 4 cycles of an MFMA, for 8 if it is sparse, and throughout for
/// f64 and, from gfx942, f32 inputs (Calc). Gluon found 8 for gfx950's 32x32x16, which is assumed
/// for its other double-rate shapes.
fn exclusive_cycles(shape: MatrixShape, mnemonic: &str, chip: &Chip) -> u32 {
    let products_per_cycle = shape.m * shape.n * shape.k * shape.blocks / shape.cycles.max(1);
    let double_rate = match shape.inputs[0] {
        MatrixInput::F64 => return shape.cycles,
        MatrixInput::F32 if chip.arch != Arch::Gfx90a => return shape.cycles,
        MatrixInput::F16 | MatrixInput::Bf16 => products_per_cycle > 256,
        _ => products_per_cycle > 512,
    };
    if double_rate || mnemonic.starts_with("v_smfmac") { 8 } else { 4 }
}

/// The floating-point or integer operations of a matrix instruction.
pub(super) fn flops(instruction: &Instruction) -> u64 {
    match instruction.class {
        Class::Matrix(MatrixShape { m, n, k, blocks, .. }) => 2 * u64::from(m * n * k * blocks),
        _ => 0,
    }
}
