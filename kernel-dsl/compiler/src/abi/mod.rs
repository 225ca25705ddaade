//! How a host launches a compiled kernel: arguments, grid and limits, as formulas over the sizes.

mod operators;
mod steps;

use crate::ir::{DimId, Kernel, ParamId};
use serde::{Deserialize, Serialize};
pub use steps::Steps;

/// The largest extent of any dimension. Positions are `i32`, and a tile may overhang the extent.
pub const MAX_EXTENT: u64 = (1 << 31) - (1 << 16);

/// Everything that a launch needs besides the code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Abi {
    /// The kernel's symbol in the assembly.
    pub symbol: String,
    /// Work-items in a workgroup, all along x.
    pub block: u32,
    /// Workgroups along x, y and z. Nothing is launched if one is 0.
    pub grid: [Formula; 3],
    /// The size of the kernel-argument segment.
    pub kernarg_bytes: u32,
    /// The fields of that segment, little-endian.
    pub arguments: Vec<Argument>,
    /// A launch that breaks one of these must be refused. Check them first, in order.
    pub limits: Vec<Limit>,
}

/// One field of the kernel-argument segment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Argument {
    /// A name for people.
    pub name: String,
    /// Where it starts in the segment.
    pub offset: u32,
    /// 4 or 8.
    pub bytes: u32,
    /// What goes there.
    pub source: Source,
}

/// What a host writes into an [`Argument`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Source {
    /// The address of a tensor's first element.
    Pointer(ParamId),
    /// A scalar parameter's bits, zero-extended.
    Scalar(ParamId),
    /// The low bytes of a formula's value.
    Computed(Formula),
    /// The address of device memory, aligned to 16 bytes, that no concurrent launch uses.
    Workspace {
        /// Its size.
        bytes: Formula,
        /// Whether it must hold zeros at launch. The kernel leaves zeros in it again.
        zeroed: bool,
    },
}

/// A bound on the sizes that a kernel accepts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limit {
    /// What is bounded, naming the argument: "the extent of `D` in `q`".
    pub what: String,
    /// Its value.
    pub value: Formula,
    /// The largest value allowed.
    pub max: u64,
    /// Why, or what to do instead.
    pub advice: String,
}

/// Arithmetic on non-negative integers.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Formula {
    /// A constant.
    Number(u64),
    /// A dimension's extent.
    Extent(DimId),
    /// A tensor's stride along a dimension, in elements.
    Stride(ParamId, DimId),
    /// The number of splits under `split_k = auto`. It is 1 until the family substitutes a formula.
    Splits,
    /// How many output tiles, the first ones, are not split even so. It is 0 until then.
    WholeTiles,
    /// An operator on two formulas.
    Apply(Operator, Box<[Formula; 2]>),
}

/// The operators of a [`Formula`]. No formula subtracts below zero or divides by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Operator {
    Add,
    Sub,
    Mul,
    /// Rounds down.
    Div,
    Min,
    Max,
}

impl Abi {
    /// The grid's three formulas, and then that of each argument that has one.
    pub fn launch_formulas(&self) -> impl Iterator<Item = &Formula> {
        self.grid.iter().chain(self.arguments.iter().filter_map(
            |argument| match &argument.source {
                Source::Computed(formula) | Source::Workspace { bytes: formula, .. } => {
                    Some(formula)
                }
                Source::Pointer(_) | Source::Scalar(_) => None,
            },
        ))
    }

    /// Each of its formulas.
    pub(crate) fn formulas_mut(&mut self) -> impl Iterator<Item = &mut Formula> {
        let arguments =
            self.arguments.iter_mut().filter_map(|argument| match &mut argument.source {
                Source::Computed(formula) | Source::Workspace { bytes: formula, .. } => {
                    Some(formula)
                }
                Source::Pointer(_) | Source::Scalar(_) => None,
            });
        self.grid
            .iter_mut()
            .chain(arguments)
            .chain(self.limits.iter_mut().map(|limit| &mut limit.value))
    }
}

impl Operator {
    /// The result, saturating at `u64::MAX`.
    #[inline]
    pub fn on(self, x: u64, y: u64) -> u64 {
        match self {
            Self::Add => x.saturating_add(y),
            Self::Sub => x.saturating_sub(y),
            Self::Mul => x.saturating_mul(y),
            Self::Div => x / y,
            Self::Min => x.min(y),
            Self::Max => x.max(y),
        }
    }
}

impl Formula {
    /// Replaces each leaf for which `replacement` gives another formula.
    pub(crate) fn substitute(&mut self, replacement: &impl Fn(&Self) -> Option<Self>) {
        match self {
            Self::Apply(_, operands) => operands.iter_mut().for_each(|x| x.substitute(replacement)),
            _ => replacement(self).into_iter().for_each(|other| *self = other),
        }
    }

    /// The value, saturating at `u64::MAX`.
    pub fn evaluate(&self, extents: &[u64], stride: &impl Fn(ParamId, DimId) -> u64) -> u64 {
        match self {
            Self::Number(n) => *n,
            Self::Splits => 1,
            Self::WholeTiles => 0,
            Self::Extent(dim) => extents[dim.0],
            Self::Stride(tensor, dim) => stride(*tensor, *dim),
            Self::Apply(operator, operands) => {
                let [x, y] = operands.each_ref().map(|x| x.evaluate(extents, stride));
                operator.on(x, y)
            }
        }
    }

    /// The formula in C syntax, over names such as `M` and `a_stride_M`; `/` rounds down.
    pub fn spelled(&self, kernel: &Kernel) -> String {
        match self {
            Self::Number(n) => n.to_string(),
            Self::Splits => "splits".into(),
            Self::WholeTiles => "whole_tiles".into(),
            Self::Extent(dim) => kernel[*dim].name.clone(),
            Self::Stride(tensor, dim) => {
                format!("{}_stride_{}", kernel[*tensor].name, kernel[*dim].name)
            }
            Self::Apply(operator, operands) => {
                let [x, y] = operands.each_ref().map(|x| x.spelled(kernel));
                match operator {
                    Operator::Add => format!("({x} + {y})"),
                    Operator::Sub => format!("({x} - {y})"),
                    Operator::Mul => format!("({x} * {y})"),
                    Operator::Div => format!("({x} / {y})"),
                    Operator::Min => format!("min({x}, {y})"),
                    Operator::Max => format!("max({x}, {y})"),
                }
            }
        }
    }
}
