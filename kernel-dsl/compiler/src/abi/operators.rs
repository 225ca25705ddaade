//! Builds formulas with the usual operators.

use super::{Formula, Operator};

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

impl Formula {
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
