//! Every wait takes an issue slot, so an earlier one takes over a later one's work if that cannot stall it.

use super::{Counter, LDS, Wait};
use crate::machine::{Block, Inst};
use crate::target::Workgroup;

/// An LDS access that was issued this many cycles ago has surely finished.
const LDS_SETTLED: i32 = 112;

/// The waits of one block.
pub(super) struct Waits<'a> {
    block: &'a Block,
    kept: Vec<Wait>,
    /// Where the last wait was needed, whether or not it was kept.
    last_position: usize,
    /// By counter, the accesses issued before the block.
    inherited: [u32; 6],
    /// In a pipelined loop, when each of the block's own LDS accesses is issued.
    lds_times: Vec<i32>,
    /// [`LDS_SETTLED`], in the cycles of one wave.
    settled: i32,
}

impl<'a> Waits<'a> {
    pub fn new(workgroup: Workgroup, block: &'a Block, inherited: [u32; 6]) -> Self {
        let lds = block.insts.iter().filter(|inst| inst.unit().is_lds());
        Self {
            block,
            kept: Vec::new(),
            last_position: 0,
            inherited,
            lds_times: if block.is_pipelined() {
                lds.map(|inst| inst.time).collect()
            } else {
                Vec::new()
            },
            settled: LDS_SETTLED / workgroup.waves_per_simd.min(2) as i32,
        }
    }

    pub fn add(&mut self, mut wait: Wait, inst: &Inst) {
        let is_adjacent =
            std::mem::replace(&mut self.last_position, wait.position) + 1 == wait.position;
        if wait.counts[Counter::Scalar as usize].is_none() {
            for counter in [Counter::Load as usize, LDS] {
                self.hand_over(&mut wait, counter, is_adjacent && inst.unit().is_valu());
            }
        }
        if wait.sources || wait.counts != [None; 6] {
            self.kept.push(wait);
        }
    }

    pub fn finish(self) -> Vec<Wait> {
        self.kept
    }

    /// Leaves one counter to the last wait on it, if that is free. `continues_run` says that this
    /// is the next of a run of uses, each of which would have a wait.
    fn hand_over(&mut self, wait: &mut Wait, counter: usize, continues_run: bool) {
        let Some(count) = wait.counts[counter] else { return };
        let Some(earlier) = self.kept.iter().rposition(|kept| kept.counts[counter].is_some())
        else {
            return;
        };
        let access = wait.issued[counter] - count;
        let Some(younger) = self.kept[earlier].issued[counter].checked_sub(access) else { return };
        let own = access.checked_sub(self.inherited[counter] + 1);
        let is_free = if self.block.is_pipelined() {
            counter == LDS && self.has_settled(own, self.kept[earlier].position)
        } else {
            // A prefetch that a loop left behind only stands in the way of a new value.
            continues_run || own.is_none() && !wait.is_for_operand
        };
        if is_free {
            (self.kept[earlier].counts[counter], wait.counts[counter]) = (Some(younger), None);
        }
    }

    /// Whether the block's `own`th LDS access, or else one from before the block, is over at a position.
    fn has_settled(&self, own: Option<u32>, position: usize) -> bool {
        let issued = own.map_or(0, |own| self.lds_times[own as usize]);
        self.block.insts[position].time - issued >= self.settled
    }
}
