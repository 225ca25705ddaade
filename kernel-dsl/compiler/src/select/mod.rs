//! Placed tile operations in, instructions on virtual registers out.
//!
//! Statements are selected in order, but values on demand, one element at a time and in the layout
//! that their user wants. So elementwise work fuses into whatever consumes it, and a tile that is
//! not an anchor never has to change its layout.

mod arguments;
mod blocks;
mod buffers;
mod casts;
mod codes;
mod copies;
mod cursor;
mod dot;
mod early;
mod edges;
mod entries;
mod formats;
mod functions;
mod gather;
mod held;
mod integers;
mod lds;
mod long;
mod masks;
mod math;
mod meeting;
mod memory;
mod narrow;
mod parts;
mod reduce;
mod reserves;
mod scales;
mod scan;
mod steady;
mod stream;
mod swaps;
mod threads;
mod trimming;
mod turns;
mod values;
mod variables;
mod walk;
mod watch;

use crate::Abi;
use crate::analysis::Facts;
use crate::error::Result;
use crate::ir::{DimId, If, Kernel, Op, Placed, Role, Statement, ValueId};
use crate::machine::{Builder, Inst, Operand};
use crate::plan::Plan;
use arguments::Arguments;
use threads::Threads;
use values::Memo;
use variables::Variables;

/// A kernel's code, with one trip in place of each pipelined loop.
pub(crate) struct Selected {
    pub code: Builder,
    pub abi: Abi,
    pub lds_bytes: u32,
}

/// The current tile along a dimension.
#[derive(Clone, Copy, Debug)]
struct Span {
    start: Operand,
    /// How many of its positions are within the extent; a constant if all are known to be.
    valid: Operand,
    /// How many of those come before the loop's `from`, if any can.
    skipped: Option<Operand>,
}

impl Span {
    fn new(start: Operand, valid: Operand) -> Self {
        Self { start, valid, skipped: None }
    }
}

/// A loop that is being selected.
#[derive(Clone, Copy)]
struct Walk {
    dim: Option<DimId>,
    /// The depth of the scope around it.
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
    variables: Variables,
    /// By dimension.
    spans: Vec<Span>,
    walks: Vec<Walk>,
    lds: lds::Allocator,
    /// The tiles in LDS that the dots being selected read their operands from.
    sites: Vec<lds::Staged>,
    /// The innermost loop, if it is pipelined.
    steady: Option<steady::Steady>,
    /// The loads that were made before the loop that they follow.
    early: Vec<ValueId>,
}

pub(crate) fn select(plan: &Plan) -> Result<Selected> {
    let facts = plan.request.facts;
    let mut b = Builder::new(plan.chip);
    b.waves_work_alone = plan.choices.wave_count == 1;
    let (arguments, threads) = (Arguments::new(plan, &mut b), Threads::new(plan, &mut b));
    let mut selector = Selector {
        kernel: facts.kernel,
        facts,
        plan,
        b,
        arguments,
        threads,
        memo: Memo::new(facts),
        variables: Variables::new(facts),
        spans: vec![Span::new(0.into(), 1.into()); facts.kernel.dims.len()],
        walks: Vec::new(),
        lds: lds::Allocator::new(),
        sites: Vec::new(),
        steady: None,
        early: Vec::new(),
    };
    let lds_bytes = selector.sharing_out_lds(|selector| match plan.request.options.workgroups {
        Some(grid) => selector.tiles_in_turn(grid),
        None => selector.one_tile(),
    });
    if lds_bytes > plan.chip.lds_bytes {
        return plan.request.too_much_lds(&plan.choices, lds_bytes);
    }
    Ok(Selected { abi: selector.arguments.abi(plan), lds_bytes, code: selector.b })
}

impl Selector<'_> {
    fn one_tile(&mut self) {
        self.arguments.preload(&mut self.b);
        self.find_spans();
        self.statements(&self.kernel.body);
    }

    /// Finds this workgroup's span along every dimension that no loop walks.
    fn find_spans(&mut self) {
        for &(dim, start) in &self.kernel.starts {
            self.spans[dim.0].start = self.scalar_integer(start);
        }
        for dim in self.kernel.dim_ids() {
            match self.kernel[dim].role {
                Role::Whole => self.spans[dim.0].valid = self.extent(dim),
                Role::Spread => {
                    let extent = self.extent(dim);
                    let left = self.b.sub(extent, self.spans[dim.0].start);
                    let size = self.tile_at_launch(dim);
                    self.spans[dim.0].valid = self.b.min(left, size);
                }
                _ => {}
            }
        }
    }

    fn statements(&mut self, body: &[Statement]) {
        // The copies of a loop share what is hoisted out of them.
        let mut is_continued = false;
        let (sites, lds_top) = (self.sites.len(), self.lds.top);
        for (index, statement) in body.iter().enumerate() {
            match statement {
                Statement::Let(id) => match self.kernel[*id].op {
                    _ if self.facts.pinned[id.0] => self.load_pinned(*id),
                    Op::Placed(Placed::Watch(_, _, x)) if self.kernel[x].op == Op::Joined => {
                        self.watch(*id)
                    }
                    // Made in a branch that needs it first, it would be made again after the branch.
                    Op::ReducePer(..) | Op::Cumsum(..) if self.steady.is_none() => {
                        let view = self.home(&self.kernel[*id].dims);
                        self.element((*id).into(), values::At { view, index: [0; 2] });
                    }
                    Op::Placed(Placed::Partial(..)) => self.load_first_partials(*id),
                    _ => {}
                },
                Statement::Store(store) => self.store(store),
                Statement::Loop(inner) => {
                    let bounds = inner.bounds().map(|bound| self.scalar_integer(bound));
                    if self.walks.is_empty() {
                        self.hold_operands(inner);
                    }
                    match std::mem::replace(&mut is_continued, inner.form.is_continued()) {
                        true => self.release_between_copies(),
                        false => self.release(),
                    }
                    if self.walks.is_empty() && inner.is_main() && self.early.is_empty() {
                        self.load_early(&body[index..]);
                    }
                    self.walk(inner, bounds);
                    if !is_continued {
                        self.release();
                    }
                }
                Statement::If(branch) => self.branch(branch),
                Statement::Exit => self.b.push(self.b.exit()),
                Statement::Debug { .. } => unreachable!("the first rewrite drops these"),
            }
        }
        if self.walks.is_empty() {
            self.sites.truncate(sites);
            self.lds.top = lds_top;
        }
    }

    fn branch(&mut self, branch: &If) {
        let arm = |this: &mut Self, side: usize| {
            this.statements(&branch.arms[side]);
            branch.merges.iter().for_each(|merge| this.assign(merge.result, merge.arms[side]));
        };
        if let Some(truth) = self.kernel.constant(branch.condition) {
            arm(self, usize::from(truth == 0.0));
        } else {
            let (test, is_negated) = self.condition(branch.condition);
            let mut arms = [0, 1].map(|side| self.scoped(|this| arm(this, side)));
            arms.rotate_left(is_negated.into());
            self.b.branch(test, arms, "else");
        }
        for merge in &branch.merges {
            let variable = self.variable_of(merge.result);
            self.bind(merge.result, &variable);
        }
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
        let result = self.at_depth(walk.outside, build);
        (self.steady, self.lds.top) = (steady, lds_top);
        self.walks.extend(walks);
        result
    }

    fn tile(&self, dim: DimId) -> u32 {
        self.plan.tile(dim)
    }
}
