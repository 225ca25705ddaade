//! Makes a scheduled function safe: the weakest waits that will do, barriers, and hazard no-ops.

pub(crate) mod hazards;
#[cfg(test)]
mod tests;
mod vgpr_msb;
mod waits;

use crate::machine::{Function, Inst, Unit, opcode};
use crate::target::Workgroup;

pub(crate) fn synchronise(workgroup: Workgroup, function: &mut Function) {
    wait_before_branching(function);
    let waits = flow(function, |block, state| waits::insertions(workgroup, block, state));
    insert(function, waits);
    function.blocks.iter_mut().for_each(|block| {
        block.insts.retain(|inst| inst.op != opcode::AWAIT && inst.op != opcode::AWAIT_ALL)
    });
    let no_ops = flow(function, |block, state| hazards::insertions(workgroup.chip(), block, state));
    insert(function, no_ops);
    if workgroup.chip().vgprs > 256 {
        let modes = function.blocks.iter().map(vgpr_msb::insertions).collect();
        insert(function, modes);
    }
}

/// A steady loop's branch fills the gap after its last product, so the wait for its first product's
/// operands goes before both. An empty instruction that reads them calls for that wait.
fn wait_before_branching(function: &mut Function) {
    for index in 1..function.blocks.len() {
        let [before, trip] = &mut function.blocks[index - 1..=index] else { continue };
        let [first, .., last, _] = &trip.insts[..] else { continue };
        if trip.is_pipelined() && first.unit() == Unit::Matrix && last.unit() == Unit::Matrix {
            let reader = Inst::new(opcode::AWAIT, &[first.operand(1), first.operand(2)]);
            trip.insts.insert(trip.insts.len() - 2, reader.clone());
            let end = before.insts.len()
                - usize::from(before.insts.last().is_some_and(|inst| inst.unit() == Unit::Branch));
            before.insts.insert(end, reader);
        }
    }
}

/// What is in flight between two blocks.
trait InFlight: Clone + Default {
    /// Adds what is in flight on another path. Returns whether that was anything new.
    fn merge(&mut self, other: &Self) -> bool;
}

/// Instructions to add to a block, each before the one at a position, in order.
type Insertions = Vec<(usize, Inst)>;

/// Visits blocks until what is in flight at the start of each no longer grows.
fn flow<'f, S: InFlight>(
    function: &'f Function,
    visit: impl Fn(&'f crate::machine::Block, &mut S) -> Insertions,
) -> Vec<Insertions> {
    let (count, successors) = (function.blocks.len(), function.successors());
    let (mut entries, mut stale) = (vec![S::default(); count], vec![true; count]);
    let mut insertions = vec![Vec::new(); count];
    let mut index = 0;
    while index < count {
        let mut next = index + 1;
        if std::mem::take(&mut stale[index]) {
            let mut state = entries[index].clone();
            insertions[index] = visit(&function.blocks[index], &mut state);
            for &successor in &successors[index] {
                if entries[successor].merge(&state) {
                    stale[successor] = true;
                    next = next.min(successor);
                }
            }
        }
        index = next;
    }
    insertions
}

fn insert(function: &mut Function, insertions: Vec<Insertions>) {
    for (block, added) in
        function.blocks.iter_mut().zip(insertions).filter(|pair| !pair.1.is_empty())
    {
        let mut insts = Vec::with_capacity(block.insts.len() + added.len());
        let mut added = added.into_iter().peekable();
        for (position, inst) in block.insts.drain(..).enumerate() {
            while let Some((_, extra)) = added.next_if(|extra| extra.0 <= position) {
                insts.push(extra);
            }
            insts.push(inst);
        }
        insts.extend(added.map(|extra| extra.1));
        block.insts = insts;
    }
}
