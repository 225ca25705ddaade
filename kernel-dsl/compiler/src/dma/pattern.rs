//! Access patterns.

use std::fmt;

use super::Error;

/// One dimension of a [`Pattern`], in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dim {
    /// The first index.
    pub offset: u64,
    /// How many indices are visited.
    pub size: u64,
    /// The distance between neighbouring indices.
    pub stride: u64,
    /// The engine must clip this dimension at a tensor's edge, so it is never folded, dropped or
    /// split: its bound would be lost.
    pub clipped: bool,
}

/// The elements `Σ (offset + index) · stride`, visited with the last dimension fastest.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pattern {
    pub(super) dims: Vec<Dim>,
}

impl Pattern {
    /// The most dimensions that a pattern may have.
    pub const MAX_RANK: usize = 64;

    /// A pattern with zero offsets. Sizes and strides are listed outermost first.
    pub fn new(sizes: &[u64], strides: &[u64]) -> Result<Self, Error> {
        Self::with_offsets(&vec![0; sizes.len()], sizes, strides)
    }

    /// A pattern whose dimensions start at `offsets`.
    pub fn with_offsets(offsets: &[u64], sizes: &[u64], strides: &[u64]) -> Result<Self, Error> {
        for (what, found) in [("offsets", offsets.len()), ("strides", strides.len())] {
            if found != sizes.len() {
                return Err(Error::Lengths { sizes: sizes.len(), what, found });
            }
        }
        if sizes.len() > Self::MAX_RANK {
            return Err(Error::Rank { found: sizes.len(), limit: Self::MAX_RANK });
        }
        if let Some(dim) = sizes.iter().position(|&size| size == 0) {
            return Err(Error::Empty { dim });
        }
        let dims: Vec<_> = (0..sizes.len())
            .map(|i| Dim { offset: offsets[i], size: sizes[i], stride: strides[i], clipped: false })
            .collect();
        // Starting from the widest element's size leaves room to count in bytes later.
        dims.iter()
            .try_fold((8u64, 0u64), |(bytes, end), dim| {
                let reach = dim.offset.checked_add(dim.size)?.checked_mul(dim.stride)?;
                Some((bytes.checked_mul(dim.size)?, end.checked_add(reach.checked_mul(8)?)?))
            })
            .ok_or(Error::Overflow)?;
        Ok(Self { dims })
    }

    /// Asks for edge clipping on the dimensions that `wanted` picks, counted from the outermost.
    #[must_use]
    pub fn clipped(mut self, wanted: impl Fn(usize) -> bool) -> Self {
        for (index, dim) in self.dims.iter_mut().enumerate() {
            dim.clipped = wanted(index);
        }
        self
    }

    /// The dimensions, outermost first.
    pub fn dims(&self) -> &[Dim] {
        &self.dims
    }

    /// The sizes, outermost first.
    pub fn sizes(&self) -> Vec<u64> {
        self.dims.iter().map(|dim| dim.size).collect()
    }

    /// The strides, outermost first.
    pub fn strides(&self) -> Vec<u64> {
        self.dims.iter().map(|dim| dim.stride).collect()
    }

    /// The first element visited.
    pub fn base(&self) -> u64 {
        self.dims.iter().map(|dim| dim.offset * dim.stride).sum()
    }

    /// How many elements are visited.
    pub fn elements(&self) -> u64 {
        self.dims.iter().map(|dim| dim.size).product()
    }

    /// Every element's index, in order.
    pub fn addresses(&self) -> impl Iterator<Item = u64> + '_ {
        (0..self.elements()).map(|mut rest| {
            let step = |dim: &Dim| {
                let index = rest % dim.size;
                rest /= dim.size;
                (dim.offset + index) * dim.stride
            };
            self.dims.iter().rev().map(step).sum()
        })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sizes {:?}, strides {:?}", self.sizes(), self.strides())
    }
}
