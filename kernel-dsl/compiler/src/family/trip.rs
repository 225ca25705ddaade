//! What one trip of a loop, or the work outside every loop, asks of a CU.

use super::machine::{Machine, SIMDS};
use super::shapes::Shape;
use super::work::{Access, Phase, Work};

/// Cycles for a load that nothing hides.
const LATENCY: u64 = 1105;
/// The least cycles for a trip whose loads were issued a trip earlier.
const PREFETCHED_LATENCY: u64 = 1134;
/// The same if they go into fragment registers, which are free only after their last use.
const FRAGMENT_LATENCY: u64 = 1259;
/// The same for copies with scales, which pass through registers however many buffers there are, and
/// what waiting for both adds with two buffers.
const SCALES_LATENCY: u64 = 1097;
const SCALES_GAP: u64 = 710;
/// Cycles for each load of a lone wave in a chain of products, which has no registers to run ahead in.
const SERIAL_LOAD: u64 = 38;
/// Cycles in each trip for which a tile that is only one trip ahead waits for a buffer, or for registers.
const COPYING_GAP: u64 = 245;
const STAGING_GAP: u64 = 188;
/// Bytes that a CU loads or stores in a cycle.
const ACCESS_RATE: u64 = 29;
/// The same for copies to LDS.
const COPYING_RATE: u64 = 40;
/// The same for atomic additions.
const ADD_RATE: u64 = 4;
/// The same for loads in the layout of a matrix operand, which use parts of many cache lines.
const FRAGMENT_LOAD_RATE: u64 = 52;
/// Such a load takes half of each line. If the CU's tiles have more rows than this, L1 loses this
/// percentage of the other halves before they are asked for.
const CACHED_ROWS: u64 = 307;
const REFETCHED: u64 = 121;
/// Issue cycles of a wave's setup, and of each trip's bookkeeping.
const SETUP: u64 = 790;
const TRIP: u64 = 145;
/// The same without matrices.
const PLAIN_SETUP: u64 = 506;
const PLAIN_TRIP: u64 = 182;
/// Cycles for which a workgroup stands still in each trip, and for each reduction.
const TRIP_STALL: u64 = 100;
const REDUCTION_STALL: u64 = 288;
/// The same while it waits for its one buffer.
const BUFFER_STALL: u64 = 60;
/// Without matrices, most reductions stay in parts until the loop ends.
const PLAIN_REDUCTION_STALL: u64 = 78;
/// How far the lesser demands on a CU show beside the greatest, from 0 for not at all to 100 for as
/// in a root of squares.
const SHOWS_BESIDE_GREATEST: u64 = 61;
/// A last, partial tile is not pipelined. Cycles for each of a wave's loads in it, and besides.
const TAIL_LOAD: u64 = 122;
const TAIL: u64 = 1170;
/// The first of those without matrices.
const PLAIN_TAIL_LOAD: u64 = 189;
/// The percentage of the loads in flight that a pipeline's start waits for.
const FILL: u64 = 57;
/// The energy of a cycle of vector arithmetic, as a percentage of a matrix cycle's.
const VECTOR_ENERGY: u64 = 92;
/// The percentage that each of a shape's shortcuts costs.
const SHORTCUT: u64 = 18;
/// Cycles for waves that have split a walk to meet in LDS.
const WAVES_MEETING: u64 = 1037;
/// The percentage of a partial tile's time that shows beside the other waves' trips.
const WAVES_TAIL: u64 = 33;
/// A row of a tile costs at least this many bytes.
const LEAST_ROW: u64 = 80;

/// In cycles.
#[derive(Clone, Copy, Default)]
pub(super) struct Trip {
    /// With enough other workgroups to fill its stalls, and with none.
    pub busy: u64,
    pub alone: u64,
    /// In cycles of the CU's matrix pipes.
    pub energy: u64,
    /// What a partial tile adds.
    pub tail: u64,
    /// The percentage of its loads that come from L2 twice when workgroups share a CU.
    pub refetched: u64,
    /// For how long a workgroup that is alone has no loads in flight.
    pub gap: u64,
}

impl Access {
    /// The bits that are moved for each element, as short rows waste parts of cache lines, and
    /// each wave fetches its own copy of scales that skip LDS.
    pub fn bits_in_lines(&self, shape: &Shape) -> u64 {
        if self.is_sparse && shape.direct.contains(&self.tensor) {
            let sharing: u64 = self.dims.iter().map(|dim| shape.waves[dim.0]).product();
            return self.bits * (shape.wave_count / sharing).max(1);
        }
        let row = self.row.filter(|row| self.dims.contains(row));
        row.map_or(self.bits, |row| self.bits.max(8 * LEAST_ROW / shape.tile[row.0]))
    }
}

/// The bytes of the cache lines that accesses touch.
fn traffic<'a>(accesses: impl IntoIterator<Item = &'a Access>, shape: &Shape) -> u64 {
    let bytes = |access: &Access| shape.volume(&access.dims) * access.bits_in_lines(shape) / 8;
    accesses.into_iter().map(bytes).sum()
}

/// The time of several demands on different units, which never overlap perfectly.
fn combined(demands: [u64; 4]) -> u64 {
    let greatest = demands.into_iter().max().unwrap_or(0);
    let root = demands.iter().map(|demand| demand * demand).sum::<u64>().isqrt();
    greatest + (root - greatest) * SHOWS_BESIDE_GREATEST / 100
}

impl Trip {
    pub fn of(work: &Work, phase: &Phase, is_loop: bool, shape: &Shape, machine: &Machine) -> Self {
        let (mut matrix, mut lds, mut fragments) = (0, 0, 0);
        for product in &phase.products {
            let (terms, repeats) = (
                [product.free[0], product.free[1], product.depth],
                shape.repeats(product.free, work),
            );
            matrix += shape.volume(&terms) * repeats / product.rate;
            for side in 0..2 {
                let bytes =
                    shape.volume(&[product.free[side], product.depth]) * product.lds_bits[side] / 8;
                let readers = shape.waves[product.free[1 - side].0] * repeats;
                match product.tensors[side] {
                    Some(tensor) if shape.direct.contains(&tensor) => fragments += bytes * readers,
                    _ => lds += bytes * readers / machine.lds_read_rate,
                }
            }
        }
        let threads = shape.wave_count * machine.lanes;
        let each = phase.arithmetic.iter().map(|(dims, cycles)| {
            let shaped =
                work.products().find(|product| product.free.iter().all(|dim| dims.contains(dim)));
            let repeats = shaped.map_or(1, |product| shape.repeats(product.free, work));
            (shape.volume(dims) * repeats).div_ceil(threads) * cycles
        });
        let overhead = match (is_loop, work.multiplies()) {
            (true, true) => TRIP,
            (true, false) => PLAIN_TRIP,
            (false, true) => SETUP,
            (false, false) => PLAIN_SETUP,
        } * machine.issue[0]
            / 4;
        let is_operand = |tensor| work.products().any(|product| product.tensors.contains(&tensor));
        let is_direct =
            |load: &Access| shape.direct.contains(&load.tensor) && is_operand(Some(load.tensor));
        let loaded = traffic(phase.loads.iter().filter(|load| !is_direct(load)), shape);
        let (loads, stored) = (loaded.div_ceil(16 * threads), traffic(&phase.stores, shape));
        let arithmetic = each.sum::<u64>();
        let issue =
            (arithmetic + overhead) * shape.wave_count / SIMDS + 4 * matrix / shape.mma_size;
        let memory = loaded / if shape.copies { COPYING_RATE } else { ACCESS_RATE }
            + stored / ACCESS_RATE
            + fragments / FRAGMENT_LOAD_RATE
            + traffic(&phase.adds, shape) / ADD_RATE;
        let busy = combined([matrix, issue, lds, memory]);
        // The SIMD with the most waves sets the pace. A workgroup with several there hides its own stalls.
        let narrow =
            |cycles: u64| cycles * shape.wave_count.next_multiple_of(SIMDS) / shape.wave_count;
        let demands = [narrow(matrix), narrow(issue), lds, memory];
        let reduction = if work.multiplies() { REDUCTION_STALL } else { PLAIN_REDUCTION_STALL };
        let waiting = if shape.has_one_buffer && lds > 0 { BUFFER_STALL } else { 0 };
        let stalls = TRIP_STALL + waiting + phase.reductions * reduction;
        let serial =
            if shape.wave_count == 1 && work.is_chained() { loads * SERIAL_LOAD } else { 0 };
        let latency = match fragments {
            // Loads and stores share a counter, so a trip also waits for the last one's stores.
            0 if matrix == 0 && stored > 0 => 2 * PREFETCHED_LATENCY,
            0 => PREFETCHED_LATENCY / shape.ahead.max(1),
            _ => FRAGMENT_LATENCY,
        };
        let has_scales = phase.loads.iter().any(|load| load.is_sparse);
        let latency = latency.max(match shape.ahead {
            _ if !has_scales || !shape.copies => 0,
            0 | 1 => SCALES_LATENCY + SCALES_GAP,
            _ => SCALES_LATENCY,
        });
        let alone = match phase.is_innermost && shape.ahead > 0 {
            true if shape.wave_count > SIMDS => (combined(demands) + stalls / 2).max(latency),
            true => (combined(demands) + stalls + serial).max(latency),
            false if is_loop => demands.iter().sum::<u64>() + stalls + LATENCY + serial,
            false => {
                let first = work.phases.get(1).map_or(0, |walk| traffic(&walk.loads, shape));
                let fill = first * shape.ahead / ACCESS_RATE * FILL / 100;
                demands.iter().sum::<u64>() + stalls + 2 * LATENCY + serial + fill
            }
        };
        let energy = matrix + arithmetic * shape.wave_count / SIMDS * VECTOR_ENERGY / 100;
        let tail = match matrix {
            0 => loads * PLAIN_TAIL_LOAD,
            _ => (loaded + fragments).div_ceil(16 * threads) * TAIL_LOAD + TAIL,
        };
        let handicap = if is_loop && matrix > 0 { 100 + shape.shortcuts * SHORTCUT } else { 100 };
        let [busy, alone] = [busy, alone.max(busy)].map(|cycles| cycles * handicap / 100);
        let rows = phase.products.iter().flat_map(|product| product.free);
        let rows = rows.map(|dim| shape.tile[dim.0]).sum::<u64>()
            * (shape.resident * shape.wave_splits).min(3);
        let all = traffic(&phase.loads, shape).max(1);
        let refetched =
            if rows > CACHED_ROWS { REFETCHED * (all - loaded.min(all)) / all } else { 0 };
        let gap = match shape.ahead {
            _ if loaded == 0 => 0,
            0 | 1 if shape.copies => COPYING_GAP,
            0 | 1 => STAGING_GAP,
            _ => 0,
        };
        let tail = if shape.wave_splits > 1 { tail * WAVES_TAIL / 100 } else { tail };
        let (busy, energy) = (busy * shape.wave_splits, energy * shape.wave_splits);
        let meeting = if is_loop || shape.wave_splits == 1 { 0 } else { WAVES_MEETING };
        Self { busy, alone: alone.max(busy) + meeting, energy, tail, refetched, gap }
    }
}
