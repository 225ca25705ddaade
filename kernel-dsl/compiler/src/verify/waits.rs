//! No instruction touches a register that an access in flight may still write, and none overwrites
//! one from which an access may be replayed.

use super::counters::{Queue, Wait};
use super::{Checked, fault};
use crate::machine::{Block, Function, Inst, PHYSICAL, Reg, Unit};
use crate::target::Chip;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

/// A register that an access in flight has a hold on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Hold {
    queue: Queue,
    reg: Reg,
    is_source: bool,
}

/// For each hold, the fewest accesses that have joined its queue since, on any path.
type Holds = BTreeMap<Hold, u32>;

/// One wave, part of the way through a block.
struct Wave<'a> {
    chip: &'a Chip,
    /// Each queue's holds, oldest first, with their access's number. The block's first access is 1.
    queues: [VecDeque<(Hold, i64)>; Queue::COUNT],
    issued: [i64; Queue::COUNT],
    /// By slot, how many holds it is the result of; how many of those are loads; and how many it is a source of.
    results: Vec<u32>,
    loads: Vec<u32>,
    sources: Vec<u32>,
    source_holds: u32,
}

pub(super) fn check<'f>(
    chip: &Chip,
    function: &'f Function,
    successors: &[Vec<usize>],
) -> Checked<'f> {
    let counts = vec![0; PHYSICAL as usize];
    let mut wave = Wave {
        chip,
        queues: Default::default(),
        issued: [0; Queue::COUNT],
        results: counts.clone(),
        loads: counts.clone(),
        sources: counts,
        source_holds: 0,
    };
    let mut entries = vec![Holds::new(); successors.len()];
    let mut stale: BTreeSet<usize> = (0..successors.len()).collect();
    while let Some(block) = stale.pop_first() {
        wave.enter(&entries[block]);
        wave.run(&function.blocks[block])?;
        for (hold, younger) in wave.leave() {
            for &next in &successors[block] {
                let known = entries[next].entry(hold).or_insert(u32::MAX);
                if younger < *known {
                    *known = younger;
                    stale.insert(next);
                }
            }
        }
    }
    Ok(())
}

impl Wave<'_> {
    fn count(&mut self, Hold { queue, reg, is_source }: Hold, change: i32) {
        let add = |count: &mut u32| *count = count.wrapping_add_signed(change);
        if is_source {
            add(&mut self.source_holds);
            return self.sources[reg.slots()].iter_mut().for_each(add);
        }
        self.results[reg.slots()].iter_mut().for_each(add);
        if queue == Queue::Load {
            self.loads[reg.slots()].iter_mut().for_each(add);
        }
    }

    fn hold(&mut self, hold: Hold, number: i64) {
        self.queues[hold.queue as usize].push_back((hold, number));
        self.count(hold, 1);
    }

    fn enter(&mut self, holds: &Holds) {
        let mut holds: Vec<_> = holds.iter().collect();
        holds.sort_by_key(|&(_, &younger)| std::cmp::Reverse(younger));
        self.issued = [0; Queue::COUNT];
        holds.into_iter().for_each(|(&hold, &younger)| self.hold(hold, -i64::from(younger)));
    }

    fn leave(&mut self) -> Vec<(Hold, u32)> {
        let mut left = Vec::new();
        for queue in 0..Queue::COUNT {
            while let Some((hold, number)) = self.queues[queue].pop_back() {
                self.count(hold, -1);
                left.push((hold, (self.issued[queue] - number) as u32));
            }
        }
        left
    }

    fn wait(&mut self, wait: Wait) {
        for queue in 0..Queue::COUNT {
            let done = self.issued[queue] - i64::from(wait.leaves[queue]);
            while let Some((hold, _)) = self.queues[queue].pop_front_if(|front| front.1 <= done) {
                self.count(hold, -1);
            }
            if wait.ends_replays {
                self.queues[queue].retain(|(hold, _)| !hold.is_source);
            }
        }
        if wait.ends_replays {
            self.sources.fill(0);
            self.source_holds = 0;
        }
    }

    fn run<'f>(&mut self, block: &'f Block) -> Checked<'f> {
        let mut lanes = None;
        for inst in &block.insts {
            if inst.unit() == Unit::Control {
                Wait::of(inst).into_iter().for_each(|wait| self.wait(wait));
                continue;
            }
            if self.source_holds > 0 && lanes != inst.mask() {
                return fault(inst, "changes EXEC while an access may be replayed");
            }
            lanes = inst.mask();
            self.check_registers(inst)?;
            self.issue(inst);
        }
        match block.insts.last() {
            Some(last) if self.source_holds > 0 && lanes.is_some() => {
                fault(last, "may be replayed after EXEC is restored")
            }
            _ => Ok(()),
        }
    }

    fn check_registers<'f>(&self, inst: &'f Inst) -> Checked<'f> {
        for reg in inst.reads() {
            for &holds in &self.results[reg.slots()] {
                if holds > 0 {
                    return fault(inst, "reads a register that a load may not have written yet");
                }
            }
        }
        let lands_in_order = inst.unit() == Unit::Load && self.chip.counters.loads_land_in_order;
        for reg in inst.writes() {
            for slot in reg.slots() {
                if self.results[slot] > if lands_in_order { self.loads[slot] } else { 0 } {
                    return fault(inst, "writes a register that a load may still overwrite");
                }
                if self.sources[slot] > 0 {
                    return fault(inst, "overwrites the source of an access that may be replayed");
                }
            }
        }
        Ok(())
    }

    fn issue(&mut self, inst: &Inst) {
        let Some(queue) = Queue::of(self.chip, inst) else { return };
        self.issued[queue as usize] += 1;
        let number = self.issued[queue as usize];
        for &reg in inst.writes() {
            self.hold(Hold { queue, reg, is_source: false }, number);
        }
        if self.chip.replays_accesses && !matches!(queue, Queue::Lds | Queue::Tensor) {
            for &reg in inst.reads() {
                self.hold(Hold { queue, reg, is_source: true }, number);
            }
        }
    }
}
