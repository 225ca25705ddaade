//! How a pass changes a kernel: it adds values that no statement computes yet, and redirects old
//! ones to them. [`rebuild`](super::rebuild) then gives each new value a place.

use super::{
    Binary, Compare, DimId, Element, Kernel, Line, Loop, Op, Placed, Statement, Value, ValueId,
    visit, visit_mut,
};
use std::collections::BTreeMap;

impl Kernel {
    /// A new value with the dimensions that its operation gives it, blamed on the same source as `like`.
    pub(crate) fn add(&mut self, op: Op, element: Element, like: ValueId) -> ValueId {
        let (dims, Value { line, origin, .. }) = (self.dims_of(&op), &self[like]);
        self.push(Value { op, element, dims, line: *line, origin: *origin })
    }

    pub(crate) fn push(&mut self, value: Value) -> ValueId {
        self.values.push(value);
        ValueId(self.values.len() - 1)
    }

    /// The tile dimensions that follow from an operation and its operands.
    pub(crate) fn dims_of(&self, op: &Op) -> Vec<DimId> {
        let mut dims = match op {
            Op::Index(dim) | Op::Placed(Placed::Offset(dim) | Placed::Position(dim, _)) => {
                vec![*dim]
            }
            Op::Full(_, named) => named.clone(),
            Op::Placed(Placed::Any(_) | Placed::Watch(..)) => return Vec::new(),
            _ => Vec::new(),
        };
        op.operands().into_iter().for_each(|operand| dims.extend(&self[operand].dims));
        dims.retain(|&dim| self[dim].role.is_tiled() && Some(dim) != op.removed_dim());
        dims.sort_unstable();
        dims.dedup();
        dims
    }

    /// Makes the users of `old` read `new`, which has no dimension that `old` lacks.
    pub(crate) fn replace(&mut self, old: ValueId, new: ValueId) {
        if old != new {
            self.values[old.0].op = Op::Broadcast(new);
        }
    }

    /// The value, repeated along those of `dims` that it lacks.
    pub(crate) fn broadcast(&mut self, id: ValueId, dims: &[DimId]) -> ValueId {
        if dims.iter().all(|dim| self[id].dims.contains(dim)) {
            return id;
        }
        let mut dims = [dims, &self[id].dims].concat();
        dims.sort_unstable();
        dims.dedup();
        self.push(Value { op: Op::Broadcast(id), dims, ..self[id] })
    }

    /// A copy of a loop, with new values for all that it defines.
    pub(crate) fn copy_of_loop(&mut self, original: &Loop) -> Loop {
        let mut statement = [Statement::Loop(original.clone())];
        self.renew(&mut statement, &mut BTreeMap::new());
        let [Statement::Loop(copy)] = statement else { unreachable!("it is still a loop") };
        copy
    }

    /// Gives a copy of some statements new values for those that it defines, and makes it read the
    /// new ones that `renamed` lists. The new values are added to that list.
    pub(crate) fn renew(
        &mut self,
        body: &mut [Statement],
        renamed: &mut BTreeMap<ValueId, ValueId>,
    ) {
        let first = self.values.len();
        visit(body, &mut |statement, _| {
            for id in statement.defines() {
                renamed.insert(id, self.push(self[id].clone()));
            }
        });
        let rename = |id: &mut ValueId| *id = renamed.get(id).copied().unwrap_or(*id);
        self.values[first..].iter_mut().flat_map(|value| value.op.operands_mut()).for_each(rename);
        visit_mut(body, &mut |statement| statement.values_mut().into_iter().for_each(rename));
    }

    /// A new [`Op::Joined`] of the same type.
    pub(crate) fn joined_like(&mut self, like: ValueId) -> ValueId {
        self.push(Value { op: Op::Joined, dims: self[like].dims.clone(), ..self[like] })
    }

    /// A constant of the same element type as `like`.
    pub(crate) fn number(&mut self, number: f64, like: ValueId) -> ValueId {
        self.add(Op::Constant(number.to_bits()), self[like].element, like)
    }

    /// An `i32` zero, for the values that a pass makes for a source line to take after.
    pub(crate) fn zero_at(&mut self, line: Line) -> ValueId {
        self.push(Value {
            op: Op::Constant(0),
            element: Element::I32,
            dims: Vec::new(),
            line,
            origin: ValueId(0),
        })
    }

    pub(crate) fn integer(&mut self, number: impl Into<f64>, like: ValueId) -> ValueId {
        self.add(Op::Constant(number.into().to_bits()), Element::I32, like)
    }

    pub(crate) fn binary(&mut self, how: Binary, x: ValueId, y: ValueId) -> ValueId {
        self.add(Op::Binary(how, x, y), self[x].element, x)
    }

    /// The same with a constant for the second operand.
    pub(crate) fn binary_by(&mut self, how: Binary, x: ValueId, y: impl Into<f64>) -> ValueId {
        let y = self.number(y.into(), x);
        self.binary(how, x, y)
    }

    pub(crate) fn compare(&mut self, how: Compare, x: ValueId, y: ValueId) -> ValueId {
        self.add(Op::Compare(how, x, y), Element::Bool, x)
    }

    pub(crate) fn select(&mut self, condition: ValueId, yes: ValueId, no: ValueId) -> ValueId {
        self.add(Op::Select(condition, yes, no), self[yes].element, yes)
    }
}
