//! The language's functions and methods. `x.max(y)` and `max(x, y)` mean the same.

use super::Builder;
use super::constant::Constant;
use super::term::{Operand, Placed, Term};
use super::types::Type;
use crate::names::{self, text};
use crate::place::{Place, fail};
use kernel_dsl_compiler::ir::{Binary, DimId, Element, Op, Reduce, Unary, ValueId};
use proc_macro2::Ident;
use syn::{GenericArgument, Result};

#[derive(Clone, Copy)]
enum Builtin {
    Unary(Unary),
    Binary(Binary),
    Reduce(Reduce),
    ReducePer(Reduce),
    Cumsum,
    Clamp,
    ToBits,
    FromBits,
    Scaled,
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
    ("ln", Builtin::Unary(Unary::Ln), "x.ln()"),
    ("sin", Builtin::Unary(Unary::Sin), "x.sin()"),
    ("cos", Builtin::Unary(Unary::Cos), "x.cos()"),
    ("erf", Builtin::Unary(Unary::Erf), "x.erf()"),
    ("floor", Builtin::Unary(Unary::Floor), "x.floor()"),
    ("round", Builtin::Unary(Unary::Round), "x.round()"),
    ("log2", Builtin::Unary(Unary::Log2), "x.log2()"),
    ("sqrt", Builtin::Unary(Unary::Sqrt), "x.sqrt()"),
    ("rsqrt", Builtin::Unary(Unary::Rsqrt), "x.rsqrt()"),
    ("tanh", Builtin::Unary(Unary::Tanh), "x.tanh()"),
    ("sigmoid", Builtin::Unary(Unary::Sigmoid), "x.sigmoid()"),
    ("relu", Builtin::Unary(Unary::Relu), "x.relu()"),
    ("gelu", Builtin::Unary(Unary::Gelu), "x.gelu()"),
    ("silu", Builtin::Unary(Unary::Silu), "x.silu()"),
    ("min", Builtin::Binary(Binary::Min), "x.min(y)"),
    ("max", Builtin::Binary(Binary::Max), "x.max(y)"),
    ("wrapping_add", Builtin::Binary(Binary::Add), "x.wrapping_add(y)"),
    ("wrapping_sub", Builtin::Binary(Binary::Sub), "x.wrapping_sub(y)"),
    ("wrapping_mul", Builtin::Binary(Binary::Mul), "x.wrapping_mul(y)"),
    ("clamp", Builtin::Clamp, "x.clamp(low, high)"),
    ("sum_per", Builtin::ReducePer(Reduce::Sum), "x.sum_per::<K, 32>()"),
    ("max_per", Builtin::ReducePer(Reduce::Max), "x.max_per::<K, 32>()"),
    ("min_per", Builtin::ReducePer(Reduce::Min), "x.min_per::<K, 32>()"),
    ("cumsum_over", Builtin::Cumsum, "x.cumsum_over::<N>()"),
    ("to_bits", Builtin::ToBits, "x.to_bits()"),
    ("from_bits", Builtin::FromBits, "f32::from_bits(x)"),
    ("scaled", Builtin::Scaled, "x.scaled(scale)"),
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
    ("at", Builtin::Memory, "tensor.at::<P>(i)"),
    ("store_add", Builtin::Memory, "tensor.store_add(x)"),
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

/// The type of `x.to_bits()`.
fn bits_type(element: Element) -> Element {
    match element.bits() {
        64 => Element::I64,
        16 | 32 => Element::U32,
        _ => Element::U8,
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
        if let (Builtin::Dot, [dim], [x, y]) = (function, types, arguments) {
            return self.dim(dim).and_then(|dim| self.dot(dim, [x, y], place)).map(Term::from);
        }
        let operands = arguments.iter().map(|x| self.as_operand(x)).collect::<Result<Vec<_>>>()?;
        match (function, types, &operands[..]) {
            (Builtin::Unary(op), [], &[x]) => self.unary(op, x, place),
            (Builtin::Binary(op), [], &[x, y]) => self.binary(op, x, y, place),
            (Builtin::Clamp, [], &[x, low, high]) => self.clamp(x, low, high, place),
            (Builtin::Select, [], &[condition, x, y]) => self.select(condition, x, y, place),
            (Builtin::Reduce(op), [dim], &[x]) => {
                self.along(dim, x, place, |dim, x| Op::Reduce(op, dim, x))
            }
            (Builtin::ReducePer(op), [dim, block], &[x]) => {
                let block = self.block_size(block)?;
                self.along(dim, x, place, |dim, x| Op::ReducePer(op, dim, block, x))
            }
            (Builtin::Cumsum, [dim], &[x]) => self.along(dim, x, place, Op::Cumsum),
            (Builtin::Cast, [element], &[x]) => self.cast(element, x, place),
            (Builtin::ToBits, [], &[x]) => {
                self.reinterpret(x, bits_type(self.common_element(&[x])), place)
            }
            (Builtin::FromBits, [element], &[x]) => {
                self.element(element).and_then(|element| self.with_bits(element, x, place))
            }
            (Builtin::FromBits, [], &[x])
                if let Some(Type::Element(element)) = self.generic("Self") =>
            {
                self.with_bits(element, x, place)
            }
            (Builtin::Scaled, [], &[x, scale]) => return self.scaled(x, scale, place),
            (Builtin::Index, [dim], []) => {
                self.dim(dim).map(|dim| Operand::value(self.index(dim, place), place))
            }
            (Builtin::Zeros, [ty, shape], []) => match self.element(ty)? {
                Element::E8M0 => fail(ty, "`e8m0` has no zero; use `full`"),
                element => {
                    self.full(element, shape, Operand::known(Constant::zero(element), place), place)
                }
            },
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
        let properties = ["extent", "tile_start", "tile_end", "tiles", "each"];
        let op = match properties[names::position("function", name, &properties)?] {
            "extent" => Op::Extent(dim),
            "tile_start" => Op::TileStart(dim),
            "tile_end" => Op::TileEnd(dim),
            _ => {
                return fail(
                    place,
                    format!("`{name}()` belongs in a loop: `for k in K::{name}()`"),
                );
            }
        };
        if !call.args.is_empty() {
            return fail(&call.args, format!("`{name}` takes no arguments"));
        }
        Ok(self.derive(op, Element::I32, place).into())
    }

    /// A reduction or a running sum.
    fn along(
        &mut self,
        dim: &'a GenericArgument,
        x: Operand,
        place: Place,
        op: impl FnOnce(DimId, ValueId) -> Op,
    ) -> Result<Operand> {
        let (dim, element) = (self.dim(dim)?, self.number_element(&[x])?);
        let x = self.typed(x, element)?;
        Ok(self.derived(op(dim, x), element, place))
    }

    fn full(
        &mut self,
        element: Element,
        shape: &'a GenericArgument,
        x: Operand,
        at: Place,
    ) -> Result<Operand> {
        let (named, x) = (self.dims(shape)?, self.typed(x, element)?);
        let dims = [&named[..], &self.kernel[x].dims].concat();
        Ok(Operand::value(self.emit(Op::Full(x, named), element, dims, at), at))
    }

    fn cast(&mut self, ty: &'a GenericArgument, x: Operand, place: Place) -> Result<Operand> {
        let element = self.element(ty)?;
        match element {
            _ if element == self.common_element(&[x]) => {
                self.checked(Operand { place, ..x }, element)
            }
            Element::Bool => fail(ty, "nothing casts to `bool`; compare with zero instead"),
            _ => self.settled(x).map(|x| self.derived(Op::Cast(x), element, place)),
        }
    }

    /// `from_bits`, which takes the low bits of a wider integer.
    fn with_bits(&mut self, element: Element, bits: Operand, place: Place) -> Result<Operand> {
        let given = self.element_of(bits.tile).unwrap_or(bits_type(element));
        if !given.is_integer() || given.bits() < element.bits() {
            let wanted = bits_type(element);
            return fail(
                bits.place,
                format!("the bits of `{element}` are given as `{wanted}`, not as `{given}`"),
            );
        }
        self.reinterpret(self.checked(bits, given)?, element, place)
    }

    fn reinterpret(&mut self, x: Operand, element: Element, place: Place) -> Result<Operand> {
        let x = self.settled(x)?;
        match self.kernel[x].element {
            own if own == Element::Bool || element == Element::Bool => {
                fail(place, "`bool` has no bits; use `cast`, or compare with zero")
            }
            own if own == element => Ok(Operand::value(x, place)),
            _ => Ok(self.derived(Op::Reinterpret(x), element, place)),
        }
    }
}
