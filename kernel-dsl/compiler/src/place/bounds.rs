//! Gives each loop along a dimension both its bounds, within `0..=extent`.

use super::replace_loops;
use crate::analysis::Affine;
use crate::ir::{Binary, Element, Kernel, LoopForm, Op, Over, Statement, ValueId};
use crate::plan::Plan;

pub(crate) fn clamp_bounds(kernel: &mut Kernel, plan: &Plan) {
    replace_loops(kernel, &mut |kernel, mut inner| {
        if let Some(dim) = inner.dim() {
            let zero = kernel.zero_at(inner.line);
            let cuts = |from| !is_multiple(kernel, plan, from, plan.tile(dim));
            if inner.over == Over::Tiles(dim) && inner.from.is_some_and(cuts) {
                inner.form = LoopForm::Cut;
            }
            let extent = kernel.add(Op::Extent(dim), Element::I32, zero);
            let mut clamp = |bound, most| {
                let bound = kernel.binary(Binary::Max, bound, zero);
                kernel.binary(Binary::Min, bound, most)
            };
            let until = inner.until.map_or(extent, |until| clamp(until, extent));
            (inner.from, inner.until) =
                (Some(inner.from.map_or(zero, |from| clamp(from, until))), Some(until));
        }
        vec![Statement::Loop(inner)]
    });
}

/// Whether a position is known to be the start of a tile of this size.
fn is_multiple(kernel: &Kernel, plan: &Plan, id: ValueId, size: u32) -> bool {
    let sum = Affine::of(kernel, id);
    let unit =
        |id: ValueId| if let Op::TileStart(dim) = kernel[id].op { plan.tile(dim) } else { 1 };
    let terms = sum.terms.iter().map(|(&id, &factor)| i64::from(factor) * i64::from(unit(id)));
    // Wrapping keeps a multiple only of a power of two.
    let cannot_wrap = size.is_power_of_two() || sum.range(kernel).is_some();
    cannot_wrap && terms.chain([sum.constant.into()]).all(|step| step % i64::from(size) == 0)
}

#[cfg(test)]
mod tests {
    use crate::testing::{gemm_function, placed};

    #[test]
    fn from_marks_a_loop_as_cut() {
        let function = gemm_function("acc += dot::<K>(a, b);");
        assert!(!placed("bounds", "", &function).contains("cut"));
        let text = placed("bounds", "", &function.replace("tiles()", "tiles().from(i)"));
        assert!(text.contains("cut") && text.contains("min") && text.contains("max"), "{text}");
        let from_row = function.replace("tiles()", "tiles().from(M::tile_start())");
        assert!(!placed("bounds", "tile(M = 64, K = 32)", &from_row).contains("cut"));
        assert!(placed("bounds", "tile(M = 32, K = 64)", &from_row).contains("cut"));
    }
}
