//! A branch's arms never run together, so they can have the same registers and LDS.

use crate::ir::{Kernel, Op, Statement, ValueId, visit};

/// For each value, whether it is in the arm of a branch that has fewer dots than the other, or as
/// many and fewer values. What the other arm needs of a CU then stands for both.
pub(super) fn in_lesser_arm(kernel: &Kernel) -> Vec<bool> {
    let mut lesser = vec![false; kernel.values.len()];
    visit(&kernel.body, &mut |statement, _| {
        let Statement::If(branch) = statement else { return };
        let arms = branch.arms.each_ref().map(|arm| {
            let mut values: Vec<ValueId> = Vec::new();
            visit(arm, &mut |statement, _| values.extend(statement.defines()));
            let dots = values.iter().filter(|&&id| matches!(kernel[id].op, Op::Dot(..))).count();
            (dots, values)
        });
        let least = arms.iter().min_by_key(|(dots, values)| (*dots, values.len()));
        least.into_iter().flat_map(|(_, values)| values).for_each(|id| lesser[id.0] = true);
    });
    lesser
}

#[cfg(test)]
mod tests {
    use crate::analysis::Facts;
    use crate::rewrite::{simplify, unswitch};
    use crate::testing::gemm_with;

    #[test]
    fn of_two_copies_of_a_loop_the_one_with_more_dots_counts() {
        let trip = "acc += dot::<K>(a, b); if i > 0 { acc += dot::<K>(-a, b); }";
        let mut kernel = simplify(&gemm_with(trip));
        unswitch(&mut kernel);
        let kernel = simplify(&kernel);
        let facts = Facts::new(&kernel);
        let lesser: Vec<bool> =
            facts.dots.iter().map(|dot| facts.in_lesser_arm[dot.id.0]).collect();
        assert_eq!(lesser, [false, false, true]);
    }
}
