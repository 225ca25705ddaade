//! One trip as a graph of steps, and the passes that carry times along its edges.

use crate::Schedule;
use crate::machine::dependence::{Edge, Reason, Tracker};
use crate::machine::opcode::{S_AND_B64, S_OR_B64, S_XOR_B64, V_READ_FIRST_LANE};
use crate::machine::{Detail, Drain, Inst, Reg, Region, Stream, Unit};
use crate::plan::{Overlap, Plan};
use std::collections::BTreeSet;
use std::ops::Range;

/// An instruction, with those before it that set SCC, VCC or M0 for it.
pub(super) struct Step {
    pub insts: Range<usize>,
    /// Its place among steps with the same time.
    pub rank: usize,
    pub preds: Vec<Edge>,
    /// The steps that read what it writes.
    pub users: Vec<usize>,
    /// Barriers of streams have odd times and all else even, so that barriers that meet are neighbours.
    pub time: Option<i32>,
    /// Its time was decided for it, rather than derived from its users'.
    pub fixed: bool,
}

pub(super) struct Body<'a> {
    pub plan: &'a Plan<'a>,
    pub overlap: Overlap,
    pub insts: Vec<Inst>,
    pub steps: Vec<Step>,
    pub streams: &'a [Stream],
    pub period: i32,
    /// Rescales are to leave the loop.
    pub skips_rescales: bool,
}

pub(super) fn even(time: i32) -> i32 {
    time & !1
}

/// The region that an instruction accesses or guards.
pub(super) fn region_of(inst: &Inst) -> Option<Region> {
    match inst.drains() {
        [Drain::Reads(region) | Drain::Writes { region, .. }] => Some(*region),
        _ => inst.region(),
    }
}

impl<'a> Body<'a> {
    pub fn new(
        plan: &'a Plan<'a>,
        overlap: Overlap,
        insts: Vec<Inst>,
        streams: &'a [Stream],
        slots: usize,
    ) -> Self {
        let mut steps: Vec<Step> = Vec::with_capacity(insts.len());
        let mut tracker = Tracker::new(slots);
        // For each region: its last barrier, then the accesses since.
        let mut regions: Vec<(Region, Vec<usize>)> = Vec::new();
        for (index, inst) in insts.iter().enumerate() {
            if inst.reads().iter().all(|reg| reg.is_virtual()) {
                let rank = 2 * steps.len();
                steps.push(Step {
                    insts: index..index,
                    rank,
                    preds: Vec::new(),
                    users: Vec::new(),
                    time: None,
                    fixed: false,
                });
            }
            let number = steps.len() - 1;
            let step = &mut steps[number];
            step.insts.end = index + 1;
            tracker.visit(number as u32, inst, Reg::is_virtual, &mut step.preds);
            let Some(region) = region_of(inst) else { continue };
            match regions.iter_mut().find(|known| known.0 == region) {
                None => regions.push((region, vec![number])),
                Some((_, since)) => {
                    let earlier = if inst.unit() == Unit::Sync {
                        std::mem::take(since)
                    } else {
                        vec![since[0]]
                    };
                    step.preds.extend(
                        earlier
                            .into_iter()
                            .map(|from| Edge { from: from as u32, reason: Reason::Order }),
                    );
                    since.push(number);
                }
            }
        }
        for user in 0..steps.len() {
            for edge in 0..steps[user].preds.len() {
                if let Edge { from, reason: Reason::Data } = steps[user].preds[edge] {
                    steps[from as usize].users.push(user);
                }
            }
        }
        // An author's groups count on the instructions that the source shows.
        let skips_rescales = overlap.prefetch_global > 0
            && !matches!(plan.request.options.schedule, Some(Schedule::Groups(_)));
        Self { plan, overlap, insts, steps, streams, period: 0, skips_rescales }
    }

    /// The instruction that the rest of a step serves.
    pub fn main(&self, step: usize) -> &Inst {
        &self.insts[self.steps[step].insts.end - 1]
    }

    /// Whether a step changes a variable or memory, which it must not do for a tile that does not exist.
    pub fn has_effect(&self, step: usize) -> bool {
        matches!(self.main(step).detail, Detail::Commit | Detail::Rescale)
            || self.main(step).unit() == Unit::Store
    }

    pub fn time(&self, step: usize) -> i32 {
        self.steps[step].time.unwrap_or(0)
    }

    pub fn fix(&mut self, step: usize, time: i32) {
        (self.steps[step].time, self.steps[step].fixed) = (Some(time), true);
    }

    pub fn leaves_loop(&self, step: usize) -> bool {
        self.skips_rescales && self.is_rescale(step)
    }

    /// The cycles for which a step keeps its wave from issuing, in the trips that need no mask.
    pub fn cost(&self, step: usize) -> i32 {
        if self.leaves_loop(step) {
            return 0;
        }
        let costs = &self.plan.chip.costs;
        self.insts[self.steps[step].insts.clone()]
            .iter()
            .filter(|inst| !inst.is_masking())
            .map(|inst| costs.occupancy(inst) as i32)
            .sum()
    }

    pub fn stream_of(&self, inst: &Inst) -> Option<&'a Stream> {
        let region = region_of(inst)?;
        self.streams.iter().find(|stream| stream.region == region)
    }

    /// How many buffers the region of an instruction has.
    pub fn buffers(&self, inst: &Inst) -> i32 {
        self.stream_of(inst).map_or(1, |stream| stream.region.buffers as i32)
    }

    pub fn accesses(&self, region: Region, writes: bool) -> Vec<usize> {
        let matches =
            |inst: &Inst| inst.region() == Some(region) && inst.unit().writes_lds() == writes;
        (0..self.steps.len()).filter(|&step| matches(self.main(step))).collect()
    }

    /// The barrier after a region's writes, or the one before them.
    pub fn barrier(&self, region: Region, publishes: bool) -> usize {
        let matches = |inst: &Inst| {
            inst.unit() == Unit::Sync
                && region_of(inst) == Some(region)
                && matches!(inst.drains(), [Drain::Writes { .. }]) == publishes
        };
        (0..self.steps.len())
            .find(|&step| matches(self.main(step)))
            .expect("every region has both barriers")
    }

    /// The times of the first and the last step that reads a step's result, looking through copies.
    pub fn use_span(&self, step: usize) -> Option<(i32, i32)> {
        let mut span: Option<(i32, i32)> = None;
        for &user in &self.steps[step].users {
            let Some(time) = self.steps[user].time else { continue };
            let is_move =
                self.main(user).unit() == Unit::Copy && self.main(user).detail != Detail::Commit;
            let last = if is_move { self.use_span(user).map_or(time, |span| span.1) } else { time };
            span = Some(
                span.map_or((time, last), |(first, latest)| (first.min(time), latest.max(last))),
            );
        }
        span
    }

    fn makes_lane_mask(&self, step: usize) -> bool {
        let inst = self.main(step);
        let compares =
            inst.unit() == Unit::Valu && inst.op != V_READ_FIRST_LANE && inst.writes()[0].scalar;
        compares || [S_AND_B64, S_OR_B64, S_XOR_B64].contains(&inst.op)
    }

    /// Whether a step's result leads to the address of a load.
    fn feeds_address(&self, step: usize) -> bool {
        let (mut pending, mut seen) = (vec![step], BTreeSet::new());
        while let Some(step) = pending.pop() {
            for &user in &self.steps[step].users {
                match self.main(user).unit() {
                    Unit::Load | Unit::DirectToLds => return true,
                    unit if unit.is_pure() && seen.insert(user) => pending.push(user),
                    _ => {}
                }
            }
        }
        false
    }

    /// Times every step that is not fixed just before its first user. With `prefetch`, loads go earlier.
    pub fn time_backwards(&mut self, prefetch: bool) {
        let mut loads = Vec::new();
        for step in (0..self.steps.len()).rev() {
            if self.steps[step].fixed {
                continue;
            }
            let Some((first, last)) = self.use_span(step) else { continue };
            let time = match self.main(step).unit() {
                Unit::Load if prefetch => {
                    loads.push((step, first));
                    // Waiting for a table waits for every earlier access, so it goes before its trip's.
                    self.load_time(first, if self.feeds_address(step) { first } else { last })
                }
                // Or else all the masks for one product's operands would be live at once.
                _ if self.makes_lane_mask(step) => first,
                _ => first - even(self.cost(step) + 1),
            };
            self.steps[step].time = Some(time);
        }
        self.space_loads(loads);
    }

    /// Times the bookkeeping that nothing in the trip waits for: it follows what it must follow,
    /// and what it needs comes just before it.
    pub fn time_bookkeeping(&mut self) {
        for step in 0..self.steps.len() {
            if self.steps[step].time.is_none() {
                let times = self.steps[step]
                    .preds
                    .iter()
                    .filter_map(|edge| self.steps[edge.from as usize].time);
                self.steps[step].time = times.max();
            }
        }
        for step in (0..self.steps.len()).rev() {
            if self.steps[step].time.is_none() {
                self.steps[step].time = self.use_span(step).map(|span| span.0);
            }
        }
    }

    /// Where settling has delayed a user, the arithmetic that only serves it follows, so that
    /// results, and above all lane masks, do not pile up.
    pub fn close_gaps(&mut self) {
        for step in (0..self.steps.len()).rev() {
            if !self.steps[step].fixed
                && self.main(step).unit().is_pure()
                && let Some((first, _)) = self.use_span(step)
                && first - self.time(step) > self.cost(step) + 2
            {
                self.steps[step].time = Some(even(first));
            }
        }
    }

    /// Moves every step after those that it depends on.
    pub fn settle(&mut self) {
        for step in 0..self.steps.len() {
            let parity = i32::from(
                self.main(step).unit() == Unit::Sync && self.stream_of(self.main(step)).is_some(),
            );
            let mut time = self.steps[step].time.unwrap_or(i32::MIN);
            for edge in &self.steps[step].preds {
                time = time.max(self.time(edge.from as usize));
            }
            if time == i32::MIN || time < 0 && self.has_effect(step) {
                time = 0;
            }
            self.steps[step].time = Some(time + ((time ^ parity) & 1));
        }
        let times = || (0..self.steps.len()).map(|step| self.time(step));
        let (first, last) = (even(times().min().unwrap_or(0)), times().max().unwrap_or(0));
        if self.overlap.prefetch_global == 0 {
            self.steps.iter_mut().for_each(|step| step.time = step.time.map(|time| time - first));
            self.period = even(last - first + 2);
        } else {
            let end = self.period - 2;
            self.steps.iter_mut().for_each(|step| step.time = step.time.map(|time| time.min(end)));
        }
    }
}
