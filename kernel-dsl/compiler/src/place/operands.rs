//! Gives each dot two operands that one of the target's matrix instructions can multiply.
//!
//! A scale that is left goes to a scaled instruction if there is one. Otherwise each block's products
//! are summed and then scaled, which needs no more of the operands than any other dot does.

use crate::analysis::constant_run;
use crate::ir::{Binary, DimId, Element, Kernel, Op, ValueId};

use crate::target::Chip;
use crate::{Options, Target};

pub(crate) fn widen_operands(kernel: &mut Kernel, options: &Options, target: Target) {
    let chip = target.chip();
    for id in kernel.value_ids() {
        let Op::Dot(dim, x, y) = kernel[id].op else { continue };
        let sides = [x, y].map(|operand| kernel.unscaled(operand));
        let types = sides.map(|side| kernel[side.0].element);
        if has_scaled_instruction(kernel, options, chip, dim, sides) {
            continue;
        }
        let [x, y] = [0, 1].map(|side| {
            let (element, (bare, scale)) =
                (widened(chip, types[side], types[1 - side]), sides[side]);
            let wide = kernel.add(Op::Cast(bare), element, bare);
            let Some(scale) = scale else { return wide };
            if element == Element::Bf16
                && sides[1 - side].1.is_none()
                && folds(chip, types[side], kernel[scale].element)
            {
                let scale = kernel.add(Op::Cast(scale), element, bare);
                return kernel.binary(Binary::Mul, wide, scale);
            }
            kernel.add(Op::Scaled(wide, scale), element, bare)
        });
        kernel.values[id.0].op = Op::Dot(dim, x, y);
    }
}

fn has_scaled_instruction(
    kernel: &Kernel,
    options: &Options,
    chip: &Chip,
    dim: DimId,
    sides: [(ValueId, Option<ValueId>); 2],
) -> bool {
    let scales = sides
        .into_iter()
        .filter_map(|side| side.1)
        .map(|scale| (kernel[scale].element, constant_run(kernel, scale, dim).unwrap_or(0)));
    chip.scaled_instructions(sides.map(|side| kernel[side.0].element), scales).any(|mma| {
        // A tile of 16 along any other dimension would rule out the larger shape.
        let is_allowed = options.mma.map_or(mma.size == 16, |shape| mma.has_shape(shape));
        is_allowed && options.tile.get(&dim).is_none_or(|tile| tile.is_multiple_of(mma.k))
    })
}

/// The type in which an operand is multiplied by the other, which holds all of its values.
fn widened(chip: &Chip, own: Element, other: Element) -> Element {
    match own {
        _ if own.bits() > 8 => own,
        _ if other.bits() > 8 => other,
        Element::F4E2M1 => chip.fp8.first().copied().unwrap_or(Element::Bf16),
        _ if own.is_integer() => Element::I8,
        _ => own,
    }
}

/// Whether `bf16` has all the bits of such a product, and the matrix unit takes the smallest.
fn folds(chip: &Chip, element: Element, scale: Element) -> bool {
    match scale {
        Element::E8M0 => element.bits() <= 8 && !chip.flushes_16_bit_factors,
        _ => scale.is_fp8() && element.bits() == 4,
    }
}

#[cfg(test)]
mod tests {
    use crate::Target::{self, *};
    use crate::analysis::Facts;
    use crate::rewrite::simplify;
    use crate::testing::quantised;

    /// The type of the weights as they are multiplied, and whether they still have a scale.
    fn weights(target: Target, options: &str, types: [&str; 3]) -> (String, bool) {
        let (mut kernel, options) = quantised(options, types, "w.scaled(s)");
        super::widen_operands(&mut kernel, &options, target);
        let kernel = simplify(&kernel);
        let dot = &Facts::new(&kernel).dots[0];
        (kernel[dot.operands[1]].element.to_string(), dot.scales[1].is_some())
    }

    #[test]
    fn operands_are_widened_no_more_than_the_target_needs() {
        let fp4 = ["f4e2m1", "f4e2m1", "e8m0"];
        for (target, options, types, element, is_scaled) in [
            (Gfx950, "", fp4, "f4e2m1", true),
            (Gfx950, "tile(K = 64)", fp4, "f8e4m3", true),
            (Gfx950, "tile(K = 64), mma = (32, 32, 64)", fp4, "f4e2m1", true),
            (Gfx950, "", ["f4e2m1", "f4e2m1", "f32"], "f8e4m3", true),
            (Gfx942, "", fp4, "f8e4m3fnuz", true),
            (Gfx1100, "", fp4, "bf16", false),
            (Gfx942, "", ["bf16", "f4e2m1", "e8m0"], "bf16", false),
            (Gfx90a, "", ["bf16", "f4e2m1", "e8m0"], "bf16", true),
            (Gfx942, "", ["f16", "f4e2m1", "e8m0"], "f16", true),
            (Gfx942, "", ["u4", "u4", "f16"], "i8", true),
        ] {
            assert_eq!(
                weights(target, options, types),
                (element.into(), is_scaled),
                "{target}, {types:?}"
            );
        }
    }
}
