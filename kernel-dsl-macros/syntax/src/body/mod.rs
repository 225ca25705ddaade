//! Types the function's body and lowers it to SSA form.

mod call;
mod constant;
mod expression;
mod statement;
mod stores;

use crate::names::{self, text};
use crate::place::{Place, Places, fail};
use constant::Literal;
use kernel_dsl_compiler::Blame;
use kernel_dsl_compiler::ir::{
    DimId, Element, Kernel, Op, ParamId, ParamKind, Role, Statement, Value, ValueId,
};
use proc_macro2::Ident;
use syn::Result;

pub(crate) fn lower(kernel: &mut Kernel, body: &syn::Block, places: &mut Places) -> Result<()> {
    let mut builder = Builder {
        kernel,
        places,
        variables: Vec::new(),
        loops: Vec::new(),
        statements: Vec::new(),
        stores: Vec::new(),
    };
    builder.declare_parameters();
    if let Some(unused) = builder.block(body)? {
        return fail(unused.place, "a kernel returns nothing; store this in an output");
    }
    let Builder { statements, stores, .. } = builder;
    kernel.body = statements;
    stores::check(kernel, &stores, places)
}

struct Builder<'a> {
    kernel: &'a mut Kernel,
    places: &'a mut Places,
    /// Every name in scope, the innermost last.
    variables: Vec<Variable>,
    /// The dimensions of the enclosing loops.
    loops: Vec<DimId>,
    /// The block being built.
    statements: Vec<Statement>,
    stores: Vec<(ParamId, ValueId, Place)>,
}

#[derive(Clone)]
struct Variable {
    name: String,
    meaning: Meaning,
    mutable: bool,
    /// How many loops enclose its declaration.
    loop_depth: usize,
}

/// What a name stands for.
#[derive(Clone, Copy)]
enum Meaning {
    Term(Term),
    Tensor(ParamId),
    /// A scalar parameter, which is read where it is used.
    Scalar(ParamId),
    /// A loop's variable.
    Position(DimId),
}

/// What an expression yields.
#[derive(Clone, Copy, PartialEq)]
enum Term {
    Value(ValueId),
    /// A number that takes its type from where it is used.
    Literal(Literal),
}

#[derive(Clone, Copy)]
struct Operand {
    term: Term,
    place: Place,
}

impl Operand {
    fn value(value: ValueId, place: Place) -> Self {
        Self { term: Term::Value(value), place }
    }
}

impl Builder<'_> {
    fn declare_parameters(&mut self) {
        for (index, param) in self.kernel.params.clone().into_iter().enumerate() {
            let meaning = match param.kind {
                ParamKind::Scalar => Meaning::Scalar(ParamId(index)),
                _ => Meaning::Tensor(ParamId(index)),
            };
            self.declare(param.name, meaning, false);
        }
    }

    fn declare(&mut self, name: String, meaning: Meaning, mutable: bool) {
        self.variables.push(Variable { name, meaning, mutable, loop_depth: self.loops.len() });
    }

    /// The index in `variables` of what a name refers to.
    fn lookup(&self, name: &Ident) -> Result<usize> {
        let given = text(name);
        if let Some(index) = self.variables.iter().rposition(|variable| variable.name == given) {
            return Ok(index);
        }
        if self.kernel.dims.iter().any(|dim| dim.name == given) {
            let uses = format!("`{given}::extent()` or `index::<{given}>()`");
            return fail(name, format!("`{given}` is a dimension, not a value; use {uses}"));
        }
        let mut visible: Vec<&str> = self.variables.iter().map(|v| v.name.as_str()).collect();
        visible.sort_unstable();
        visible.dedup();
        names::position("name", name, &visible)
    }

    /// Adds a value that no statement computes yet.
    fn value(&mut self, op: Op, element: Element, mut dims: Vec<DimId>, place: Place) -> ValueId {
        dims.retain(|&dim| self.kernel[dim].role != Role::Batch);
        dims.sort_unstable();
        dims.dedup();
        let id = ValueId(self.kernel.values.len());
        self.kernel.values.push(Value { op, element, dims, line: place.line(), origin: id });
        self.places.record(Blame::Value(id), place);
        id
    }

    fn emit(&mut self, op: Op, element: Element, dims: Vec<DimId>, place: Place) -> ValueId {
        let id = self.value(op, element, dims, place);
        self.statements.push(Statement::Let(id));
        id
    }

    /// Emits an operation whose result has every dimension of its operands, but `removed`.
    fn derive(&mut self, op: Op, element: Element, removed: Option<DimId>, at: Place) -> Operand {
        let operands = op.operands();
        let dims = operands.iter().flat_map(|&operand| &self.kernel[operand].dims);
        let dims = dims.copied().filter(|&dim| Some(dim) != removed).collect();
        Operand::value(self.emit(op, element, dims, at), at)
    }

    fn joined_like(&mut self, model: ValueId, place: Place) -> ValueId {
        let Value { element, dims, .. } = self.kernel[model].clone();
        self.value(Op::Joined, element, dims, place)
    }

    /// The operand's type, unless it is a literal.
    fn element_of(&self, operand: Operand) -> Option<Element> {
        match operand.term {
            Term::Value(value) => Some(self.kernel[value].element),
            Term::Literal(_) => None,
        }
    }

    /// The type that operands share: that of the first one which has a type.
    fn common_element(&self, operands: &[Operand]) -> Element {
        let integer = |x: &Operand| matches!(x.term, Term::Literal(literal) if literal.integer);
        let default = if operands.iter().all(integer) { Element::I32 } else { Element::F32 };
        operands.iter().find_map(|&operand| self.element_of(operand)).unwrap_or(default)
    }

    /// The operand as a value of the given type.
    fn typed(&mut self, operand: Operand, element: Element) -> Result<ValueId> {
        match operand.term {
            Term::Literal(literal) => {
                literal.check_fits(element, operand.place)?;
                Ok(self.constant(literal.number, element, operand.place))
            }
            Term::Value(value) if self.kernel[value].element == element => Ok(value),
            Term::Value(value) => {
                let advice = match element {
                    Element::Bool => "compare it with something".into(),
                    _ => format!("types never convert silently, so add `.cast::<{element}>()`"),
                };
                let found = self.kernel[value].element;
                fail(operand.place, format!("expected `{element}`, found `{found}`; {advice}"))
            }
        }
    }

    /// The operand as a value of its own type.
    fn settled(&mut self, operand: Operand) -> Result<ValueId> {
        self.typed(operand, self.common_element(&[operand]))
    }

    fn constant(&mut self, number: f64, element: Element, place: Place) -> ValueId {
        self.emit(Op::Constant(number.to_bits()), element, Vec::new(), place)
    }

    /// The value, repeated along those of `dims` that it lacks.
    fn broadcast(&mut self, value: ValueId, dims: &[DimId], place: Place) -> ValueId {
        let Value { element, dims: own, .. } = self.kernel[value].clone();
        if dims.iter().all(|dim| own.contains(dim) || self.kernel[*dim].role == Role::Batch) {
            return value;
        }
        self.emit(Op::Broadcast(value), element, [&own, dims].concat(), place)
    }

    /// The operand as a value of exactly the type and dimensions of `destination`.
    fn fitted(
        &mut self,
        operand: Operand,
        element: Element,
        dims: &[DimId],
        destination: &str,
    ) -> Result<ValueId> {
        let value = self.typed(operand, element)?;
        if let Some(&extra) = self.kernel[value].dims.iter().find(|dim| !dims.contains(dim)) {
            let (extra, shape) = (&self.kernel[extra].name, self.shape(dims));
            let message = format!(
                "this has dimension `{extra}`, but {destination} is `{shape}`; \
                 contract or reduce `{extra}` first"
            );
            return fail(operand.place, message);
        }
        Ok(self.broadcast(value, dims, operand.place))
    }

    /// Refuses a walked dimension outside its loop.
    fn check_in_scope(&self, dims: &[DimId], place: Place) -> Result<()> {
        let outside =
            |dim: &&DimId| self.kernel[**dim].role == Role::Walked && !self.loops.contains(dim);
        dims.iter().find(outside).map_or(Ok(()), |&dim| {
            let name = &self.kernel[dim].name;
            fail(
                place,
                format!("a tile of `{name}` exists only inside `for .. in {name}::tiles()`"),
            )
        })
    }

    /// `(M, N)`.
    fn shape(&self, dims: &[DimId]) -> String {
        let names: Vec<&str> = dims.iter().map(|&dim| self.kernel[dim].name.as_str()).collect();
        format!("({}{})", names.join(", "), if names.len() == 1 { "," } else { "" })
    }
}
