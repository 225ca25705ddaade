//! What each DMA engine's descriptor can express.
//!
//! The AIE limits are those of npu1 and npu4 in nod-ai/iree-amd-aie (`AMDAIEDmaUtils`).

/// The limits of one dimension of a descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    /// The largest size. `u64::MAX` where there is no size register.
    pub max_size: u64,
    /// The largest stride, in the engine's address units.
    pub max_stride: u64,
}

/// Where a dimension may repeat data by having stride 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ZeroStride {
    /// In any dimension but the innermost.
    Outer,
    /// Only outermost, where it becomes the descriptor's repeat count.
    Outermost,
}

/// A DMA engine's limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Engine {
    /// The name used in messages and on the command line.
    pub name: &'static str,
    /// The dimensions walked within one run of a descriptor, innermost first.
    pub intra: &'static [Slot],
    /// The dimensions that shift the base between runs, innermost first.
    pub inter: &'static [Slot],
    /// The bytes in the unit that strides and the innermost size count; `None` for one element.
    pub word_bytes: Option<u32>,
    /// Whether the innermost dimension must have stride 1.
    pub contiguous: bool,
    /// Where stride 0 is allowed.
    pub zero_stride: ZeroStride,
    /// Whether dimensions can be clipped at a tensor's far edge.
    pub clips: bool,
}

const ANY: u64 = u64::MAX;

const fn slot(max_size: u64, max_stride: u64) -> Slot {
    Slot { max_size, max_stride }
}

impl Engine {
    /// The global side of gfx1250's Tensor Data Mover.
    pub const TDM: Self = Self {
        name: "tdm",
        intra: &[slot(65535, (1 << 48) - 1); 5],
        inter: &[],
        word_bytes: None,
        contiguous: true,
        zero_stride: ZeroStride::Outer,
        clips: true,
    };

    /// An AIE shim tile, which reaches host memory. Only it can address with its inter dimension:
    /// the other tiles take locks between runs.
    pub const AIE_SHIM: Self = Self {
        name: "aie-shim",
        intra: &[slot(1023, 1 << 20), slot(1023, 1 << 20), slot(ANY, 1 << 20)],
        inter: &[slot(63, 1 << 20)],
        word_bytes: Some(4),
        contiguous: false,
        zero_stride: ZeroStride::Outermost,
        clips: false,
    };

    /// An AIE memory tile.
    pub const AIE_MEMORY: Self = Self {
        name: "aie-memory",
        intra: &[slot(1023, 1 << 17), slot(1023, 1 << 17), slot(1023, 1 << 17), slot(ANY, 1 << 17)],
        inter: &[],
        ..Self::AIE_SHIM
    };

    /// An AIE core tile.
    pub const AIE_CORE: Self = Self {
        name: "aie-core",
        intra: &[slot(255, 1 << 13), slot(255, 1 << 13), slot(ANY, 1 << 13)],
        inter: &[],
        ..Self::AIE_SHIM
    };

    /// Every built-in engine.
    pub const ALL: [Self; 4] = [Self::TDM, Self::AIE_SHIM, Self::AIE_MEMORY, Self::AIE_CORE];

    /// All the engine's dimensions, innermost first.
    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        self.intra.iter().chain(self.inter).copied()
    }
}
