//! The work that only masks need, which the unmasked copy of a trip leaves out.

use super::body::Body;
use crate::machine::{Detail, Inst, Unmasked};

const LEFT_OUT: Detail = Detail::Masking(Unmasked::Nothing);

impl Body<'_> {
    pub fn mark_masking(&mut self) {
        if !self.insts.iter().any(Inst::is_masking) {
            return;
        }
        for step in (0..self.steps.len()).rev() {
            let insts = self.steps[step].insts.clone();
            let is_temporary = |inst: &Inst| {
                let updates = inst.writes().iter().any(|own| {
                    own.is_virtual() && inst.reads().iter().any(|reg| reg.overlaps(*own))
                });
                inst.unit().is_pure() && inst.detail == Detail::None && !updates
            };
            if self.insts[insts.clone()].iter().all(is_temporary) && self.serves_only_masks(step) {
                self.insts[insts].iter_mut().for_each(|inst| inst.detail = LEFT_OUT);
            }
        }
    }

    /// A masked pass may follow an unmasked one, so what is handed from pass to pass stays.
    pub fn keep_what_later_passes_need(&mut self) {
        for step in (0..self.steps.len()).rev() {
            let pass = |step: usize| self.time(step).div_euclid(self.period);
            let is_local = || self.steps[step].users.iter().all(|&user| pass(user) == pass(step));
            if self.main(step).detail == LEFT_OUT && !(is_local() && self.serves_only_masks(step)) {
                self.insts[self.steps[step].insts.clone()]
                    .iter_mut()
                    .for_each(|inst| inst.detail = Detail::None);
            }
        }
    }

    fn serves_only_masks(&self, step: usize) -> bool {
        let (own, users) = (&self.insts[self.steps[step].insts.clone()], &self.steps[step].users);
        let ignores_it = |&user: &usize| match self.main(user).detail {
            Detail::Masking(Unmasked::Nothing) => true,
            Detail::Masking(Unmasked::Operand(kept)) => {
                let kept = self.main(user).operand(kept).reg();
                !own.iter()
                    .flat_map(Inst::writes)
                    .any(|&reg| kept.is_some_and(|kept| kept.overlaps(reg)))
            }
            _ => false,
        };
        !users.is_empty() && users.iter().all(ignores_it)
    }
}
