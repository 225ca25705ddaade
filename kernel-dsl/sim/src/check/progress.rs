//! Tells a long loop from an endless one: an honest loop keeps reaching memory that it has not touched.
//!
//! Work is counted in scalar instructions. Each new line of memory pays for some, and a thread whose
//! unpaid work passes the limit has a runaway. Memory is finite, so every endless loop gets there.

use super::Touch;
use crate::exec::{Lanes, for_lanes};
use std::collections::HashMap;

const LINE_BYTES: u64 = 64;
/// About 50 times what a large GEMM needs.
const WORK_FOR_A_LINE: u64 = 1024;
/// Lines are not recorded until a workgroup has done this much, which most never do.
const FREE_WORK: u64 = 1 << 22;
/// So many reads in a row of addresses just read mean that a workgroup is waiting for another.
const POLLS: u32 = 64;

/// What one workgroup does.
#[derive(Default)]
pub(crate) struct Progress {
    total_work: u64,
    latest: Activity,
    /// A bit for each line touched, 64 to an entry.
    touched: HashMap<u64, u64>,
    recent_reads: [u64; 16],
    oldest: usize,
    repeats: u32,
}

#[derive(Default)]
pub(crate) struct Activity {
    pub work: u64,
    new_lines: u64,
    pub is_polling: bool,
}

impl Progress {
    pub fn start(&mut self) {
        *self = Self::default();
    }

    pub fn add_work(&mut self, work: u64) {
        self.latest.work += work;
        self.total_work += work;
    }

    /// `inside` are the lanes that lie within a buffer, and it must have some.
    pub fn touch(&mut self, lanes: &Lanes, inside: u64, touch: Touch) {
        let first = lanes.addresses[inside.trailing_zeros() as usize];
        if touch != Touch::Write && self.recent_reads.contains(&first) {
            self.repeats = self.repeats.saturating_add(1);
        } else if touch != Touch::Write {
            (self.recent_reads[self.oldest], self.repeats) = (first, 0);
            self.oldest = (self.oldest + 1) % self.recent_reads.len();
        }
        let mut previous = None;
        for_lanes!(lane in if self.total_work < FREE_WORK { 0 } else { inside } => {
            let line = lanes.addresses[lane] / LINE_BYTES;
            if previous.replace(line) != Some(line) {
                let (lines, bit) = (self.touched.entry(line / 64).or_default(), 1 << (line % 64));
                self.latest.new_lines += u64::from(*lines & bit == 0);
                *lines |= bit;
            }
        });
    }

    pub fn is_polling(&self) -> bool {
        self.repeats >= POLLS
    }

    /// What it has done since the last call.
    pub fn take(&mut self) -> Activity {
        Activity { is_polling: self.is_polling(), ..std::mem::take(&mut self.latest) }
    }
}

/// The work of one thread since it last finished a workgroup.
#[derive(Default)]
pub(crate) struct Watchdog {
    work: u64,
    paid: u64,
}

impl Watchdog {
    /// Returns the work that is unpaid. Savings let a kernel pass over its data again, and are capped
    /// so that a loop which follows an honest stretch is caught in a like time.
    pub fn charge(&mut self, activity: &Activity) -> u64 {
        self.work += activity.work;
        self.paid = (self.paid + activity.new_lines * WORK_FOR_A_LINE).min(8 * self.work);
        self.work.saturating_sub(self.paid + FREE_WORK)
    }
}
