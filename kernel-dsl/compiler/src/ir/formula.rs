//! Arithmetic on a launch's sizes, which the host does.

use super::{DimId, Kernel, ParamId};
use serde::{Deserialize, Serialize};

/// Arithmetic on non-negative integers.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Formula {
    /// A constant.
    Number(u64),
    /// A dimension's extent.
    Extent(DimId),
    /// A tensor's stride along a dimension, in elements.
    Stride(ParamId, DimId),
    /// The number of splits under `split_k = auto`. The family chooses it at each launch.
    Splits,
    /// How many output tiles, the first ones, are not split even so. The same.
    WholeTiles,
    /// The tile along the dimension of `min_tile`. The same.
    TrimmedTile,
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

macro_rules! operators {
    ($($trait:ident $method:ident),*) => {$(
        impl<T: Into<Formula>> std::ops::$trait<T> for Formula {
            type Output = Self;
            fn $method(self, other: T) -> Self {
                self.apply(Operator::$trait, other.into())
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl From<u32> for Formula {
    fn from(n: u32) -> Self {
        Self::Number(n.into())
    }
}

impl Operator {
    /// The result, saturating at `u64::MAX`.
    #[inline(always)]
    pub fn on(self, x: u64, y: u64) -> u64 {
        match self {
            Self::Add => x.saturating_add(y),
            Self::Sub => x.saturating_sub(y),
            Self::Mul => x.saturating_mul(y),
            Self::Div => x / y,
            Self::Min if x < y => x,
            Self::Max if x > y => x,
            Self::Min | Self::Max => y,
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

    /// The value, saturating at `u64::MAX`. `input` gives that of each leaf but a number.
    pub fn evaluate(&self, input: &impl Fn(&Self) -> u64) -> u64 {
        match self {
            Self::Number(n) => *n,
            Self::Apply(operator, operands) => {
                let [x, y] = operands.each_ref().map(|x| x.evaluate(input));
                operator.on(x, y)
            }
            leaf => input(leaf),
        }
    }

    /// The formula in C syntax, over names such as `M` and `a_stride_M`; `/` rounds down.
    pub fn spelled(&self, kernel: &Kernel) -> String {
        match self {
            Self::Number(n) => n.to_string(),
            Self::Splits => "splits".into(),
            Self::WholeTiles => "whole_tiles".into(),
            Self::TrimmedTile => "trimmed_tile".into(),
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

    fn apply(self, operator: Operator, other: Self) -> Self {
        match (operator, &self, &other) {
            (Operator::Mul | Operator::Div, _, Self::Number(1))
            | (Operator::Add | Operator::Sub, _, Self::Number(0)) => self,
            (Operator::Mul, Self::Number(1), _) | (Operator::Add, Self::Number(0), _) => other,
            (_, &Self::Number(x), &Self::Number(y)) => Self::Number(operator.on(x, y)),
            _ => Self::Apply(operator, Box::new([self, other])),
        }
    }

    pub(crate) fn at_most(self, other: impl Into<Self>) -> Self {
        self.apply(Operator::Min, other.into())
    }

    pub(crate) fn at_least(self, other: u32) -> Self {
        self.apply(Operator::Max, other.into())
    }
}
