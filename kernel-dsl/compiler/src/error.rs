//! Refusals, and the part of the source that each one blames.

use crate::OptionName;
use crate::ir::{DimId, ParamId, ValueId};

/// Why a kernel cannot be compiled as asked.
#[derive(Clone, Debug, PartialEq)]
pub struct Error {
    /// What to underline. If the author left that option out, underline the attribute.
    pub blame: Blame,
    /// One lower-case sentence with the numbers, and a nearby value that works if there is one.
    pub message: String,
}

/// A part of a kernel's source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    /// An option as a whole.
    Option(OptionName),
    /// One dimension's entry in `tile` or `waves`.
    Dim(OptionName, DimId),
    /// One tensor's entry in `load` or `store`.
    Tensor(OptionName, ParamId),
    /// One entry of [`Schedule::Groups`](crate::Schedule::Groups).
    Group(usize),
    /// A parameter of the function.
    Param(ParamId),
    /// An expression in the body.
    Value(ValueId),
    /// Nothing that the author wrote.
    Compiler,
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

pub(crate) fn refuse<T>(blame: Blame, message: impl Into<String>) -> Result<T> {
    Err(Error { blame, message: message.into() })
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
