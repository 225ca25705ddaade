//! Lets matrix instructions add straight into a loop's variable, which costs no other arithmetic.
//!
//! `acc += x + y` becomes `acc = (acc + x) + y`. If all the products have one sign or one factor that
//! does not change, the loop adds them up bare, and the variable gets their total after it. That is
//! what one tile as long as the whole dimension would give.

use crate::analysis::use_counts;
use crate::ir::{
    Binary, Carried, Compare, Element, Kernel, Loop, Op, Over, Statement, Unary, ValueId, visit_mut,
};

/// One term of what a trip makes of a variable.
#[derive(Clone, Copy)]
struct Term {
    value: ValueId,
    weight: Weight,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Weight {
    is_negative: bool,
    factor: Option<ValueId>,
}

pub(crate) fn accumulate(kernel: &mut Kernel) {
    let (uses, mut body) = (use_counts(kernel), kernel.body.clone());
    visit_mut(&mut body, &mut |statement| {
        if let Statement::Loop(inner) = statement {
            (0..inner.carried.len()).for_each(|index| _ = rewrite(kernel, &uses, inner, index));
        }
    });
    kernel.body = body;
}

fn rewrite(kernel: &mut Kernel, uses: &[u32], inner: &mut Loop, index: usize) -> Option<()> {
    let (carried, own) = (inner.carried[index], inner.definitions());
    matches!(kernel[carried.current].element, Element::F32 | Element::F64 | Element::I32)
        .then_some(())?;
    let is_product = |term: &Term| {
        matches!(kernel[term.value].op, Op::Dot(..))
            && kernel[term.value].dims == kernel[carried.current].dims
    };
    let (products, others): (Vec<Term>, Vec<Term>) =
        terms(kernel, uses, &own, carried.next).into_iter().partition(is_product);
    let ([rest], weight) = (<[Term; 1]>::try_from(others).ok()?, products.first()?.weight);
    (!rest.weight.is_negative && products.iter().all(|term| term.weight == weight)).then_some(())?;
    let is_bare = weight == Weight::default();
    let is_sum =
        rest.value == carried.current && rest.weight.factor.is_none() && uses[rest.value.0] == 1;
    (is_bare || is_sum && uses[carried.next.0] == 1 && inner.merge.is_none()).then_some(())?;

    if !is_bare {
        inner.carried[index] = apply_after(kernel, inner, carried, weight)?;
    }
    let first = rest
        .weight
        .factor
        .map_or(rest.value, |factor| kernel.binary(Binary::Mul, rest.value, factor));
    let sum = products.iter().fold(first, |sum, term| kernel.binary(Binary::Add, sum, term.value));
    if is_bare {
        kernel.replace(carried.next, sum);
    } else {
        inner.carried[index].next = sum;
    }
    Some(())
}

/// The variable that adds up bare products, of which the original one is made after the loop.
fn apply_after(
    kernel: &mut Kernel,
    inner: &Loop,
    carried: Carried,
    weight: Weight,
) -> Option<Carried> {
    let (result, dims) = (kernel.joined_like(carried.result), kernel[carried.result].dims.clone());
    let zero = kernel.number(0.0, result);
    let Some(factor) = weight.factor else {
        // Counting the other way needs no second set of registers.
        let [initial, total] =
            [carried.initial, result].map(|x| kernel.binary(Binary::Sub, zero, x));
        kernel.replace(carried.result, total);
        return Some(Carried { initial, result, ..carried });
    };
    let (Over::Tiles(dim), None, None) = (inner.over, inner.from, inner.until) else { return None };
    // With no trips the factor is never used, even if it is NaN.
    let (extent, none) =
        (kernel.add(Op::Extent(dim), Element::I32, result), kernel.integer(0, result));
    let has_trips = kernel.compare(Compare::Lt, none, extent);
    let factor = kernel.select(has_trips, factor, zero);
    let scaled = kernel.binary(Binary::Mul, result, factor);
    let how = if weight.is_negative { Binary::Sub } else { Binary::Add };
    let total = kernel.binary(how, carried.initial, scaled);
    kernel.replace(carried.result, total);
    Some(Carried { initial: kernel.broadcast(zero, &dims), result, ..carried })
}

/// The terms of a sum, looking through those of the loop's `own` values that nothing else reads.
fn terms(kernel: &Kernel, uses: &[u32], own: &[ValueId], root: ValueId) -> Vec<Term> {
    let (mut pending, mut terms) =
        (vec![Term { value: root, weight: Weight::default() }], Vec::new());
    while let Some(Term { value, weight }) = pending.pop() {
        let negated = Weight { is_negative: !weight.is_negative, ..weight };
        let mut push = |value, weight| pending.push(Term { value, weight });
        match kernel[value].op {
            _ if value != root && uses[value.0] > 1 || !own.contains(&value) => {
                terms.push(Term { value, weight })
            }
            Op::Binary(how @ (Binary::Add | Binary::Sub), x, y) => {
                push(y, if how == Binary::Add { weight } else { negated });
                push(x, weight);
            }
            Op::Unary(Unary::Neg, x) => push(x, negated),
            Op::Binary(Binary::Mul, x, factor)
                if weight.factor.is_none() && !own.contains(&factor) =>
            {
                push(x, Weight { factor: Some(factor), ..weight })
            }
            _ => terms.push(Term { value, weight }),
        }
    }
    terms
}

#[cfg(test)]
mod tests {
    use crate::analysis::Facts;
    use crate::rewrite::simplify;
    use crate::testing::gemm_with;

    fn only_accumulates(trip: &str) -> bool {
        let mut kernel = simplify(&gemm_with(trip));
        super::accumulate(&mut kernel);
        Facts::new(&simplify(&kernel)).dots.iter().all(|dot| dot.only_accumulates)
    }

    #[test]
    fn signs_factors_and_brackets_leave_the_loop() {
        for trip in [
            "acc -= dot::<K>(a, b);",
            "acc = -(dot::<K>(a, b) - acc);",
            "acc += s * dot::<K>(a, b);",
            "acc += dot::<K>(a, b) + dot::<K>(-a, b);",
            "acc -= (dot::<K>(a, b) + dot::<K>(-a, b)) * s;",
        ] {
            assert!(only_accumulates(trip), "{trip}");
        }
    }

    #[test]
    fn a_factor_that_changes_stays() {
        assert!(!only_accumulates("acc += dot::<K>(a, b) * K::tile_start().cast::<f32>();"));
        assert!(!only_accumulates("acc = acc * s - dot::<K>(a, b);"));
    }
}
