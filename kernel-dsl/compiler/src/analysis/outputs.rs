//! Which loads of outputs could race with the kernel's own stores.

use super::Facts;
use crate::ir::{Op, ParamId, Statement, ValueId, contains, visit};

/// Loads are made when first needed. That is safe for an output only if each thread reads just
/// the elements that it goes on to store; every other load of an output is pinned.
pub(super) fn pinned_loads(facts: &Facts) -> Vec<bool> {
    let mut pinned = vec![false; facts.uses.len()];
    for id in facts.live() {
        if let Op::Load(tensor, _) = facts.kernel[id].op
            && facts.stores.iter().any(|store| store.0.tensor == tensor)
        {
            pinned[id.0] = !is_updated_in_place(facts, id, tensor);
        }
    }
    pinned
}

fn is_updated_in_place(facts: &Facts, load: ValueId, tensor: ParamId) -> bool {
    let kernel = facts.kernel;
    let mut derived = vec![false; facts.uses.len()];
    derived[load.0] = true;
    for id in facts.live() {
        if kernel[id].op.operands().iter().any(|operand| derived[operand.0]) {
            if !kernel[id].op.is_elementwise() || matches!(kernel[id].op, Op::Load(..)) {
                return false;
            }
            derived[id.0] = true;
        }
    }
    // The layout of a vector or a scalar repeats it in threads that do not store it.
    let mut safe = kernel[load].dims.len() == 2 && facts.access(load).is_plain();
    let mut stored = false;
    visit(&kernel.body, &mut |statement, around| {
        let uses_load = statement.reads().iter().any(|value| derived[value.0]);
        match statement {
            Statement::Store(store) if store.tensor == tensor => {
                let in_loop = around.iter().any(|outer| matches!(outer, Statement::Loop(_)));
                safe &= !stored && !in_loop && store.at == kernel[load].op.operands();
                stored = true;
            }
            Statement::Let(id) => safe &= !(stored && *id == load),
            // A branch hands its values on after any store inside it.
            Statement::If(branch) => {
                let stores = |arm: &Vec<Statement>| {
                    contains(arm, |inner| matches!(inner, Statement::Store(_)))
                };
                safe &= !(uses_load && (stored || branch.arms.iter().any(stores)));
            }
            _ => safe &= !(stored && uses_load),
        }
    });
    safe
}
