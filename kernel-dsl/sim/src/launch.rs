//! Runs the workgroups of a launch on the host's threads.

use crate::{Error, Finding, Memory, Program, Result};

/// The shape and the arguments of one launch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launch {
    /// Workgroups on each axis.
    pub grid: [u32; 3],
    /// Work-items of a workgroup on each axis.
    pub block: [u32; 3],
    /// Bytes of LDS on top of the descriptor's fixed size.
    pub dynamic_lds: u32,
    /// The whole kernel-argument segment.
    pub kernarg: Vec<u8>,
}

/// The order in which a workgroup's waves take turns. A sound kernel gives the same bits under both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WaveOrder {
    /// Wave 0 first.
    #[default]
    Forward,
    /// The last wave first.
    Reverse,
}

/// How to simulate.
#[derive(Clone, Copy)]
pub struct Options<'a> {
    /// Host threads; 0 means one for each core.
    pub threads: usize,
    /// The order of waves between barriers.
    pub wave_order: WaveOrder,
    /// How much work a workgroup may do without touching new memory before it counts as a runaway,
    /// in scalar instructions. The work that it did up to then is allowed on top.
    pub loop_limit: u64,
    /// Called from any thread after each workgroup, with the number finished.
    pub progress: Option<&'a (dyn Fn(u64) + Sync)>,
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self { threads: 0, wave_order: WaveOrder::Forward, loop_limit: 1 << 24, progress: None }
    }
}

/// What a launch came to.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// The faults found, in the order of their lines. A sound kernel has none.
    pub findings: Vec<Finding>,
    /// Instructions executed, counted once for each wave.
    pub instructions: u64,
}

/// Executes a launch with every check on.
pub fn run(_: &Program, _: &Launch, _: &mut Memory, _: &Options) -> Result<Outcome> {
    Err(Error::Launch("execution has not landed yet".into()))
}
