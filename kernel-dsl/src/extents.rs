//! The extent of each dimension, from the arguments of a launch.

use crate::Result;
use crate::abi::MAX_EXTENT;
use crate::ir::{DimId, Kernel, Param, ParamKind, Per};
use crate::kernel::listed;
use crate::launch::{Shaped, unfit};

/// Takes the extents from the shapes, and checks them against each other.
pub(crate) fn of(ir: &Kernel, arguments: &[Shaped]) -> Result<Vec<u64>> {
    // Each extent, and the parameter that gave it first.
    let mut found: Vec<Option<(u64, usize)>> = vec![None; ir.dims.len()];
    let refuse = |index: usize, why: String| {
        let (param, dims) = (&ir.params[index], spelled(ir, &ir.params[index]));
        Err(unfit(
            ir,
            param,
            match &arguments[index] {
                Shaped::Tensor { layout, .. } => {
                    format!("has shape {:?} for ({dims}), {why}", layout.shape)
                }
                Shaped::Integer(extent) => format!("makes {dims} = {extent}, {why}"),
                Shaped::Scalar(_) => why,
            },
        ))
    };
    for (index, (param, argument)) in ir.params.iter().zip(arguments).enumerate() {
        let shape = match argument {
            Shaped::Tensor { layout, .. } => &layout.shape[..],
            &Shaped::Integer(extent) if param.kind == ParamKind::Extent => {
                match usize::try_from(extent) {
                    Ok(extent) => &[extent],
                    Err(_) => return refuse(index, "but no extent is negative".into()),
                }
            }
            Shaped::Scalar(_) | Shaped::Integer(_) => continue,
        };
        if shape.len() != param.dims.len() {
            return refuse(index, format!("which has {} dimensions", param.dims.len()));
        }
        for (&dim, &extent) in param.dims.iter().zip(shape) {
            let (first, giver) = *found[dim.0].get_or_insert((extent as u64, index));
            if first != extent as u64 {
                let (giver, dim) = (&ir.params[giver].name, name(ir, dim));
                return refuse(index, format!("but `{giver}` makes {dim} = {first}"));
            }
            if first > MAX_EXTENT {
                return refuse(index, format!("but no extent may be over {MAX_EXTENT}"));
            }
        }
    }

    let pers = || ir.dim_ids().filter_map(|dim| ir[dim].per.zip(found[dim.0]));
    let mut extents = Vec::with_capacity(found.len());
    for dim in ir.dim_ids() {
        let of_dim = || pers().filter(|(per, _)| per.of == dim);
        // A dimension that appears only in `Per`s has every position that they all cover.
        let covered = || {
            of_dim().map(|(per, (entries, giver))| (entries * u64::from(per.block), giver)).min()
        };
        let (extent, giver) = found[dim.0].or_else(covered).unwrap_or_default();
        let own = &ir[dim].name;
        if extent > MAX_EXTENT {
            return refuse(
                giver,
                format!("which makes {own} = {extent}, but no extent may be over {MAX_EXTENT}"),
            );
        }
        for (Per { block, .. }, (entries, culprit)) in of_dim() {
            let (needed, giver) = (extent.div_ceil(block.into()), &ir.params[giver].name);
            if entries != needed {
                return refuse(
                    culprit,
                    format!(
                        "but `{giver}` makes {own} = {extent}, for which `Per<{own}, {block}>` is {needed}, not {entries}"
                    ),
                );
            }
        }
        extents.push(extent);
    }
    Ok(extents)
}

/// A dimension as its author wrote it.
fn name(ir: &Kernel, dim: DimId) -> String {
    match ir[dim].per {
        Some(Per { of, block }) => format!("Per<{}, {block}>", ir[of].name),
        None => ir[dim].name.clone(),
    }
}

fn spelled(ir: &Kernel, param: &Param) -> String {
    listed(param.dims.iter().map(|&dim| name(ir, dim)))
}
