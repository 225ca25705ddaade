//! Decides how each dimension is covered, from a first lowering in which values have them all.

use super::Builder;
use kernel_dsl_compiler::Options;
use kernel_dsl_compiler::ir::{DimId, Op, ParamId, ParamKind, Role};

pub(super) fn assign(builder: &mut Builder, options: &Options) {
    let Builder { kernel, walked, shapes, .. } = builder;
    let ops = || kernel.values.iter().map(|value| &value.op);
    let outputs =
        || (0..kernel.params.len()).map(ParamId).filter(|&id| kernel[id].kind == ParamKind::Output);
    let role = |dim: DimId| {
        let stored = outputs().any(|output| kernel[output].dims.contains(&dim));
        let removed =
            ops().any(|op| matches!(op, Op::Dot(own, ..) | Op::Reduce(_, own, _) if *own == dim));
        // Workgroups that differ only along `dim` would race to update such an output.
        let shared =
            |output| ops().any(|op| *op == Op::Load(output)) && !kernel[output].dims.contains(&dim);
        let is_inner = |dims: &Vec<DimId>| dims.iter().rev().take(2).any(|&own| own == dim);
        let mut named = shapes.iter().filter(|dims| dims.contains(&dim)).peekable();
        let tiled = if shapes.is_empty() {
            outputs().any(|output| is_inner(&kernel[output].dims))
        } else {
            named.peek().is_some() && named.all(is_inner)
        };
        if !stored && walked.contains(&dim) {
            Role::Walked
        } else if !stored || removed || outputs().any(shared) {
            Role::Whole
        } else if tiled || options.tile.get(&dim).is_some_and(|&tile| tile > 1) {
            Role::Spread
        } else {
            Role::Batch
        }
    };
    let roles: Vec<Role> = (0..kernel.dims.len()).map(DimId).map(role).collect();
    kernel.dims.iter_mut().zip(roles).for_each(|(dim, role)| dim.role = role);
}
