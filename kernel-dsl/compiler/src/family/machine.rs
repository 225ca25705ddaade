//! The GPU that each target's family is chosen for.

use crate::Target;

/// Rates are for a cycle, and times are in cycles.
pub(super) struct Machine {
    pub target: Target,
    /// CUs, or on RDNA the pairs of them that a workgroup runs on. Each has four SIMDs.
    pub units: u64,
    /// Bytes that the whole chip reads from memory.
    pub memory_rate: u64,
    /// Bytes that the whole chip adds to memory atomically.
    pub atomic_rate: u64,
    /// The power that busy matrix pipes would draw at the boost clock, over what they can get.
    pub power_demand: u64,
    pub lanes: u64,
    /// For each lane of a SIMD.
    pub registers: u64,
    pub lds_bytes: u64,
    pub lds_read_rate: u64,
    /// For a wave's vector instruction, and for its transcendental one.
    pub issue: [u64; 2],
}

pub(super) const SIMDS: u64 = 4;

impl Machine {
    pub fn of(target: Target) -> Self {
        // Memory achieves about 80% of its peak.
        let (units, memory_rate, power_demand) = match target {
            // One die of an MI250X, an MI300X and an MI355X.
            Target::Gfx90a => (110, 760, 2),
            Target::Gfx942 => (304, 2050, 3),
            Target::Gfx950 => (256, 2700, 2),
            // An RX 7900 XTX and an RX 9070 XT.
            Target::Gfx1100 => (48, 310, 1),
            Target::Gfx1201 => (32, 175, 1),
            // No product's figures are published, so these are the MI355X's with twice its memory.
            Target::Gfx1250 => (256, 5400, 2),
        };
        let chip = target.chip();
        Self {
            target,
            units,
            memory_rate,
            // As measured on the MI300X and the MI355X, whose memories differ more.
            atomic_rate: (memory_rate / 2).min(600),
            power_demand,
            lanes: chip.lanes.into(),
            registers: chip.register_file.into(),
            lds_bytes: chip.lds_bytes.into(),
            lds_read_rate: chip.costs.lds_read_rate.into(),
            issue: [chip.costs.issue.into(), chip.costs.transcendental.into()],
        }
    }
}
