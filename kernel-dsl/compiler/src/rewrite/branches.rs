//! Takes branches out of loops, because only a loop with none can be pipelined.

use crate::analysis::use_counts;
use crate::ir::{If, Kernel, Loop, Merge, Op, ParamKind, Statement, ValueId, contains, visit_mut};
use std::collections::BTreeSet;

/// A kernel's loops may be copied this many times. Each copy is several kilobytes of code.
const MOST_COPIES: u32 = 3;

/// Moves each branch whose condition does not change in its loop around that loop, which is copied.
pub(crate) fn unswitch(kernel: &mut Kernel) {
    let (mut body, mut copies_left) = (std::mem::take(&mut kernel.body), MOST_COPIES);
    visit_mut(&mut body, &mut |statement| unswitch_loop(kernel, statement, &mut copies_left));
    kernel.body = body;
}

fn unswitch_loop(kernel: &mut Kernel, statement: &mut Statement, copies_left: &mut u32) {
    let Statement::Loop(inner) = &*statement else { return };
    // A loop around other loops is not pipelined anyway.
    let branch = invariant_branch(inner).filter(|_| !has_loop(&inner.body) && *copies_left > 0);
    let Some(&If { condition, .. }) = branch else { return };
    *copies_left -= 1;
    *statement = switched(kernel, inner, condition, |kernel, mut copy| {
        drop_unchanged_variables(kernel, &mut copy);
        let mut arm = Statement::Loop(copy);
        unswitch_loop(kernel, &mut arm, copies_left);
        arm
    });
}

/// Moves a branch that holds all the inner loops of a loop around that too. No inner loop is copied,
/// and each arm is a nest with no branch in it, which can be flattened.
pub(crate) fn unswitch_nests(kernel: &mut Kernel) {
    let mut body = std::mem::take(&mut kernel.body);
    visit_mut(&mut body, &mut |statement| unswitch_nest(kernel, statement));
    kernel.body = body;
}

fn unswitch_nest(kernel: &mut Kernel, statement: &mut Statement) {
    let Statement::Loop(outer) = &*statement else { return };
    let Some(branch) = invariant_branch(outer) else { return };
    let others = outer.body.iter().filter(|inner| !matches!(inner, Statement::Let(_)));
    if others.count() == 1 && branch.arms.iter().all(|arm| has_loop(arm)) {
        *statement = switched(kernel, outer, branch.condition, |kernel, copy| {
            let mut arm = Statement::Loop(copy);
            unswitch_nest(kernel, &mut arm);
            arm
        });
    }
}

fn has_loop(body: &[Statement]) -> bool {
    contains(body, |inner| matches!(inner, Statement::Loop(_)))
}

fn invariant_branch(inner: &Loop) -> Option<&If> {
    let own = inner.definitions();
    inner.body.iter().find_map(|statement| match statement {
        Statement::If(branch) if !own.contains(&branch.condition) => Some(branch),
        _ => None,
    })
}

/// A branch between two copies of a loop, in which the condition is known. `finish` makes each an arm.
fn switched(
    kernel: &mut Kernel,
    inner: &Loop,
    condition: ValueId,
    mut finish: impl FnMut(&mut Kernel, Loop) -> Statement,
) -> Statement {
    let copies = [0, 1].map(|side| {
        let mut copy = kernel.copy_of_loop(inner);
        let taken = |branch: &If| (branch.condition == condition).then_some(side);
        inline_arms(kernel, &mut copy.body, &taken);
        copy
    });
    let merge = |index: usize| Merge {
        arms: copies.each_ref().map(|copy| copy.carried[index].result),
        result: inner.carried[index].result,
    };
    let merges = (0..inner.carried.len()).map(merge).collect();
    let arms = copies.map(|copy| vec![finish(kernel, copy)]);
    Statement::If(If { condition, arms, merges })
}

/// Replaces each branch of a body for which the arm that is taken is known by that arm.
fn inline_arms(
    kernel: &mut Kernel,
    body: &mut Vec<Statement>,
    taken: &impl Fn(&If) -> Option<usize>,
) {
    for statement in std::mem::take(body) {
        match statement {
            Statement::If(mut branch) if let Some(side) = taken(&branch) => {
                inline_arms(kernel, &mut branch.arms[side], taken);
                body.append(&mut branch.arms[side]);
                for merge in branch.merges {
                    kernel.replace(merge.result, merge.arms[side]);
                    // A later copy of the loop renews only the values that its statements define.
                    body.push(Statement::Let(merge.result));
                }
            }
            other => body.push(other),
        }
    }
}

fn drop_unchanged_variables(kernel: &mut Kernel, inner: &mut Loop) {
    if inner.merge.is_some() {
        return;
    }
    inner.carried.retain(|carried| {
        let mut next = carried.next;
        while let Op::Broadcast(same) = kernel[next].op {
            next = same;
        }
        if next == carried.current {
            kernel.replace(carried.current, carried.initial);
            kernel.replace(carried.result, carried.initial);
        }
        next != carried.current
    });
}

/// Takes the one arm of a constant condition. In a loop, computes both arms of a branch that has
/// only arithmetic and loads, and selects between their results.
pub(crate) fn branches_to_selects(kernel: &mut Kernel) {
    let (uses, mut body) = (use_counts(kernel), std::mem::take(&mut kernel.body));
    convert(kernel, &uses, &mut body, false);
    kernel.body = body;
}

fn convert(kernel: &mut Kernel, uses: &[u32], body: &mut Vec<Statement>, in_loop: bool) {
    for statement in body.iter_mut() {
        let in_loop = in_loop || matches!(statement, Statement::Loop(_));
        statement.bodies_mut().into_iter().for_each(|inner| convert(kernel, uses, inner, in_loop));
    }
    let truths: Vec<Option<f64>> = kernel.value_ids().map(|id| kernel.constant(id)).collect();
    inline_arms(kernel, body, &|branch| {
        truths[branch.condition.0].map(|truth| usize::from(truth == 0.0))
    });
    for statement in std::mem::take(body) {
        match statement {
            Statement::If(branch)
                if in_loop && is_pure(kernel, &branch) && !is_sparse(kernel, uses, &branch) =>
            {
                for Merge { arms: [yes, no], result } in branch.merges {
                    let selected = kernel.select(branch.condition, yes, no);
                    kernel.replace(result, selected);
                }
                body.extend(branch.arms.into_iter().flatten());
            }
            other => body.push(other),
        }
    }
}

/// Whether the arms can run when they are not chosen.
fn is_pure(kernel: &Kernel, branch: &If) -> bool {
    let loads_output = |id: ValueId| matches!(kernel[id].op, Op::Load(tensor, _) if kernel[tensor].kind == ParamKind::Output);
    branch
        .arms
        .iter()
        .flatten()
        .all(|statement| matches!(*statement, Statement::Let(id) if !loads_output(id)))
}

/// Whether data decide if a product is needed. Most tiles may then skip it, which beats overlapping.
fn is_sparse(kernel: &Kernel, uses: &[u32], branch: &If) -> bool {
    let reaches =
        |roots: Vec<ValueId>, passes: &dyn Fn(ValueId) -> bool, wanted: fn(&Op) -> bool| {
            let (mut pending, mut seen) = (roots, BTreeSet::new());
            while let Some(id) = pending.pop() {
                if passes(id) && seen.insert(id) {
                    pending.extend(kernel[id].op.operands());
                }
            }
            seen.into_iter().any(|id| wanted(&kernel[id].op))
        };
    let results = branch.merges.iter().flat_map(|merge| merge.arms).collect();
    let is_needed_elsewhere =
        |id: ValueId| matches!(kernel[id].op, Op::Dot(..)) && uses.get(id.0) > Some(&1);
    reaches(vec![branch.condition], &|_| true, |op| matches!(op, Op::Load(..)))
        && reaches(results, &|id| !is_needed_elsewhere(id), |op| matches!(op, Op::Dot(..)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rewrite::simplify;
    use crate::testing::{body_of, gemm_with};

    fn after(pass: fn(&mut Kernel), trip: &str) -> String {
        let mut kernel = simplify(&gemm_with(trip));
        pass(&mut kernel);
        body_of(&simplify(&kernel))
    }

    #[test]
    fn an_invariant_branch_goes_around_its_loop() {
        let text =
            after(unswitch, "if i > 0 { acc += dot::<K>(a, b); } else { acc -= dot::<K>(a, b); }");
        assert_eq!(text.matches("\n    for tiles<K>").count(), 2, "{text}");
        assert_eq!(text.matches("if ").count(), 1, "{text}");
    }

    #[test]
    fn two_invariant_branches_make_four_loops() {
        let trip = "if i > 0 { acc += dot::<K>(a, b); } else { acc -= dot::<K>(a, b); }
            if s > 0.0 { acc *= s; }";
        assert_eq!(after(unswitch, trip).matches("for ").count(), 4);
    }

    #[test]
    fn a_branch_between_inner_loops_goes_around_the_nest() {
        let inner = |sign| format!("for t in 0..i {{ acc {sign}= dot::<K>(a, b); }}");
        let text = after(
            unswitch_nests,
            &format!("if i > 0 {{ {} }} else {{ {} }}", inner('+'), inner('-')),
        );
        assert_eq!(text.matches("\n    for tiles<K>").count(), 2, "{text}");
        assert_eq!(text.matches("for ").count(), 4, "{text}");
    }

    #[test]
    fn a_copy_that_changes_nothing_goes() {
        let text = after(unswitch, "if i > 0 { acc += dot::<K>(a, b); }");
        assert_eq!(text.matches("for ").count(), 1, "{text}");
    }

    #[test]
    fn a_branch_on_the_position_stays_in_its_loop_or_becomes_a_select() {
        let scaled = "acc += dot::<K>(a, b); if K::tile_start() > i { acc *= s; }";
        assert!(after(unswitch, scaled).contains("\n    if "));
        let text = after(branches_to_selects, scaled);
        assert!(text.contains("select") && !text.contains("if "), "{text}");
    }

    #[test]
    fn a_branch_by_which_data_skip_a_product_stays() {
        let branches = |condition: &str| {
            after(branches_to_selects, &format!("if {condition} {{ acc += dot::<K>(a, b); }}"))
                .contains("if ")
        };
        assert!(branches("p.at::<M>(0).at::<K>(K::tile_start()).load() > 0.0"));
        assert!(!branches("K::tile_start() > i"));
    }
}
