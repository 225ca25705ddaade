//! The blocks of a dimension on which a value is constant.

use crate::ir::{Binary, DimId, Kernel, Op, Placed, ValueId};

/// The length of the aligned blocks of `dim` on which a value is known to be constant: 1 if nothing
/// is known, and `None` if it is constant all along the dimension.
pub(crate) fn constant_run(kernel: &Kernel, id: ValueId, dim: DimId) -> Option<u32> {
    Some(constant_runs(kernel, dim)[id.0]).filter(|&run| run > 0)
}

/// The same for every value, with 0 for no limit, which suits the greatest common divisor.
pub(crate) fn constant_runs(kernel: &Kernel, dim: DimId) -> Vec<u32> {
    let mut runs = vec![0; kernel.values.len()];
    for own in kernel.value_ids().filter(|&own| kernel[own].dims.contains(&dim)) {
        let is_position =
            |x: ValueId| matches!(kernel[x].op, Op::Index(_) | Op::Placed(Placed::Offset(_)));
        let positive = |x: ValueId| kernel.constant(x).filter(|&n| n >= 1.0).map(|n| n as u32);
        runs[own.0] = match kernel[own].op {
            Op::Binary(Binary::Div, x, y) if is_position(x) => positive(y).unwrap_or(1),
            Op::Binary(Binary::Shr, x, y) if is_position(x) => {
                positive(y).map_or(1, |n| 1 << (n % 32))
            }
            Op::ReducePer(_, along, block, _) if along == dim => block,
            Op::Placed(Placed::Pair(along, _)) if along == dim => 2,
            Op::Cumsum(along, _) if along == dim => 1,
            Op::Joined | Op::Placed(Placed::Partial(..) | Placed::Position(..)) => 1,
            _ if is_position(own) => 1,
            ref op => op.operands().iter().fold(0, |run, operand| gcd(run, runs[operand.0])),
        };
    }
    runs
}

pub(crate) fn gcd(x: u32, y: u32) -> u32 {
    if y == 0 { x } else { gcd(y, x % y) }
}
