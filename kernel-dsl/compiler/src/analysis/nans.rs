//! Which NaNs can have a payload in their low 16 bits.

use super::Join;
use crate::ir::{Element, Kernel, Op};

/// Hardware passes a NaN operand on or makes the default NaN, so long ones come only from memory.
pub(super) fn short_nans(kernel: &Kernel, joins: &[Join]) -> Vec<bool> {
    let mut short = vec![true; kernel.values.len()];
    loop {
        let before = short.clone();
        for (index, value) in kernel.values.iter().enumerate() {
            let can_be_long = matches!(value.element, Element::F16 | Element::F32 | Element::F64);
            short[index] &= match &value.op {
                _ if !can_be_long => true,
                Op::Load(..) | Op::Reinterpret(_) => false,
                // An f32 argument's NaN is replaced on entry.
                Op::Scalar(_) => value.element == Element::F32,
                Op::Cast(from) if kernel[*from].element == Element::F64 => false,
                op => op.operands().iter().all(|operand| short[operand.0]),
            };
        }
        for (joined, [x, y]) in joins {
            short[joined.0] &= short[x.0] && short[y.0];
        }
        if before == short {
            return short;
        }
    }
}
