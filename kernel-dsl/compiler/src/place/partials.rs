//! Lets each thread keep a [part](crate::analysis::Partial) of a variable until its loop ends.

use super::replace_loops;
use crate::analysis::Facts;
use crate::ir::{Kernel, Op, PartsId, Placed, Statement};
use crate::plan::Plan;

pub(crate) fn keep_in_parts(kernel: &mut Kernel, _: &Plan) {
    let partials = Facts::new(kernel).partials;
    replace_loops(kernel, &mut |kernel, mut inner| {
        for carried in &mut inner.carried {
            let Some(number) = partials.iter().position(|partial| partial.carried == *carried)
            else {
                continue;
            };
            let (partial, parts, whole) = (&partials[number], PartsId(number), carried.result);
            for &id in &partial.reductions {
                if let Op::Reduce(how, dim, terms) = kernel[id].op {
                    kernel.values[id.0].op =
                        Op::Placed(Placed::ReduceInLane(how, parts, dim, terms));
                }
            }
            let (how, element) = (partial.how, kernel[whole].element);
            carried.initial = kernel.add(
                Op::Placed(Placed::Split(how, parts, carried.initial)),
                element,
                carried.initial,
            );
            carried.result = kernel.joined_like(whole);
            let joined = kernel.add(
                Op::Placed(Placed::Join(how, parts, carried.result)),
                element,
                partial.reductions[0],
            );
            kernel.replace(whole, joined);
        }
        vec![Statement::Loop(inner)]
    });
}

#[cfg(test)]
mod tests {
    use crate::testing::{ATTENTION, placed};

    #[test]
    fn a_denominator_is_kept_in_parts_and_a_maximum_that_is_read_is_not() {
        let text = placed("partials", "", ATTENTION);
        for operation in ["parts_of_sum", "sum_in_lane<N>", "sum_of_parts", "max_over<N>"] {
            assert_eq!(text.matches(operation).count(), 1, "{operation} in {text}");
        }
    }
}
