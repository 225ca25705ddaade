//! Checks that every output is stored, and that no two batches would store different values to it.

use crate::place::{Place, Places, fail};
use kernel_dsl_compiler::Blame;
use kernel_dsl_compiler::ir::{DimId, Kernel, Op, ParamId, ParamKind, Role, Statement, ValueId};
use syn::Result;

pub(super) struct Store {
    pub tensor: ParamId,
    pub value: ValueId,
    pub place: Place,
}

pub(super) fn check(kernel: &Kernel, stores: &[Store], places: &Places) -> Result<()> {
    for (index, param) in kernel.params.iter().enumerate() {
        if param.kind == ParamKind::Output && !stores.iter().any(|store| store.tensor.0 == index) {
            let name = &param.name;
            let message = format!("output `{name}` is never stored; add `{name}.store(..)`");
            return Err(places.error(Blame::Param(ParamId(index)), message));
        }
    }
    let mut sources: Vec<Vec<ValueId>> = kernel.values.iter().map(|v| v.op.operands()).collect();
    add_joins(&kernel.body, &mut sources);
    for &Store { tensor, value, place } in stores {
        let lacked =
            |dim: &DimId| kernel[*dim].role == Role::Batch && !kernel[tensor].dims.contains(dim);
        let (mut pending, mut seen) = (vec![value], vec![false; sources.len()]);
        while let Some(value) = pending.pop() {
            let read = match &kernel[value].op {
                Op::Load(input) => &kernel[*input].dims[..],
                Op::Index(dim) | Op::TileStart(dim) | Op::TileEnd(dim) => std::slice::from_ref(dim),
                _ => &[],
            };
            if let Some(dim) = read.iter().copied().find(lacked) {
                let (dim, name) = (&kernel[dim].name, &kernel[tensor].name);
                return fail(place, format!("this differs along `{dim}`, which `{name}` lacks"));
            }
            if !std::mem::replace(&mut seen[value.0], true) {
                pending.extend(&sources[value.0]);
            }
        }
    }
    Ok(())
}

/// Adds what each joined value depends on.
fn add_joins(body: &[Statement], sources: &mut [Vec<ValueId>]) {
    for statement in body {
        match statement {
            Statement::Loop(walk) => {
                for carried in &walk.carried {
                    sources[carried.current.0].extend([carried.initial, carried.next]);
                    sources[carried.result.0]
                        .extend(walk.until.into_iter().chain([carried.current]));
                }
                add_joins(&walk.body, sources);
            }
            Statement::If(branch) => {
                for merge in &branch.merges {
                    sources[merge.result.0]
                        .extend(merge.arms.into_iter().chain([branch.condition]));
                }
                branch.arms.iter().for_each(|arm| add_joins(arm, sources));
            }
            Statement::Let(_) | Statement::Store { .. } => {}
        }
    }
}
