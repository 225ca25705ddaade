//! A launch's time in cycles, roughly, as a function of the extents.
//!
//! It only has to rank a few members. The constants are fitted to the timing model, over plain
//! products, attention and row-wise kernels on gfx942 and gfx950.

use super::count::Count;
use super::machine::{Machine, SIMDS};
use super::shapes::Shape;
use super::work::{Access, Phase, Work};
use crate::abi::Operator;
use crate::ir::DimId;

/// Cycles from a launch to its first instruction, and from its last to the next launch.
const LAUNCH: u64 = 6400;
/// Cycles for a load that nothing hides.
const LATENCY: u64 = 1050;
/// The least cycles for a trip whose loads were issued a trip earlier.
const PREFETCHED_LATENCY: u64 = 900;
/// Cycles for each further load of a wave that does not issue them together.
const SERIAL_LOAD: u64 = 200;
/// Bytes that a CU loads or stores in a cycle.
const LOAD_RATE: u64 = 58;
const STORE_RATE: u64 = 45;
/// Bytes that a CU writes to LDS in a cycle.
const LDS_WRITE_RATE: u64 = 400;
/// Issue cycles of a wave's setup, and of each trip's bookkeeping.
const SETUP: u64 = 385;
const TRIP: u64 = 12;
/// Cycles for which a workgroup stands still in each trip, and for each reduction.
const TRIP_STALL: u64 = 60;
const REDUCTION_STALL: u64 = 256;
/// How far the lesser demands on a CU show beside the greatest, from 0 for not at all to 100 for as
/// in a root of squares: with other workgroups to hide them, and without.
const SHOWS_IN_COMPANY: u64 = 55;
const SHOWS_ALONE: u64 = 60;
/// Cycles for which a wave cannot issue while it writes 16 bytes a lane to LDS.
const STAGING: u64 = 80;
/// Cycles for each of a wave's loads in a last, partial tile, which is not pipelined.
const TAIL_LOAD: u64 = 100;
/// Power limits the clock, so work costs time wherever it runs: this percentage of a matrix cycle,
/// and a cycle for this many bytes from L2.
const MATRIX_POWER: u64 = 41;
const L2_POWER_RATE: u64 = 450;
/// The percentage of the time that memory alone would take that shows beside a CU's.
const SHOWS_BESIDE_MEMORY: u64 = 33;
/// Cycles for splits to meet, and bytes of partial results that the last one reads in a cycle.
const MEETING: u64 = 2700;
const PARTIALS_RATE: u64 = 18;
/// A split's share of the walk takes at least this many cycles.
const LEAST_SHARE: u64 = 2500;
/// The most workgroups on a CU that splitting aims for.
const CROWD: u64 = 4;
const MAX_SPLITS: u64 = 256;
const LINE_BYTES: u64 = 128;

/// What one trip of a phase asks of a CU, in cycles.
#[derive(Clone, Copy, Default)]
struct Trip {
    /// With enough other workgroups to fill its stalls.
    busy: u64,
    alone: u64,
    power: u64,
    /// What a partial tile adds.
    tail: u64,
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
            .map(|(index, phase)| trip(work, phase, index > 0, &shape, machine));
        let partials = (shape.variable_bytes(work) / PARTIALS_RATE).max(1);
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
        let shares = trips.clone().over(N::of(LEAST_SHARE.div_ceil(trip.alone.max(1))));
        room.least(root(4)).least(root(24)).least(shares).least(N::of(MAX_SPLITS)).most(N::of(1))
    }

    /// The cycles that it takes to read and write each tensor once. It is the same for every shape.
    pub fn memory<N: Count>(&self, extents: &[N]) -> N {
        let bits = self.work.footprints.values().map(|(dims, bits)| {
            dims.iter().fold(N::of(*bits), |all, dim| all.times(extents[dim.0].clone()))
        });
        bits.fold(N::of(0), N::plus).over(N::of(8 * self.machine.memory_rate))
    }

    pub fn cycles<N: Count>(&self, extents: &[N], memory: N) -> N {
        let (splits, units) = (self.splits(extents), self.machine.units);
        let is_split = splits.clone().beyond(N::of(1)).least(N::of(1));
        let outside = self.trips[0];
        let [mut busy, mut alone, mut power] =
            [outside.busy, outside.alone, outside.power].map(N::of);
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
            (busy, alone, power) = (
                busy.plus(total(trip.busy)),
                alone.plus(total(trip.alone)),
                power.plus(total(trip.power)),
            );
        }
        let workgroups = self.output_tiles(extents).times(splits.clone());
        let on_a_unit = workgroups.clone().parts(units);
        let crowded = on_a_unit.clone().times(busy).plus(N::of(outside.alone - outside.busy));
        let own = crowded.most(on_a_unit.parts(self.shape.resident).times(alone));
        let hidden = own.clone().least(memory.clone()).over(N::of(100 / SHOWS_BESIDE_MEMORY));
        let meeting =
            splits.scaled(self.partials).plus(N::of(MEETING + self.partials)).times(is_split);
        let power = workgroups.times(power).over(N::of(units));
        own.most(memory).plus(hidden).plus(meeting).plus(power).plus(N::of(LAUNCH))
    }
}

/// The bytes of the cache lines that accesses touch.
fn traffic(accesses: &[Access], shape: &Shape) -> u64 {
    let bytes = |access: &Access| {
        let row =
            access.row.filter(|row| access.dims.contains(row)).map_or(1, |row| shape.tile[row.0]);
        let least = if access.row.is_some() { LINE_BYTES / 2 } else { 1 };
        shape.volume(&access.dims) / row * (row * access.bits / 8).max(least)
    };
    accesses.iter().map(bytes).sum()
}

fn trip(work: &Work, phase: &Phase, is_loop: bool, shape: &Shape, machine: &Machine) -> Trip {
    let (mut matrix, mut lds) = (0, 0);
    for product in &phase.products {
        matrix += shape.volume(&[product.free[0], product.free[1], product.depth]) / product.rate;
        for side in 0..2 {
            let bytes =
                shape.volume(&[product.free[side], product.depth]) * product.lds_bits[side] / 8;
            let readers = shape.waves[product.free[1 - side].0];
            lds += bytes * readers / machine.lds_read_rate + bytes / LDS_WRITE_RATE;
        }
    }
    let threads = shape.wave_count * machine.lanes;
    let each =
        phase.arithmetic.iter().map(|(dims, cycles)| shape.volume(dims).div_ceil(threads) * cycles);
    let overhead = if is_loop { TRIP } else { SETUP } * machine.issue[0] / 4;
    let (loaded, stored) = (traffic(&phase.loads, shape), traffic(&phase.stores, shape));
    let loads = loaded.div_ceil(16 * threads);
    let staging = if lds == 0 {
        0
    } else if machine.copies {
        loads * STAGING / 4
    } else {
        loads * STAGING
    };
    let issue = (each.sum::<u64>() + overhead + staging) * shape.wave_count / SIMDS + matrix / 4;
    let memory = loaded / LOAD_RATE + stored / STORE_RATE;
    let combined = |demands: [u64; 4], shows: u64| {
        let greatest = demands.into_iter().max().unwrap_or(0);
        let root = demands.iter().map(|demand| demand * demand).sum::<u64>().isqrt();
        greatest + (root - greatest) * shows / 100
    };
    let busy = combined([matrix, issue, lds, memory], SHOWS_IN_COMPANY);
    // A small workgroup leaves SIMDs idle, and a large one hides its own stalls.
    let narrow = |cycles: u64| cycles * SIMDS / shape.wave_count.min(SIMDS);
    let demands = [narrow(matrix), narrow(issue), lds, memory];
    let stalls = TRIP_STALL + phase.reductions * REDUCTION_STALL;
    // Without a matrix product, a wave waits for some of its 16-byte loads one by one.
    let serial = if work.multiplies() { 0 } else { loads * SERIAL_LOAD };
    let alone = match is_loop && shape.ahead > 0 && work.multiplies() {
        true if shape.wave_count > SIMDS => {
            (busy + stalls / 2).max(PREFETCHED_LATENCY / shape.ahead)
        }
        true => (combined(demands, SHOWS_ALONE) + stalls).max(PREFETCHED_LATENCY / shape.ahead),
        false => {
            demands.iter().sum::<u64>() + stalls + LATENCY * (1 + u64::from(!is_loop)) + serial
        }
    };
    let power = matrix * MATRIX_POWER / 100 + loaded / L2_POWER_RATE;
    let tail = if lds == 0 { 0 } else { loads * TAIL_LOAD };
    Trip { busy, alone: alone.max(busy), power, tail }
}
