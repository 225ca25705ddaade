//! Which variables can have the same registers, because one ends where the next begins.

use super::Facts;
use crate::ir::{Op, Placed, Statement, ValueId, visit};

/// For each value that a loop or a branch defines, the first of those that it shares registers with.
pub(crate) fn register_groups(facts: &Facts) -> Vec<ValueId> {
    let kernel = facts.kernel;
    let mut groups =
        Groups { facts, uses: facts.uses.clone(), first: kernel.value_ids().collect() };
    // These are done with their operand before anything can take its registers.
    for id in facts.live() {
        if let Op::Placed(Placed::Partial(x, _) | Placed::Watch(_, _, x)) = kernel[id].op {
            groups.uses[x.0] -= 1;
        }
    }
    groups.join_in(&kernel.body);
    kernel.value_ids().map(|id| groups.find(id)).collect()
}

struct Groups<'f> {
    facts: &'f Facts<'f>,
    uses: Vec<u32>,
    first: Vec<ValueId>,
}

impl Groups<'_> {
    fn find(&self, mut id: ValueId) -> ValueId {
        while self.first[id.0] != id {
            id = self.first[id.0];
        }
        id
    }

    fn join(&mut self, x: ValueId, y: ValueId) {
        let [x, y] = [x, y].map(|id| self.find(id));
        self.first[x.max(y).0] = x.min(y);
    }

    /// Whether a variable is read once only, to start another. Counters are not variables.
    fn ends_in(&self, id: ValueId, next: ValueId) -> bool {
        let facts = self.facts;
        let is_counter = facts
            .loops
            .iter()
            .any(|inner| [inner.counter(), inner.form.stop()].contains(&Some(id)));
        facts.kernel[id].op == Op::Joined
            && self.uses[id.0] == 1
            && facts.level[id.0] == facts.level[next.0]
            && !is_counter
    }

    fn join_in(&mut self, body: &[Statement]) {
        for statement in body {
            statement.bodies().into_iter().for_each(|inner| self.join_in(inner));
            match statement {
                Statement::Loop(inner) => {
                    for carried in &inner.carried {
                        self.join(carried.current, carried.result);
                        if self.ends_in(carried.initial, carried.result) {
                            self.join(carried.initial, carried.result);
                        }
                    }
                }
                Statement::If(branch) => {
                    let mut inside = Vec::new();
                    for arm in &branch.arms {
                        visit(arm, &mut |statement, _| inside.extend(statement.defines()));
                    }
                    for merge in &branch.merges {
                        // Two variables from before the branch are both live as it starts.
                        let mut has_earlier = false;
                        for arm in merge.arms {
                            let is_earlier = !inside.contains(&self.find(arm));
                            if self.ends_in(arm, merge.result) && !(is_earlier && has_earlier) {
                                has_earlier |= is_earlier;
                                self.join(arm, merge.result);
                            }
                        }
                    }
                }
                _ => {}
            }
        }
    }
}
