//! Arithmetic that is written once, and either done now or kept as a formula for a launch to do.

use crate::abi::{Formula, Operator};

pub(super) trait Count: Clone {
    fn of(n: u64) -> Self;
    fn combine(self, operator: Operator, other: Self) -> Self;

    fn plus(self, other: Self) -> Self {
        self.combine(Operator::Add, other)
    }
    fn times(self, other: Self) -> Self {
        self.combine(Operator::Mul, other)
    }
    fn over(self, other: Self) -> Self {
        self.combine(Operator::Div, other)
    }
    fn least(self, other: Self) -> Self {
        self.combine(Operator::Min, other)
    }
    fn most(self, other: Self) -> Self {
        self.combine(Operator::Max, other)
    }
    /// By how much it exceeds the other, or 0.
    fn beyond(self, other: Self) -> Self {
        self.most(other.clone()).combine(Operator::Sub, other)
    }
    /// Divides, rounding up.
    fn parts(self, size: u64) -> Self {
        self.plus(Self::of(size - 1)).over(Self::of(size))
    }
    fn scaled(self, by: u64) -> Self {
        self.times(Self::of(by))
    }
}

impl Count for u64 {
    fn of(n: u64) -> Self {
        n
    }

    fn combine(self, operator: Operator, other: Self) -> Self {
        operator.on(self, other)
    }
}

impl Count for Formula {
    fn of(n: u64) -> Self {
        Self::Number(n)
    }

    fn combine(self, operator: Operator, other: Self) -> Self {
        use {Formula::Number, Operator::*};
        match (operator, self, other) {
            (_, Number(x), Number(y)) => Number(operator.on(x, y)),
            (Mul, _, Number(0)) | (Mul, Number(0), _) => Number(0),
            (Add | Sub | Max, x, Number(0)) | (Mul | Div, x, Number(1)) => x,
            (Add | Max, Number(0), y) | (Mul, Number(1), y) => y,
            (_, x, y) => Self::Apply(operator, Box::new([x, y])),
        }
    }
}
