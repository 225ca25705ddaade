//! Which cache lines an access touches, and how far away each of them is.

use super::chip::Chip;
use super::core::TAG_BANKS;
use crate::exec::Access;
use std::collections::HashMap;
use std::ops::Range;

/// Appends the distinct lines of `line_bytes`, a power of two, that `access` touches.
pub(super) fn lines(access: &Access, line_bytes: u32, out: &mut Vec<u64>) {
    let (shift, start) = (line_bytes.ilog2(), out.len());
    let mut previous = u64::MAX;
    for (_, address) in access.active() {
        let last = address.wrapping_add(u64::from(access.bytes.max(1)) - 1);
        for line in [address >> shift, last >> shift] {
            if line != previous && !out[start..].contains(&line) {
                out.push(line);
            }
            previous = line;
        }
    }
}

/// How unevenly lines fall on L1's tag banks: 0 if they are spread, and 1 if all are on one, as
/// rows that lie a multiple of 512 bytes apart are.
pub(super) fn aliasing(lines: &[u64]) -> f64 {
    let mut banks = [0; TAG_BANKS];
    lines.iter().for_each(|&line| banks[line as usize % TAG_BANKS] += 1);
    let (busiest, even) = (banks.into_iter().max().unwrap_or(0), lines.len().div_ceil(TAG_BANKS));
    (busiest - even) as f64 / (lines.len() - even).max(1) as f64
}

/// The address ranges of a launch's buffers.
pub(super) struct Buffers(pub Vec<Range<u64>>);

impl Buffers {
    /// The index of the buffer that an access is in, or one more than the last if it is in none.
    pub fn holding(&self, access: &Access) -> usize {
        let address = access.active().next().map(|(_, address)| address);
        let index = address.and_then(|at| self.0.iter().position(|range| range.contains(&at)));
        index.unwrap_or(self.0.len())
    }
}

/// Where a workgroup finds a line that it reads.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Level {
    L1,
    /// It read the line earlier itself.
    L2,
    /// The line is new to it. A neighbour on the same die may be fetching it too.
    Beyond,
}

/// One workgroup's share of L1 and L2, each replacing its oldest line.
pub(super) struct Caches {
    /// For each line, the number of fills that each cache had seen when the line entered it.
    filled: HashMap<u64, [u32; 2]>,
    fills: [u32; 2],
    capacity: [u32; 2],
}

impl Caches {
    /// For one of `resident` workgroups on each CU.
    pub fn new(chip: &Chip, resident: u32) -> Self {
        let core = chip.core();
        let capacity =
            [core.l1_bytes, core.l2_bytes / (chip.cus / chip.dies)].map(|n| n / core.line);
        Self { filled: HashMap::new(), fills: [0; 2], capacity: capacity.map(|n| n / resident) }
    }

    pub fn read(&mut self, line: u64) -> Level {
        let filled = self.filled.entry(line).or_default();
        for (cache, level) in [Level::L1, Level::L2].into_iter().enumerate() {
            if filled[cache] != 0 && self.fills[cache] - filled[cache] < self.capacity[cache] {
                return level;
            }
            self.fills[cache] += 1;
            filled[cache] = self.fills[cache];
        }
        Level::Beyond
    }
}
