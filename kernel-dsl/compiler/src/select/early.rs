//! Loads an epilogue's inputs before the loop, if registers are to spare, so that nothing waits
//! for them after it.

use super::Selector;
use crate::ir::{Op, Statement};

impl Selector<'_> {
    /// `later` are the statements that follow the loop.
    pub(super) fn load_early(&mut self, later: &[Statement]) {
        let (facts, mut spare) = (self.facts, self.plan.spare_registers);
        for statement in later {
            let Statement::Store(store) = statement else { continue };
            let view = self.home(&self.kernel[store.value].dims);
            for id in facts.expression(store.value) {
                let value = &self.kernel[id];
                let is_free =
                    matches!(value.op, Op::Load(..)) && facts.anchor_level[id.0].is_none();
                let words =
                    || self.plan.elements_per_lane(&value.dims) * value.element.bytes().div_ceil(4);
                if is_free
                    && !self.early.contains(&id)
                    && let Some(left) = spare.checked_sub(words())
                {
                    spare = left;
                    self.early.push(id);
                    self.elements(view).for_each(|at| _ = self.element(id.into(), at));
                }
            }
        }
    }
}
