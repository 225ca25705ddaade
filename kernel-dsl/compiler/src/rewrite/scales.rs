//! Takes the work that scales and zero points ask for out of a dot's operands, or makes it cheaper.

use crate::ir::{Binary, Element, Kernel, Op, Placed, Unary, ValueId};

/// Leaves only the scales that change along the contracted dimension, of operands narrower than `f32`.
/// One that does not change multiplies the result, so that a loop can apply it once.
pub(crate) fn simplify_scales(kernel: &mut Kernel) {
    for id in kernel.value_ids() {
        let Op::Dot(dim, x, y) = kernel[id].op else { continue };
        let (mut operands, mut factors) = ([x, y], Vec::new());
        for operand in &mut operands {
            let (bare, Some(scale)) = kernel.unscaled(*operand) else { continue };
            let (bare, wide) = (
                kernel.broadcast(bare, &kernel[*operand].dims.clone()),
                kernel.add(Op::Cast(scale), Element::F32, id),
            );
            *operand = match kernel[bare].element {
                _ if !kernel[scale].dims.contains(&dim) => {
                    factors.push(wide);
                    bare
                }
                Element::F32 => kernel.binary(Binary::Mul, bare, wide),
                element => kernel.add(Op::Scaled(bare, scale), element, *operand),
            };
        }
        let is_whole = |&operand: &ValueId| {
            kernel[operand].element.is_integer() && kernel.unscaled(operand).1.is_none()
        };
        let element = if operands.iter().all(is_whole) { Element::I32 } else { kernel[id].element };
        let dot = Op::Dot(dim, operands[0], operands[1]);
        kernel.values[id.0].op =
            match factors.into_iter().reduce(|x, y| kernel.binary(Binary::Mul, x, y)) {
                Some(factor) => {
                    let sums = kernel.add(dot, element, id);
                    Op::Binary(Binary::Mul, kernel.add(Op::Cast(sums), Element::F32, id), factor)
                }
                None => dot,
            };
    }
}

/// A 16-bit operand `(code - zero) * scale` becomes `code * scale - zero * scale`, fused in `f32`.
/// With small integers for `code` and `zero`, each step of both is exact until the last rounding.
pub(crate) fn fuse_zero_points(kernel: &mut Kernel) {
    for id in kernel.value_ids() {
        let Op::Dot(dim, x, y) = kernel[id].op else { continue };
        let [x, y] = [x, y].map(|operand| fused(kernel, operand).unwrap_or(operand));
        kernel.values[id.0].op = Op::Dot(dim, x, y);
    }
}

fn fused(kernel: &mut Kernel, operand: ValueId) -> Option<ValueId> {
    let element = Some(kernel[operand].element).filter(|element| element.bits() == 16)?;
    let product = match kernel[operand].op {
        Op::Cast(wide) if kernel[wide].element == Element::F32 => wide,
        _ => operand,
    };
    let Op::Binary(Binary::Mul, p, q) = kernel[product].op else { return None };
    let ((code, zero), scale) = [(p, q), (q, p)].into_iter().find_map(|(x, scale)| {
        Some((centred(kernel, x)?, scale)).filter(|_| is_short(kernel, scale))
    })?;
    let [code, scale] = [code, scale].map(|x| kernel.add(Op::Cast(x), Element::F32, operand));
    let zero = match zero {
        Some(zero) => kernel.add(Op::Cast(zero), Element::F32, operand),
        None => kernel.number(0.0, scale),
    };
    let offset = kernel.binary(Binary::Mul, zero, scale);
    let offset = kernel.add(Op::Unary(Unary::Neg, offset), Element::F32, operand);
    let sum = kernel.add(Op::Placed(Placed::Fma(code, scale, offset)), Element::F32, operand);
    Some(kernel.add(Op::Cast(sum), element, operand))
}

/// Whether a float has no more significant bits than an `f16`.
fn is_short(kernel: &Kernel, id: ValueId) -> bool {
    match kernel[id].op {
        _ if kernel[id].element.bits() <= 16 => true,
        Op::Cast(narrow) => {
            kernel[narrow].element.bits() <= 16 && !kernel[narrow].element.is_integer()
        }
        _ => false,
    }
}

/// The narrow integer that a float is, and the small integer that it is less, if the difference is exact.
fn centred(kernel: &Kernel, id: ValueId) -> Option<(ValueId, Option<ValueId>)> {
    let narrow = |id: ValueId| match kernel[id].op {
        Op::Cast(x) if kernel[x].element.is_integer() && kernel[x].element.bits() <= 8 => Some(x),
        _ => None,
    };
    let range = |id: ValueId| match narrow(id).map(|x| kernel[x].element) {
        Some(element) => Some([
            if element.is_unsigned() { 0.0 } else { -element.largest() - 1.0 },
            element.largest(),
        ]),
        None => {
            kernel.constant(id).filter(|number| number.fract() == 0.0).map(|number| [number; 2])
        }
    };
    match kernel[id].op {
        Op::Cast(x) if kernel[x].element == Element::I32 => centred(kernel, x),
        Op::Binary(Binary::Sub, code, zero) => {
            let ([least, most], [low, high]) = (range(code)?, range(zero)?);
            // bf16 holds every integer up to here, and so do the other types that come here.
            ((most - low).max(high - least) <= 256.0).then_some((narrow(code)?, Some(zero)))
        }
        _ => Some((narrow(id)?, None)),
    }
}

#[cfg(test)]
mod tests {
    use crate::ir::Kernel;
    use crate::rewrite::simplify;
    use crate::testing::{body_of, quantised};

    fn after(pass: fn(&mut Kernel), types: [&str; 3], operand: &str) -> String {
        let mut kernel = simplify(&quantised("", types, operand).0);
        pass(&mut kernel);
        body_of(&simplify(&kernel))
    }

    #[test]
    fn only_a_narrow_operands_block_scale_stays() {
        let stays =
            |types, operand| after(super::simplify_scales, types, operand).contains("scaled");
        assert!(stays(["f16", "i4", "f32"], "w.scaled(s)"));
        assert!(!stays(["f16", "i4", "f32"], "w.scaled(index::<N>().cast::<f32>())"));
        assert!(!stays(["f32", "f32", "e8m0"], "w.scaled(s)"));
    }

    #[test]
    fn zero_points_fuse_wherever_that_is_exact() {
        for (types, operand, is_fused) in [
            (["f16", "u4", "f16"], "(w.cast::<f16>() - z.cast::<f16>()) * s", true),
            (["bf16", "u4", "bf16"], "s * (w.cast::<bf16>() - 8.0)", true),
            (["f16", "i8", "f16"], "(w.cast::<f32>() * s.cast::<f32>()).cast::<f16>()", true),
            (["f16", "u4", "f16"], "(w.cast::<i32>() - z.cast::<i32>()).cast::<f16>() * s", true),
            (["bf16", "i8", "bf16"], "(w.cast::<bf16>() - z.cast::<bf16>()) * s", false),
            (["f16", "u4", "f16"], "(w.cast::<f16>() - 0.3) * s", false),
            (["f16", "u4", "f32"], "((w.cast::<f32>() - 8.0) * s).cast::<f16>()", false),
        ] {
            assert_eq!(
                after(super::fuse_zero_points, types, operand).contains("fma"),
                is_fused,
                "{operand}"
            );
        }
    }
}
