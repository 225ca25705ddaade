//! Spares a main loop the product of a tile and positive scalars, of which an extreme is taken.
//!
//! The extreme is scaled instead, and sums take the product unrounded, in one fused operation. Two
//! guards keep that right: the loop gets no tiles unless the factors are positive and modest, and it
//! starts again, in the copies that round every product, if an extreme turns out large.

use super::replace_loops;
use crate::analysis::use_counts;
use crate::ir::{
    Binary, Carried, Compare, Element, If, Kernel, Loop, LoopForm, Merge, Op, Placed, Reduce,
    Statement, Unary, ValueId, Watch,
};
use crate::plan::Plan;
use std::f64::consts::LOG2_E;

/// A product less its own rounded maximum should be 0. Below this it is within 2^-17 of that.
const MODEST_EXTREME: f64 = 256.0;
/// Three factors within this of 1, either way, have a product that is a normal number.
const MODEST_FACTOR: f32 = (1_u64 << 40) as f32;
const MOST_FACTORS: usize = 3;

/// A scalar that multiplies or divides.
type Factor = (Binary, ValueId);

/// The extremes in a loop that are of scaled tiles, with their factors. `skips_fills` looks past any
/// selection with a constant arm, and not only past infinities.
pub(super) fn find(
    kernel: &Kernel,
    inner: &Loop,
    skips_fills: bool,
) -> Vec<(ValueId, Vec<Factor>)> {
    let own = inner.definitions();
    let scaled = |&id: &ValueId| match kernel[id].op {
        Op::Reduce(Reduce::Max | Reduce::Min, _, tile) if kernel[tile].element == Element::F32 => {
            let factors = factors_of(kernel, &own, tile, skips_fills, 0);
            (1..=MOST_FACTORS).contains(&factors.len()).then_some((id, factors))
        }
        _ => None,
    };
    // A loop that stores cannot start again.
    let stores = inner.body.iter().any(|statement| matches!(statement, Statement::Store(_)));
    own.iter().filter(|_| !stores).filter_map(scaled).collect()
}

fn is_infinite(kernel: &Kernel, id: ValueId) -> bool {
    kernel.constant(id).is_some_and(f64::is_infinite)
}

fn factors_of(
    kernel: &Kernel,
    own: &[ValueId],
    id: ValueId,
    skips_fills: bool,
    depth: u32,
) -> Vec<Factor> {
    let of = |id| factors_of(kernel, own, id, skips_fills, depth + 1);
    // Scaling leaves an infinity as it is.
    let is_fill = |id| is_infinite(kernel, id) || skips_fills && kernel.constant(id).is_some();
    match kernel[id].op {
        _ if depth > 8 || !own.contains(&id) => Vec::new(),
        Op::Binary(how @ (Binary::Mul | Binary::Div), tile, factor)
            if kernel[factor].dims.is_empty() && !own.contains(&factor) =>
        {
            [of(tile), vec![(how, factor)]].concat()
        }
        Op::Binary(Binary::Add | Binary::Sub, tile, fill) if is_fill(fill) => of(tile),
        Op::Select(_, tile, fill) | Op::Select(_, fill, tile) if is_fill(fill) => of(tile),
        Op::Select(_, yes, no) => {
            Some(of(yes)).filter(|factors| *factors == of(no)).unwrap_or_default()
        }
        _ => Vec::new(),
    }
}

pub(crate) fn scale_maxima(kernel: &mut Kernel, _: &Plan) {
    let uses = use_counts(kernel);
    let mut peeled = None;
    replace_loops(kernel, &mut |kernel, mut inner| {
        let first =
            std::mem::replace(&mut peeled, (inner.form == LoopForm::Peeled).then(|| inner.clone()));
        let found = if inner.is_main() { find(kernel, &inner, false) } else { Vec::new() };
        let Some(&(like, _)) = found.first() else { return vec![Statement::Loop(inner)] };
        let (own, initial) = (inner.definitions(), kernel.number(0.0, like));
        let [current, result] = [initial; 2].map(|like| kernel.joined_like(like));
        let (mut largest, mut scaled) = (current, Vec::new());
        for (extreme, factors) in found {
            let Op::Reduce(how, dim, tile) = kernel[extreme].op else { continue };
            let (bare, factor) =
                (unscaled(kernel, &own, tile), guarded_product(kernel, &mut inner, &factors));
            let bare_extreme = kernel.add(Op::Reduce(how, dim, bare), Element::F32, extreme);
            let mut noted = kernel.binary(Binary::Mul, bare_extreme, factor);
            scaled.push((extreme, noted, tile, [bare, factor]));
            if may_be_infinite(kernel, &own, tile) {
                // A row that is all masked has an exact extreme. This makes it NaN, which is ignored.
                noted = fma(kernel, [bare_extreme, initial, noted]);
            }
            largest = kernel.add(
                Op::Placed(Placed::Watch(Watch::Largest, largest, noted)),
                Element::F32,
                extreme,
            );
        }
        for (extreme, product, tile, factors) in scaled {
            kernel.replace(extreme, product);
            fuse_into_sums(kernel, &own, &uses, tile, factors);
        }
        let restart = restart_if_large(kernel, &mut inner, first, result);
        inner.carried.push(Carried { initial, current, next: largest, result });
        vec![Statement::Loop(inner), restart]
    });
}

fn may_be_infinite(kernel: &Kernel, own: &[ValueId], id: ValueId) -> bool {
    match kernel[id].op {
        _ if factors_of(kernel, own, id, false, 0).is_empty() => {
            matches!(kernel[id].op, Op::Select(..))
        }
        Op::Binary(Binary::Mul | Binary::Div, tile, _) => may_be_infinite(kernel, own, tile),
        _ => true,
    }
}

/// The tile without the factors that [`factors_of`] finds.
fn unscaled(kernel: &mut Kernel, own: &[ValueId], id: ValueId) -> ValueId {
    match kernel[id].op {
        _ if factors_of(kernel, own, id, false, 0).is_empty() => id,
        Op::Binary(Binary::Mul | Binary::Div, tile, _) => unscaled(kernel, own, tile),
        Op::Binary(how, tile, fill) => {
            let tile = unscaled(kernel, own, tile);
            kernel.add(Op::Binary(how, tile, fill), Element::F32, id)
        }
        Op::Select(condition, yes, no) => {
            let [yes, no] = [yes, no].map(|arm| unscaled(kernel, own, arm));
            kernel.add(Op::Select(condition, yes, no), Element::F32, id)
        }
        _ => id,
    }
}

/// The product of some factors. The loop ends before it starts unless each is positive and modest.
fn guarded_product(kernel: &mut Kernel, inner: &mut Loop, factors: &[Factor]) -> ValueId {
    let [from, mut until] = inner.bounds();
    let [least, most] = match factors {
        // A lone factor is used as it is, but for a change of base.
        [(Binary::Mul, _)] => [1, (f32::MAX / 2.0).to_bits()],
        _ => [MODEST_FACTOR.recip(), MODEST_FACTOR].map(f32::to_bits),
    };
    let mut product = kernel.number(1.0, factors[0].1);
    for &(how, factor) in factors {
        product = kernel.binary(how, product, factor);
        let (bits, width) = (
            kernel.add(Op::Reinterpret(factor), Element::I32, from),
            kernel.integer(most - least, from),
        );
        let above_least = kernel.binary_by(Binary::Sub, bits, least);
        let is_modest =
            kernel.add(Op::Placed(Placed::Below(above_least, width)), Element::Bool, from);
        until = kernel.select(is_modest, until, from);
    }
    inner.until = Some(until);
    product
}

fn fma(kernel: &mut Kernel, [x, y, z]: [ValueId; 3]) -> ValueId {
    kernel.add(Op::Placed(Placed::Fma(x, y, z)), Element::F32, z)
}

/// Makes the sums and differences that read a scaled tile take its factors.
fn fuse_into_sums(
    kernel: &mut Kernel,
    own: &[ValueId],
    uses: &[u32],
    tile: ValueId,
    [bare, factor]: [ValueId; 2],
) {
    let negated = |kernel: &mut Kernel, x| kernel.add(Op::Unary(Unary::Neg, x), Element::F32, x);
    // Latest first, so that an exponential still finds the difference that it is of.
    for &id in own.iter().rev() {
        kernel.values[id.0].op = match kernel[id].op {
            // A row shares `y`, so the change of base folds into it and into the factor.
            Op::Unary(Unary::Exp, power)
                if let Op::Binary(Binary::Sub, x, y) = kernel[power].op
                    && (x, uses[power.0]) == (tile, 1)
                    && kernel[y].dims.len() < kernel[x].dims.len() =>
            {
                let (factor, y) =
                    (kernel.binary_by(Binary::Mul, factor, LOG2_E), in_base_2(kernel, y));
                let y = negated(kernel, y);
                Op::Unary(
                    Unary::Exp2,
                    kernel.add(Op::Placed(Placed::Fma(bare, factor, y)), Element::F32, power),
                )
            }
            Op::Binary(Binary::Add, x, y) | Op::Binary(Binary::Add, y, x) if x == tile => {
                Op::Placed(Placed::Fma(bare, factor, y))
            }
            Op::Binary(Binary::Sub, x, y) if x == tile => {
                Op::Placed(Placed::Fma(bare, factor, negated(kernel, y)))
            }
            Op::Binary(Binary::Sub, y, x) if x == tile => {
                Op::Placed(Placed::Fma(bare, negated(kernel, factor), y))
            }
            _ => continue,
        };
    }
}

/// A lowest finite value stays finite, as the difference of two infinities would be NaN.
fn in_base_2(kernel: &mut Kernel, x: ValueId) -> ValueId {
    let (product, lowest) =
        (kernel.binary_by(Binary::Mul, x, LOG2_E), kernel.number(f64::NEG_INFINITY, x));
    let fits = kernel.compare(Compare::Lt, lowest, product);
    kernel.select(fits, product, x)
}

/// The branch that hands the next copy the walk's initial state, if an extreme was large. Keeping
/// the state after a `peeled` first tile would take a second set of registers.
fn restart_if_large(
    kernel: &mut Kernel,
    inner: &mut Loop,
    peeled: Option<Loop>,
    largest: ValueId,
) -> Statement {
    let (modest, [from, _]) =
        (kernel.number(MODEST_EXTREME, largest), peeled.as_ref().unwrap_or(inner).bounds());
    let first_value = |initial: ValueId| {
        let mut earlier = peeled.iter().flat_map(|peeled| &peeled.carried);
        earlier.find(|carried| carried.result == initial).map_or(initial, |carried| carried.initial)
    };
    let is_large = kernel.compare(Compare::Le, modest, largest);
    let condition = kernel.add(Op::Placed(Placed::Any(is_large)), Element::Bool, largest);
    let mut reset = |initial: ValueId, end: &mut ValueId| {
        let result = std::mem::replace(end, kernel.joined_like(initial));
        Merge { arms: [initial, *end], result }
    };
    let mut merges: Vec<Merge> = inner
        .carried
        .iter_mut()
        .map(|carried| reset(first_value(carried.initial), &mut carried.result))
        .collect();
    if let LoopForm::Pipelined(form) = &mut inner.form {
        merges.push(reset(from, &mut form.stop));
    }
    Statement::If(If { condition, arms: Default::default(), merges })
}

#[cfg(test)]
mod tests {
    use crate::testing::{ATTENTION, placed};

    fn main_loop(scaling: &str) -> String {
        let text = placed("scaled_maxima", "", &ATTENTION.replace("* scale;", scaling));
        text.split("\n  for ").nth(1).unwrap().into()
    }

    #[test]
    fn no_score_is_multiplied_however_many_factors_it_has() {
        for scaling in ["* scale;", "* scale * 1.44;", "/ scale * 1.44;"] {
            let text = main_loop(scaling);
            assert!(text.contains("f32(M, N) = fma") && text.contains("any"), "{text}");
            assert!(
                !text.contains("f32(M, N) = mul") && !text.contains("f32(M, N) = div"),
                "{text}"
            );
        }
    }

    #[test]
    fn a_factor_that_changes_stays() {
        assert!(!main_loop("* N::tile_start().cast::<f32>();").contains("fma"));
    }
}
