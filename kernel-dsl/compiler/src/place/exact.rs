//! `bf16x3` turns an infinity into NaN. A tile in which that may have happened is redone in f32.

use crate::Precision;
use crate::analysis::Facts;
use crate::ir::{
    Carried, Compare, Element, If, Kernel, Loop, Merge, Op, Placed, Statement, ValueId, Watch,
};
use crate::plan::Plan;

pub(crate) fn redo_if_not_finite(kernel: &mut Kernel, plan: &Plan) {
    if plan.request.options.precision != Some(Precision::Bf16x3) {
        return;
    }
    let before = kernel.clone();
    let facts = Facts::new(&before);
    let emulated = facts.dots.iter().filter(|dot| plan.request.with(&facts).is_emulated(dot));
    // A variable that only accumulates keeps a NaN, so it is enough to look at it after its loop.
    let watched =
        emulated.map(|dot| (dot.id, (!dot.only_accumulates).then_some(dot.result))).collect();
    let mut body = std::mem::take(&mut kernel.body);
    Redo { kernel, watched }.outside_loops(&mut body);
    kernel.body = body;
}

struct Redo<'k> {
    kernel: &'k mut Kernel,
    /// Each emulated dot, and the value in which to look for its faults on every trip.
    watched: Vec<(ValueId, Option<ValueId>)>,
}

impl Redo<'_> {
    fn is_emulated(&self, id: ValueId) -> bool {
        self.watched.iter().any(|dot| dot.0 == id)
    }

    fn outside_loops(&mut self, body: &mut Vec<Statement>) {
        for statement in std::mem::take(body) {
            match statement {
                Statement::Let(id) if self.is_emulated(id) => self.redo_dot(id, body),
                Statement::Loop(inner)
                    if inner.definitions().into_iter().any(|id| self.is_emulated(id)) =>
                {
                    self.redo_loop(inner, body)
                }
                Statement::If(mut branch) => {
                    branch.arms.iter_mut().for_each(|arm| self.outside_loops(arm));
                    body.push(Statement::If(branch));
                }
                other => body.push(other),
            }
        }
    }

    fn clear_flag(&mut self, like: ValueId) -> ValueId {
        self.kernel.add(Op::Constant(0), Element::F32, like)
    }

    fn watch(&mut self, flag: ValueId, id: ValueId) -> ValueId {
        self.kernel.add(Op::Placed(Placed::Watch(Watch::NotFinite, flag, id)), Element::F32, id)
    }

    fn if_raised(&mut self, flag: ValueId, exact: Vec<Statement>, merges: Vec<Merge>) -> Statement {
        let is_nan = self.kernel.compare(Compare::Ne, flag, flag);
        let condition = self.kernel.add(Op::Placed(Placed::Any(is_nan)), Element::Bool, flag);
        Statement::If(If { condition, arms: [exact, Vec::new()], merges })
    }

    fn make_exact(&mut self, dot: ValueId) {
        let Op::Dot(dim, x, y) = self.kernel[dot].op else { return };
        let [x, y] = [x, y].map(|x| self.kernel.add(Op::Placed(Placed::Exact(x)), Element::F32, x));
        self.kernel.values[dot.0].op = Op::Dot(dim, x, y);
    }

    fn redo_dot(&mut self, id: ValueId, body: &mut Vec<Statement>) {
        let [quick, exact] = [id; 2].map(|id| self.kernel.push(self.kernel[id].clone()));
        self.make_exact(exact);
        let (flag, result) = (self.clear_flag(id), self.kernel.joined_like(id));
        let flag = self.watch(flag, quick);
        self.kernel.replace(id, result);
        body.extend([
            Statement::Let(quick),
            self.if_raised(flag, Vec::new(), vec![Merge { arms: [exact, quick], result }]),
        ]);
    }

    fn redo_loop(&mut self, mut quick: Loop, body: &mut Vec<Statement>) {
        let exact = self.kernel.copy_of_loop(&quick);
        for (original, copy) in quick.definitions().into_iter().zip(exact.definitions()) {
            if self.is_emulated(original) {
                self.make_exact(copy);
            }
        }
        let mut merges = Vec::new();
        for (carried, redone) in quick.carried.iter_mut().zip(&exact.carried) {
            let result =
                std::mem::replace(&mut carried.result, self.kernel.joined_like(redone.result));
            merges.push(Merge { arms: [redone.result, carried.result], result });
        }
        let Some(like) = merges.first().map(|merge| merge.result) else {
            return body.push(Statement::Loop(quick));
        };
        let mut statements = vec![Statement::Loop(quick)];
        let flag = self.clear_flag(like);
        let flag = self.watch_in(&mut statements, flag);
        body.extend(statements);
        body.push(self.if_raised(flag, vec![Statement::Loop(exact)], merges));
    }

    /// Passes the flag through some statements, and returns what it is after them.
    fn watch_in(&mut self, body: &mut Vec<Statement>, mut flag: ValueId) -> ValueId {
        for mut statement in std::mem::take(body) {
            let mut after = Vec::new();
            match &mut statement {
                Statement::Let(id) if self.watched.iter().any(|dot| dot.1 == Some(*id)) => {
                    flag = self.watch(flag, *id)
                }
                Statement::Loop(inner) => {
                    let [current, result] = [flag; 2].map(|like| self.kernel.joined_like(like));
                    let sums: Vec<ValueId> =
                        inner.carried.iter().map(|carried| carried.result).collect();
                    let next = self.watch_in(&mut inner.body, current);
                    if next != current {
                        inner.carried.push(Carried { initial: flag, current, next, result });
                        flag = result;
                    }
                    for sum in sums {
                        if self.kernel[sum].element == Element::F32
                            && self.kernel[sum].dims.len() == 2
                        {
                            // At once, as the next loop may take the sum's registers.
                            flag = self.watch(flag, sum);
                            after.push(Statement::Let(flag));
                        }
                    }
                }
                Statement::If(branch) => {
                    let arms = branch.arms.each_mut().map(|arm| self.watch_in(arm, flag));
                    flag = self.kernel.joined_like(flag);
                    branch.merges.push(Merge { arms, result: flag });
                }
                _ => {}
            }
            body.push(statement);
            body.extend(after);
        }
        flag
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{gemm_function, placed};

    #[test]
    fn an_emulated_loop_gets_an_exact_twin() {
        let function = gemm_function("acc += dot::<K>(a, b);").replace("f16", "f32");
        assert!(!placed("exact", "", &function).contains("exact"));
        let text = placed("exact", "precision = bf16x3", &function);
        assert_eq!(
            ["for ", "= exact", "watch_notfinite"].map(|word| text.matches(word).count()),
            [2, 2, 1],
            "{text}"
        );
    }
}
