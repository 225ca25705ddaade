//! Adding values to the IR, with their types and dimensions.

use super::Builder;
use super::constant::{Constant, Number};
use super::term::{Operand, Tile};
use crate::place::{Place, fail};
use kernel_dsl_compiler::ir::{Compare, DimId, Element, Op, Role, Statement, Value, ValueId};
use syn::Result;

impl Builder<'_, '_> {
    /// Adds a value that no statement computes.
    pub(super) fn value(
        &mut self,
        op: Op,
        element: Element,
        mut dims: Vec<DimId>,
        place: Place,
    ) -> ValueId {
        dims.retain(|&dim| self.kernel[dim].role != Role::Batch);
        dims.sort_unstable();
        dims.dedup();
        let id = ValueId(self.kernel.values.len());
        self.kernel.values.push(Value { op, element, dims, line: place.line() });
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

    /// Emits an operation whose result has every dimension of its operands, but `removed`.
    pub(super) fn derive(
        &mut self,
        op: Op,
        element: Element,
        removed: Option<DimId>,
        at: Place,
    ) -> Operand {
        let operands = op.operands();
        let dims = operands.iter().flat_map(|&operand| &self.kernel[operand].dims);
        let dims = dims.copied().filter(|&dim| Some(dim) != removed).collect();
        Operand::value(self.emit(op, element, dims, at), at)
    }

    pub(super) fn joined_like(&mut self, model: ValueId, place: Place) -> ValueId {
        let Value { element, dims, .. } = self.kernel[model].clone();
        self.value(Op::Joined, element, dims, place)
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
        let number = match constant.number {
            Number::Float(number) => number,
            Number::Integer(number) => number as f64,
            Number::Bool(truth) => {
                let zero = self.emit(Op::Constant(0), Element::I32, Vec::new(), place);
                let compare = if truth { Compare::Eq } else { Compare::Ne };
                return self.emit(Op::Compare(compare, zero, zero), element, Vec::new(), place);
            }
        };
        self.emit(Op::Constant(number.to_bits()), element, Vec::new(), place)
    }

    /// The value, repeated along those of `dims` that it lacks.
    pub(super) fn broadcast(&mut self, value: ValueId, dims: &[DimId], place: Place) -> ValueId {
        let Value { element, dims: own, .. } = self.kernel[value].clone();
        if dims.iter().all(|dim| own.contains(dim) || self.kernel[*dim].role == Role::Batch) {
            return value;
        }
        self.emit(Op::Broadcast(value), element, [&own, dims].concat(), place)
    }

    /// The operand as a value of exactly the type and dimensions of `destination`.
    pub(super) fn fitted(
        &mut self,
        operand: Operand,
        element: Element,
        dims: &[DimId],
        destination: &str,
    ) -> Result<ValueId> {
        let value = self.typed(operand, element)?;
        match self.kernel[value].dims.iter().find(|dim| !dims.contains(dim)) {
            Some(&extra) if self.has_roles => {
                Err(self.extra_dimension(extra, dims, destination, operand.place))
            }
            _ => Ok(self.broadcast(value, dims, operand.place)),
        }
    }

    pub(super) fn extra_dimension(
        &self,
        extra: DimId,
        dims: &[DimId],
        destination: &str,
        place: Place,
    ) -> syn::Error {
        let (extra, shape) = (&self.kernel[extra].name, self.shape(dims));
        place.error(format!(
            "this has dimension `{extra}`, but {destination} is `{shape}`; \
             contract or reduce `{extra}` first"
        ))
    }

    /// `(M, N)`.
    pub(super) fn shape(&self, dims: &[DimId]) -> String {
        super::types::tuple(dims.iter().map(|&dim| self.kernel[dim].name.clone()))
    }
}
