//! Deals a grid's workgroups to the CUs, and finds when the last one ends.
//!
//! A few workgroups of different lengths have been timed in detail. Any other is taken to go
//! through their stretches of work in turn, each at the pace that its company allows just then.

use super::chip::Chip;

/// Rounds of workgroups that are dealt one by one. Those before them count by throughput.
const DEALT_ROUNDS: u64 = 12;

/// The cycles of one length of workgroup.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sample {
    pub work: f64,
    /// With every slot of the chip taken.
    pub crowded: f64,
    /// With its CU full and the rest of the chip idle.
    pub full_cu: f64,
    /// With the chip to itself.
    pub alone: f64,
}

#[derive(Clone, Copy)]
struct Running {
    cu: usize,
    done: f64,
    work: f64,
}

pub(super) struct Grid<'a> {
    pub chip: &'a Chip,
    pub groups: u64,
    /// Workgroups on a full CU.
    pub resident: u32,
    /// In order of work, the last being the longest.
    pub samples: &'a [Sample],
}

impl Grid<'_> {
    /// The cycles that a unit of work takes after `done` units, and up to where that holds.
    fn pace(&self, done: f64, on_cu: u32, load: f64) -> (f64, f64) {
        let index = self.samples.iter().position(|sample| done < sample.work);
        let index = index.unwrap_or(self.samples.len() - 1);
        let (from, to) = (
            index.checked_sub(1).map(|i| self.samples[i]).unwrap_or_default(),
            self.samples[index],
        );
        let company = f64::from(on_cu - 1) / f64::from(self.resident - 1).max(1.0);
        let cycles = |s: Sample| (s.alone + (s.full_cu - s.alone) * company).max(s.crowded * load);
        (((cycles(to) - cycles(from)) / (to.work - from.work)).max(1e-6), to.work)
    }

    fn crowded_cycles(&self, work: f64) -> f64 {
        let (mut done, mut cycles) = (0.0, 0.0);
        while done < work {
            let (pace, until) = self.pace(done, self.resident, 1.0);
            cycles += pace * (until.min(work) - done);
            done = until;
        }
        cycles
    }

    /// The launch's cycles, and those for which the average CU has no workgroup. Each workgroup's
    /// work is at most the longest sample's.
    pub fn cycles(&self, work_of: impl Fn(u64) -> f64) -> (f64, f64) {
        let (cus, dies) = (self.chip.cus as usize, self.chip.dies as usize);
        let slots = (cus as u64 * u64::from(self.resident)).min(self.groups);
        let early_rounds = (self.groups / slots).saturating_sub(DEALT_ROUNDS);
        let early = early_rounds * slots;
        // Dies do not share work, so each starts on its last rounds when it has done its early ones.
        let early_cycles = |die: u64| {
            let stride = (early / dies as u64 / 1024) | 1;
            let groups = (die..early).step_by(dies * stride as usize);
            let (sum, count) = groups.fold((0.0, 0.0), |(sum, count), group| {
                (sum + self.crowded_cycles(work_of(group)), count + 1.0)
            });
            sum / f64::max(count, 1.0) * early_rounds as f64
        };
        let mut now = (0..dies as u64).map(early_cycles).fold(0.0, f64::max);
        let mut next: Vec<u64> = (early..).take(dies).collect();
        let (mut on_cu, mut running, mut vacant) = (vec![0; cus], Vec::new(), 0.0);
        // Events closer than this are merged, which bounds the number of steps.
        let least_step = self.samples[self.samples.len() - 1].crowded / 400.0;
        loop {
            for (die, next) in next.iter_mut().enumerate() {
                while *next < self.groups
                    && let Some(cu) = (die..cus).step_by(dies).min_by_key(|&cu| on_cu[cu])
                    && on_cu[cu] < self.resident
                {
                    on_cu[cu] += 1;
                    running.push(Running { cu, done: 0.0, work: work_of(*next) });
                    *next += dies as u64;
                }
            }
            let load = running.len() as f64 / slots as f64;
            let stretch = |each: &Running| {
                let (pace, until) = self.pace(each.done, on_cu[each.cu], load);
                (pace, until.min(each.work))
            };
            let stretches: Vec<(f64, f64)> = running.iter().map(stretch).collect();
            let left = running
                .iter()
                .zip(&stretches)
                .map(|(each, (pace, until))| (until - each.done) * pace);
            let Some(first) = left.clone().reduce(f64::min) else { return (now, vacant) };
            let step = left.filter(|&cycles| cycles <= first + least_step).fold(first, f64::max);
            now += step;
            vacant += step * on_cu.iter().filter(|&&count| count == 0).count() as f64 / cus as f64;
            for (each, (pace, until)) in running.iter_mut().zip(stretches) {
                let arrives = (until - each.done) * pace <= step;
                each.done = if arrives { until } else { each.done + step / pace };
                on_cu[each.cu] -= u32::from(each.done >= each.work);
            }
            running.retain(|each| each.done < each.work);
        }
    }
}
