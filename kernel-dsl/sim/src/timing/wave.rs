//! A wave as the CU model sees it.

use super::cost::{COUNTER_LIMIT, COUNTERS};
use super::record::{Stage, Step};
use super::summary::Cause;
use std::collections::VecDeque;

#[derive(Default)]
pub(super) struct Wave<'a> {
    /// The order in which it was launched.
    pub id: usize,
    pub group: usize,
    /// Whether it is the first of its workgroup, whose stage stands for the others'.
    pub leads: bool,
    pub steps: &'a [Step],
    /// The stage and the loop of its last instruction.
    pub stage: (Stage, Option<usize>),
    pub last_work: u64,
    pub priority: u8,
    pub ready_at: u64,
    /// When it last reached a barrier.
    pub arrived: u64,
    /// Why it is not ready, and the instruction that is to blame.
    pub held_by: (Cause, u32),
    /// The longest that one thing has held it since its last instruction.
    pub stall: (u64, Cause),
    /// When each operation in flight completes, in order.
    in_flight: [VecDeque<u64>; COUNTERS],
}

impl<'a> Wave<'a> {
    pub fn new(id: usize, group: usize, leads: bool, steps: &'a [Step], now: u64) -> Self {
        Self { id, group, leads, steps, ready_at: now, ..Self::default() }
    }

    /// When no more than `limit` operations are left on a counter.
    pub fn drained_at(&self, counter: usize, limit: u8) -> u64 {
        let queue = &self.in_flight[counter];
        queue.len().checked_sub(usize::from(limit) + 1).map_or(0, |index| queue[index])
    }

    /// Counts an operation, which completes no sooner than those before it. Returns when.
    pub fn start(&mut self, counter: usize, completes: u64) -> u64 {
        let queue = &mut self.in_flight[counter];
        let completes = completes.max(queue.back().copied().unwrap_or(0));
        if queue.len() > usize::from(COUNTER_LIMIT[counter]) {
            queue.pop_front();
        }
        queue.push_back(completes);
        completes
    }
}
