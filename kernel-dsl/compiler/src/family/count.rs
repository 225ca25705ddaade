//! Arithmetic that is written once, and either done now or kept as steps for a launch to do.

use crate::abi::{Formula, Operator, Slot, StepsBuilder};
use std::cell::RefCell;
use std::sync::Arc;

pub(super) trait Count: Clone {
    fn of(n: u64) -> Self;
    fn combine(&self, operator: Operator, other: &Self) -> Self;

    fn plus(&self, other: &Self) -> Self {
        self.combine(Operator::Add, other)
    }
    /// The other must not be greater, as exported formulas never go below zero.
    fn minus(&self, other: &Self) -> Self {
        self.combine(Operator::Sub, other)
    }
    /// By how much it exceeds the other, or 0.
    fn beyond(&self, other: &Self) -> Self {
        self.most(other).minus(other)
    }
    fn times(&self, other: &Self) -> Self {
        self.combine(Operator::Mul, other)
    }
    fn over(&self, other: &Self) -> Self {
        self.combine(Operator::Div, other)
    }
    fn least(&self, other: &Self) -> Self {
        self.combine(Operator::Min, other)
    }
    fn most(&self, other: &Self) -> Self {
        self.combine(Operator::Max, other)
    }
    /// Divides, rounding up.
    fn parts(&self, size: u64) -> Self {
        self.raised(size - 1).divided(size)
    }
    /// The same by another number, which must not be 0.
    fn shares(&self, other: &Self) -> Self {
        self.plus(other).minus(&Self::of(1)).over(other)
    }
    fn raised(&self, by: u64) -> Self {
        self.plus(&Self::of(by))
    }
    fn scaled(&self, by: u64) -> Self {
        self.times(&Self::of(by))
    }
    fn divided(&self, by: u64) -> Self {
        self.over(&Self::of(by))
    }
    /// Roughly, as a shift is quicker than a division.
    fn percent(&self, percentage: u64) -> Self {
        self.scaled(percentage * 128 / 100).divided(128)
    }
    fn at_least(&self, least: u64) -> Self {
        self.most(&Self::of(least))
    }
    fn at_most(&self, most: u64) -> Self {
        self.least(&Self::of(most))
    }
}

/// A constant, or a number that depends on the problem.
#[derive(Clone)]
pub(super) enum Number<V> {
    Constant(u64),
    Varying(V),
}

pub(super) trait Varying: Clone {
    /// A constant in the form that this has.
    fn beside(&self, constant: u64) -> Self;
    fn apply(&self, operator: Operator, other: &Self) -> Self;
}

impl<V: Varying> Count for Number<V> {
    fn of(n: u64) -> Self {
        Self::Constant(n)
    }

    fn combine(&self, operator: Operator, other: &Self) -> Self {
        use {Number::*, Operator::*};
        match (operator, self, other) {
            (_, &Constant(x), &Constant(y)) => Constant(operator.on(x, y)),
            (Mul, _, Constant(0)) | (Mul | Div, Constant(0), _) => Constant(0),
            (Add | Sub | Max, x, Constant(0)) | (Mul | Div, x, Constant(1)) => x.clone(),
            (Add | Max, Constant(0), y) | (Mul, Constant(1), y) => y.clone(),
            (_, Varying(x), Varying(y)) => Varying(x.apply(operator, y)),
            (_, Varying(x), &Constant(y)) => Varying(x.apply(operator, &x.beside(y))),
            (_, &Constant(x), Varying(y)) => Varying(y.beside(x).apply(operator, y)),
        }
    }
}

/// A value for each problem of a sample. Macros are built unoptimised, where working on all at once is
/// several times quicker than one by one.
pub(super) type Each = Number<Arc<Vec<u64>>>;

impl Each {
    /// The extent of each dimension, from each problem's extents.
    pub fn columns(problems: &[Vec<u64>]) -> Vec<Self> {
        let column = |dim: usize| problems.iter().map(|extents| extents[dim]).collect();
        let dims = problems.first().map_or(0, Vec::len);
        (0..dims).map(|dim| Self::Varying(Arc::new(column(dim)))).collect()
    }

    pub fn values(&self, count: usize) -> Vec<u64> {
        match self {
            &Self::Constant(n) => vec![n; count],
            Self::Varying(values) => values.to_vec(),
        }
    }
}

/// A lone value stands for all.
impl Varying for Arc<Vec<u64>> {
    fn beside(&self, constant: u64) -> Self {
        Arc::new(vec![constant])
    }

    fn apply(&self, operator: Operator, other: &Self) -> Self {
        let (xs, ys, mut index) = (&self[..], &other[..], self.len().max(other.len()));
        let [x_mask, y_mask] = [xs, ys].map(|all| if all.len() == 1 { 0 } else { usize::MAX });
        let mut results = vec![0; index];
        let own = &mut results[..];
        while index > 0 {
            index -= 1;
            own[index] = operator.on(xs[index & x_mask], ys[index & y_mask]);
        }
        Arc::new(results)
    }
}

/// A value that a launch will compute.
pub(super) type Term<'b> = Number<(&'b RefCell<StepsBuilder>, Slot)>;

impl<'b> Term<'b> {
    pub fn input(builder: &'b RefCell<StepsBuilder>, input: &Formula) -> Self {
        Self::Varying((builder, builder.borrow_mut().formula(input)))
    }

    pub fn slot(&self, builder: &RefCell<StepsBuilder>) -> Slot {
        match *self {
            Self::Constant(n) => builder.borrow_mut().formula(&Formula::Number(n)),
            Self::Varying((_, slot)) => slot,
        }
    }
}

impl Varying for (&RefCell<StepsBuilder>, Slot) {
    fn beside(&self, constant: u64) -> Self {
        (self.0, Term::of(constant).slot(self.0))
    }

    fn apply(&self, operator: Operator, other: &Self) -> Self {
        (self.0, self.0.borrow_mut().step(operator, self.1, other.1))
    }
}
