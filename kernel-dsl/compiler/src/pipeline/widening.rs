//! The times of arithmetic that makes a product's operands from what a wave has read.

use super::body::{Body, even};
use crate::machine::Unit;

/// From the last of it to the product, which may not follow at once.
const LEAD: i32 = 12;

impl Body<'_> {
    /// Spreads it under the products before the one that needs it, where it would else come in bursts.
    pub fn time_widening(&mut self) {
        let (count, levels) = (self.steps.len(), self.levels());
        // The first product that each step leads to, if it leads to nothing but products.
        let mut needed: Vec<Option<i32>> = vec![None; count];
        for step in (0..count).rev() {
            let (unit, users) = (self.main(step).unit(), &self.steps[step].users);
            needed[step] = match unit {
                Unit::Matrix => self.steps[step].time,
                _ if levels[step].is_some() || !unit.is_valu() && unit != Unit::Copy => None,
                _ => users.iter().map(|&user| needed[user]).min().flatten(),
            };
        }
        let is_work = |step: &usize| self.main(*step).unit().is_valu() && !self.steps[*step].fixed;
        let mut work: Vec<(i32, usize)> =
            (0..count).filter(is_work).filter_map(|step| Some((needed[step]?, step))).collect();
        work.sort_unstable();
        let total: i32 = work.iter().map(|work| self.cost(work.1)).sum();
        let (stretch, mut clock) = ((self.period * 3 / 4).clamp(total, 4 * total), i32::MAX);
        for (product, step) in work.into_iter().rev() {
            clock = clock.min(product - LEAD)
                - (i64::from(self.cost(step)) * i64::from(stretch) / i64::from(total)) as i32;
            self.fix(step, even(clock));
        }
    }
}
