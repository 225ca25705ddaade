//! Shows each executed stretch of code to the hazard rules once.
//!
//! A hazard depends only on the last few instructions, so a loop is checked on its way in and on
//! its second trip, and costs next to nothing after that.

use super::{Report, hazards};
use crate::Program;
use std::collections::HashSet;

/// Enough history for any rule: no hazard is longer than 20 wait states, and on the WMMA chips,
/// where only vector instructions count, they are seldom far apart.
const MAX_STRETCHES: usize = 22;
const ENOUGH_INSTRUCTIONS: u32 = 128;
const MAX_REMEMBERED: usize = 1 << 16;

/// The first and the last of some instructions that ran with no taken branch between them.
type Stretch = (u32, u32);

pub(super) struct Paths {
    /// For each wave, its latest stretches. The last is still open.
    recent: Vec<Vec<Stretch>>,
    checked: HashSet<Vec<Stretch>>,
    last_checked: Vec<Stretch>,
}

impl Paths {
    pub fn new(waves: usize) -> Self {
        Self { recent: vec![Vec::new(); waves], checked: HashSet::new(), last_checked: Vec::new() }
    }

    pub fn start(&mut self, entry: u32) {
        for path in &mut self.recent {
            path.clear();
            path.push((entry, entry));
        }
    }

    pub fn open(&mut self, wave: usize, first: u32) {
        let path = &mut self.recent[wave];
        let (mut kept, mut instructions) = (0, 0);
        while kept < path.len().min(MAX_STRETCHES) && instructions < ENOUGH_INSTRUCTIONS {
            kept += 1;
            let (first, last) = path[path.len() - kept];
            instructions += (last + 1).saturating_sub(first);
        }
        path.drain(..path.len() - kept);
        path.push((first, first));
    }

    pub fn close(&mut self, wave: usize, last: u32, program: &Program, report: &mut Report) {
        let path = &mut self.recent[wave];
        let Some(open) = path.last_mut() else { return };
        open.1 = last;
        let fresh = (last + 1).saturating_sub(open.0) as usize;
        if *path == self.last_checked {
            return;
        }
        self.last_checked.clone_from(path);
        if self.checked.contains(path) {
            return;
        }
        if self.checked.len() == MAX_REMEMBERED {
            self.checked.clear();
        }
        self.checked.insert(path.clone());
        let executed: Vec<u32> = path.iter().flat_map(|&(first, last)| first..=last).collect();
        let context = (executed.len() - fresh).saturating_sub(ENOUGH_INSTRUCTIONS as usize);
        hazards::check(program, &executed[context..], fresh, report);
    }

    /// The target and the position of the wave's latest backward branch.
    pub fn last_loop(&self, wave: usize) -> Option<Stretch> {
        self.recent[wave]
            .windows(2)
            .rev()
            .map(|pair| (pair[1].0, pair[0].1))
            .find(|(target, branch)| target <= branch)
    }
}
