//! Why a transfer was refused.

use std::fmt;

/// Why a pattern is malformed, or does not fit an engine.
///
/// `dim` counts the caller's dimensions from the outermost. After a fold it is the innermost of
/// the dimensions that were merged.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
pub enum Error {
    /// Offsets, sizes and strides differ in number.
    Lengths { sizes: usize, what: &'static str, found: usize },
    /// The pattern has more dimensions than any use calls for.
    Rank { found: usize, limit: usize },
    /// A dimension has no elements.
    Empty { dim: usize },
    /// An address or the number of elements does not fit in 64 bits.
    Overflow,
    /// The element size is not 1, 2, 4 or 8 bytes.
    ElementSize { bytes: u32 },
    /// A size is over its limit and has no factors that fit.
    Size { engine: &'static str, dim: usize, size: u64, limit: u64 },
    /// A stride is over its limit. Both count elements.
    Stride { engine: &'static str, dim: usize, stride: u64, limit: u64 },
    /// A dimension repeats data where the engine cannot.
    ZeroStride { engine: &'static str, dim: usize },
    /// A dimension is left over when all the engine's are in use.
    TooManyDims { engine: &'static str, dim: usize, size: u64, limit: usize },
    /// Narrow elements do not make up whole address units.
    Unaligned { engine: &'static str, dim: usize, what: &'static str, bytes: u64, unit: u32 },
    /// A dimension needs edge clipping and the engine has none.
    Clipping { engine: &'static str, dim: usize },
    /// A value does not fit its descriptor field.
    Field { name: &'static str, value: u64, limit: u64 },
    /// The descriptor cannot express this LDS padding.
    Padding { interval: u32, amount: u32 },
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lengths { sizes, what, found } => write!(f, "{sizes} sizes but {found} {what}"),
            Self::Rank { found, limit } => {
                write!(f, "the pattern has {found} dimensions, over the limit of {limit}")
            }
            Self::Empty { dim } => write!(f, "dimension {dim} has size 0"),
            Self::Overflow => write!(f, "the pattern's addresses or length overflow 64 bits"),
            Self::ElementSize { bytes } => {
                write!(f, "elements have 1, 2, 4 or 8 bytes, not {bytes}")
            }
            Self::Size { engine, dim, size, limit } => write!(
                f,
                "dimension {dim} has size {size}, over {engine}'s limit of {limit}, and cannot be \
                 split to fit"
            ),
            Self::Stride { engine, dim, stride, limit } => {
                write!(f, "dimension {dim} has stride {stride}, over {engine}'s limit of {limit}")
            }
            Self::ZeroStride { engine, dim } => write!(
                f,
                "dimension {dim} has stride 0, which {engine} allows only as its outermost repeat"
            ),
            Self::TooManyDims { engine, dim, size, limit } => write!(
                f,
                "dimension {dim} (size {size}) is left over: {engine}'s limit is {limit} dimensions"
            ),
            Self::Unaligned { engine, dim, what, bytes, unit } => write!(
                f,
                "dimension {dim} has {what} of {bytes} bytes, but {engine} moves whole {unit}-byte \
                 words"
            ),
            Self::Clipping { engine, dim } => {
                write!(f, "dimension {dim} needs edge clipping, which {engine} does not have")
            }
            Self::Field { name, value, limit } => {
                write!(f, "descriptor field {name} holds at most {limit}, not {value}")
            }
            Self::Padding { interval, amount } => write!(
                f,
                "cannot pad by {amount} bytes every {interval}: the interval is a power of two \
                 from 8 to 1024, and the amount a multiple of 4 from 4 to 512"
            ),
        }
    }
}

impl std::error::Error for Error {}
