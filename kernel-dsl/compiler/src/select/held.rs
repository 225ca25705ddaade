//! Operands that a loop does not change, but that wait in LDS to spare registers.

use super::Selector;
use super::dot::Side;
use super::values::Term;
use crate::ir::Loop;

impl Selector<'_> {
    pub(super) fn is_held(&self, term: Term) -> bool {
        self.sites.iter().any(|staged| staged.is_held && staged.terms.contains(&term))
    }

    /// Writes those of a loop's dots to LDS, unless an earlier copy of the loop has.
    pub(super) fn hold_operands(&mut self, inner: &Loop) {
        let (facts, plan, own) = (self.facts, self.plan, inner.definitions());
        for (index, dot) in facts.dots.iter().enumerate().filter(|(_, dot)| own.contains(&dot.id)) {
            for side in (0..2).filter(|&side| plan.choices.holds(facts, dot, side)) {
                let route = plan.route(index);
                let Side { terms, view, .. } = self.side(index, side, route);
                if self.staged_in(terms[0], view).is_none() {
                    let before = self.sites.len();
                    self.stage(dot, &[(&route.transits[side][0], terms, view)]);
                    self.sites[before..].iter_mut().for_each(|staged| staged.is_held = true);
                }
            }
        }
    }
}
