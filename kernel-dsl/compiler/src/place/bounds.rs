//! Gives each loop along a dimension both its bounds, within `0..=extent`.

use super::replace_loops;
use crate::ir::{Binary, Element, Kernel, LoopForm, Op, Over, Statement};
use crate::plan::Plan;

pub(crate) fn clamp_bounds(kernel: &mut Kernel, _: &Plan) {
    replace_loops(kernel, &mut |kernel, mut inner| {
        if let Some(dim) = inner.dim() {
            let zero = kernel.zero_at(inner.line);
            if inner.from.is_some() && inner.over == Over::Tiles(dim) {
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

#[cfg(test)]
mod tests {
    use crate::testing::{gemm_function, placed};

    #[test]
    fn from_marks_a_loop_as_cut() {
        let function = gemm_function("acc += dot::<K>(a, b);");
        assert!(!placed("bounds", "", &function).contains("cut"));
        let text = placed("bounds", "", &function.replace("tiles()", "tiles().from(i)"));
        assert!(text.contains("cut") && text.contains("min") && text.contains("max"), "{text}");
    }
}
