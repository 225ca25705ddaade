//! Models a whole launch: survey the grid, time a few workgroups in detail, deal out the rest.

use super::Buffer;
use super::cache::{Buffers, Caches};
use super::chip::{Chip, REGISTER_GRANULE, REGISTERS, SIMDS, WAVE_SLOTS};
use super::cu::Cu;
use super::flow::Flow;
use super::grid::{Grid, Sample};
use super::ledger::{Detail, Ledger, Timeline};
use super::pipes::{MemoryShare, Reach};
use super::profile::{Profile, Totals};
use super::record::{Recorder, STEP_LIMIT, Trace};
use super::slice::{Goal, Slice};
use super::summary::{Timing, Traffic};
use super::survey::{self, Kind, Lengths};
use super::walk::Walker;
use crate::exec::Setup;
use crate::{Error, Launch, Memory, Program, Result};

/// Workgroups whose work differs by less than this share are timed as one.
const SAME_WORK: f64 = 0.01;

/// How many workgroups a CU has room for.
pub(super) fn occupancy(program: &Program, launch: &Launch) -> Result<u32> {
    let items = launch.block.iter().map(|&n| u128::from(n)).product::<u128>();
    if !(1..=1024).contains(&items) {
        return Err(Error::Launch(format!("a workgroup has 1 to 1024 work-items, not {items}")));
    }
    let waves = (items as u32).div_ceil(64);
    let registers = program.descriptor.next_free_vgpr.max(1).next_multiple_of(REGISTER_GRANULE);
    let by_waves = (REGISTERS / registers).min(WAVE_SLOTS) * SIMDS as u32 / waves;
    let (lds, most) =
        (program.descriptor.lds_bytes.saturating_add(launch.dynamic_lds), program.arch.max_lds());
    match by_waves.min(most / lds.max(1)) {
        0 => Err(Error::Launch(format!(
            "a CU has no room for {waves} waves of {registers} registers with {lds} bytes of LDS"
        ))),
        fits => Ok(fits),
    }
}

/// Gives each buffer an address in fresh memory, and writes that into the arguments.
fn place(launch: &Launch, buffers: &[Buffer]) -> Result<(Launch, Memory, Buffers)> {
    if buffers.len() > usize::from(u8::MAX) {
        return Err(Error::Timing(format!("{} buffers are over the limit of 255", buffers.len())));
    }
    let (mut launch, mut memory, mut ranges) = (launch.clone(), Memory::new(), Vec::new());
    for buffer in buffers {
        let address = memory.allocate("buffer", buffer.bytes)?;
        memory.write(address, buffer.data)?;
        let offset = buffer.kernarg_offset;
        let slot = launch.kernarg.get_mut(offset..).and_then(|rest| rest.first_chunk_mut());
        *slot.ok_or_else(|| {
            Error::Launch(format!("an address at {offset} lies outside `kernarg`"))
        })? = address.to_le_bytes();
        ranges.push(address..address + buffer.bytes);
    }
    Ok((launch, memory, Buffers(ranges)))
}

/// The typical, the shortest and the longest kind, in order of work, less those that are alike.
fn kinds_to_time(lengths: &Lengths) -> Vec<&Kind> {
    let (typical, all) = (lengths.typical(), &lengths.kinds);
    let differs =
        |kind: &&Kind| kind.work.abs_diff(typical.work) as f64 > SAME_WORK * typical.work as f64;
    let [shortest, longest] = [all.first(), all.last()].map(|kind| kind.filter(differs));
    [shortest, Some(typical), longest].into_iter().flatten().collect()
}

/// How many of the launch's workgroups each timed kind stands for, by linear interpolation.
fn weights(lengths: &Lengths, timed: &[&Kind], groups: u64) -> Vec<f64> {
    let scale = groups as f64 / lengths.kinds.iter().map(|kind| kind.count).sum::<u64>() as f64;
    let mut weights = vec![0.0; timed.len()];
    for kind in &lengths.kinds {
        let above = timed.partition_point(|timed| timed.work < kind.work).min(timed.len() - 1);
        let below = above.saturating_sub(1);
        let (low, high) = (timed[below].work as f64, timed[above].work as f64);
        let upper = ((kind.work as f64 - low) / (high - low).max(1.0)).clamp(0.0, 1.0);
        weights[above] += kind.count as f64 * scale * upper;
        weights[below] += kind.count as f64 * scale * (1.0 - upper);
    }
    weights
}

/// How far each buffer's reads go, and the launch's traffic. HBM is read once for each byte.
fn traffic(totals: &Totals, misses: &[f64], buffers: &[Buffer]) -> (Vec<Reach>, Traffic) {
    let mut traffic = Traffic { lds: totals.lds_bytes, l2: totals.l2_bytes, ..Traffic::default() };
    let reach = |(index, &fabric): (usize, &f64)| {
        let size = buffers.get(index).map_or(0.0, |buffer| buffer.bytes as f64);
        let (read, written) = (totals.read[index], totals.written[index]);
        // What the launch wrote itself is still in the last-level cache.
        let from_hbm =
            if written > 0.0 && read <= written * 1.01 { 0.0 } else { size.min(read * fabric) };
        traffic.fabric += read * fabric + written;
        traffic.hbm += from_hbm + size.min(written);
        Reach { fabric, hbm: from_hbm / read.max(1.0) }
    };
    (misses.iter().enumerate().map(reach).collect(), traffic)
}

/// The timing, and with [`Detail::Timelines`] the waves of a CU that runs a typical workgroup.
pub(super) fn model(
    program: &Program,
    launch: &Launch,
    buffers: &[Buffer],
    chip: &Chip,
    detail: Detail,
) -> Result<(Timing, Vec<Timeline>)> {
    super::check(program, chip)?;
    if program.descriptor.accum_offset.is_none() {
        return Err(Error::Program("the assembly has no `.amdhsa_kernel` descriptor".into()));
    }
    let groups = launch.grid.iter().try_fold(1u64, |product, &n| product.checked_mul(n.into()));
    let groups = groups.filter(|groups| (1..=1 << 48).contains(groups)).ok_or_else(|| {
        Error::Launch(format!("a grid of {:?} has no workgroups, or more than 2^48", launch.grid))
    })?;
    let resident =
        u64::from(occupancy(program, launch)?).min(groups.div_ceil(chip.cus.into())) as u32;
    let slots = u64::from(resident * chip.cus);
    let together = slots.min(groups);

    let (launch, memory, ranges) = place(launch, buffers)?;
    let flow = Flow::new(program, chip);
    let setup = Setup::new(program, &launch, &memory)?;
    let mut walker = Walker::new(&setup, &flow);
    let addresses = Slice::new(program, &flow, Goal::BranchesAndAddresses);
    let misses = survey::l2_miss_shares(&mut walker, &addresses, chip, &ranges, together)?;
    let lengths =
        Lengths::measure(&mut walker, &Slice::new(program, &flow, Goal::Branches), groups)?;

    let kinds = kinds_to_time(&lengths);
    let record = |kind: &&Kind| {
        let (group, undo) = &kind.example;
        undo.restore(&memory)?;
        let caches = Some((&ranges, Caches::new(chip, resident)));
        let mut recorder = Recorder::new(&flow, chip, walker.waves(), caches);
        walker.walk(*group, walker.waves(), &addresses, &mut recorder)?;
        let trace = recorder.finish();
        if trace.waves.iter().any(|wave| wave.steps.len() >= STEP_LIMIT) {
            return Err(Error::Timing(format!(
                "a wave issues over {STEP_LIMIT} instructions outside the steady trips of its inner loops"
            )));
        }
        Ok(trace)
    };
    let traces: Vec<Trace> = kinds.iter().map(record).collect::<Result<_>>()?;
    let mut totals = Totals::new(buffers.len());
    for (trace, copies) in traces.iter().zip(weights(&lengths, &kinds, groups)) {
        totals.add(program, &flow, trace, copies);
    }
    let (reach, traffic) = traffic(&totals, &misses, buffers);

    // A second round shows how far one workgroup's ends hide behind its neighbours' loops.
    let rounds = if resident > 1 && groups >= 2 * slots { 2 } else { 1 };
    let run = |trace: &Trace, cus: f64, resident: u32, rounds: u32, detail| {
        let share = MemoryShare::among(cus, chip, &reach);
        let cu = Cu::new(chip, &flow, trace, &share, Ledger::new(flow.loops.len(), detail));
        let ledger = cu.run(resident as usize, (resident * rounds) as usize);
        (ledger.total(trace) / f64::from(rounds), ledger)
    };
    let always_crowded = kinds.len() == 1 && groups.is_multiple_of(together);
    let typical = kinds.iter().position(|kind| kind.work == lengths.typical().work).unwrap_or(0);
    let (mut samples, mut ledger) = (Vec::new(), Ledger::default());
    for (index, (kind, trace)) in kinds.iter().zip(&traces).enumerate() {
        let detail = if index == typical { detail } else { Detail::Cycles };
        let (crowded, books) =
            run(trace, together as f64 / f64::from(resident), resident, rounds, detail);
        let uncrowded =
            |resident, rounds| run(trace, 1.0, resident, rounds, Detail::Cycles).0.min(crowded);
        let full_cu = if always_crowded { crowded } else { uncrowded(resident, rounds) };
        let alone = if always_crowded || resident == 1 { full_cu } else { uncrowded(1, 1) };
        samples.push(Sample { work: kind.work as f64, crowded, full_cu, alone });
        if index == typical {
            ledger = books;
        }
    }
    let longest = kinds[kinds.len() - 1].work;
    let grid = Grid { chip, groups, resident, samples: &samples };
    let cycles = grid
        .cycles(|group| lengths.of(group).min(longest) as f64)
        .max(traffic.hbm / chip.hbm_bytes());

    let profile =
        Profile { program, flow: &flow, trace: &traces[typical], ledger: &ledger, resident };
    let mut one = Totals::new(buffers.len());
    one.add(program, &flow, &traces[typical], 1.0);
    let per_flop = |bytes: f64| if totals.flops > 0.0 { bytes / totals.flops } else { 0.0 };
    let timing = Timing {
        chip: *chip,
        cycles,
        microseconds: cycles / chip.ghz / 1e3,
        matrix_use: totals.matrix_cycles / (cycles * f64::from(chip.cus) * SIMDS as f64),
        flops: totals.flops,
        workgroups: groups,
        resident,
        rounds: groups as f64 / slots as f64,
        traffic,
        lds_bytes_per_flop: per_flop(traffic.lds),
        l2_bytes_per_flop: per_flop(traffic.l2),
        workgroup: profile.workgroup(&one),
        steady: profile.steady_loop(),
    };
    Ok((timing, ledger.timelines))
}
