//! The language's functions and methods. `x.max(y)` and `max(x, y)` mean the same.

use super::constant::Literal;
use super::{Builder, Meaning, Operand, Term};
use crate::names::{self, bare, text, word};
use crate::place::{Place, fail};
use kernel_dsl_compiler::ir::{
    Binary, DimId, Element, Op, Param, ParamId, ParamKind, Reduce, Role, Statement, Unary, ValueId,
};
use proc_macro2::Ident;
use syn::{Expr, Result, Type};

#[derive(Clone, Copy)]
enum Function {
    Unary(Unary),
    Binary(Binary),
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
const FUNCTIONS: [(&str, Function, &str); 24] = [
    ("abs", Function::Unary(Unary::Abs), "x.abs()"),
    ("exp", Function::Unary(Unary::Exp), "x.exp()"),
    ("exp2", Function::Unary(Unary::Exp2), "x.exp2()"),
    ("log2", Function::Unary(Unary::Log2), "x.log2()"),
    ("sqrt", Function::Unary(Unary::Sqrt), "x.sqrt()"),
    ("rsqrt", Function::Unary(Unary::Rsqrt), "x.rsqrt()"),
    ("tanh", Function::Unary(Unary::Tanh), "x.tanh()"),
    ("sigmoid", Function::Unary(Unary::Sigmoid), "x.sigmoid()"),
    ("relu", Function::Unary(Unary::Relu), "x.relu()"),
    ("gelu", Function::Unary(Unary::Gelu), "x.gelu()"),
    ("silu", Function::Unary(Unary::Silu), "x.silu()"),
    ("min", Function::Binary(Binary::Min), "x.min(y)"),
    ("max", Function::Binary(Binary::Max), "x.max(y)"),
    ("sum_over", Function::Reduce(Reduce::Sum), "x.sum_over::<N>()"),
    ("max_over", Function::Reduce(Reduce::Max), "x.max_over::<N>()"),
    ("min_over", Function::Reduce(Reduce::Min), "x.min_over::<N>()"),
    ("cast", Function::Cast, "x.cast::<bf16>()"),
    ("dot", Function::Dot, "dot::<K>(x, y)"),
    ("select", Function::Select, "select(condition, x, y)"),
    ("index", Function::Index, "index::<N>()"),
    ("zeros", Function::Zeros, "zeros::<f32, (M, N)>()"),
    ("full", Function::Full, "full::<f32, (M, N)>(1.0)"),
    ("load", Function::Memory, "tensor.load(k)"),
    ("store", Function::Memory, "tensor.store(x)"),
];

impl Builder<'_> {
    pub(super) fn function_call(&mut self, call: &syn::ExprCall, place: Place) -> Result<Operand> {
        let segments: Vec<_> = match bare(&call.func) {
            Expr::Path(path) => path.path.segments.iter().collect(),
            _ => Vec::new(),
        };
        match segments[..] {
            [function] => {
                let types = names::type_arguments(&function.arguments)?;
                self.apply(&function.ident, &types, call.args.iter(), place)
            }
            [dim, property] if call.args.is_empty() => {
                self.property(&dim.ident, &property.ident, place)
            }
            _ => fail(&call.func, "a kernel can call only the language's own functions"),
        }
    }

    pub(super) fn method_call(
        &mut self,
        call: &syn::ExprMethodCall,
        place: Place,
    ) -> Result<Option<Operand>> {
        if let Some(name) = word(&call.receiver)
            && let Meaning::Tensor(tensor) = self.variables[self.lookup(name)?].meaning
        {
            let method = text(&call.method);
            if !FUNCTIONS.iter().any(|&(name, ..)| name == method) {
                names::position("method", &call.method, &["load", "store"])?;
            }
            match (method.as_str(), &call.turbofish) {
                ("load" | "store", Some(types)) => return fail(types, "this takes no types"),
                ("load", _) => return self.load(tensor, call, place).map(Some),
                ("store", _) => return self.store(tensor, call, place).map(|()| None),
                _ => {}
            }
        }
        let types = call.turbofish.as_ref().map_or(Ok(Vec::new()), names::bracketed_types)?;
        let arguments = std::iter::once(&*call.receiver).chain(&call.args);
        self.apply(&call.method, &types, arguments, place).map(Some)
    }

    fn apply<'e>(
        &mut self,
        name: &Ident,
        types: &[&Type],
        arguments: impl Iterator<Item = &'e Expr>,
        place: Place,
    ) -> Result<Operand> {
        let (_, function, usage) =
            FUNCTIONS[names::position("function", name, &FUNCTIONS.map(|entry| entry.0))?];
        if let Function::Memory = function {
            return fail(name, format!("only a tensor parameter has `{name}`, as in `{usage}`"));
        }
        let operands = arguments.map(|x| self.operand(x)).collect::<Result<Vec<_>>>()?;
        match (function, types, &operands[..]) {
            (Function::Unary(op), [], &[x]) => self.unary(op, x, place),
            (Function::Binary(op), [], &[x, y]) => self.binary(op, x, y, place),
            (Function::Reduce(op), [dim], &[x]) => self.reduce(op, dim, x, place),
            (Function::Cast, [element], &[x]) => self.cast(element, x, place),
            (Function::Dot, [dim], &[x, y]) => self.dot(dim, x, y, place),
            (Function::Select, [], &[condition, x, y]) => {
                let element = self.common_element(&[x, y]);
                let condition = self.typed(condition, Element::Bool)?;
                let op = Op::Select(condition, self.typed(x, element)?, self.typed(y, element)?);
                Ok(self.derive(op, element, None, place))
            }
            (Function::Index, [dim], []) => {
                let dim = names::dim(self.kernel, dim)?;
                self.check_in_scope(&[dim], place)?;
                Ok(Operand::value(self.emit(Op::Index(dim), Element::I32, vec![dim], place), place))
            }
            (Function::Zeros, [element, shape], []) => {
                let element = names::element(element)?;
                let zero = Term::Literal(Literal { number: 0.0, integer: element.is_integer() });
                self.full(element, shape, Operand { term: zero, place }, place)
            }
            (Function::Full, [element, shape], &[x]) => {
                self.full(names::element(element)?, shape, x, place)
            }
            _ => fail(name, format!("`{name}` is called as in `{usage}`")),
        }
    }

    /// `M::extent()` and its kin.
    fn property(&mut self, dim: &Ident, name: &Ident, place: Place) -> Result<Operand> {
        let dim = names::dim_named(self.kernel, dim)?;
        let properties = ["extent", "tile_start", "tile_end", "tiles"];
        let op = match properties[names::position("function", name, &properties)?] {
            "extent" => Op::Extent(dim),
            "tile_start" => Op::TileStart(dim),
            "tile_end" => Op::TileEnd(dim),
            _ => return fail(place, "`tiles()` belongs in a loop: `for k in K::tiles()`"),
        };
        if op != Op::Extent(dim) {
            self.check_in_scope(&[dim], place)?;
        }
        Ok(self.derive(op, Element::I32, None, place))
    }

    fn full(&mut self, element: Element, shape: &Type, x: Operand, at: Place) -> Result<Operand> {
        let dims = names::dims(self.kernel, shape)?;
        self.check_in_scope(&dims, shape.into())?;
        let value = self.fitted(x, element, &dims, "the new tile")?;
        Ok(Operand::value(self.emit(Op::Full(value, dims.clone()), element, dims, at), at))
    }

    fn cast(&mut self, ty: &Type, x: Operand, place: Place) -> Result<Operand> {
        let (element, x) = (names::element(ty)?, self.settled(x)?);
        match element {
            _ if element == self.kernel[x].element => Ok(Operand::value(x, place)),
            Element::Bool => fail(ty, "nothing casts to `bool`; compare with zero instead"),
            _ => Ok(self.derive(Op::Cast(x), element, None, place)),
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

    fn reduce(&mut self, op: Reduce, dim: &Type, x: Operand, place: Place) -> Result<Operand> {
        let (dim, element) = (names::dim(self.kernel, dim)?, self.number_element(&[x])?);
        let x = self.having(dim, x)?;
        Ok(self.derive(Op::Reduce(op, dim, x), element, Some(dim), place))
    }

    fn dot(&mut self, dim: &Type, x: Operand, y: Operand, place: Place) -> Result<Operand> {
        let dim = names::dim(self.kernel, dim)?;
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

    fn load(&mut self, tensor: ParamId, call: &syn::ExprMethodCall, at: Place) -> Result<Operand> {
        let Param { name, element, dims, .. } = self.kernel[tensor].clone();
        let mut given = Vec::new();
        for argument in &call.args {
            let variable = word(argument).map(|name| self.lookup(name)).transpose()?;
            let Some(Meaning::Position(dim)) = variable.map(|i| self.variables[i].meaning) else {
                return fail(argument, "`load` takes the variables of `for k in K::tiles()` loops");
            };
            let walked = &self.kernel[dim].name;
            if !dims.contains(&dim) {
                let shape = self.shape(&dims);
                return fail(argument, format!("this walks `{walked}`, but `{name}` is `{shape}`"));
            }
            if given.contains(&dim) {
                return fail(argument, format!("the position along `{walked}` is given twice"));
            }
            given.push(dim);
        }
        self.check_in_scope(&dims, at)?;
        let missing =
            |dim: &&DimId| self.kernel[**dim].role == Role::Walked && !given.contains(dim);
        if let Some(&dim) = dims.iter().find(missing) {
            let dim = &self.kernel[dim].name;
            return fail(
                at,
                format!("`{name}` has `{dim}`, so pass the variable of the loop over it"),
            );
        }
        let positions = self.positions(&dims, at);
        Ok(Operand::value(self.emit(Op::Load(tensor, positions), element, dims, at), at))
    }

    fn positions(&mut self, dims: &[DimId], at: Place) -> Vec<ValueId> {
        dims.iter().map(|&dim| self.emit(Op::Index(dim), Element::I32, vec![dim], at)).collect()
    }

    fn store(&mut self, tensor: ParamId, call: &syn::ExprMethodCall, place: Place) -> Result<()> {
        let Param { name, element, dims, kind } = self.kernel[tensor].clone();
        if kind != ParamKind::Output {
            return fail(
                &call.receiver,
                format!("`{name}` is an input; declare it `&mut Tensor<..>`"),
            );
        }
        if call.args.len() != 1 {
            return fail(&call.method, format!("`store` is called as in `{name}.store(x)`"));
        }
        let operand = self.operand(&call.args[0])?;
        let value = self.fitted(operand, element, &dims, &format!("`{name}`"))?;
        let at = self.positions(&dims, place);
        self.statements.push(Statement::Store(kernel_dsl_compiler::ir::Store {
            tensor,
            at,
            value,
            adds: false,
            repeats: Vec::new(),
            line: place.line(),
        }));
        self.stores.push((tensor, value, operand.place));
        Ok(())
    }
}
