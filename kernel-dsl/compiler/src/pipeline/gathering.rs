//! The times of arithmetic that takes from a load on its way to LDS, and leads to no product.

use super::body::{Body, even};
use crate::machine::dependence::Reason;
use crate::machine::{Detail, Unit};

impl Body<'_> {
    /// Such work comes before the load's local write, so that the write still frees its registers.
    pub fn time_gathering(&mut self) {
        let count = self.steps.len();
        // The first local write or product that each step leads to.
        let mut needed: Vec<Option<i32>> = vec![None; count];
        for step in (0..count).rev() {
            needed[step] = match self.main(step).unit() {
                Unit::LdsWrite | Unit::Matrix => self.steps[step].time,
                _ => self.steps[step].users.iter().filter_map(|&user| needed[user]).min(),
            };
        }
        let lead = even((self.period - self.memory_lead()).clamp(0, self.period * 3 / 8));
        // Each load has a clock, which the steps that follow from it move on.
        let mut clocks: Vec<_> = needed.iter().map(|time| time.map(|time| time - lead)).collect();
        let mut sources: Vec<Option<usize>> = vec![None; count];
        for step in 0..count {
            let inst = self.main(step);
            if inst.unit() == Unit::Load {
                sources[step] = needed[step].and(Some(step));
            } else if inst.detail == Detail::Commit || inst.unit().is_pure() {
                let data = self.steps[step].preds.iter().filter(|edge| edge.reason == Reason::Data);
                sources[step] = data
                    .filter_map(|edge| sources[edge.from as usize])
                    .max_by_key(|&load| clocks[load]);
                if let Some(clock) = sources[step].and_then(|load| clocks[load].as_mut())
                    && needed[step].is_none()
                {
                    *clock += self.cost(step);
                    self.fix(step, even(*clock));
                }
            }
        }
    }
}
