//! A launch's time in cycles, roughly, as a function of the extents.
//!
//! It only has to rank a few members. The constants here and in `trip` are fitted to the timing model,
//! over products, attention and row-wise kernels on the CDNA chips.

use super::count::Count;
use super::machine::Machine;
use super::shapes::Shape;
use super::trip::Trip;
use super::work::{Access, Phase, Work};
use crate::abi::Operator;
use crate::ir::DimId;

/// Cycles from a launch to its first instruction, and from its last to the next launch.
const LAUNCH: u64 = 4746;
/// The percentage of the lesser of a CU's time and memory's that shows beside the greater.
const SHOWS_BESIDE_MEMORY: u64 = 17;
/// Bytes that a CU gets from L2 in a cycle when all ask.
const L2_RATE: u64 = 56;
/// Requests to L2 queue behind each other. The time doubles where the square of a CU's bytes in a cycle is this.
const L2_CONTENTION: u64 = 6400;
/// Cycles for splits to meet, and bytes of partial results that the last one reads in a cycle.
const MEETING: u64 = 2711;
const PARTIALS_RATE: u64 = 39;
/// Cycles for each split's turn in a meeting, however little it brings.
const TURN: u64 = 188;
/// Bytes of partial results that a workgroup writes in a cycle.
const SHARE_RATE: u64 = 6;
/// The most workgroups on a CU that splitting aims for.
const CROWD: u64 = 4;
const MAX_SPLITS: u64 = 256;

/// How a launch shares its output tiles among workgroups.
pub(super) struct Sharing<N> {
    /// The first tiles, which have one workgroup each.
    pub whole: N,
    /// The others, and the workgroups that share each one's walk.
    pub rest: N,
    pub splits: N,
}

/// The cost of one shape.
pub(super) struct Cost<'a> {
    work: &'a Work<'a>,
    machine: &'a Machine,
    pub shape: Shape,
    trips: Vec<Trip>,
    /// Cycles to read one split's partial results.
    partials: u64,
}

impl<'a> Cost<'a> {
    pub fn new(work: &'a Work<'a>, machine: &'a Machine, shape: Shape) -> Self {
        let trips = work
            .phases
            .iter()
            .enumerate()
            .map(|(index, phase)| Trip::of(work, phase, index > 0, &shape, machine));
        let partials = shape.variable_bytes(work) / PARTIALS_RATE + TURN;
        Self { work, machine, trips: trips.collect(), partials, shape }
    }

    fn tiles<N: Count>(&self, dims: impl Iterator<Item = DimId>, extents: &[N]) -> N {
        dims.fold(N::of(1), |all, dim| {
            all.times(extents[dim.0].clone().parts(self.shape.tile[dim.0]))
        })
    }

    fn output_tiles<N: Count>(&self, extents: &[N]) -> N {
        let kernel = self.work.kernel;
        self.tiles(kernel.dim_ids().filter(|&dim| kernel[dim].role.is_in_grid()), extents)
    }

    /// How many workgroups a CU needs to be busy, as far as it has room.
    fn company(&self) -> u64 {
        let trip = self.trips[self.trips.len() - 1];
        (trip.alone / trip.busy.max(1)).clamp(1, self.shape.resident.min(CROWD))
    }

    /// Rounds that fill the chip need no splitting, so only the last round's tiles are split.
    pub fn sharing<N: Count>(&self, extents: &[N]) -> Sharing<N> {
        let (tiles, round) = (self.output_tiles(extents), self.machine.units * self.company());
        let whole = match self.shape.splits {
            None if !self.work.has_invariants => {
                tiles.clone().beyond(N::of(1)).over(N::of(round)).scaled(round)
            }
            _ => N::of(0),
        };
        let rest = tiles.combine(Operator::Sub, whole.clone());
        let splits = match (self.work.phases.get(1), self.shape.splits) {
            (Some(phase), None) => self.splits(phase, rest.clone(), extents),
            (_, fixed) => N::of(fixed.unwrap_or(1)),
        };
        Sharing { whole, rest, splits }
    }

    /// Enough splits of some tiles to fill the chip, while reading their results stays worthwhile.
    fn splits<N: Count>(&self, phase: &Phase, tiles: N, extents: &[N]) -> N {
        let (trips, alone) =
            (self.tiles(phase.walks.iter().copied(), extents), self.trips[1].alone.max(1));
        // A short walk is over before its splits could have met.
        let fewest = (MEETING + self.share() + 3 * self.partials) * 3 / 2 / alone;
        let allowed = trips.clone().beyond(N::of(fewest)).scaled(MAX_SPLITS).least(trips.clone());
        // Tiles that fill up to two thirds of a round are done in two rounds of thirds.
        let round = self.machine.units * self.company();
        let halves = N::of(2 * round).over(tiles.most(N::of(1)));
        let thirds = halves
            .clone()
            .least(trips.clone().scaled(3).over(N::of(2 * fewest + 1)))
            .over(N::of(3));
        let room = halves.over(N::of(2)).most(thirds.least(N::of(1)).scaled(3));
        // The best number is the root of this ratio. Two tangents stand in for the root.
        let ratio = |tangent: u64| (2 * tangent * self.partials * 16 / alone).max(1);
        let root = |tangent: u64| {
            trips.clone().scaled(16).over(N::of(ratio(tangent))).plus(N::of(tangent / 2))
        };
        room.least(root(4)).least(root(24)).least(allowed).least(N::of(MAX_SPLITS)).most(N::of(1))
    }

    /// Cycles to write one split's partial results.
    fn share(&self) -> u64 {
        self.shape.variable_bytes(self.work) / SHARE_RATE
    }

    /// The cycles that it takes to read and write each tensor once. It is the same for every shape.
    pub fn memory<N: Count>(&self, extents: &[N]) -> N {
        let bits = self.work.footprints.values().map(|(dims, bits)| {
            dims.iter().fold(N::of(*bits), |all, dim| all.times(extents[dim.0].clone()))
        });
        bits.fold(N::of(0), N::plus).over(N::of(8 * self.machine.memory_rate))
    }

    /// The bits that some of a phase's accesses move in the whole launch. Rows past an extent move none.
    fn moved<N: Count>(&self, phase: &Phase, accesses: &[Access], extents: &[N]) -> N {
        let kernel = self.work.kernel;
        let bits = accesses.iter().map(|access| {
            let is_covered =
                |dim: &DimId| kernel[*dim].role.is_in_grid() || phase.walks.contains(dim);
            let repeats =
                kernel.dim_ids().filter(|dim| is_covered(dim) && !access.dims.contains(dim));
            let each = N::of(access.bits.saturating_mul(phase.half_trips) / 2);
            let once = access.dims.iter().fold(each, |all, dim| all.times(extents[dim.0].clone()));
            once.times(self.tiles(repeats, extents))
        });
        bits.fold(N::of(0), N::plus)
    }

    pub fn cycles<N: Count>(&self, extents: &[N], memory: N) -> N {
        let (Sharing { whole, rest, splits }, units) = (self.sharing(extents), self.machine.units);
        let (unsplit, is_split) = (N::of(1), splits.clone().beyond(N::of(1)).least(N::of(1)));
        let earlier =
            whole
                .clone()
                .over(N::of(units))
                .times(self.workgroup(extents, &unsplit, |trip| trip.steady));
        let workgroups = rest.times(splits.clone());
        let steady = self.workgroup(extents, &splits, |trip| trip.steady);
        let alone = self.workgroup(extents, &splits, |trip| trip.alone);
        let share = is_split.clone().scaled(self.share());
        let crowded = workgroups.clone().parts(units).times(steady.plus(share.clone()));
        let longest = if self.work.phases.iter().any(|phase| phase.is_uneven) {
            alone.scaled(2)
        } else {
            alone
        };
        let own = earlier.plus(crowded.most(longest.plus(share).plus(self.tails(extents))));

        let phases = &self.work.phases;
        let loaded = phases[1..].iter().map(|phase| self.moved(phase, &phase.loads, extents));
        let added = phases.iter().map(|phase| self.moved(phase, &phase.adds, extents));
        let in_use = whole.plus(workgroups).least(N::of(units)).most(N::of(1));
        let streamed = loaded.fold(N::of(0), N::plus).over(in_use.scaled(8));
        let atomics = added.fold(N::of(0), N::plus).over(N::of(8 * self.machine.atomic_rate));
        let memory = memory.most(streamed.clone().over(N::of(L2_RATE))).most(atomics);
        let working = overlapped(own, memory);
        let contention = streamed
            .clone()
            .times(streamed)
            .over(working.clone().scaled(L2_CONTENTION).most(N::of(1)));

        let meeting = splits.scaled(self.partials).plus(N::of(MEETING)).times(is_split);
        let power =
            self.output_tiles(extents).times(self.workgroup(extents, &unsplit, |trip| trip.power));
        working.plus(contention).plus(meeting).plus(power.over(N::of(units))).plus(N::of(LAUNCH))
    }

    /// One figure of a trip, summed over all that the average workgroup does.
    fn workgroup<N: Count>(&self, extents: &[N], splits: &N, figure: fn(&Trip) -> u64) -> N {
        let loops = self.work.phases.iter().zip(&self.trips).skip(1).map(|(phase, trip)| {
            let all = self.tiles(phase.walks.iter().copied(), extents);
            let own = all.plus(splits.clone().beyond(N::of(1))).over(splits.clone());
            own.scaled(figure(trip).saturating_mul(phase.half_trips) / 2)
        });
        loops.fold(N::of(figure(&self.trips[0])), N::plus)
    }

    /// What the partial tiles at the ends of walks add.
    fn tails<N: Count>(&self, extents: &[N]) -> N {
        let tails = self.work.phases.iter().zip(&self.trips).filter_map(|(phase, trip)| {
            let dim = phase.walks.last()?;
            let (extent, tile) = (extents[dim.0].clone(), self.shape.tile[dim.0]);
            let is_ragged =
                extent.clone().parts(tile).combine(Operator::Sub, extent.over(N::of(tile)));
            Some(is_ragged.scaled(trip.tail))
        });
        tails.fold(N::of(0), N::plus)
    }
}

/// The time of a CU's work beside memory's.
fn overlapped<N: Count>(x: N, y: N) -> N {
    x.clone().most(y.clone()).plus(x.least(y).over(N::of(100 / SHOWS_BESIDE_MEMORY)))
}
