//! What a wait guarantees, read from its text.

use crate::machine::{Detail, Inst, Unit};
use crate::target::Chip;

/// Accesses that complete in the order of their issue, except for scalar loads. Several queues may
/// share a counter; a wait for at most `n` on it still leaves at most `n` in each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Queue {
    Load,
    Store,
    Lds,
    Scalar,
    AsyncLoad,
    AsyncStore,
    Tensor,
}

impl Queue {
    pub const COUNT: usize = 7;

    pub fn of(chip: &Chip, inst: &Inst) -> Option<Self> {
        Some(match inst.unit() {
            Unit::Store if !chip.counters.stores_count_as_loads => Self::Store,
            Unit::Load | Unit::Store | Unit::DirectToLds => Self::Load,
            Unit::LdsRead | Unit::LdsWrite => Self::Lds,
            Unit::ScalarLoad => Self::Scalar,
            Unit::AsyncLoad => Self::AsyncLoad,
            Unit::AsyncStore => Self::AsyncStore,
            Unit::TensorLoad | Unit::TensorStore => Self::Tensor,
            _ => return None,
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Wait {
    /// By queue: how many of its youngest accesses may still be in flight afterwards.
    pub leaves: [u32; Queue::COUNT],
    /// No earlier access can be replayed afterwards.
    pub ends_replays: bool,
}

impl Wait {
    pub fn of(inst: &Inst) -> Option<Self> {
        let Detail::Text(text) = &inst.detail else { return None };
        let mut wait = Self { leaves: [u32::MAX; Queue::COUNT], ends_replays: false };
        let (mnemonic, operands) = text.strip_prefix("s_wait")?.split_once(' ')?;
        match mnemonic {
            "cnt" => {
                for field in operands.split(' ') {
                    let (name, count) = field.strip_suffix(')')?.split_once('(')?;
                    wait.limit(name, count.parse().ok()?);
                }
            }
            "cnt_vscnt" => wait.limit("storecnt", operands.strip_prefix("null, ")?.parse().ok()?),
            _ => wait.limit(mnemonic.strip_prefix('_')?, operands.parse().ok()?),
        }
        Some(wait)
    }

    fn limit(&mut self, counter: &str, count: u32) {
        let queues: &[Queue] = match counter {
            "vmcnt" | "loadcnt" => &[Queue::Load],
            "storecnt" => &[Queue::Store],
            "lgkmcnt" => &[Queue::Lds, Queue::Scalar],
            "dscnt" => &[Queue::Lds],
            "kmcnt" => &[Queue::Scalar],
            "asynccnt" => &[Queue::AsyncLoad, Queue::AsyncStore],
            "tensorcnt" => &[Queue::Tensor],
            _ => &[],
        };
        for &queue in queues.iter().filter(|&&queue| queue != Queue::Scalar || count == 0) {
            self.leaves[queue as usize] = count;
        }
        self.ends_replays |= counter == "xcnt" && count == 0;
    }
}
