//! Adding values to the IR.
//!
//! A value is given the dimensions that it is known to have so far. `resolve` infers the rest.

use super::Builder;
use super::constant::{Constant, Number};
use super::term::{Operand, Tile};
use crate::place::{Place, fail};
use kernel_dsl_compiler::ir::{Binary, DimId, Element, Line, Op, Statement, Value, ValueId};
use syn::Result;

impl Builder<'_, '_> {
    pub(super) fn line(&self, place: Place) -> Line {
        let outermost = self.call.iter().flat_map(|call| call.chain()).last();
        Line { own: place.line(), call: outermost.map_or(0, |call| call.place.line()) }
    }

    /// Adds a value that no statement computes.
    pub(super) fn value(
        &mut self,
        op: Op,
        element: Element,
        mut dims: Vec<DimId>,
        place: Place,
    ) -> ValueId {
        dims.sort_unstable();
        dims.dedup();
        let id = ValueId(self.kernel.values.len());
        let line = self.line(place);
        self.kernel.values.push(Value { op, element, dims, line, origin: id });
        self.places.values.push((place, self.call.clone()));
        id
    }

    pub(super) fn emit(
        &mut self,
        op: Op,
        element: Element,
        dims: Vec<DimId>,
        place: Place,
    ) -> ValueId {
        let id = self.value(op, element, dims, place);
        self.statements.push(Statement::Let(id));
        id
    }

    /// Emits an operation whose dimensions follow from those of its operands.
    pub(super) fn derive(&mut self, op: Op, element: Element, at: Place) -> ValueId {
        let operands = op.operands();
        let dims = operands.iter().flat_map(|&operand| &self.kernel[operand].dims);
        let dims = dims.copied().filter(|&dim| Some(dim) != op.removed_dim()).collect();
        self.emit(op, element, dims, at)
    }

    /// The same, as an operand.
    pub(super) fn derived(&mut self, op: Op, element: Element, at: Place) -> Operand {
        Operand::value(self.derive(op, element, at), at)
    }

    /// What a loop or a branch makes of some values of one element type.
    pub(super) fn joined(&mut self, sources: &[ValueId], place: Place) -> ValueId {
        let dims = sources.iter().flat_map(|&source| &self.kernel[source].dims).copied().collect();
        self.value(Op::Joined, self.kernel[sources[0]].element, dims, place)
    }

    /// The tile's type, unless it is a literal that has none yet.
    pub(super) fn element_of(&self, tile: Tile) -> Option<Element> {
        match tile {
            Tile::Constant(constant) => constant.element,
            Tile::Scalar(param) => Some(self.kernel[param].element),
            Tile::Value(value) => Some(self.kernel[value].element),
        }
    }

    pub(super) fn dims_of(&self, tile: Tile) -> Vec<DimId> {
        match tile {
            Tile::Value(value) => self.kernel[value].dims.clone(),
            Tile::Constant(_) | Tile::Scalar(_) => Vec::new(),
        }
    }

    /// The type that operands share: that of the first one which has a type.
    pub(super) fn common_element(&self, operands: &[Operand]) -> Element {
        let integer = |x: &Operand| x.constant().is_some_and(|x| x.integer().is_some());
        let default = if operands.iter().all(integer) { Element::I32 } else { Element::F32 };
        operands.iter().find_map(|operand| self.element_of(operand.tile)).unwrap_or(default)
    }

    /// The operand, which must have the given type or be a literal that can take it.
    pub(super) fn checked(&self, operand: Operand, element: Element) -> Result<Operand> {
        match (operand.tile, self.element_of(operand.tile)) {
            (Tile::Constant(literal), None) => {
                Ok(Operand::known(literal.typed(element, operand.place)?, operand.place))
            }
            (_, Some(found)) if found != element => {
                let advice = match element {
                    Element::Bool => "compare it with something".into(),
                    _ => format!("types never convert silently, so add `.cast::<{element}>()`"),
                };
                fail(operand.place, format!("expected `{element}`, found `{found}`; {advice}"))
            }
            _ => Ok(operand),
        }
    }

    /// The operand as a value of the given type.
    pub(super) fn typed(&mut self, operand: Operand, element: Element) -> Result<ValueId> {
        let Operand { tile, place } = self.checked(operand, element)?;
        Ok(match tile {
            Tile::Constant(constant) => self.constant(constant, element, place),
            Tile::Scalar(param) => self.emit(Op::Scalar(param), element, Vec::new(), place),
            Tile::Value(value) => value,
        })
    }

    /// The operand as a value of its own type.
    pub(super) fn settled(&mut self, operand: Operand) -> Result<ValueId> {
        self.typed(operand, self.common_element(&[operand]))
    }

    fn constant(&mut self, constant: Constant, element: Element, place: Place) -> ValueId {
        let mut emit =
            |number: f64| self.emit(Op::Constant(number.to_bits()), element, Vec::new(), place);
        match constant.number {
            Number::Float(number) => emit(number),
            Number::Bool(truth) => emit(truth.into()),
            Number::Integer(number) if number.abs() < 1 << f64::MANTISSA_DIGITS => {
                emit(number as f64)
            }
            Number::Integer(number) => {
                let low = number & 0xffff_ffff;
                let (high, low) = (emit((number - low) as f64), emit(low as f64));
                self.derive(Op::Binary(Binary::Or, high, low), element, place)
            }
        }
    }

    pub(super) fn integer(&mut self, number: impl Into<f64>, place: Place) -> ValueId {
        self.emit(Op::Constant(number.into().to_bits()), Element::I32, Vec::new(), place)
    }

    pub(super) fn index(&mut self, dim: DimId, place: Place) -> ValueId {
        self.emit(Op::Index(dim), Element::I32, vec![dim], place)
    }

    /// The operand, repeated along those of `dims` that it lacks.
    pub(super) fn broadcast(&mut self, operand: Operand, dims: &[DimId]) -> Result<Operand> {
        let own = self.dims_of(operand.tile);
        if dims.iter().all(|dim| own.contains(dim)) {
            return Ok(operand);
        }
        let (value, place) = (self.settled(operand)?, operand.place);
        let (element, dims) = (self.kernel[value].element, [&own, dims].concat());
        Ok(Operand::value(self.emit(Op::Broadcast(value), element, dims, place), place))
    }
}
