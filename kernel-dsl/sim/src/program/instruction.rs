//! A decoded instruction, as the checks and the timing model see it.

use crate::isa::Op;
use crate::isa::narrow::ScalePlace;
use std::fmt;

/// One instruction of a kernel.
#[derive(Clone, Debug)]
pub struct Instruction {
    /// Its line in the text, from 1.
    pub line: u32,
    /// The instruction as written, without its comment.
    pub text: String,
    /// The comment lines above it and the comment after it, one to a line, without their markers.
    pub comment: String,
    /// Its mnemonic in lower case, without an encoding suffix such as `_e32`.
    pub mnemonic: String,
    /// What kind of work it is.
    pub class: Class,
    /// The counter that it holds until it completes.
    pub counter: Option<Counter>,
    /// The registers that it reads, implicit ones included, but not EXEC as the mask of a vector instruction.
    pub reads: Vec<Registers>,
    /// Those of `reads` that make up the address of a memory instruction.
    pub address_reads: Vec<Registers>,
    /// The registers that it writes.
    pub writes: Vec<Registers>,
    /// Where it lies in its code object, if it was disassembled from one.
    pub address: Option<u64>,
    pub(crate) op: Op,
    /// Whether it has `sc1`, which takes a store past the chiplet's L2.
    pub(crate) writes_through: bool,
}

impl Instruction {
    /// Whether it is packed f32 arithmetic, which cannot run beside an MFMA. LLVM pull request 157968
    /// unpacks these so that they can.
    pub(crate) fn excludes_matrix(&self) -> bool {
        matches!(&*self.mnemonic, "v_pk_add_f32" | "v_pk_mul_f32" | "v_pk_fma_f32")
    }

    /// Whether it may use lanes that are off in EXEC.
    #[inline]
    pub(crate) fn reads_other_lanes(&self) -> bool {
        match &self.op {
            Op::Vector(vector) => vector.dpp.is_some(),
            Op::Conversion(conversion) => matches!(conversion.scale_place, ScalePlace::Bytes(_)),
            op => matches!(op, Op::CrossLane(_) | Op::Matrix(_)),
        }
    }
}

/// The kind of work that an instruction is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Scalar arithmetic.
    Salu,
    /// A scalar load.
    ScalarLoad,
    /// Vector arithmetic, moves between lanes included.
    Valu,
    /// `exp`, `log`, `rcp`, `rsq`, `sqrt`, `sin` or `cos`.
    Transcendental,
    /// An MFMA or a WMMA.
    Matrix(MatrixShape),
    /// A read of LDS.
    LdsRead,
    /// A write or an atomic operation on LDS.
    LdsWrite,
    /// A move between lanes through the LDS crossbar.
    LdsPermute,
    /// A vector load from memory to registers.
    Load,
    /// A vector store from registers to memory.
    Store,
    /// An atomic operation on memory.
    Atomic,
    /// A direct-to-LDS load, an asynchronous load or a tensor load.
    LoadToLds,
    /// An asynchronous store or a tensor store.
    StoreFromLds,
    /// A cache write-back, invalidation or prefetch.
    Cache,
    /// A wait on counters.
    Wait(Waits),
    /// `s_nop`, with the wait states that it gives: its operand plus one.
    Nop(u32),
    /// `s_barrier`.
    Barrier,
    /// The arriving half of a split barrier.
    BarrierSignal,
    /// The waiting half of a split barrier.
    BarrierWait,
    /// A jump.
    Branch {
        /// The index of the instruction that it leads to, unless that comes from a register.
        target: Option<u32>,
        /// Whether it can fall through.
        conditional: bool,
    },
    /// `s_setprio`, with the priority.
    SetPriority(u32),
    /// `s_sleep`, with its operand.
    Sleep(u32),
    /// Something with no effect on values, such as `s_clause` or `s_delay_alu`.
    Hint,
    /// `s_endpgm`, or a trap.
    End,
}

/// The shape and the cost of a matrix instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MatrixShape {
    /// Rows of the result.
    pub m: u32,
    /// Columns of the result.
    pub n: u32,
    /// The contracted extent.
    pub k: u32,
    /// Independent products in one instruction.
    pub blocks: u32,
    /// The element types of A and B.
    pub inputs: [MatrixInput; 2],
    /// Cycles for which it holds the matrix pipe. On CDNA, four cycles are one pass.
    pub cycles: u32,
}

/// The element type of a matrix operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatrixInput {
    /// Double precision.
    F64,
    /// Single precision.
    F32,
    /// Single precision, cut to 10 mantissa bits.
    Xf32,
    /// Half precision.
    F16,
    /// bfloat16.
    Bf16,
    /// Signed bytes.
    I8,
    /// Unsigned bytes.
    U8,
    /// One of the 8-bit floats.
    Fp8(crate::formats::Fp8),
    /// 6-bit e2m3.
    Fp6,
    /// 6-bit e3m2.
    Bf6,
    /// 4-bit e2m1.
    Fp4,
}

/// A queue of memory operations in flight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Counter {
    /// `vmcnt` or `loadcnt`. On CDNA it counts stores too.
    Vector,
    /// `vscnt` or `storecnt`.
    Store,
    /// `dscnt`, or the LDS operations of `lgkmcnt`.
    Lds,
    /// `kmcnt`, or the scalar loads of `lgkmcnt`. They complete in any order.
    Scalar,
    /// The loads of `asynccnt`.
    AsyncLoad,
    /// The stores of `asynccnt`.
    AsyncStore,
    /// `tensorcnt`.
    Tensor,
    /// `xcnt`: address translations.
    Translation,
}

impl Counter {
    /// Every counter.
    pub const ALL: [Self; 8] = [
        Self::Vector,
        Self::Store,
        Self::Lds,
        Self::Scalar,
        Self::AsyncLoad,
        Self::AsyncStore,
        Self::Tensor,
        Self::Translation,
    ];
}

/// How many operations a wait leaves in flight on each counter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Waits(pub(crate) [Option<u8>; Counter::ALL.len()]);

impl Waits {
    /// The most operations left in flight on `counter`, if the instruction waits on it. A field
    /// that `s_waitcnt` leaves out is encoded as its largest value, and is given so here.
    pub fn limit(&self, counter: Counter) -> Option<u32> {
        self.0[counter as usize].map(u32::from)
    }
}

/// A register file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum File {
    /// SGPRs, followed by the special registers such as [`Registers::VCC`].
    Scalar,
    /// VGPRs. On gfx1250 their numbers include the bits from `s_set_vgpr_msb`.
    Vector,
    /// AGPRs.
    Accumulator,
}

/// Consecutive registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Registers {
    /// Their file.
    pub file: File,
    /// The number of the first.
    pub first: u16,
    /// How many there are.
    pub count: u16,
}

impl Registers {
    /// Both halves of VCC. Ordinary SGPRs lie below it.
    pub const VCC: Self = Self::scalar(106, 2);
    /// The 16 trap temporaries.
    pub const TTMP: Self = Self::scalar(108, 16);
    /// M0.
    pub const M0: Self = Self::scalar(124, 1);
    /// Both halves of EXEC.
    pub const EXEC: Self = Self::scalar(126, 2);
    /// The scalar condition code.
    pub const SCC: Self = Self::scalar(128, 1);

    pub(crate) const fn scalar(first: u16, count: u16) -> Self {
        Self { file: File::Scalar, first, count }
    }

    /// The single register at `index` among these.
    #[inline(always)]
    pub(crate) fn nth(self, index: u16) -> Self {
        Self { file: self.file, first: self.first + index, count: 1 }
    }

    #[inline(always)]
    pub(crate) fn is_scalar(self) -> bool {
        matches!(self.file, File::Scalar)
    }

    /// Where the first lies in a wave's scalar registers, or in its vector registers, where AGPRs follow the VGPRs.
    #[inline(always)]
    pub(crate) fn index(self) -> usize {
        self.first as usize + if matches!(self.file, File::Accumulator) { 256 } else { 0 }
    }

    #[inline(always)]
    pub(crate) fn indices(self) -> std::ops::Range<usize> {
        self.index()..self.index() + self.count as usize
    }

    /// One more than the number of the last.
    #[inline(always)]
    pub fn end(self) -> u16 {
        self.first + self.count
    }

    /// Whether any register is in both.
    #[inline]
    pub fn overlaps(self, other: Self) -> bool {
        self.file as u8 == other.file as u8 && self.first < other.end() && other.first < self.end()
    }
}

impl fmt::Display for Registers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (prefix, first) = match self.file {
            File::Vector => ("v", self.first),
            File::Accumulator => ("a", self.first),
            File::Scalar if self.overlaps(Self::VCC) => return f.write_str("vcc"),
            File::Scalar if self.overlaps(Self::M0) => return f.write_str("m0"),
            File::Scalar if self.overlaps(Self::EXEC) => return f.write_str("exec"),
            File::Scalar if self.overlaps(Self::SCC) => return f.write_str("scc"),
            File::Scalar if self.overlaps(Self::TTMP) => ("ttmp", self.first - Self::TTMP.first),
            File::Scalar => ("s", self.first),
        };
        match self.count {
            1 => write!(f, "{prefix}{first}"),
            count => write!(f, "{prefix}[{first}:{}]", first + count - 1),
        }
    }
}
