//! Types a kernel function and lowers it to SSA form.
//!
//! The body is evaluated at compile time, and what depends on the launch is emitted as IR. So
//! helpers are inlined, constant conditions are decided, and tuples and structs leave only their
//! tiles behind.

mod branch;
mod builtin;
mod call;
mod constant;
mod debug;
mod dot;
mod emit;
mod expression;
mod item;
mod loops;
mod memory;
mod operator;
mod record;
mod signature;
mod statement;
mod term;
mod types;
mod variable;

pub(crate) use item::generic_value;
pub(crate) use signature::host_parameters;
pub use signature::{HostElement, HostParameter};

use crate::attribute;
use crate::instances::Instance;
use crate::module::Module;
use crate::place::{Call, Place, Places, fail};
use call::Function;
use constant::Constant;
use kernel_dsl_compiler::ir::{DimId, Kernel, ParamId, Statement};
use kernel_dsl_compiler::{Options, Target, resolve};
use proc_macro2::TokenStream;
use std::collections::BTreeMap;
use std::rc::Rc;
use syn::{Expr, ItemFn, Result};
use typed_arena::Arena;
use types::Type;
use variable::{Variable, Write};

/// How many expressions and types one kernel may evaluate, with its helpers inlined.
const MAX_STEPS: usize = 400_000;
/// How many values its IR may have.
const MAX_VALUES: usize = 20_000;
/// How deeply expressions may nest, through all the calls.
const MAX_DEPTH: usize = 220;
/// The levels that a call, a loop or a branch adds, for the stack that it takes.
const FRAME_DEPTH: usize = 3;

/// One instance of a kernel function, with the options and targets in its attribute.
pub(crate) fn kernel<'a>(
    function: &'a ItemFn,
    arguments: TokenStream,
    instance: &Instance,
    module: &'a Module<'a>,
    places: &mut Places,
) -> Result<(Kernel, Options, Vec<Target>)> {
    let parsed = Arena::new();
    let mut builder = Builder::new(module, &parsed, places);
    builder.signature(&function.sig, instance)?;
    let arguments = builder.with_constants_written_out(arguments);
    let (options, targets) = attribute::parse(arguments, &builder.kernel, builder.places)?;
    if targets.is_empty() {
        return Ok((builder.kernel, options, targets));
    }
    builder.kernel_body(&function.block)?;
    builder.check_outputs()?;
    let kernel = Kernel { body: builder.statements, ..builder.kernel };
    let kernel =
        resolve(&kernel, &options).map_err(|error| places.error(error.blame, error.message))?;
    Ok((kernel, options, targets))
}

struct Builder<'a, 'p> {
    module: &'a Module<'a>,
    /// Holds the arguments of macros, which are parsed only when they are met.
    parsed: &'a Arena<Expr>,
    places: &'p mut Places,
    kernel: Kernel,
    /// The block being built.
    statements: Vec<Statement>,
    /// The tensor of each store so far.
    stores: Vec<ParamId>,
    /// The names that the function being evaluated sees.
    frame: Frame,
    /// Every variable so far. None is dropped, so no reference dangles.
    variables: Vec<Variable>,
    /// Every assignment so far, for loops and branches to find theirs.
    writes: Vec<Write>,
    /// The functions and closures that have been used as values.
    functions: Vec<Function<'a>>,
    /// What each [`Type::Unknown`] has turned out to be.
    inferred: Vec<Option<Type>>,
    /// The module's constants that have been evaluated.
    constants: BTreeMap<String, Constant>,
    /// The constants and type aliases being evaluated.
    open_items: Vec<String>,
    /// The loops and branches around the current statement, the innermost last.
    controls: Vec<Control>,
    /// The call being inlined.
    call: Option<Rc<Call>>,
    /// Whether a constant condition has left an arm out.
    skipped_code: bool,
    steps: usize,
    depth: usize,
}

#[derive(Clone, Default)]
struct Frame {
    /// The generic parameters, and `Self`.
    generics: Vec<(String, Type)>,
    /// Each name with its index in [`Builder::variables`], the innermost last.
    names: Vec<(String, usize)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Control {
    Branch,
    /// With its dimension, unless it only counts.
    Loop(Option<DimId>),
    /// The function of a `merge`.
    Merge,
}

/// How far the lowering had come.
struct Checkpoint {
    values: usize,
    statements: usize,
    stores: usize,
    variables: usize,
    writes: usize,
}

impl<'a, 'p> Builder<'a, 'p> {
    fn new(module: &'a Module<'a>, parsed: &'a Arena<Expr>, places: &'p mut Places) -> Self {
        let kernel = Kernel {
            starts: Vec::new(),
            name: String::new(),
            file: places.file().into(),
            dims: Vec::new(),
            params: Vec::new(),
            values: Vec::new(),
            body: Vec::new(),
        };
        Self {
            module,
            parsed,
            places,
            kernel,
            statements: Vec::new(),
            stores: Vec::new(),
            frame: Frame::default(),
            variables: Vec::new(),
            writes: Vec::new(),
            functions: Vec::new(),
            inferred: Vec::new(),
            constants: BTreeMap::new(),
            open_items: Vec::new(),
            controls: Vec::new(),
            call: None,
            skipped_code: false,
            steps: 0,
            depth: 0,
        }
    }

    fn kernel_body(&mut self, body: &'a syn::Block) -> Result<()> {
        let result = self.function_body(&body.stmts, body.into())?;
        if !result.term.is_nothing() {
            return fail(result.place, "a kernel returns nothing; store this in an output");
        }
        Ok(())
    }

    /// Evaluates one more piece of syntax, unless inlining has got out of hand.
    fn step<T>(
        &mut self,
        place: Place,
        evaluate: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.steps += 1;
        if self.steps > MAX_STEPS || self.kernel.values.len() > MAX_VALUES {
            let message = format!(
                "with its helpers inlined, this kernel is over the limit of {MAX_VALUES} operations; \
                 repeat work with a loop, or split the kernel"
            );
            return fail(place, message);
        }
        if self.depth >= MAX_DEPTH {
            return fail(place, "with its helpers inlined, this expression is too deep");
        }
        self.depth += 1;
        let result = evaluate(self);
        self.depth -= 1;
        result
    }

    /// Evaluates something that sees only the names in `frame`.
    fn in_frame<T>(
        &mut self,
        frame: Frame,
        evaluate: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outer = std::mem::replace(&mut self.frame, frame);
        self.depth += FRAME_DEPTH;
        let result = evaluate(self);
        self.depth -= FRAME_DEPTH;
        self.frame = outer;
        result
    }

    /// Evaluates something whose own names end with it.
    fn scoped<T>(&mut self, evaluate: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = self.frame.names.len();
        let result = evaluate(self);
        self.frame.names.truncate(outer);
        result
    }

    /// Evaluates something into a block of its own.
    fn nested<T>(
        &mut self,
        control: Control,
        evaluate: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(Vec<Statement>, T)> {
        let outer = std::mem::take(&mut self.statements);
        self.controls.push(control);
        self.depth += FRAME_DEPTH;
        let result = self.scoped(evaluate);
        self.depth -= FRAME_DEPTH;
        self.controls.pop();
        Ok((std::mem::replace(&mut self.statements, outer), result?))
    }

    fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            values: self.kernel.values.len(),
            statements: self.statements.len(),
            stores: self.stores.len(),
            variables: self.variables.len(),
            writes: self.writes.len(),
        }
    }

    /// Forgets everything since the checkpoint, which was taken in the current block.
    fn roll_back(&mut self, checkpoint: &Checkpoint) {
        self.undo_writes(checkpoint);
        self.variables.truncate(checkpoint.variables);
        self.kernel.values.truncate(checkpoint.values);
        self.places.values.truncate(checkpoint.values);
        self.statements.truncate(checkpoint.statements);
        self.stores.truncate(checkpoint.stores);
    }
}
