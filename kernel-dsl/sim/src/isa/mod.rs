//! What instructions mean: the decoded operations, and the tables of their arithmetic.

pub(crate) mod atomic;
pub(crate) mod float;
pub(crate) mod lanes;
pub(crate) mod matrix;
pub(crate) mod narrow;
pub(crate) mod scalar;
pub(crate) mod vector;

use crate::program::Registers;

/// One 32-bit register across a wave. A wave32 uses the first half.
pub(crate) type Row = [u32; 64];

/// How an operand's bits are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    B32,
    B64,
    F32,
    F64,
    /// Widened to f32 when read and rounded when written, so that f32 arithmetic serves.
    F16,
    /// The same for bfloat16.
    Bf16,
    /// Zero-extended when read.
    U16,
    /// Sign-extended when read.
    I16,
    /// An f16 whose bits are not converted.
    RawF16,
    /// One bit for each lane, in scalar registers.
    Mask,
}

impl Type {
    pub fn is_16_bit(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::U16 | Self::I16 | Self::RawF16)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Input {
    Registers(Registers),
    Constant(u64),
}

#[derive(Clone, Debug)]
pub(crate) enum Op {
    Scalar(ScalarInstruction),
    Vector(VectorInstruction),
    CrossLane(CrossLane),
    Conversion(Box<narrow::Conversion>),
    Matrix(Box<MatrixInstruction>),
    /// One transfer, or two for `ds_read2` and `ds_write2`.
    Transfers(Vec<Transfer>),
    Atomic(Atomic),
    ScalarMemory(ScalarMemory),
    /// A Tensor Data Mover copy, with the groups of its descriptor.
    Tensor(Vec<Registers>),
    Control(Control),
    /// Its class says all there is to say.
    None,
    /// Kept by lenient parsing, with the reason why it cannot run.
    Unknown(String),
}

#[derive(Clone, Debug)]
pub(crate) struct ScalarInstruction {
    pub op: scalar::ScalarOp,
    pub destination: Option<Registers>,
    pub inputs: [Input; 3],
    /// Whether the result goes to EXEC, and the destination takes the old EXEC.
    pub saves_exec: bool,
}

/// Bits of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Field {
    pub shift: u32,
    pub bits: u32,
    pub signed: bool,
}

impl Field {
    pub const WHOLE: Self = Self { shift: 0, bits: 32, signed: false };

    pub fn half(high: bool) -> Self {
        Self { shift: if high { 16 } else { 0 }, bits: 16, signed: false }
    }

    #[inline(always)]
    pub fn mask(self) -> u32 {
        u32::MAX >> (32 - self.bits) << self.shift
    }

    #[inline(always)]
    pub fn extract(self, word: u32) -> u32 {
        let top = word << (32 - self.bits - self.shift);
        if self.signed { (top as i32 >> (32 - self.bits)) as u32 } else { top >> (32 - self.bits) }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct VectorSource {
    pub input: Input,
    pub ty: Type,
    pub field: Field,
    pub abs: bool,
    pub neg: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct VectorDestination {
    pub registers: Registers,
    pub ty: Type,
    pub field: Field,
    /// Whether the bits outside the field stay.
    pub preserves: bool,
}

/// One operation on every lane.
#[derive(Clone, Debug)]
pub(crate) struct VectorPart {
    pub run: fn(&mut lanes::Frame),
    pub sources: Vec<VectorSource>,
    pub destination: Option<VectorDestination>,
    /// Where the comparison or the carry goes.
    pub masks: Vec<Registers>,
    pub immediate: u32,
    pub clamps: bool,
    /// The output multiplier.
    pub scale: Option<f32>,
}

#[derive(Clone, Debug)]
pub(crate) struct VectorInstruction {
    /// Packed and dual instructions have two parts. Both read before either writes.
    pub parts: Vec<VectorPart>,
    pub dpp: Option<Box<Dpp>>,
    /// Whether the result is moved within its register, which delays forwarding.
    pub shifts_result: bool,
    /// A bit for each source whose register number M0 is added to, and [`INDEXED_DESTINATION`].
    pub indexed: u8,
}

pub(crate) const INDEXED_DESTINATION: u8 = 8;

/// A fixed permutation of the first source's lanes.
#[derive(Clone, Debug)]
pub(crate) struct Dpp {
    pub from: [Option<u8>; 64],
    /// The lanes that the row and bank masks let write.
    pub enabled: u64,
    /// Whether a lane with no source reads zero, rather than writing nothing.
    pub zero_fills: bool,
    pub reads_inactive: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum CrossLane {
    /// Reads the given lane, or the first active one.
    Read {
        to: Registers,
        from: Registers,
        lane: Option<Input>,
    },
    Write {
        to: Registers,
        from: Input,
        lane: Input,
    },
    /// Exchanges the odd rows of `first` with the even rows of `second`.
    SwapRows {
        first: Registers,
        second: Registers,
        row: usize,
    },
    /// `v_permlane16` and `v_permlanex16`.
    Select {
        to: Registers,
        from: Registers,
        selectors: [Input; 2],
        other_row: bool,
        reads_inactive: bool,
        zero_fills: bool,
    },
    /// `ds_bpermute`, or `ds_permute` if it pushes.
    Permute {
        to: Registers,
        from: Registers,
        address: Registers,
        offset: u32,
        pushes: bool,
    },
    Swizzle {
        to: Registers,
        from: Registers,
        lanes: Box<[u8; 64]>,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct MatrixInstruction {
    pub layout: std::sync::Arc<matrix::Layout>,
    pub d: Registers,
    pub factors: [Registers; 2],
    pub c: Input,
    /// The lane that each lane of A and of B is taken from, if it is not its own.
    pub broadcasts: [Option<Box<[u8; 64]>>; 2],
    pub scales: Option<[Scales; 2]>,
    pub saturates: bool,
    /// For a sparse A, the register that says which 2 of each 4 elements it holds, and from which bit.
    pub sparsity: Option<(Registers, u32)>,
}

/// The exponents that scale each 32 elements of a factor along K.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Scales {
    /// gfx950: a group of lanes for each 32 elements, in this byte.
    ByLane(Input, usize),
    /// gfx1250: a byte for each 32 elements, from this lane on.
    ByByte(Input, usize),
}

impl Scales {
    pub fn input(self) -> Input {
        let (Self::ByLane(input, _) | Self::ByByte(input, _)) = self;
        input
    }

    /// The elements that share an exponent.
    pub const BLOCK: usize = 32;

    /// The lane and the byte of the exponent for one of `width` rows or columns.
    pub fn locate(self, index: usize, k: usize, width: usize) -> (usize, usize) {
        match self {
            Self::ByLane(_, byte) => (k / Self::BLOCK * width + index, byte),
            Self::ByByte(_, first) => (first + index, k / Self::BLOCK),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Address {
    Lds {
        base: Registers,
        offset: u32,
    },
    /// M0, plus the offset, plus a stride for each lane.
    LdsByLane {
        offset: u32,
        stride: u32,
    },
    Buffer {
        resource: Registers,
        index: Option<Registers>,
        lane_offset: Option<Registers>,
        scalar_offset: Input,
        offset: u32,
    },
    /// With a base, `lane` holds a 32-bit offset to be scaled; without one, a whole address.
    Global {
        base: Option<Registers>,
        lane: Registers,
        scale: u32,
        offset: i64,
    },
    Scratch {
        base: Input,
        lane: Option<Registers>,
        scale: u32,
        offset: i64,
    },
}

impl Address {
    pub fn is_lds(&self) -> bool {
        matches!(self, Self::Lds { .. } | Self::LdsByLane { .. })
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Place {
    /// `field` says where an access narrower than a dword lies, and whether a load extends its sign.
    Registers {
        registers: Registers,
        field: Field,
        preserves: bool,
    },
    Memory(Address),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Transfer {
    pub from: Place,
    pub to: Place,
    /// Bytes for each lane.
    pub bytes: u32,
    /// Whether a byte or a short is sign-extended.
    pub signed: bool,
    pub transpose: Option<Transpose>,
}

impl Transfer {
    /// A direct-to-LDS load of a byte or a short fills a whole dword.
    pub fn bytes_written(&self) -> u32 {
        let is_direct = matches!(
            (self.from, self.to),
            (Place::Memory(_), Place::Memory(Address::LdsByLane { .. }))
        );
        if is_direct { self.bytes.max(4) } else { self.bytes }
    }
}

/// The exchange of elements between the lanes of a transposing load.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Transpose {
    /// gfx950: each 16 lanes read rows of 16 elements of this many bits, and each lane gets a column.
    Columns(usize),
    /// gfx12, 16-bit: lane j of each 8 gets element j of all 8.
    Shorts,
    /// gfx12, 8-bit.
    Bytes,
    /// gfx1250, 4-bit.
    Nibbles,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Atomic {
    pub op: atomic::AtomicOp,
    pub address: Address,
    pub data: Registers,
    pub compare: Option<Registers>,
    pub returns: Option<Registers>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ScalarMemory {
    pub data: Registers,
    /// An address, or a buffer resource if it has four registers.
    pub base: Registers,
    pub scalar_offset: Input,
    /// Multiplies `scalar_offset`.
    pub scale: u32,
    pub offset: i64,
    pub action: ScalarAction,
}

impl ScalarMemory {
    pub fn bytes(&self) -> u64 {
        match self.action {
            ScalarAction::Load(field) if field.bits < 32 => u64::from(field.bits / 8),
            _ => 4 * u64::from(self.data.count),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum ScalarAction {
    /// A load narrower than a dword has a narrower field.
    Load(Field),
    Store,
    Atomic {
        op: atomic::AtomicOp,
        returns: bool,
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Control {
    /// Taken if whether the registers are all zero equals `if_zero`.
    BranchIf {
        registers: Registers,
        if_zero: bool,
    },
    /// Saves the address of the next instruction, jumps to an address, or both.
    Call {
        saves: Option<Registers>,
        to: Option<Registers>,
    },
    SetMode {
        field: Field,
        value: Input,
    },
    /// Reads a field of MODE, or zero for a register that is always zero here.
    GetMode {
        to: Registers,
        field: Option<Field>,
    },
    /// Sets the index in M0 and the operands of vector instructions that it moves, or ends that.
    Index(Option<(Input, u8)>),
    /// `s_setvskip`.
    SkipVectors {
        value: Input,
        bit: Input,
    },
    WaitAlu(AluWait),
    /// `s_memtime` or `s_memrealtime`.
    Clock(Registers),
    /// Turns gfx12's expert scheduling on or off.
    ExpertScheduling(bool),
    Trap,
}

/// The fields of `s_wait_alu` or `s_waitcnt_depctr`: how many of each thing it leaves outstanding.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AluWait {
    /// `va_vdst`: vector instructions that write VGPRs.
    pub vector_results: u8,
    /// `va_sdst`: those that write SGPRs.
    pub vector_to_sgprs: u8,
    /// `va_vcc`.
    pub vector_to_vcc: u8,
    /// `sa_sdst`: scalar instructions that write SGPRs.
    pub scalar_results: u8,
    /// `vm_vsrc`: memory instructions that have yet to read their VGPRs.
    pub memory_sources: u8,
}
