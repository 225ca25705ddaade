//! What an expression yields.

use super::Builder;
use super::constant::Constant;
use super::types::Type;
use super::variable::Slot;
use crate::place::{Place, fail};
use kernel_dsl_compiler::ir::{DimId, ParamId, ValueId};
use syn::Result;

#[derive(Clone, PartialEq)]
pub(super) enum Term {
    Tile(Tile),
    /// `x.scaled(s)`, which only a dot can take.
    Scaled(ValueId),
    View(View),
    /// The variable of a loop over a dimension.
    Position(DimId),
    /// A tuple or a struct. The empty tuple is what a statement yields.
    Record(Record),
    /// `&mut`. Everything else is passed as a copy.
    Reference(Slot),
    /// An index into [`Builder::functions`].
    Function(usize),
}

/// A tile or a scalar.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tile {
    /// Known at compile time, and emitted where it is used.
    Constant(Constant),
    /// A scalar parameter, which is also read where it is used.
    Scalar(ParamId),
    Value(ValueId),
}

/// A tensor in memory, perhaps with positions bound by `at`.
#[derive(Clone, PartialEq)]
pub(super) struct View {
    pub tensor: ParamId,
    /// One for each of the tensor's dimensions.
    pub bound: Vec<Option<ValueId>>,
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Record {
    /// A struct's name and generic arguments.
    pub declared: Option<(String, Vec<Type>)>,
    /// In the order of their declaration.
    pub fields: Vec<Term>,
}

/// A term, and the syntax that yielded it.
#[derive(Clone)]
pub(super) struct Placed {
    pub term: Term,
    pub place: Place,
}

/// A tile or a scalar, and the syntax that yielded it.
#[derive(Clone, Copy)]
pub(super) struct Operand {
    pub tile: Tile,
    pub place: Place,
}

impl Term {
    pub fn nothing() -> Self {
        Self::Record(Record::default())
    }

    pub fn is_nothing(&self) -> bool {
        *self == Self::nothing()
    }

    pub fn at(self, place: Place) -> Placed {
        Placed { term: self, place }
    }

    /// The field at the end of a path of indices, which it is known to have.
    pub fn part(&self, fields: &[usize]) -> &Self {
        fields.iter().fold(self, |term, &index| match term {
            Self::Record(record) => &record.fields[index],
            _ => unreachable!("an assignment keeps a variable's fields"),
        })
    }

    /// How many terms it consists of.
    pub fn size(&self) -> usize {
        match self {
            Self::Record(record) => 1 + record.fields.iter().map(Self::size).sum::<usize>(),
            _ => 1,
        }
    }
}

impl Record {
    /// Whether the two have the same fields, whatever is in them.
    pub fn is_like(&self, other: &Self) -> bool {
        let name = |record: &Self| record.declared.as_ref().map(|(name, _)| name.clone());
        name(self) == name(other) && self.fields.len() == other.fields.len()
    }
}

impl From<ValueId> for Term {
    fn from(value: ValueId) -> Self {
        Self::Tile(Tile::Value(value))
    }
}

impl From<Constant> for Term {
    fn from(constant: Constant) -> Self {
        Self::Tile(Tile::Constant(constant))
    }
}

impl From<Operand> for Term {
    fn from(operand: Operand) -> Self {
        Self::Tile(operand.tile)
    }
}

impl Operand {
    pub fn value(value: ValueId, place: Place) -> Self {
        Self { tile: Tile::Value(value), place }
    }

    pub fn known(constant: Constant, place: Place) -> Self {
        Self { tile: Tile::Constant(constant), place }
    }

    pub fn constant(self) -> Option<Constant> {
        match self.tile {
            Tile::Constant(constant) => Some(constant),
            Tile::Scalar(_) | Tile::Value(_) => None,
        }
    }
}

impl Builder<'_, '_> {
    /// The tile or scalar that a term must be.
    pub(super) fn as_operand(&self, placed: &Placed) -> Result<Operand> {
        let place = placed.place;
        let problem = match self.dereferenced(placed.term.clone()) {
            Term::Tile(tile) => return Ok(Operand { tile, place }),
            Term::Scaled(_) => {
                "only `dot` takes a scaled tile; to scale it otherwise, `cast` and multiply".into()
            }
            Term::View(view) => {
                let name = &self.kernel[view.tensor].name;
                format!("`{name}` is a tensor in memory; `{name}.load(..)` gives a tile")
            }
            Term::Position(dim) => {
                let dim = &self.kernel[dim].name;
                let numbers = format!("`{dim}::tile_start()` or `index::<{dim}>()`");
                format!(
                    "a loop's variable is only for `load` and `store`; for a number, use {numbers}"
                )
            }
            nothing if nothing.is_nothing() => "this yields no value".into(),
            other => format!("expected a tile or a scalar, found {}", self.describe(&other)),
        };
        fail(place, problem)
    }

    /// For "expected .., found ..".
    pub(super) fn describe(&self, term: &Term) -> String {
        match term {
            Term::Position(_) => "a loop's variable".into(),
            Term::Scaled(_) => "a scaled tile".into(),
            Term::Function(_) => "a function".into(),
            nothing if nothing.is_nothing() => "no value".into(),
            other => format!("`{}`", self.spell(&self.type_of(other))),
        }
    }
}
