//! The language's functions and methods. `x.max(y)` and `max(x, y)` mean the same.

use super::Builder;
use super::constant::{Constant, Number, Operator};
use super::term::{Operand, Placed, Term};
use crate::names::{self, text};
use crate::place::{Place, fail};
use kernel_dsl_compiler::ir::{DimId, Element, Op, Reduce, Unary, ValueId};
use proc_macro2::Ident;
use syn::{GenericArgument, Result};

#[derive(Clone, Copy)]
enum Builtin {
    Unary(Unary),
    Binary(Operator),
    Reduce(Reduce),
    Cast,
    Dot,
    Select,
    Index,
    Zeros,
    Full,
    Memory,
}

/// Each function's name, and how it is called.
const FUNCTIONS: &[(&str, Builtin, &str)] = &[
    ("abs", Builtin::Unary(Unary::Abs), "x.abs()"),
    ("exp", Builtin::Unary(Unary::Exp), "x.exp()"),
    ("exp2", Builtin::Unary(Unary::Exp2), "x.exp2()"),
    ("log2", Builtin::Unary(Unary::Log2), "x.log2()"),
    ("sqrt", Builtin::Unary(Unary::Sqrt), "x.sqrt()"),
    ("rsqrt", Builtin::Unary(Unary::Rsqrt), "x.rsqrt()"),
    ("tanh", Builtin::Unary(Unary::Tanh), "x.tanh()"),
    ("sigmoid", Builtin::Unary(Unary::Sigmoid), "x.sigmoid()"),
    ("relu", Builtin::Unary(Unary::Relu), "x.relu()"),
    ("gelu", Builtin::Unary(Unary::Gelu), "x.gelu()"),
    ("silu", Builtin::Unary(Unary::Silu), "x.silu()"),
    ("min", Builtin::Binary(Operator::Min), "x.min(y)"),
    ("max", Builtin::Binary(Operator::Max), "x.max(y)"),
    ("sum_over", Builtin::Reduce(Reduce::Sum), "x.sum_over::<N>()"),
    ("max_over", Builtin::Reduce(Reduce::Max), "x.max_over::<N>()"),
    ("min_over", Builtin::Reduce(Reduce::Min), "x.min_over::<N>()"),
    ("cast", Builtin::Cast, "x.cast::<bf16>()"),
    ("dot", Builtin::Dot, "dot::<K>(x, y)"),
    ("select", Builtin::Select, "select(condition, x, y)"),
    ("index", Builtin::Index, "index::<N>()"),
    ("zeros", Builtin::Zeros, "zeros::<f32, (M, N)>()"),
    ("full", Builtin::Full, "full::<f32, (M, N)>(1.0)"),
    ("load", Builtin::Memory, "tensor.load(k)"),
    ("store", Builtin::Memory, "tensor.store(x)"),
];

/// Functions that Rust's numbers have and tiles lack, and what to write instead.
const RECIPES: &[(&str, &str)] = &[
    ("tan", "x.sin() / x.cos()"),
    ("log", "x.ln()"),
    ("log10", "x.ln() * f32::LOG10_E"),
    ("pow", "x * x"),
    ("powi", "x * x"),
    ("powf", "(x.log2() * y).exp2()"),
    ("recip", "1.0 / x"),
    ("ceil", "-(-x).floor()"),
    ("sinh", "(x.exp() - (-x).exp()) / 2.0"),
    ("cosh", "(x.exp() + (-x).exp()) / 2.0"),
    ("mul_add", "x * y + z"),
    ("is_nan", "x != x"),
    ("sum", "x.sum_over::<N>()"),
];

fn entry(name: &str) -> Option<(Builtin, &'static str)> {
    FUNCTIONS.iter().find(|entry| entry.0 == name).map(|&(_, function, usage)| (function, usage))
}

/// Whether it is a function of tiles, as opposed to one of tensors.
pub(super) fn is_elementwise(name: &str) -> bool {
    entry(name).is_some_and(|(function, _)| !matches!(function, Builtin::Memory))
}

/// Refuses a name that is not one of the language's functions. It may be a slip for a helper's.
pub(super) fn check_name<'h>(name: &Ident, helpers: impl Iterator<Item = &'h str>) -> Result<()> {
    let given = text(name);
    match (entry(&given), RECIPES.iter().find(|recipe| recipe.0 == given)) {
        (Some((Builtin::Memory, usage)), _) => {
            fail(name, format!("only a tensor has `{name}`, as in `{usage}`"))
        }
        (Some(_), _) => Ok(()),
        (None, Some((_, recipe))) => {
            fail(name, format!("a kernel has no `{name}`; write `{recipe}`"))
        }
        (None, None) => {
            let own = FUNCTIONS.iter().map(|entry| entry.0);
            Err(names::unknown(
                "function",
                name,
                &helpers.chain(own.map(|name| -> &'h str { name })).collect::<Vec<_>>(),
            ))
        }
    }
}

impl<'a> Builder<'a, '_> {
    /// Applies a function that [`check_name`] has passed.
    pub(super) fn builtin(
        &mut self,
        name: &Ident,
        types: &[&'a GenericArgument],
        arguments: &[Placed],
        place: Place,
    ) -> Result<Term> {
        let (function, usage) = entry(&text(name)).expect("the name was checked");
        let operands = arguments.iter().map(|x| self.as_operand(x)).collect::<Result<Vec<_>>>()?;
        match (function, types, &operands[..]) {
            (Builtin::Unary(op), [], &[x]) => self.unary(op, x, place),
            (Builtin::Binary(op), [], &[x, y]) => self.binary(op, x, y, place),
            (Builtin::Reduce(op), [dim], &[x]) => {
                self.dim(dim).and_then(|dim| self.reduce(op, dim, x, place))
            }
            (Builtin::Cast, [element], &[x]) => self.cast(element, x, place),
            (Builtin::Dot, [dim], &[x, y]) => {
                self.dim(dim).and_then(|dim| self.dot(dim, x, y, place))
            }
            (Builtin::Select, [], &[condition, x, y]) => self.select(condition, x, y, place),
            (Builtin::Index, [dim], []) => self.dim(dim).map(|dim| self.index(dim, place)),
            (Builtin::Zeros, [element, shape], []) => {
                let element = self.element(element)?;
                self.full(element, shape, Operand::known(Constant::zero(element), place), place)
            }
            (Builtin::Full, [element, shape], &[x]) => {
                self.element(element).and_then(|element| self.full(element, shape, x, place))
            }
            _ => fail(name, format!("`{name}` is called as in `{usage}`")),
        }
        .map(Term::from)
    }

    /// `M::extent()` and its kin.
    pub(super) fn property(
        &mut self,
        dim: DimId,
        name: &Ident,
        call: &syn::ExprCall,
        place: Place,
    ) -> Result<Term> {
        let properties = ["extent", "tile_start", "tile_end", "tiles"];
        let op = match properties[names::position("function", name, &properties)?] {
            "extent" => Op::Extent(dim),
            "tile_start" => Op::TileStart(dim),
            "tile_end" => Op::TileEnd(dim),
            _ => {
                return fail(place, format!("`{name}()` belongs in a loop: `for k in K::{name}()`"));
            }
        };
        if !call.args.is_empty() {
            return fail(&call.args, format!("`{name}` takes no arguments"));
        }
        if op != Op::Extent(dim) {
            self.note_use(&[dim], place);
        }
        Ok(self.derive(op, Element::I32, None, place).into())
    }

    fn index(&mut self, dim: DimId, place: Place) -> Operand {
        self.note_use(&[dim], place);
        Operand::value(self.emit(Op::Index(dim), Element::I32, vec![dim], place), place)
    }

    fn select(
        &mut self,
        condition: Operand,
        x: Operand,
        y: Operand,
        place: Place,
    ) -> Result<Operand> {
        let element = self.common_element(&[x, y]);
        if let Some(known) = self.checked(condition, Element::Bool)?.constant() {
            let (x, y) = (self.checked(x, element)?, self.checked(y, element)?);
            let (chosen, other) = if known.number == Number::Bool(true) { (x, y) } else { (y, x) };
            return match self.dims_of(other.tile) {
                dims if dims.is_empty() => Ok(chosen),
                dims => self
                    .settled(chosen)
                    .map(|value| Operand::value(self.broadcast(value, &dims, place), place)),
            };
        }
        let condition = self.typed(condition, Element::Bool)?;
        let op = Op::Select(condition, self.typed(x, element)?, self.typed(y, element)?);
        Ok(self.derive(op, element, None, place))
    }

    fn full(
        &mut self,
        element: Element,
        shape: &'a GenericArgument,
        x: Operand,
        at: Place,
    ) -> Result<Operand> {
        let dims = self.dims(shape)?;
        self.note_use(&dims, shape.into());
        self.shapes.push(dims.clone());
        Ok(Operand::value(self.fitted(x, element, &dims, "the new tile")?, at))
    }

    fn cast(&mut self, ty: &'a GenericArgument, x: Operand, place: Place) -> Result<Operand> {
        let element = self.element(ty)?;
        match element {
            _ if element == self.common_element(&[x]) => {
                self.checked(Operand { place, ..x }, element)
            }
            Element::Bool => fail(ty, "nothing casts to `bool`; compare with zero instead"),
            _ => self.settled(x).map(|x| self.derive(Op::Cast(x), element, None, place)),
        }
    }

    /// The operand, which must have the dimension that is about to be removed.
    fn having(&mut self, dim: DimId, operand: Operand) -> Result<ValueId> {
        let value = self.settled(operand)?;
        let dims = &self.kernel[value].dims;
        if !dims.contains(&dim) {
            let (shape, name) = (self.shape(dims), &self.kernel[dim].name);
            return fail(
                operand.place,
                format!("this is `{shape}`, which has no dimension `{name}`"),
            );
        }
        Ok(value)
    }

    fn reduce(&mut self, op: Reduce, dim: DimId, x: Operand, place: Place) -> Result<Operand> {
        let element = self.number_element(&[x])?;
        let x = self.having(dim, x)?;
        Ok(self.derive(Op::Reduce(op, dim, x), element, Some(dim), place))
    }

    fn dot(&mut self, dim: DimId, x: Operand, y: Operand, place: Place) -> Result<Operand> {
        let (left, right) = (self.having(dim, x)?, self.having(dim, y)?);
        let elements = [left, right].map(|value| self.kernel[value].element);
        for (element, operand) in elements.into_iter().zip([x, y]) {
            if matches!(element, Element::Bool | Element::I32) {
                return fail(operand.place, format!("`dot` takes floats or `i8`, not `{element}`"));
            }
        }
        if !elements.iter().all(|element| element.is_fp8()) {
            // The matrix unit is faster on the narrower type, so advise casting to that.
            let (wider, narrower) =
                if elements[0].bytes() > elements[1].bytes() { (x, 1) } else { (y, 0) };
            self.typed(wider, elements[narrower])?;
        }
        Ok(self.derive(Op::Dot(dim, left, right), elements[0].widened(), Some(dim), place))
    }
}
