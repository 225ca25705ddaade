//! Models a whole launch: survey the grid, time a few workgroups in detail, deal out the rest.

use super::Buffer;
use super::cache::{Buffers, Caches};
use super::calibration::Boosted;
use super::chip::Chip;
use super::core::SIMDS;
use super::cu::Cu;
use super::flow::Flow;
use super::grid::{Grid, Sample};
use super::ledger::{Detail, Ledger, Timeline};
use super::lengths::{Kind, Lengths};
use super::occupancy::occupancy;
use super::pipes::{MemoryShare, Reach};
use super::profile::Profile;
use super::record::{Recorder, STEP_LIMIT, Trace};
use super::sharing::{l2_miss_shares, representative};
use super::slice::{Goal, Slice};
use super::summary::{Cause, Timing, Traffic};
use super::totals::Totals;
use super::walk::{Undo, Walker};
use crate::exec::Setup;
use crate::program::Descriptor;
use crate::{Error, Launch, Memory, Program, Result};

/// Workgroups whose work differs by less than this share are timed as one.
const SAME_WORK: f64 = 0.01;
/// A share of a loop's cycles that is not worth playing it again for.
const NEGLIGIBLE: f64 = 0.0005;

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
fn weights(lengths: &Lengths, timed: &[&Kind]) -> Vec<f64> {
    let mut weights = vec![0.0; timed.len()];
    for kind in &lengths.kinds {
        let above = timed.partition_point(|timed| timed.work < kind.work).min(timed.len() - 1);
        let below = above.saturating_sub(1);
        let (low, high) = (timed[below].work as f64, timed[above].work as f64);
        let upper = ((kind.work as f64 - low) / (high - low).max(1.0)).clamp(0.0, 1.0);
        weights[above] += kind.count * upper;
        weights[below] += kind.count * (1.0 - upper);
    }
    weights
}

/// A launch whose grid has been surveyed and whose sample workgroups have been recorded. None of
/// that depends on the clock or on a [`Reading`](super::Reading), so it can be played many times.
pub(super) struct Recording<'a> {
    program: &'a Program,
    pub flow: Flow,
    groups: u64,
    resident: u32,
    /// The workgroups that start at once.
    together: u64,
    lengths: Lengths,
    /// The work and the trace of each workgroup that is timed, shortest first.
    timed: Vec<(u64, Trace)>,
    /// The entry of `timed` that is typical.
    typical: usize,
    totals: Totals,
    reach: Vec<[Reach; 2]>,
    traffic: Traffic,
}

/// What runs beside a workgroup.
#[derive(Clone, Copy)]
struct Company {
    /// The CUs that share the memory system.
    cus: f64,
    /// The workgroups on its CU at once, and how many times they are replaced.
    resident: u32,
    rounds: u32,
}

impl Company {
    const NONE: Self = Self { cus: 1.0, resident: 1, rounds: 1 };
}

/// A launch played at one clock.
struct Play {
    cycles: f64,
    /// Cycles for which the average CU has no workgroup.
    vacant: f64,
    /// Cycles that the launch is drawn out by, so that HBM and the atomic units can keep up.
    starved: f64,
    /// The books of a CU that runs the typical workgroup.
    ledger: Ledger,
}

impl<'a> Recording<'a> {
    pub fn new(
        program: &'a Program,
        launch: &Launch,
        buffers: &[Buffer],
        chip: &Chip,
    ) -> Result<Self> {
        super::check(program, chip)?;
        if program.descriptor == Descriptor::default() {
            return Err(Error::Program("the assembly has no `.amdhsa_kernel` descriptor".into()));
        }
        let groups = launch.grid.iter().try_fold(1u64, |product, &n| product.checked_mul(n.into()));
        let groups = groups.filter(|groups| (1..=1 << 48).contains(groups)).ok_or_else(|| {
            Error::Launch(format!(
                "a grid of {:?} has no workgroups, or more than 2^48",
                launch.grid
            ))
        })?;
        let resident =
            u64::from(occupancy(program, launch)?).min(groups.div_ceil(chip.cus.into())) as u32;
        let together = u64::from(resident * chip.cus).min(groups);

        let (launch, memory, ranges) = place(launch, buffers)?;
        let flow = Flow::new(program, chip);
        let setup = Setup::new(program, &launch, &memory)?;
        let mut walker = Walker::new(&setup, &flow);
        for (buffer, range) in buffers.iter().zip(&ranges.0).filter(|pair| pair.0.is_unknown) {
            walker.unknown.0.push(range.clone());
            walker.unknown_names.push(buffer.name);
        }
        let addresses = Slice::new(program, &flow, Goal::BranchesAndAddresses);
        let lengths =
            Lengths::measure(&mut walker, &Slice::new(program, &flow, Goal::Branches), groups)?;

        let kinds = kinds_to_time(&lengths);
        let choose = |kind: &&Kind| {
            representative(&mut walker, &addresses, chip, &ranges, &kind.examples).cloned()
        };
        let examples: Vec<_> = kinds.iter().map(choose).collect::<Result<_>>()?;
        let record = |(kind, (group, undo)): (&&Kind, &(u64, Undo))| {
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
            Ok((kind.work, trace))
        };
        let timed: Vec<(u64, Trace)> =
            kinds.iter().zip(&examples).map(record).collect::<Result<_>>()?;
        let mut totals = Totals::new(buffers.len());
        for ((_, trace), copies) in timed.iter().zip(weights(&lengths, &kinds)) {
            totals.add(program, &flow, trace, copies);
        }
        let typical = timed.iter().position(|timed| timed.0 == lengths.typical().work).unwrap_or(0);
        let example = examples[typical].0;
        let misses = l2_miss_shares(&mut walker, &addresses, chip, &ranges, together, example)?;
        let (reach, traffic) = totals.traffic(&misses, buffers);
        Ok(Self {
            program,
            flow,
            groups,
            resident,
            together,
            lengths,
            timed,
            typical,
            totals,
            reach,
            traffic,
        })
    }

    /// The company of a workgroup while the launch fills as much of the chip as it can.
    fn crowd(&self, chip: &Chip) -> Company {
        let Self { groups, resident, together, .. } = *self;
        let slots = u64::from(resident * chip.cus);
        // A second round shows how far one workgroup's ends hide behind its neighbours' loops.
        let rounds = if resident > 1 && groups >= 2 * slots { 2 } else { 1 };
        Company { cus: together as f64 / f64::from(resident), resident, rounds }
    }

    /// Plays copies of a workgroup on one CU, and gives the cycles of a round.
    fn play_cu(&self, trace: &Trace, chip: &Chip, with: Company, detail: Detail) -> (f64, Ledger) {
        let Company { cus, resident, rounds } = with;
        let share = MemoryShare::among(cus, chip, &self.reach);
        let cu =
            || Cu::new(chip, &self.flow, trace, &share, Ledger::new(self.flow.loops.len(), detail));
        let (resident, total) = (resident as usize, (resident * rounds) as usize);
        let mut ledger = cu().run(resident, total);
        // With a loop cut short, the oldest workgroup can be through it before the youngest is in.
        if let Some(index) = ledger.unsettled_loop(trace).filter(|_| resident > 1) {
            ledger = cu().gathering_at(index).run(resident, total);
        }
        (ledger.total(trace) / f64::from(rounds), ledger)
    }

    fn play(&self, chip: &Chip, detail: Detail) -> Play {
        let Self { groups, resident, together, .. } = *self;
        let crowd = self.crowd(chip);
        let always_crowded = self.timed.len() == 1 && groups.is_multiple_of(together);
        let (mut samples, mut ledger) = (Vec::new(), Ledger::default());
        for (index, (work, trace)) in self.timed.iter().enumerate() {
            let detail = if index == self.typical { detail } else { Detail::Cycles };
            let (crowded, books) = self.play_cu(trace, chip, crowd, detail);
            let beside =
                |company| self.play_cu(trace, chip, company, Detail::Cycles).0.min(crowded);
            let full_cu =
                if always_crowded { crowded } else { beside(Company { cus: 1.0, ..crowd }) };
            let alone =
                if always_crowded || resident == 1 { full_cu } else { beside(Company::NONE) };
            samples.push(Sample { work: *work as f64, crowded, full_cu, alone });
            if index == self.typical {
                ledger = books;
            }
        }
        let longest = self.timed[self.timed.len() - 1].0;
        let grid = Grid { chip, groups, resident, samples: &samples };
        let (dealt, vacant) = grid.cycles(|group| self.lengths.of(group).min(longest) as f64);
        let cycles = dealt
            .max(self.traffic.hbm / chip.hbm_bytes())
            .max(self.totals.atomic_bytes / chip.atomic_bytes());
        Play { cycles, vacant, starved: cycles - dealt, ledger }
    }

    /// The timing, and with [`Detail::Timelines`] the waves of a CU that runs a typical workgroup.
    pub fn time(&self, chip: &Chip, detail: Detail) -> (Timing, Vec<Timeline>) {
        let Self { program, ref flow, groups, resident, ref totals, traffic, .. } = *self;
        let Play { cycles, vacant, starved, ledger } = self.play(chip, detail);
        let trace = &self.timed[self.typical].1;
        let profile = Profile { program, flow, trace, ledger: &ledger, resident };
        let mut one = Totals::new(self.reach.len());
        one.add(program, flow, trace, 1.0);
        let workgroup = profile.workgroup(&one);
        let matrix_use = totals.matrix_cycles / (cycles * f64::from(chip.cus) * SIMDS as f64);
        let outside = [(Cause::NoWorkgroup, vacant / cycles), (Cause::Bandwidth, starved / cycles)];
        let idle = workgroup.idle.of_launch(1.0 - matrix_use, outside);
        let rounds = groups as f64 / f64::from(resident * chip.cus);
        // Later workgroups start behind their neighbours' work, but nothing hides the first.
        let dispatches = 1.0 + (rounds.ceil() - 1.0) / f64::from(resident);
        let estimate =
            Boosted { cycles, dispatches, idle: &idle, totals, traffic: &traffic }.estimate(chip);
        // Traces of hardware show a loop at the clock that power allows, where memory is fewer
        // cycles away.
        let mut steady = profile.steady_loop();
        let waits = steady.as_ref().map_or(0.0, |steady| steady.idle.memory_share());
        let mut timelines = ledger.timelines;
        if waits * (1.0 - estimate.ghz / chip.ghz) > NEGLIGIBLE {
            let held = chip.at_clock(estimate.ghz);
            let (_, ledger) = self.play_cu(trace, &held, self.crowd(chip), detail);
            steady = Profile { program, flow, trace, ledger: &ledger, resident }.steady_loop();
            timelines = ledger.timelines;
        }
        let per_flop = |bytes: f64| if totals.flops > 0.0 { bytes / totals.flops } else { 0.0 };
        let timing = Timing {
            chip: *chip,
            cycles,
            microseconds: estimate.microseconds(),
            median_error: chip.calibration.median_error,
            estimate,
            matrix_use,
            idle,
            flops: totals.flops,
            workgroups: groups,
            resident,
            rounds,
            traffic,
            lds_bytes_per_flop: per_flop(traffic.lds),
            l2_bytes_per_flop: per_flop(traffic.l2),
            workgroup,
            steady,
        };
        (timing, timelines)
    }
}
