//! The shapes that roles give to values and stores, and the mistakes that only then show.

use super::variation::Variation;
use crate::analysis::constant_run;
use crate::error::{Blame, Result, refuse};
use crate::ir::rebuild::controls;
use crate::ir::{DimId, Kernel, Loop, Op, Role, Statement, Store, ValueId, visit, visit_mut};

/// Selection recurses along chains of operands.
const MAX_CHAIN: u32 = 200;
/// No matrix instruction is shallower in a narrow type.
const SMALLEST_BLOCK: u32 = 16;

pub(super) fn assign(kernel: &mut Kernel, variation: &Variation) {
    let Kernel { dims, values, body, .. } = kernel;
    for (value, all) in values.iter_mut().zip(&variation.dims) {
        value.dims = all.iter().copied().filter(|dim| dims[dim.0].role.is_tiled()).collect();
    }
    visit_mut(body, &mut |statement| {
        if let Statement::Store(store) = statement {
            let own = variation.depends_of(&store.at);
            let repeats =
                |dim: &DimId| dims[dim.0].role.is_in_grid() && !own.contains(dim) && !store.adds;
            store.repeats = (0..dims.len()).map(DimId).filter(repeats).collect();
        }
    });
}

/// Repeats values along the dimensions that their variables and stores have besides.
pub(super) fn broadcast_to_fit(kernel: &mut Kernel) {
    let mut body = std::mem::take(&mut kernel.body);
    visit_mut(&mut body, &mut |statement| {
        let mut fit = |id: &mut ValueId, like: ValueId| {
            *id = kernel.broadcast(*id, &kernel[like].dims.clone());
        };
        match statement {
            Statement::Store(store) => {
                store.at.iter().for_each(|&index| fit(&mut store.value, index))
            }
            Statement::Loop(inner) => {
                for carried in &mut inner.carried {
                    fit(&mut carried.initial, carried.current);
                    fit(&mut carried.next, carried.current);
                }
                for merged in inner.merge.iter_mut().flat_map(|merge| &mut merge.variables) {
                    fit(&mut merged.result, merged.earlier);
                }
            }
            Statement::If(branch) => {
                for merge in &mut branch.merges {
                    merge.arms.iter_mut().for_each(|end| fit(end, merge.result));
                }
            }
            Statement::Let(_) | Statement::Exit | Statement::Debug { .. } => {}
        }
    });
    kernel.body = body;
}

pub(super) fn check(kernel: &Kernel, live: &[bool], variation: &Variation) -> Result<()> {
    let checker = Checker { kernel, variation };
    let mut statements = Vec::new();
    visit(&kernel.body, &mut |statement, around| statements.push((statement, around.to_vec())));
    // A variable with a dimension too many makes later values wrong too, so those come second.
    for (statement, _) in &statements {
        if let Statement::Loop(inner) = statement {
            checker.variables(inner)?;
        }
    }
    let mut chain = vec![0; kernel.values.len()];
    for (statement, around) in statements {
        match statement {
            Statement::Let(id) => {
                checker.in_its_loops(*id, &around)?;
                let operands = kernel[*id].op.operands();
                chain[id.0] =
                    1 + operands.iter().map(|operand| chain[operand.0]).max().unwrap_or(0);
                if live[id.0] {
                    checker.value(*id, chain[id.0])?;
                }
            }
            Statement::Store(store) => checker.store(store, &around)?,
            _ => checker.scalars(statement)?,
        }
    }
    Ok(())
}

struct Checker<'k> {
    kernel: &'k Kernel,
    variation: &'k Variation,
}

impl Checker<'_> {
    fn refuse(&self, id: ValueId, message: String) -> Result<()> {
        refuse(Blame::Value(self.kernel[id].origin), message)
    }

    fn fits(&self, id: ValueId, dims: &[DimId], destination: &str) -> Result<()> {
        let Some(&extra) = self.kernel[id].dims.iter().find(|dim| !dims.contains(dim)) else {
            return Ok(());
        };
        let (extra, shape) = (&self.kernel[extra].name, self.kernel.shape(dims));
        let message = format!(
            "this has dimension `{extra}`, but {destination} is `{shape}`; contract or reduce `{extra}` first"
        );
        self.refuse(id, message)
    }

    fn variables(&self, inner: &Loop) -> Result<()> {
        for (index, carried) in inner.carried.iter().enumerate() {
            // A variable that starts as a plain number takes the shape of what is assigned to it.
            let mut dims = match self.variation.dims[carried.initial.0].is_empty() {
                true => self.kernel[carried.current].dims.clone(),
                false => self.kernel[carried.initial].dims.clone(),
            };
            dims.retain(|&dim| Some(dim) != inner.dim());
            self.fits(carried.next, &dims, "the variable")?;
            if let Some(merge) = &inner.merge {
                self.fits(merge.variables[index].result, &dims, "the variable that it merges")?;
            }
        }
        Ok(())
    }

    fn in_its_loops(&self, id: ValueId, around: &[&Statement]) -> Result<()> {
        let (kernel, value) = (self.kernel, &self.kernel[id]);
        let walks = |outer: &&Statement, dim| matches!(outer, Statement::Loop(inner) if inner.dim() == Some(dim));
        for dim in value.dims.iter().copied().chain(value.op.positioned_dim()) {
            let (name, how) = match kernel[dim].role {
                Role::Walked => (&kernel[dim].name, "tiles"),
                Role::Stepped => (&kernel[dim].name, "each"),
                _ => continue,
            };
            if !around.iter().any(|outer| walks(outer, dim)) {
                let what = if how == "each" { "position" } else { "tile" };
                return self.refuse(
                    id,
                    format!("a {what} of `{name}` exists only inside `for .. in {name}::{how}()`"),
                );
            }
        }
        Ok(())
    }

    fn value(&self, id: ValueId, chain: u32) -> Result<()> {
        let (kernel, value) = (self.kernel, &self.kernel[id]);
        if chain > MAX_CHAIN {
            return self.refuse(
                id,
                format!("this value ends a chain of more than {MAX_CHAIN} operations"),
            );
        }
        if value.dims.len() > 2 {
            let message = format!(
                "a tile has at most two dimensions, and this one has {}; leave the outer ones out of every accumulator to make them batch dimensions",
                kernel.shape(&value.dims)
            );
            return self.refuse(id, message);
        }
        let along = match value.op {
            Op::ReducePer(_, dim, ..) | Op::Cumsum(dim, _) => Some(dim),
            ref op => op.removed_dim(),
        };
        for operand in value.op.operands() {
            if let Some(dim) = along.filter(|dim| !kernel[operand].dims.contains(dim)) {
                let (shape, name) = (kernel.shape(&kernel[operand].dims), &kernel[dim].name);
                return self.refuse(
                    operand,
                    format!("this is `{shape}`, which has no dimension `{name}`"),
                );
            }
            if let (Op::Dot(dim, ..), Op::Scaled(_, scale)) = (&value.op, &kernel[operand].op)
                && constant_run(kernel, *scale, *dim).is_some_and(|run| run % SMALLEST_BLOCK != 0)
            {
                let name = &kernel[*dim].name;
                let message = format!(
                    "a scale must be constant on blocks of `{name}`, of a multiple of {SMALLEST_BLOCK}; load it from a `Per<{name}, ..>`"
                );
                return self.refuse(*scale, message);
            }
        }
        Ok(())
    }

    fn scalars(&self, statement: &Statement) -> Result<()> {
        let Some(id) = controls(statement).into_iter().find(|&id| !self.kernel[id].dims.is_empty())
        else {
            return Ok(());
        };
        let user = match statement {
            Statement::Loop(inner) if inner.dim().is_none() => "a range",
            Statement::Loop(inner) if inner.from == Some(id) => "`from`",
            Statement::Loop(_) => "`until`",
            _ => "`if`",
        };
        let shape = self.kernel.shape(&self.kernel[id].dims);
        self.refuse(
            id,
            format!("{user} takes a scalar, but this is a `{shape}` tile; use `select`"),
        )
    }

    fn store(&self, store: &Store, around: &[&Statement]) -> Result<()> {
        let (kernel, tensor) = (self.kernel, &self.kernel[store.tensor]);
        let mut dims: Vec<DimId> = Vec::new();
        for &dim in store.at.iter().flat_map(|&index| &kernel[index].dims) {
            if !dims.contains(&dim) {
                dims.push(dim);
            }
        }
        self.fits(store.value, &dims, &format!("`{}`", tensor.name))?;
        if dims.len() > 2 {
            let shape = kernel.shape(&dims);
            return self.refuse(
                store.value,
                format!("a tile has at most two dimensions, and this store has {shape}"),
            );
        }
        // Only the first workgroup along a repeated dimension stores, so the others must agree with it.
        let deciding: Vec<ValueId> = around.iter().flat_map(|outer| controls(outer)).collect();
        for &dim in &store.repeats {
            let differs = |id: &ValueId| self.variation.depends[id.0].contains(&dim);
            let is_batch = kernel[dim].role == Role::Batch;
            let culprit = deciding.iter().copied().find(differs);
            if let Some(id) = culprit.or(Some(store.value).filter(|id| is_batch && differs(id))) {
                let (dim, name) = (&kernel[dim].name, &tensor.name);
                return self
                    .refuse(id, format!("this differs along `{dim}`, which `{name}` lacks"));
            }
        }
        for (&dim, &index) in tensor.dims.iter().zip(&store.at) {
            let Some(per) = kernel[dim].per.filter(|per| kernel[index].dims.contains(&per.of))
            else {
                continue;
            };
            if constant_run(kernel, store.value, per.of).is_some_and(|run| run % per.block != 0) {
                let (name, of, block) = (&tensor.name, &kernel[per.of].name, per.block);
                let message = format!(
                    "`{name}` has one entry for each {block} positions of `{of}`, and this may differ among them; use `max_per::<{of}, {block}>()` or `sum_per`"
                );
                return self.refuse(store.value, message);
            }
        }
        Ok(())
    }
}
