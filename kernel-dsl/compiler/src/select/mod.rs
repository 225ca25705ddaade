//! Tile operations in, instructions on virtual registers out.
//!
//! Statements are lowered in order, but values on demand, one element at a time and in the layout
//! that their user wants. So elementwise work fuses into whatever consumes it, loops lose what does
//! not vary in them, and a tile that is not an anchor never has to change its layout.

mod arguments;
mod assume;
mod casts;
mod copies;
mod dot;
mod edges;
mod exact;
mod formats;
mod functions;
mod grid;
mod integers;
mod lds;
mod long;
mod masks;
mod math;
mod memory;
mod narrow;
mod partials;
mod passes;
mod reduce;
mod scaling;
mod split;
mod steady;
mod stream;
mod swaps;
mod threads;
mod values;
mod variables;
mod walk;

use crate::Abi;
use crate::analysis::Facts;
use crate::error::Result;
use crate::ir::{DimId, If, Kernel, Statement, ValueId};
use crate::machine::{Builder, Function, Inst, Operand, Reg, Test};
use crate::plan::{Plan, Variant};
use arguments::Arguments;
use threads::Threads;
use values::Memo;

/// A lowered kernel.
pub(crate) struct Lowered {
    pub function: Function,
    pub abi: Abi,
    pub lds_bytes: u32,
}

/// The current tile along a dimension.
#[derive(Clone, Copy, Debug)]
struct Span {
    start: Operand,
    /// How many of its positions are within the extent; a constant if all are known to be.
    valid: Operand,
}

/// A loop that is being lowered.
#[derive(Clone, Copy)]
struct Walk {
    /// The depth of the scope that holds all of its copies.
    outside: usize,
    lds_top: u32,
}

struct Selector<'a> {
    kernel: &'a Kernel,
    facts: &'a Facts<'a>,
    plan: &'a Plan<'a>,
    b: Builder,
    arguments: Arguments,
    threads: Threads,
    memo: Memo,
    /// By dimension.
    spans: Vec<Span>,
    walks: Vec<Walk>,
    lds: lds::Allocator,
    /// The tiles in LDS that the dots being lowered read their operands from.
    sites: Vec<lds::Staged>,
    steady: Option<steady::Steady>,
    variant: Variant,
    /// While `bf16x3` products are on trial: a register that becomes NaN if one is not finite.
    suspect: Option<Reg>,
    split: Option<split::Position>,
}

pub(crate) fn lower(plan: &Plan) -> Result<Lowered> {
    let facts = plan.request.facts;
    let mut b = Builder::new(plan.chip);
    let (arguments, threads) = (Arguments::new(plan, &mut b), Threads::new(&mut b));
    let mut selector = Selector {
        kernel: facts.kernel,
        facts,
        plan,
        b,
        arguments,
        threads,
        memo: Memo::new(facts.kernel.values.len()),
        spans: vec![Span { start: 0.into(), valid: 1.into() }; facts.kernel.dims.len()],
        walks: Vec::new(),
        lds: lds::Allocator::default(),
        sites: Vec::new(),
        steady: None,
        variant: Variant::Anywhere,
        suspect: None,
        split: None,
    };
    selector.find_position();
    selector.statements(&facts.kernel.body)?;
    if selector.lds.peak > plan.chip.lds_bytes {
        return plan.request.too_much_lds(&plan.choices, selector.lds.peak);
    }
    Ok(Lowered {
        abi: selector.arguments.abi(plan),
        lds_bytes: selector.lds.peak,
        function: selector.b.finish(),
    })
}

impl Selector<'_> {
    fn statements(&mut self, body: &[Statement]) -> Result<()> {
        for statement in body {
            match statement {
                Statement::Let(id) if self.facts.pinned[id.0] => self.load_pinned(*id),
                Statement::Let(_) => {}
                Statement::Debug { .. } => {}
                Statement::Store(crate::ir::Store { tensor, value, line, .. }) => {
                    self.b.line = *line;
                    self.store(*tensor, *value);
                    self.release();
                }
                Statement::Loop(walk) => self.walk(walk)?,
                Statement::If(branch) => self.branch(branch)?,
            }
        }
        Ok(())
    }

    fn branch(&mut self, branch: &If) -> Result<()> {
        let test = self.condition(branch.condition);
        let merges: Vec<_> =
            branch.merges.iter().filter(|merge| self.facts.uses[merge.result.0] > 0).collect();
        let results: Vec<_> = merges.iter().map(|merge| self.variable(merge.result)).collect();
        let mut arms = [Vec::new(), Vec::new()];
        for (index, arm) in arms.iter_mut().enumerate() {
            self.b.open_scope();
            self.leave_to_first_split(&branch.arms[index], &branch.arms[1 - index]);
            self.statements(&branch.arms[index])?;
            for (merge, result) in merges.iter().zip(&results) {
                self.assign(result, merge.arms[index]);
            }
            *arm = self.b.close_scope();
        }
        self.b.branch(test, arms, "else");
        for (merge, result) in merges.iter().zip(&results) {
            self.bind(merge.result, result);
        }
        Ok(())
    }

    /// The scalar test of a `bool` scalar.
    fn condition(&mut self, condition: ValueId) -> Test {
        match self.mask(condition, values::At::SCALAR) {
            Operand::Reg(mask) => self.any_lane(mask),
            constant => Test(crate::machine::opcode::S_NE, constant, 0.into()),
        }
    }

    fn any_lane(&self, mask: Reg) -> Test {
        use crate::machine::opcode::{S_NE, S_NE_B64};
        Test(if mask.len == 2 { S_NE_B64 } else { S_NE }, mask.into(), 0.into())
    }

    /// The code that `build` makes, in a scope of its own.
    fn scoped(&mut self, build: impl FnOnce(&mut Self)) -> Vec<Inst> {
        self.b.open_scope();
        build(self);
        self.b.close_scope()
    }

    /// Builds code at the end of an outer scope, so that it runs before all the inner ones.
    fn at_depth<T>(&mut self, depth: usize, build: impl FnOnce(&mut Self) -> T) -> T {
        let inner = self.b.suspend(depth);
        let result = build(self);
        self.b.resume(inner);
        result
    }

    /// Builds code before the loops that lie deeper than `level`.
    fn outside<T>(&mut self, level: usize, build: impl FnOnce(&mut Self) -> T) -> T {
        let Some(&walk) = self.walks.get(level) else { return build(self) };
        let (walks, steady) = (self.walks.split_off(level), self.steady.take());
        let lds_top = std::mem::replace(&mut self.lds.top, walk.lds_top);
        let variant = self.variant;
        if variant == Variant::Steady {
            self.variant = Variant::Anywhere;
        }
        let result = self.at_depth(walk.outside, build);
        (self.steady, self.lds.top, self.variant) = (steady, lds_top, variant);
        self.walks.extend(walks);
        result
    }

    fn tile(&self, dim: DimId) -> u32 {
        self.plan.tile(dim)
    }
}
