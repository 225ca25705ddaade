//! Tells a long loop from an endless one: an honest loop keeps reaching memory that it has not touched.

use super::Touch;
use std::collections::HashSet;

#[derive(Default)]
pub(crate) struct Progress {
    /// Work done since the last call of [`Progress::take`].
    pub work: u64,
    /// One address of each access within a buffer.
    touched: HashSet<u64>,
    has_advanced: bool,
    has_polled: bool,
}

/// What a workgroup has done lately.
pub(crate) struct Activity {
    pub work: u64,
    /// It has touched new memory.
    pub has_advanced: bool,
    /// It has read old memory again, so it may be waiting for another workgroup.
    pub has_polled: bool,
}

impl Progress {
    pub fn start(&mut self) {
        self.touched.clear();
    }

    pub fn touch(&mut self, address: u64, touch: Touch) {
        let is_new = self.touched.insert(address);
        self.has_advanced |= is_new;
        self.has_polled |= !is_new && touch != Touch::Write;
    }

    pub fn take(&mut self) -> Activity {
        use std::mem::take;
        Activity {
            work: take(&mut self.work),
            has_advanced: take(&mut self.has_advanced),
            has_polled: take(&mut self.has_polled),
        }
    }
}
