//! Finds the tiles of a main loop in which its masks change nothing.
//!
//! A mask is a selection with an arm that fills, such as an infinity, and a condition made of
//! orderings of positions. Each ordering is linear in the loop's position, so it holds all over every
//! tile up to some position, or from some position on.

use super::{replace_loops, scaled_maxima};
use crate::analysis::Affine;
use crate::ir::{
    Binary, Compare, DimId, Element, Kernel, Loop, LoopForm, Op, Over, Placed, Statement, Unary,
    ValueId,
};
use crate::plan::Plan;
use crate::rewrite::sum_of;

/// With positions and sums of scalars below this, and at most four positions in a sum, nothing wraps.
const MODEST: i32 = 1 << 27;

pub(super) struct Mask {
    select: ValueId,
    /// The value of its condition in the tiles that need no mask.
    holds: bool,
    /// The condition has that value if all of these hold.
    orderings: Vec<Ordering>,
}

/// `low + gap <= high`.
struct Ordering {
    low: Affine,
    high: Affine,
    gap: i32,
    /// How much `low - high` grows with the loop's position: -1, 0 or 1.
    slope: i32,
}

pub(crate) fn bound_masks(kernel: &mut Kernel, plan: &Plan) {
    replace_loops(kernel, &mut |kernel, mut inner| {
        if inner.is_main() {
            bound(kernel, plan, &mut inner);
        }
        vec![Statement::Loop(inner)]
    });
}

fn bound(kernel: &mut Kernel, plan: &Plan, inner: &mut Loop) {
    let (mut masks, [from, until]) = (find(kernel, inner), inner.bounds());
    // The unmasked tiles are many, so nothing that speeds them up is given up for the others.
    let keeps_masks = plan.choices.keeps_masks
        && scaled_maxima::find(kernel, inner, false).len()
            == scaled_maxima::find(kernel, inner, true).len();
    if !keeps_masks {
        // The masked tiles go to a slower copy. That pays only if they are a loop's last few.
        let stops_early = !matches!(kernel[until].op, Op::Extent(_));
        masks.retain(|mask| {
            stops_early && mask.orderings.iter().all(|ordering| ordering.slope == 1)
        });
    }
    let Some(dim) = inner.dim().filter(|_| !masks.is_empty()) else { return };
    let (mut first, mut end) = (None, kernel.binary_by(Binary::Min, until, MODEST));
    for mask in &masks {
        for ordering in &mask.orderings {
            let (excess, is_safe) = excess_at_zero(kernel, plan, dim, ordering, from);
            let zero = kernel.number(0.0, from);
            let own_end = match ordering.slope {
                1 => {
                    let size = kernel.integer(plan.tile(dim), from);
                    kernel.binary(Binary::Sub, size, excess)
                }
                0 => {
                    let holds = kernel.compare(Compare::Le, excess, zero);
                    kernel.select(holds, end, zero)
                }
                _ => {
                    first = Some(
                        first.map_or(excess, |first| kernel.binary(Binary::Max, first, excess)),
                    );
                    end
                }
            };
            let own_end =
                is_safe.into_iter().fold(own_end, |end, safe| kernel.select(safe, end, zero));
            end = kernel.binary(Binary::Min, end, own_end);
        }
        let Op::Select(condition, yes, no) = kernel[mask.select].op else { continue };
        let known = if keeps_masks {
            Op::Placed(Placed::Mask(mask.holds, condition))
        } else {
            Op::Constant(f64::from(mask.holds).to_bits())
        };
        let known = kernel.add(known, Element::Bool, condition);
        let select = kernel.select(known, yes, no);
        kernel.replace(mask.select, select);
    }
    match &mut inner.form {
        LoopForm::Pipelined(form) if keeps_masks => {
            (form.unmasked_from, form.unmasked_until) = (first, Some(end))
        }
        _ => inner.until = Some(end),
    }
}

/// The most by which an ordering fails in a tile that starts at 0, and the conditions on which no sum
/// in it wraps.
fn excess_at_zero(
    kernel: &mut Kernel,
    plan: &Plan,
    walked: DimId,
    ordering: &Ordering,
    like: ValueId,
) -> (ValueId, Vec<ValueId>) {
    let (mut excess, mut is_safe) =
        (Affine { constant: ordering.gap, ..Affine::default() }, Vec::new());
    for (sign, side) in [(1, &ordering.low), (-1, &ordering.high)] {
        let (mut scalars, mut varies) =
            (Affine { constant: side.constant, ..Affine::default() }, false);
        for (&id, &factor) in &side.terms {
            let reach = match kernel[id].op {
                Op::TileStart(dim) if dim == walked => 0,
                Op::TileEnd(dim) if dim == walked => {
                    excess.constant += sign * factor * plan.tile(dim) as i32;
                    0
                }
                Op::Index(dim) if kernel[dim].role.is_tiled() => {
                    if dim != walked {
                        scalars
                            .add_term(kernel.add(Op::TileStart(dim), Element::I32, like), factor);
                    }
                    plan.tile(dim) as i32 - 1
                }
                _ => {
                    scalars.add_term(id, factor);
                    continue;
                }
            };
            excess.constant += (sign * factor * reach).max(0);
            varies = true;
        }
        let mut sum = sum_of(kernel, &scalars, like);
        if varies {
            let (shifted, width) =
                (kernel.binary_by(Binary::Add, sum, MODEST), kernel.integer(2 * MODEST, like));
            is_safe.extend(
                (!scalars.terms.is_empty() || scalars.constant.unsigned_abs() >= MODEST as u32)
                    .then(|| {
                        kernel.add(Op::Placed(Placed::Below(shifted, width)), Element::Bool, like)
                    }),
            );
        } else {
            // The other side is modest, so a bound such as `i32::MAX` orders as a smaller one does.
            sum = kernel.binary_by(Binary::Min, sum, 7 * MODEST);
            sum = kernel.binary_by(Binary::Max, sum, -7 * MODEST);
        }
        excess.add_term(sum, sign);
    }
    (sum_of(kernel, &excess, like), is_safe)
}

/// Whether the tiles in which a selection changes nothing can be told from the others.
pub(crate) fn is_boundable(kernel: &Kernel, inner: &Loop, select: ValueId) -> bool {
    find(kernel, inner).iter().any(|mask| mask.select == select)
}

pub(super) fn find(kernel: &Kernel, inner: &Loop) -> Vec<Mask> {
    let (Over::Tiles(walked), own) = (inner.over, inner.definitions()) else { return Vec::new() };
    let mask = |&select: &ValueId| {
        let Op::Select(condition, yes, no) = kernel[select].op else { return None };
        let fills = |arm: ValueId, other: ValueId| {
            kernel[arm].dims.len() < kernel[other].dims.len()
                || kernel[arm].op.operands().contains(&other)
        };
        let holds = [true, false]
            .into_iter()
            .find(|&holds| if holds { fills(no, yes) } else { fills(yes, no) })?;
        let orderings = Finder { kernel, own: &own, walked }.orderings(condition, holds, 0)?;
        let is_worth_it = kernel[select].dims.len() == 2 && kernel[select].element.bytes() < 8;
        is_worth_it.then_some(Mask { select, holds, orderings })
    };
    own.iter().filter_map(mask).collect()
}

struct Finder<'k> {
    kernel: &'k Kernel,
    /// The values that change from trip to trip.
    own: &'k [ValueId],
    walked: DimId,
}

impl Finder<'_> {
    const DEEPEST: u32 = 6;

    /// Orderings that together give a condition a value.
    fn orderings(&self, condition: ValueId, holds: bool, depth: u32) -> Option<Vec<Ordering>> {
        let of = |id, holds| self.orderings(id, holds, depth + 1).filter(|_| depth < Self::DEEPEST);
        match self.kernel[condition].op {
            _ if depth > Self::DEEPEST => None,
            Op::Unary(Unary::Not, x) => of(x, !holds),
            Op::Binary(how @ (Binary::And | Binary::Or), x, y) if holds == (how == Binary::And) => {
                Some(of(x, holds)?.into_iter().chain(of(y, holds)?).collect())
            }
            // Either is enough. The first is the larger tile, and so the finer test.
            Op::Binary(Binary::And | Binary::Or, x, y) => of(x, holds).or_else(|| of(y, holds)),
            Op::Compare(how, x, y) if self.kernel[x].element == Element::I32 => {
                let (low, high, gap) = match if holds { how } else { how.opposite() } {
                    Compare::Lt => (x, y, 1),
                    Compare::Le => (x, y, 0),
                    Compare::Gt => (y, x, 1),
                    Compare::Ge => (y, x, 0),
                    Compare::Eq | Compare::Ne => return None,
                };
                let [low, high] = [low, high].map(|id| Affine::of(self.kernel, id));
                let slope = self.slope(&low)? - self.slope(&high)?;
                let has_position = |side: &Affine| side.terms.keys().any(|&id| self.varies(id));
                let is_usable = slope.abs() <= 1 && (has_position(&low) || has_position(&high));
                is_usable.then(|| vec![Ordering { low, high, gap, slope }])
            }
            _ => None,
        }
    }

    fn varies(&self, id: ValueId) -> bool {
        self.own.contains(&id) || !self.kernel[id].dims.is_empty()
    }

    /// How much a sum grows with the loop's position, if it has only positions and unchanging scalars.
    fn slope(&self, side: &Affine) -> Option<i32> {
        let (mut slope, mut weight) = (0, 0_u32);
        for (&id, &factor) in side.terms.iter().filter(|term| self.varies(*term.0)) {
            let (Op::Index(dim) | Op::TileStart(dim) | Op::TileEnd(dim)) = self.kernel[id].op
            else {
                return None;
            };
            weight = weight.saturating_add(factor.unsigned_abs());
            slope += if dim == self.walked && weight <= 4 { factor } else { 0 };
        }
        (weight <= 4).then_some(slope)
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{ATTENTION, placed};

    /// The head of the main loop, with `mask` applied to the scores.
    fn main_loop(mask: &str) -> String {
        let mask = mask.replace("m ", "index::<M>() ").replace("n ", "index::<N>() ");
        let text = placed("masks", "", &ATTENTION.replace("// mask", &mask));
        text.lines().find(|line| line.contains(", main")).unwrap().into()
    }

    #[test]
    fn a_causal_mask_has_an_end_however_it_is_spelt() {
        for mask in [
            "scores = select(n <= m , scores, f32::NEG_INFINITY);",
            "scores = select(m - n + i < 0, f32::NEG_INFINITY, scores);",
            "scores += select(n > m , f32::NEG_INFINITY, 0.0);",
            "if N::tile_end() > M::tile_start() { scores = select(m >= n , scores, f32::NEG_INFINITY); }",
        ] {
            let head = main_loop(mask);
            assert!(
                head.contains("unmasked until") && !head.contains("unmasked from"),
                "{mask}: {head}"
            );
        }
    }

    #[test]
    fn a_window_has_a_start_too() {
        let head =
            main_loop("scores = select(m - n >= 0 && m - n < i, scores, f32::NEG_INFINITY);");
        assert!(head.contains("unmasked until") && head.contains("unmasked from"), "{head}");
    }

    #[test]
    fn a_mask_that_is_no_ordering_stays() {
        assert!(
            !main_loop("scores = select((m + n ) % 3 == 0, scores, f32::NEG_INFINITY);")
                .contains("unmasked")
        );
    }
}
