//! Counted waits. Accesses of one kind complete in order, so waiting until at most `n` are
//! outstanding guarantees all but the youngest `n`.

mod merge;
mod scoreboard;

use super::Insertions;
use crate::machine::{Block, Inst};
use crate::target::{Chip, Workgroup};
use merge::Waits;
use scoreboard::{Pending, Scoreboard};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Counter {
    Load,
    Store,
    Lds,
    /// These complete in any order.
    Scalar,
    Async,
    Tensor,
}

const COUNTERS: [Counter; 6] =
    [Counter::Load, Counter::Store, Counter::Lds, Counter::Scalar, Counter::Async, Counter::Tensor];
const LDS: usize = Counter::Lds as usize;

/// What a wait asks of each counter.
type Counts = [Option<u32>; 6];

struct Wait {
    position: usize,
    counts: Counts,
    /// It waits for replays too.
    sources: bool,
    /// The accesses issued before it.
    issued: [u32; 6],
    /// Its instruction reads a load's result, rather than only overwriting it.
    is_for_operand: bool,
}

pub(super) fn insertions(workgroup: Workgroup, block: &Block, pending: &mut Pending) -> Insertions {
    let mut board = Scoreboard::new(workgroup.chip(), pending);
    let mut waits = Waits::new(workgroup, block, board.issued);
    // EXEC is restored at the end of a block.
    let end = Inst::control(String::new());
    for (position, inst) in block.insts.iter().chain([&end]).enumerate() {
        if let Some(wait) = board.wait_for(inst, position) {
            waits.add(wait, inst);
        }
        board.issue(inst);
    }
    *pending = board.pending();
    let spelled = |wait: Wait| {
        spell(workgroup.chip(), wait.counts)
            .into_iter()
            .chain(wait.sources.then(|| "s_wait_xcnt 0".into()))
            .map(move |text| (wait.position, Inst::control(text)))
    };
    waits.finish().into_iter().flat_map(spelled).collect()
}

fn spell(chip: &Chip, counts: Counts) -> Vec<String> {
    if chip.counters.are_separate {
        let names = ["loadcnt", "storecnt", "dscnt", "kmcnt", "asynccnt", "tensorcnt"];
        return names
            .iter()
            .zip(counts)
            .filter_map(|(name, count)| Some(format!("s_wait_{name} {}", count?)))
            .collect();
    }
    let field = |name, counter: Counter| {
        counts[counter as usize].map(|count| format!(" {name}({count})")).unwrap_or_default()
    };
    let fields = field("vmcnt", Counter::Load) + &field("lgkmcnt", Counter::Lds);
    let stores =
        counts[Counter::Store as usize].map(|count| format!("s_waitcnt_vscnt null, {count}"));
    (!fields.is_empty()).then(|| format!("s_waitcnt{fields}")).into_iter().chain(stores).collect()
}
