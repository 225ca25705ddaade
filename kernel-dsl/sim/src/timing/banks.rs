//! LDS bank conflicts, from an access's real addresses.
//!
//! An access runs in phases, each for a fixed set of lanes. A phase takes one cycle for each
//! distinct dword on its busiest bank. The sets are from the kernel optimization guide in
//! nod-ai/shark-ai and, for gfx950, from the counters that HazyResearch/HipKittens published.

use super::chip::Chip;
use crate::Arch;
use crate::exec::Access;

/// Runs of `64 / N` consecutive lanes.
const fn consecutive<const N: usize>() -> [u64; N] {
    let (mut phases, mut index) = ([0; N], 0);
    while index < N {
        phases[index] = u64::MAX >> (64 - 64 / N) << (index * 64 / N);
        index += 1;
    }
    phases
}

const B128: [u64; 8] = {
    let [a, b, c, d] = [0x00f0_000f, 0x000f_00f0, 0xf000_0f00, 0x0f00_f000];
    [a, b, c, d, a << 32, b << 32, c << 32, d << 32]
};
const B128_CDNA4: [u64; 4] = [0x0ff0_f00f, 0xf00f_0ff0, 0x0ff0_f00f << 32, 0xf00f_0ff0 << 32];

/// The lanes of each phase, and the number of banks.
fn phases(chip: &Chip, dwords: u32, writes: bool) -> (&'static [u64], u64) {
    if !chip.arch.is_cdna() {
        // Assumed: as many consecutive lanes as fill the 32 banks.
        let phases: &[u64] = match dwords {
            1 => &const { consecutive::<2>() },
            2 => &const { consecutive::<4>() },
            _ => &const { consecutive::<8>() },
        };
        return (&phases[..phases.len() / 2], 32);
    }
    match (dwords, writes, chip.arch == Arch::Gfx950) {
        (1, false, true) => (&[u64::MAX], 64),
        (2, false, true) => (&const { consecutive::<2>() }, 64),
        (4, false, true) => (&B128_CDNA4, 64),
        (1, ..) => (&const { consecutive::<2>() }, 32),
        (2, ..) => (&const { consecutive::<4>() }, 32),
        (_, false, _) => (&B128, 32),
        (_, true, _) => (&const { consecutive::<8>() }, 32),
    }
}

/// The cycles that an access would take without conflicts, and those that conflicts add.
pub(super) fn cycles(access: &Access, chip: &Chip) -> (u32, u32) {
    let dwords = access.bytes.div_ceil(4).clamp(1, 4);
    let (phases, banks) = phases(chip, dwords, access.writes);
    let conflicts = |&phase: &u64| {
        let mut lanes = phase & access.lanes;
        // The dwords of one lane are on neighbouring banks, so at most 64 meet in a phase.
        let (mut touched, mut count) = ([0; 64], 0);
        let (mut used, mut shared) = (0u64, false);
        while lanes != 0 {
            let first = access.addresses[lanes.trailing_zeros() as usize] / 4;
            lanes &= lanes - 1;
            for dword in first..first + u64::from(dwords) {
                let bank = 1 << (dword & (banks - 1));
                shared |= used & bank != 0;
                used |= bank;
                touched[count] = dword as u32;
                count += 1;
            }
        }
        if !shared {
            return 0;
        }
        touched[..count].sort_unstable();
        let mut depth = [0u32; 64];
        for same in touched[..count].chunk_by(u32::eq) {
            depth[same[0] as usize & (banks as usize - 1)] += 1;
        }
        depth.into_iter().max().unwrap_or(1) - 1
    };
    (phases.len() as u32, phases.iter().map(conflicts).sum())
}
