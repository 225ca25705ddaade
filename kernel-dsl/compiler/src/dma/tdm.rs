//! Descriptors for gfx1250's Tensor Data Mover.
//!
//! A descriptor is two or four groups of SGPRs. [`Descriptor::new`] gives the words that are known
//! once a tile is legalised. Addresses, extents and strides known only at launch are ORed in by
//! the kernel, at the positions that the [`Field`] constants give.
//!
//! Fields number dimensions from the **innermost**, as the hardware does.
//!
//! ```
//! use kernel_dsl_compiler::dma::tdm::{self, Descriptor, Padding};
//!
//! let mut tile = Descriptor::for_tile(&[128, 64], 2, Some(Padding { interval: 128, amount: 16 }))?;
//! tile.set(tdm::TENSOR_DIM[0], 70000)?;
//! assert_eq!(tile.groups()[1][..2], [0x0711_0000, 0x1170_0000]);
//! # Ok::<(), kernel_dsl_compiler::dma::Error>(())
//! ```

use super::{Engine, Error, Pattern, Transfer, legalise};

/// Where a value lies in a descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    /// The field's name in messages.
    pub name: &'static str,
    /// The SGPR group, 0 to 3.
    pub group: usize,
    /// The lowest bit, counted through the group's words.
    pub bit: u32,
    /// The number of bits. A field may straddle words.
    pub width: u32,
}

const fn field(name: &'static str, group: usize, bit: u32, width: u32) -> Field {
    Field { name, group, bit, width }
}

/// The number of SGPRs in each group.
pub const GROUP_WORDS: [usize; 4] = [4, 8, 4, 4];
/// 1 to copy, 0 to do nothing.
pub const COUNT: Field = field("count", 0, 0, 2);
/// The tile's byte address in LDS.
pub const LDS_ADDRESS: Field = field("lds_address", 0, 32, 32);
/// The byte address of the tile's first element in global memory.
pub const GLOBAL_ADDRESS: Field = field("global_address", 0, 64, 57);
/// Always 2.
pub const TYPE: Field = field("type", 0, 126, 2);
/// The base-2 logarithm of an element's bytes.
pub const ELEMENT_SIZE: Field = field("element_size", 1, 16, 2);
/// Whether loads pad their rows in LDS.
pub const PAD_ENABLE: Field = field("pad_enable", 1, 20, 1);
/// Padding comes after every `8 << field` bytes.
pub const PAD_INTERVAL: Field = field("pad_interval", 1, 22, 3);
/// Padding is `4 * (field + 1)` bytes long.
pub const PAD_AMOUNT: Field = field("pad_amount", 1, 25, 7);
/// The extent that is left from the tile's origin. Loads past it give zeros; stores are skipped.
pub const TENSOR_DIM: [Field; 5] = [
    field("tensor_dim0", 1, 48, 32),
    field("tensor_dim1", 1, 80, 32),
    field("tensor_dim2", 2, 0, 32),
    field("tensor_dim3", 2, 32, 32),
    field("tensor_dim4", 3, 48, 32),
];
/// The tile's size. The highest that is not zero sets the rank.
pub const TILE_DIM: [Field; 5] = [
    field("tile_dim0", 1, 112, 16),
    field("tile_dim1", 1, 128, 16),
    field("tile_dim2", 1, 144, 16),
    field("tile_dim3", 2, 112, 16),
    field("tile_dim4", 3, 80, 16),
];
/// `STRIDE[n]` is the stride of dimension `n + 1`, in elements. Dimension 0 is contiguous.
pub const STRIDE: [Field; 4] = [
    field("dim1_stride", 1, 160, 48),
    field("dim2_stride", 1, 208, 48),
    field("dim3_stride", 2, 64, 48),
    field("dim4_stride", 3, 0, 48),
];

/// A gap that loads leave in LDS, to spread rows over the banks. Stores ignore it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Padding {
    /// The bytes of data between gaps: a power of two from 8 to 1024.
    pub interval: u32,
    /// The bytes in a gap: a multiple of 4 from 4 to 512.
    pub amount: u32,
}

/// A descriptor's words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Descriptor {
    groups: Vec<Vec<u32>>,
}

impl Descriptor {
    /// Encodes one descriptor of a transfer that was legalised for [`Engine::TDM`].
    ///
    /// Both addresses are left zero, and so are the extents of clipped dimensions.
    pub fn new(
        transfer: &Transfer,
        element_bytes: u32,
        pad: Option<Padding>,
    ) -> Result<Self, Error> {
        let dims = transfer.pattern.dims();
        if !matches!(element_bytes, 1 | 2 | 4 | 8) {
            return Err(Error::ElementSize { bytes: element_bytes });
        }
        if dims.len() > TILE_DIM.len() {
            return Err(Error::Rank { found: dims.len(), limit: TILE_DIM.len() });
        }
        let words = &GROUP_WORDS[..if dims.len() <= 2 { 2 } else { 4 }];
        let mut this = Self { groups: words.iter().map(|&count| vec![0; count]).collect() };
        this.set(COUNT, 1)?;
        this.set(TYPE, 2)?;
        this.set(ELEMENT_SIZE, element_bytes.ilog2().into())?;
        for (index, dim) in dims.iter().rev().enumerate() {
            this.set(TILE_DIM[index], dim.size)?;
            this.set(TENSOR_DIM[index], if dim.clipped { 0 } else { dim.size })?;
            if index > 0 {
                this.set(STRIDE[index - 1], dim.stride)?;
            } else if dim.stride != 1 {
                let (engine, stride) = (Engine::TDM.name, dim.stride);
                return Err(Error::Stride { engine, dim: dims.len() - 1, stride, limit: 1 });
            }
        }
        if let Some(Padding { interval, amount }) = pad {
            let interval_fits = interval.is_power_of_two() && (8..=1024).contains(&interval);
            if !interval_fits || !amount.is_multiple_of(4) || !(4..=512).contains(&amount) {
                return Err(Error::Padding { interval, amount });
            }
            this.set(PAD_ENABLE, 1)?;
            this.set(PAD_INTERVAL, (interval.ilog2() - 3).into())?;
            this.set(PAD_AMOUNT, (amount / 4 - 1).into())?;
        }
        Ok(this)
    }

    /// The constant words for a tile, outermost size first, of a tensor known only at launch.
    /// Every dimension is clipped; addresses, extents and strides are left zero.
    pub fn for_tile(
        sizes: &[u64],
        element_bytes: u32,
        pad: Option<Padding>,
    ) -> Result<Self, Error> {
        let strides: Vec<u64> = (1..=sizes.len()).map(|n| (n == sizes.len()).into()).collect();
        let tile = Pattern::new(sizes, &strides)?.clipped(|_| true);
        Self::new(&legalise(&tile, element_bytes, &Engine::TDM)?, element_bytes, pad)
    }

    /// Replaces a field's value.
    pub fn set(&mut self, field: Field, value: u64) -> Result<(), Error> {
        let words = self.groups.get_mut(field.group);
        // A field of an absent group can only be zero.
        let limit = if words.is_some() { u64::MAX >> (64 - field.width) } else { 0 };
        if value > limit {
            return Err(Error::Field { name: field.name, value, limit });
        }
        if let Some(words) = words {
            for (from, to) in (field.bit..field.bit + field.width).enumerate() {
                let word = &mut words[to as usize / 32];
                *word = *word & !(1 << (to % 32)) | ((value >> from) as u32 & 1) << (to % 32);
            }
        }
        Ok(())
    }

    /// The words of each SGPR operand: two groups up to two dimensions, otherwise four.
    pub fn groups(&self) -> &[Vec<u32>] {
        &self.groups
    }
}
