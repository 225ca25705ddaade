//! The hardware's constants, each with its source.
//!
//! **Prof** is the ROCm Compute Profiler's documentation; **Guide**, the AMDGPU kernel optimization
//! guide in nod-ai/shark-ai; **Gluon**, the instruction traces of ROCm/gfx950-gluon-tutorials;
//! **Ubench**, carlushuang/gcnasm on an idle MI308X; **Calc**, AMD's matrix instruction calculator.
//! **Aiter** is the timings that [`Calibration`] was fitted to. **Assumed** marks a value that has no source.

use super::calibration::Calibration;
use crate::{Arch, Error, Result};
use serde::Serialize;

/// SIMDs in a CU (Prof).
pub(super) const SIMDS: usize = 4;
/// Cycles between a SIMD's turns to issue (Prof).
pub(crate) const TURN: u64 = 4;
/// Wave slots in a SIMD (Prof).
pub(super) const WAVE_SLOTS: u32 = 8;
/// Registers for each lane of a SIMD (Prof, Guide).
pub(super) const REGISTERS: u32 = 512;
/// Registers are granted in multiples of this (Guide).
pub(super) const REGISTER_GRANULE: u32 = 8;
/// Cycles from a taken branch to its target (assumed).
pub(super) const TAKEN_BRANCH: u64 = 16;
/// Cycles for each unit of `s_sleep` (the ISA guide).
pub(super) const SLEEP: u64 = 64;

/// Entries in the LDS queue that a pair of SIMDs shares (Gluon).
pub(super) const LDS_QUEUE: usize = 8;
/// Cycles for a wave's addresses, or one dword of its data, to reach LDS (Prof).
pub(super) const LDS_SEND: u64 = 4;
/// Bytes that LDS takes in a cycle (Prof).
pub(super) const LDS_WRITE_BYTES: u32 = 128;
/// Latency of an LDS read of 1, 2, 3 and 4 dwords (Ubench; 3 is taken as 4).
pub(super) const LDS_READ_LATENCY: [u64; 4] = [32, 44, 48, 48];
/// The same for a write (Ubench).
pub(super) const LDS_WRITE_LATENCY: [u64; 4] = [39, 48, 60, 60];

/// Cycles that a CU spends on a coalesced access of up to a dword a lane, and on a wider one (Gluon).
pub(super) const VECTOR_CYCLES: [u32; 2] = [4, 16];
/// Bytes of whole cache lines that a CU takes in a cycle, so half-used lines cost double (Gluon).
pub(super) const VECTOR_BYTES: u32 = 64;
/// Banks of L1's tags, which consecutive lines take in turn (Prof).
pub(super) const TAG_BANKS: usize = 4;
/// Vector memory instructions that a CU queues before issue stalls (Gluon).
pub(super) const VECTOR_QUEUE: usize = 12;
/// Bytes that a CU has in flight beyond L1 (Gluon).
pub(super) const BYTES_IN_FLIGHT: u32 = 32 << 10;
/// Bytes of atomics that one CU gets through in a cycle (Aiter: its split-K GEMMs).
pub(super) const ATOMIC_BYTES: f64 = 4.5;
/// Latency of an L1 hit (Ubench). Assumed for scalar loads too.
pub(super) const L1_LATENCY: u64 = 100;
/// Latency of an L2 hit (Ubench: 290 to 325).
pub(super) const L2_LATENCY: u64 = 300;
/// Bytes that one L2 delivers in a cycle (Guide, Prof).
pub(super) const L2_BYTES: f64 = 2048.0;
/// Latency of HBM in nanoseconds (Ubench).
const HBM_NANOSECONDS: f64 = 438.0;
/// The share of HBM's peak that reads achieve (Ubench: 4.3 of 5.3 TB/s).
const HBM_EFFICIENCY: f64 = 4.3 / 5.3;

/// One way to read evidence that leaves a constant open. Code that is fast under all of them does
/// not lean on the model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reading {
    /// The likeliest value of each constant.
    #[default]
    Usual,
    /// Half of the time for which a `ds_write_b128` holds its wave is the same for any width, so a
    /// `ds_write_b32` no longer hides behind one MFMA.
    SlowLdsWrites,
    /// Loads from beyond L2 take 1,000 cycles longer, as they can when HBM's queues are full.
    LateLoads,
}

impl Reading {
    /// Every reading, the usual one first.
    pub const ALL: [Self; 3] = [Self::Usual, Self::SlowLdsWrites, Self::LateLoads];

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        ["usual", "slow-lds-writes", "late-loads"][self as usize]
    }
}

/// A GPU, as the model sees it. Change `cus` or `ghz` to describe another part.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Chip {
    /// The product's name.
    pub name: &'static str,
    /// Its architecture.
    #[serde(skip)]
    pub arch: Arch,
    /// Compute units.
    pub cus: u32,
    /// Dies, each with its own L2. Workgroups are dealt to them in turn.
    pub dies: u32,
    /// The boost clock, which power rarely allows.
    pub ghz: f64,
    /// HBM's peak in TB/s.
    pub hbm_peak: f64,
    /// The peak between the L2s and memory in TB/s: the last-level cache's, where there is one.
    pub fabric_peak: f64,
    /// The operands of atomics that the chip takes, in TB/s (Aiter: attention's backward pass, with
    /// f32 atomics against 16-bit ones; assumed for the MI250X).
    pub atomic_peak: f64,
    /// What a launch costs, and how power limits the clock.
    pub calibration: Calibration,
    /// How to read the constants that are in doubt.
    pub reading: Reading,
}

impl Chip {
    /// One die of an MI250X. No latencies are published for it, so it borrows those of gfx942.
    pub const MI250X: Self = Self {
        name: "MI250X",
        arch: Arch::Gfx90a,
        cus: 110,
        dies: 1,
        ghz: 1.7,
        hbm_peak: 1.6,
        fabric_peak: 1.6,
        atomic_peak: 0.8,
        calibration: Calibration::MI250X,
        reading: Reading::Usual,
    };
    /// An MI300X (Guide; the 17 TB/s of its Infinity Cache are from AMD's launch slides).
    pub const MI300X: Self = Self {
        name: "MI300X",
        arch: Arch::Gfx942,
        cus: 304,
        dies: 8,
        ghz: 2.1,
        hbm_peak: 5.3,
        fabric_peak: 17.0,
        atomic_peak: 1.35,
        calibration: Calibration::MI300X,
        reading: Reading::Usual,
    };
    /// An MI308X (Ubench; four dies are assumed).
    pub const MI308X: Self = Self {
        name: "MI308X",
        cus: 80,
        dies: 4,
        ghz: 1.42,
        calibration: Calibration::MI308X,
        ..Self::MI300X
    };
    /// An MI355X (Guide; its Infinity Cache is assumed to be the MI300X's).
    pub const MI355X: Self = Self {
        name: "MI355X",
        arch: Arch::Gfx950,
        cus: 256,
        ghz: 2.4,
        hbm_peak: 8.0,
        calibration: Calibration::MI355X,
        ..Self::MI300X
    };
    /// Every built-in chip. The first of each architecture is its default.
    pub const ALL: [Self; 4] = [Self::MI250X, Self::MI300X, Self::MI308X, Self::MI355X];

    /// The usual chip of an architecture. WMMA architectures have none.
    pub fn of(arch: Arch) -> Result<Self> {
        Self::ALL.into_iter().find(|chip| chip.arch == arch).ok_or_else(|| {
            Error::Timing(format!(
                "{arch} has no timing model, as its issue rules and its LDS and memory timings \
                 have no source here; gfx90a, gfx942 and gfx950 have one"
            ))
        })
    }

    /// The same chip held at one clock, whatever power that takes.
    pub fn at_clock(self, ghz: f64) -> Self {
        let calibration = Calibration { power_demand: 0.0, median_error: None, ..self.calibration };
        Self { ghz, calibration, ..self }
    }

    pub(super) fn check(&self, arch: Arch) -> Result<()> {
        Self::of(arch)?;
        let refuse = |message| Err(Error::Timing(message));
        if self.arch != arch {
            return refuse(format!(
                "{} is a {}, but the kernel is for {arch}",
                self.name, self.arch
            ));
        }
        if self.dies == 0 || !(1..=4096).contains(&self.cus) || !self.cus.is_multiple_of(self.dies)
        {
            return refuse(format!(
                "{} CUs do not spread evenly over {} dies",
                self.cus, self.dies
            ));
        }
        if !(0.1..=10.0).contains(&self.ghz) {
            return refuse(format!("a clock of {} GHz is not between 0.1 and 10", self.ghz));
        }
        if !(self.hbm_peak >= 0.01 && self.fabric_peak >= 0.01 && self.atomic_peak >= 0.01) {
            return refuse("memory bandwidths must be at least 0.01 TB/s".into());
        }
        Ok(())
    }

    /// Whether this is CDNA 4, with its 64 LDS banks and faster transcendentals.
    pub(super) fn is_cdna4(&self) -> bool {
        self.arch == Arch::Gfx950
    }

    /// Cycles of a transcendental (LLVM's scheduling model; Gluon for gfx950).
    pub(super) fn transcendental(&self) -> u32 {
        if self.is_cdna4() { 8 } else { 16 }
    }

    /// Cycles for LDS to return one dword to a wave (Prof; Gluon for gfx950).
    pub(super) fn lds_return(&self) -> u64 {
        if self.is_cdna4() { 2 } else { 4 }
    }

    /// Bytes in a cache line (Guide, Prof).
    pub(super) fn line(&self) -> u32 {
        if self.arch == Arch::Gfx90a { 64 } else { 128 }
    }

    /// Lines in a CU's L1: 32 KiB, or 16 KiB on gfx90a (Guide, Prof).
    pub(super) const L1_LINES: u32 = 256;

    /// Lines in one L2: 4 MiB, or 8 MiB on gfx90a (Guide, Prof).
    pub(super) fn l2_lines(&self) -> u32 {
        (if self.arch == Arch::Gfx90a { 8 << 20 } else { 4 << 20 }) / self.line()
    }

    pub(super) fn hbm_latency(&self) -> u64 {
        let late = if self.reading == Reading::LateLoads { 1000 } else { 0 };
        ((HBM_NANOSECONDS * self.ghz) as u64).max(L2_LATENCY) + late
    }

    /// Cycles for which an LDS write holds its wave. Gluon saw each `ds_write_b128` add 23 cycles to
    /// a loop of MFMAs; with its wait, 32 adds 24 between 16-cycle ones. Prof gives 8 for a
    /// `ds_write_b32`, so only narrow writes hide there, which is why TensileLite splits wide ones
    /// (ROCm/hipBLASLt pull request 1180). Nobody has published a trace of narrow ones.
    pub(super) fn lds_write_hold(&self, dwords: u64) -> u64 {
        if self.reading == Reading::SlowLdsWrites { 16 + 4 * dwords } else { 8 * dwords }
    }

    /// Bytes of atomics that the chip takes in a cycle.
    pub(super) fn atomic_bytes(&self) -> f64 {
        self.atomic_peak * 1e3 / self.ghz
    }

    /// Bytes that HBM achieves in a cycle.
    pub(super) fn hbm_bytes(&self) -> f64 {
        self.hbm_peak * HBM_EFFICIENCY * 1e3 / self.ghz
    }

    /// Bytes that reach the L2s in a cycle.
    pub(super) fn fabric_bytes(&self) -> f64 {
        self.fabric_peak * 1e3 / self.ghz
    }
}
