//! The part of [`simplify`](super::simplify) that deals with `i32` positions.

use super::simplify::Folder;
use crate::analysis::{Affine, is_non_negative};
use crate::ir::{Binary, Compare, Element, Kernel, Op, Unary, ValueId};

/// A simpler form of an operation on `i32`s, if there is one.
pub(super) fn fold(folder: &mut Folder, op: &Op, element: Element) -> Option<ValueId> {
    match *op {
        Op::Compare(how, x, y) if folder.kernel()[x].element == Element::I32 => {
            comparison(folder, how, x, y)
        }
        _ if element != Element::I32 => None,
        Op::Binary(how, x, y) => sum(folder, op).or_else(|| by_constant(folder, how, x, y)),
        Op::Unary(Unary::Neg, _) => sum(folder, op),
        _ => None,
    }
}

/// Sums of positions, and sums that come to one term, get one form.
fn sum(folder: &mut Folder, op: &Op) -> Option<ValueId> {
    let form = Affine::of_op(folder.kernel(), op)?;
    let has_position = form.positions(folder.kernel()).next().is_some();
    (has_position || form.terms.len() <= 1).then(|| build(folder, &form))
}

/// Adds the terms that change least first, so that their sum is hoisted or shared by a whole row.
fn build(folder: &mut Folder, form: &Affine) -> ValueId {
    let mut terms: Vec<(ValueId, i32)> =
        form.terms.iter().map(|(&id, &factor)| (id, factor)).collect();
    let builder = &folder.builder;
    terms.sort_by_key(|&(id, factor)| {
        (builder.kernel[id].dims.len(), builder.depth(id), factor < 0)
    });
    add_up(&terms, form.constant, |op| folder.plain(op, Element::I32))
}

/// New values that add up to a form.
pub(crate) fn sum_of(kernel: &mut Kernel, form: &Affine, like: ValueId) -> ValueId {
    let terms: Vec<(ValueId, i32)> = form.terms.iter().map(|(&id, &factor)| (id, factor)).collect();
    add_up(&terms, form.constant, |op| kernel.add(op, Element::I32, like))
}

fn add_up(terms: &[(ValueId, i32)], constant: i32, mut emit: impl FnMut(Op) -> ValueId) -> ValueId {
    let number = |n: i32| Op::Constant(f64::from(n).to_bits());
    let mut total = (constant != 0).then(|| emit(number(constant)));
    for &(mut term, factor) in terms {
        let subtracts = factor == -1 && total.is_some();
        if factor != 1 && !subtracts {
            let factor = emit(number(factor));
            term = emit(Op::Binary(Binary::Mul, term, factor));
        }
        total = Some(match total {
            Some(total) if subtracts => emit(Op::Binary(Binary::Sub, total, term)),
            Some(total) => emit(Op::Binary(Binary::Add, term, total)),
            None => term,
        });
    }
    total.unwrap_or_else(|| emit(number(0)))
}

fn by_constant(folder: &mut Folder, how: Binary, x: ValueId, y: ValueId) -> Option<ValueId> {
    let kernel = folder.kernel();
    let by = kernel.constant(y)? as i32;
    if let Some(x) = kernel.constant(x) {
        return Some(folder.number(how.of_i32(x as i32, by).into(), Element::I32));
    }
    let (how, by) = match how {
        Binary::Div if by == 1 => return Some(x),
        Binary::Shr | Binary::Or | Binary::Xor if by == 0 => return Some(x),
        Binary::Max if by == 0 && is_non_negative(kernel, x) => return Some(x),
        Binary::Shl => (Binary::Mul, 1_i32.wrapping_shl(by as u32)),
        _ if by <= 0 || !(by as u32).is_power_of_two() => return None,
        Binary::Div if is_non_negative(kernel, x) => (Binary::Shr, by.ilog2() as i32),
        Binary::Rem if is_non_negative(kernel, x) => (Binary::And, by - 1),
        _ => return None,
    };
    let by = folder.number(by.into(), Element::I32);
    Some(folder.op(Op::Binary(how, x, by), Element::I32))
}

/// Where nothing can wrap, an ordering of positions becomes `position <= bound` or `bound < position`,
/// for the position that changes fastest.
fn comparison(folder: &mut Folder, how: Compare, x: ValueId, y: ValueId) -> Option<ValueId> {
    let kernel = folder.kernel();
    let [left, right] = [x, y].map(|id| Affine::of(kernel, id));
    left.range(kernel).and(right.range(kernel))?;
    // The comparison holds where this is at most 0.
    let mut excess = match how {
        Compare::Lt | Compare::Le => left.plus(-1, &right),
        Compare::Gt | Compare::Ge => right.plus(-1, &left),
        Compare::Eq | Compare::Ne => return None,
    };
    let is_small = |n: i32| n.unsigned_abs() < 1 << 14;
    let constants = [x, y].map(|id| Affine::of(kernel, id).constant);
    (constants.into_iter().all(is_small) && excess.terms.values().copied().all(is_small))
        .then_some(())?;
    excess.constant += i32::from(matches!(how, Compare::Lt | Compare::Gt));
    let (position, _, factor) =
        excess.positions(kernel).max_by_key(|&(id, dim, _)| (folder.builder.depth(id), dim))?;
    excess.terms.remove(&position);
    let bound = match factor {
        1 => Affine::default().plus(-1, &excess),
        -1 => Affine { constant: excess.constant - 1, ..excess },
        _ => return None,
    };
    bound.range(kernel)?;
    let bound = build(folder, &bound);
    let op = if factor == 1 {
        Op::Compare(Compare::Le, position, bound)
    } else {
        Op::Compare(Compare::Lt, bound, position)
    };
    Some(folder.plain(op, Element::Bool))
}

#[cfg(test)]
mod tests {
    use crate::rewrite::simplify;
    use crate::testing::{body_of, elementwise};

    /// The operations of a mask, in no order.
    fn mask(condition: &str) -> Vec<String> {
        let condition = condition.replace('m', "index::<M>()").replace("n ", "index::<N>() ");
        let text = body_of(&simplify(&elementwise(&format!("select({condition}, x, y)"))));
        let mut names: Vec<String> = text
            .lines()
            .filter_map(|line| Some(line.split_once("= ")?.1.split(' ').next()?.into()))
            .collect();
        names.sort();
        names
    }

    #[test]
    fn orderings_of_positions_meet() {
        for spelling in
            ["m - n >= 0", "n < m + 1", "!(n > m)", "n - m <= 0", "m + 3 > n + 2", "-n >= -m"]
        {
            assert_eq!(mask(spelling), mask("n <= m"), "{spelling}");
        }
    }

    #[test]
    fn a_sum_that_might_wrap_is_compared_as_written() {
        assert!(mask("m + i - n >= 0").contains(&"sub".into()));
    }

    #[test]
    fn positions_are_divided_by_shifts_and_other_values_are_not() {
        assert!(mask("n / 16 == i").contains(&"shr".into()));
        assert!(mask("(n + i) / 16 == i").contains(&"div".into()));
    }
}
