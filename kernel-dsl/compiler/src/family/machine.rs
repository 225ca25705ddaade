//! The GPU that each target's family is chosen for.

use crate::Target;

/// Rates are for a cycle, and times are in cycles.
#[derive(Clone, Copy)]
pub(super) struct Machine {
    pub target: Target,
    /// CUs, or on RDNA the pairs of them that a workgroup runs on. Each has four SIMDs.
    pub units: u64,
    /// The boost clock.
    pub megahertz: u64,
    /// Bytes that the whole chip reads from memory.
    pub memory_rate: u64,
    /// Bytes that the whole chip adds to memory atomically.
    pub atomic_rate: u64,
    /// The power that busy matrix pipes would draw at the boost clock, as a percentage of their limit.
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
    pub fn cycles(&self, nanoseconds: u64) -> u64 {
        nanoseconds * self.megahertz / 1000
    }

    pub fn of(target: Target) -> Self {
        // Memory achieves about 80% of its peak.
        let (units, megahertz, memory_rate, power_demand) = match target {
            // One die of an MI250X, an MI300X and an MI355X.
            Target::Gfx90a => (110, 1700, 760, 214),
            Target::Gfx942 => (304, 2100, 2050, 350),
            Target::Gfx950 => (256, 2400, 2700, 214),
            // An RX 7900 XTX and an RX 9070 XT.
            Target::Gfx1100 => (48, 2500, 310, 100),
            Target::Gfx1201 => (32, 2970, 175, 100),
            // No product's figures are published, so these are the MI355X's with twice its memory.
            Target::Gfx1250 => (256, 2400, 5400, 214),
        };
        let chip = target.chip();
        Self {
            target,
            units,
            megahertz,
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
