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
const LAUNCH: u64 = 5434;
/// Cycles between one workgroup's end and the start of the next in its place.
const DISPATCH: u64 = 3746;
/// The percentage of the lesser of a CU's time and memory's that shows beside the greater.
const SHOWS_BESIDE_MEMORY: u64 = 20;
/// Bytes that a CU gets from L2 in a cycle when all ask, and bytes that hold up its other work for one.
const L2_RATE: u64 = 72;
const L2_CONTENTION_RATE: u64 = 332;
/// Cycles for splits to meet, and bytes of partial results that the last one reads in a cycle.
const MEETING: u64 = 2829;
const PARTIALS_RATE: u64 = 33;
/// Cycles for each split's turn in a meeting, however little it brings.
const TURN: u64 = 183;
/// Bytes of partial results that a workgroup writes in a cycle.
const SHARE_RATE: u64 = 7;
/// The most workgroups on a CU that splitting aims for.
const CROWD: u64 = 4;
const MAX_SPLITS: u64 = 256;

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

    /// The number of splits: enough to fill the chip, while reading their results stays worthwhile.
    pub fn splits<N: Count>(&self, extents: &[N]) -> N {
        let (Some(phase), None) = (self.work.phases.get(1), self.shape.splits) else {
            return N::of(self.shape.splits.unwrap_or(1));
        };
        let (trips, trip) = (self.tiles(phase.walks.iter().copied(), extents), self.trips[1]);
        let company = (trip.alone / trip.busy.max(1)).clamp(1, self.shape.resident.min(CROWD));
        let room =
            N::of(self.machine.units * company).over(self.output_tiles(extents).most(N::of(1)));
        // The best number is the root of this ratio. Two tangents stand in for the root.
        let ratio = |tangent: u64| (2 * tangent * self.partials * 16 / trip.alone.max(1)).max(1);
        let root = |tangent: u64| {
            trips.clone().scaled(16).over(N::of(ratio(tangent))).plus(N::of(tangent / 2))
        };
        // A short walk is over before its splits could have met.
        let fewest = (MEETING + self.share() + 3 * self.partials) * 3 / 2 / trip.alone.max(1);
        let allowed = trips.clone().beyond(N::of(fewest)).scaled(MAX_SPLITS).least(trips.clone());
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
        let (splits, units) = (self.splits(extents), self.machine.units);
        let is_split = splits.clone().beyond(N::of(1)).least(N::of(1));
        let [busy, alone, longest, power] = self.workgroup(extents, &splits, &is_split);
        let workgroups = self.output_tiles(extents).times(splits.clone());
        let phases = &self.work.phases;
        let loaded = phases[1..].iter().map(|phase| self.moved(phase, &phase.loads, extents));
        let added = phases.iter().map(|phase| self.moved(phase, &phase.adds, extents));
        let streamed = loaded.fold(N::of(0), N::plus).over(N::of(8 * units));
        let atomics = added.fold(N::of(0), N::plus).over(N::of(8 * self.machine.atomic_rate));
        let memory = memory.most(streamed.clone().over(N::of(L2_RATE))).most(atomics);
        // All rounds of workgroups but the last fill the chip. Each part gets its share of memory's time.
        let (resident, slots) = (self.shape.resident, self.shape.resident * units);
        let full_rounds = workgroups.clone().beyond(N::of(1)).over(N::of(slots));
        let left = workgroups.clone().combine(Operator::Sub, full_rounds.clone().scaled(slots));
        let last_memory =
            memory.clone().times(left.clone()).over(workgroups.clone().most(N::of(1)));
        let round = |company: N| company.times(busy.clone()).most(alone.clone());
        let earlier = round(N::of(resident)).plus(N::of(DISPATCH / resident)).times(full_rounds);
        let parts = [
            (earlier, memory.combine(Operator::Sub, last_memory.clone())),
            (round(left.parts(units)), last_memory),
        ];
        let [earlier, last] = parts.map(|(own, memory)| overlapped(own, memory));
        let meeting = splits.scaled(self.partials).plus(N::of(MEETING)).times(is_split);
        let power = workgroups
            .times(power)
            .over(N::of(units))
            .plus(streamed.over(N::of(L2_CONTENTION_RATE)));
        earlier.plus(last).most(longest).plus(meeting).plus(power).plus(N::of(LAUNCH))
    }

    /// One workgroup's average `busy` and `alone`, the longest one's `alone` if they differ, and `power`.
    fn workgroup<N: Count>(&self, extents: &[N], splits: &N, is_split: &N) -> [N; 4] {
        let outside = self.trips[0];
        let share = is_split.clone().scaled(self.share());
        let [mut busy, mut alone] =
            [outside.busy, outside.alone].map(|own| share.clone().plus(N::of(own)));
        let (mut power, mut excess) = (N::of(outside.power), None);
        for (phase, trip) in self.work.phases.iter().zip(&self.trips).skip(1) {
            let all = self.tiles(phase.walks.iter().copied(), extents);
            let own = all.plus(splits.clone().beyond(N::of(1))).over(splits.clone());
            if let Some(dim) = phase.walks.last().filter(|_| trip.tail > 0) {
                let (extent, tile) = (extents[dim.0].clone(), self.shape.tile[dim.0]);
                let is_ragged =
                    extent.clone().parts(tile).combine(Operator::Sub, extent.over(N::of(tile)));
                alone = alone.plus(is_ragged.scaled(trip.tail));
            }
            let total = |each: u64| own.clone().scaled(each.saturating_mul(phase.half_trips) / 2);
            busy = busy.plus(total(trip.busy));
            alone = alone.plus(total(trip.alone));
            power = power.plus(total(trip.power));
            if phase.is_uneven {
                excess = Some(excess.unwrap_or(N::of(0)).plus(total(trip.alone)));
            }
        }
        let longest = excess.map_or(N::of(0), |excess| alone.clone().plus(excess));
        [busy, alone, longest, power]
    }
}

/// The time of a CU's work beside memory's.
fn overlapped<N: Count>(x: N, y: N) -> N {
    x.clone().most(y.clone()).plus(x.least(y).over(N::of(100 / SHOWS_BESIDE_MEMORY)))
}
