//! The times of arithmetic that lies between two levels of products, such as a softmax.
//!
//! It takes one whole period at an even pace, beside the products of two other trips.

use super::body::{Body, even};
use crate::machine::Unit;
use crate::machine::dependence::Reason;
use std::collections::BinaryHeap;

/// From the last read of a product's result to the next trip's first write of it.
const REUSE_LEAD: i32 = 24;

impl Body<'_> {
    pub fn spread(&mut self, levels: &[Option<u16>], level: u16) {
        let is_work = |step: &usize| {
            levels[*step] == Some(level)
                && self.main(*step).unit() != Unit::Matrix
                && !self.leaves_loop(*step)
        };
        let mut work: Vec<usize> = (0..self.steps.len()).filter(is_work).collect();
        let precedes_rescale = self.precedes_rescale();
        work.sort_by_key(|&step| !precedes_rescale[step]);
        let total = i64::from(work.iter().map(|&step| self.cost(step)).sum::<i32>().max(1));
        let period = i64::from(self.period);
        let paced = |done: i32| (i64::from(done) * period / total) as i32;

        // It starts as soon as no step would then come before its operands.
        let (mut start, mut done) = (i32::MIN, 0);
        for &step in &work {
            let arrivals = self.sources(step, Unit::Matrix).map(|x| self.time(x) + self.latency(x));
            start = start.max(arrivals.max().map_or(i32::MIN, |time| time - paced(done)));
            done += self.cost(step);
        }
        if start == i32::MIN {
            return;
        }
        for step in self.last_first(&work, |left| start + paced(left), done) {
            done -= self.cost(step);
            if self.main(step).unit() != Unit::Copy {
                self.fix(step, even(start + paced(done)));
            }
        }
    }

    /// The steps of one kind whose results a step reads.
    fn sources(&self, step: usize, unit: Unit) -> impl Iterator<Item = usize> {
        let data = self.steps[step].preds.iter().filter(|edge| edge.reason == Reason::Data);
        data.map(|edge| edge.from as usize).filter(move |&from| self.main(from).unit() == unit)
    }

    /// When the first of the products that add up one result runs.
    fn birth(&self, mut product: usize) -> i32 {
        let level = |step: usize| self.main(step).matrix().map(|product| product.level);
        // One dot's sum is copied to the next dot that adds to it.
        while let Some(earlier) = (self.sources(product, Unit::Copy).chain([product]))
            .flat_map(|step| self.sources(step, Unit::Matrix))
            .find(|&earlier| level(earlier) == level(product))
        {
            product = earlier;
        }
        self.time(product)
    }

    /// The work from its end to its start. It keeps its order, except that a product's result is read
    /// before the next trip needs its registers, which would else take a copy. `time_after` says
    /// when so many cycles of the work are done.
    fn last_first(
        &self,
        work: &[usize],
        time_after: impl Fn(i32) -> i32,
        mut left: i32,
    ) -> Vec<usize> {
        let mut places = vec![None; self.steps.len()];
        work.iter().enumerate().for_each(|(place, &step)| places[step] = Some(place));
        let preds = |place: usize| {
            self.steps[work[place]].preds.iter().filter_map(|edge| places[edge.from as usize])
        };
        let deadline = |place: usize| {
            let births = self.sources(work[place], Unit::Matrix).map(|product| self.birth(product));
            births.min().map_or(i32::MAX, |birth| birth + self.period - REUSE_LEAD)
        };
        let mut followers = vec![0; work.len()];
        (0..work.len()).flat_map(preds).for_each(|pred| followers[pred] += 1);
        // Steps whose followers are all placed: by deadline until that has come, then by place.
        let free = (0..work.len()).filter(|&place| followers[place] == 0);
        let mut too_late: BinaryHeap<_> = free.map(|place| (deadline(place), place)).collect();
        let (mut due, mut order) = (BinaryHeap::new(), Vec::with_capacity(work.len()));
        loop {
            while let Some(&(deadline, place)) = too_late.peek()
                && (deadline >= time_after(left) || due.is_empty())
            {
                too_late.pop();
                due.push(place);
            }
            let Some(place) = due.pop() else { return order };
            order.push(work[place]);
            left -= self.cost(work[place]);
            for pred in preds(place) {
                followers[pred] -= 1;
                too_late.extend((followers[pred] == 0).then(|| (deadline(pred), pred)));
            }
        }
    }
}
