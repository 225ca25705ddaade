//! Splits quotients and remainders of positions into what changes from tile to tile, which is a
//! scalar, and what changes within a tile, which is the same in every one.

use crate::analysis::Division;
use crate::ir::{Binary, Element, Kernel, Op, Placed, ValueId};
use crate::plan::Plan;

pub(crate) fn divide_positions(kernel: &mut Kernel, plan: &Plan) {
    for id in kernel.value_ids() {
        let Some(division @ (Division::Quotient(x, by) | Division::Remainder(x, by))) =
            Division::of(kernel, id)
        else {
            continue;
        };
        let (&Op::Index(dim), [_]) = (&kernel[x].op, &kernel[x].dims[..]) else { continue };
        if plan.request.is_trimmed(dim) {
            continue;
        }
        let [start, offset] = [Op::TileStart(dim), Op::Placed(Placed::Offset(dim))]
            .map(|op| kernel.add(op, Element::I32, id));
        let simpler = match division {
            Division::Quotient(..) if by.is_multiple_of(plan.tile(dim)) => {
                if by == plan.tile(dim) {
                    keep_in_scales(kernel, id);
                }
                kernel.binary_by(Binary::Div, start, by)
            }
            Division::Remainder(..) if plan.tile(dim).is_multiple_of(by) => {
                kernel.binary_by(Binary::Rem, offset, by)
            }
            Division::Remainder(..) if by.is_multiple_of(plan.tile(dim)) => {
                let first = kernel.binary_by(Binary::Rem, start, by);
                kernel.binary(Binary::Add, offset, first)
            }
            _ => continue,
        };
        kernel.replace(id, simpler);
    }
}

/// A scale that has one entry for each tile moves on like any other load, which costs less than a
/// scalar position does. An index gains more from being a scalar.
fn keep_in_scales(kernel: &mut Kernel, quotient: ValueId) {
    let copy = kernel.push(kernel[quotient].clone());
    for value in kernel.values.iter_mut().filter(|value| value.element != Element::I32) {
        if let Op::Load(tensor, at) = &mut value.op {
            let positions = at.iter_mut().zip(&kernel.params[tensor.0].dims);
            positions
                .filter(|(at, dim)| **at == quotient && kernel.dims[dim.0].per.is_some())
                .for_each(|(at, _)| *at = copy);
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{gemm_function, placed};

    /// The operations in the loop on `(K,)` tiles of integers, apart from the index itself.
    fn work_on_positions(expression: &str) -> usize {
        let trip = format!("acc += dot::<K>(a * (index::<K>() {expression}).cast::<f16>(), b);");
        let text = placed("positions", "tile(K = 64)", &gemm_function(&trip));
        text.lines()
            .filter(|line| {
                line.starts_with("    ") && line.contains("i32(K,)") && !line.contains("index")
            })
            .count()
    }

    #[test]
    fn what_a_tile_makes_constant_leaves_the_loop_or_becomes_a_scalar() {
        assert_eq!(
            ["% 16", "/ 128", "% 48"].map(|by| work_on_positions(by) > 0),
            [false, false, true]
        );
    }
}
