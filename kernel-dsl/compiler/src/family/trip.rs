//! What one trip of a loop, or the work outside every loop, asks of a CU.

use super::machine::{Machine, SIMDS};
use super::shapes::Shape;
use super::work::{Access, Phase, Work};

/// Cycles for a load that nothing hides.
const LATENCY: u64 = 1419;
/// The least cycles for a trip whose loads were issued a trip earlier.
const PREFETCHED_LATENCY: u64 = 1128;
/// Cycles for each further load of a wave that does not issue them together.
const SERIAL_LOAD: u64 = 190;
/// Bytes that a CU loads or stores in a cycle.
const ACCESS_RATE: u64 = 56;
/// The same for atomic additions.
const ADD_RATE: u64 = 4;
/// The same for loads in the layout of a matrix operand, which use parts of many cache lines.
const FRAGMENT_LOAD_RATE: u64 = 29;
/// Issue cycles of a wave's setup, and of each trip's bookkeeping.
const SETUP: u64 = 413;
const TRIP: u64 = 101;
/// Cycles for which a workgroup stands still in each trip, and for each reduction.
const TRIP_STALL: u64 = 17;
const REDUCTION_STALL: u64 = 293;
/// How far the lesser demands on a CU show beside the greatest, from 0 for not at all to 100 for as
/// in a root of squares.
const SHOWS_BESIDE_GREATEST: u64 = 14;
/// Cycles for which a wave cannot issue while 16 bytes a lane go to LDS: through its registers, or past them.
const STAGING: u64 = 92;
const COPYING: u64 = 30;
/// Cycles for each of a wave's loads in a last, partial tile, which is not pipelined.
const TAIL_LOAD: u64 = 118;
/// The percentage of the loads in flight that a pipeline's start waits for.
const FILL: u64 = 72;
/// Power limits the clock, so work costs time wherever it runs: this percentage of a matrix cycle on a
/// chip whose demand is 1.
const MATRIX_POWER: u64 = 20;
/// Cycles between one workgroup's end and the start of the next in its place.
const DISPATCH: u64 = 729;
/// The percentage that each of a shape's shortcuts costs.
const SHORTCUT: u64 = 8;
/// A row of a tile costs at least this many bytes.
const LEAST_ROW: u64 = 64;

/// In cycles.
#[derive(Clone, Copy, Default)]
pub(super) struct Trip {
    /// With enough other workgroups to fill its stalls, with none, and with those that fit on the CU.
    pub busy: u64,
    pub alone: u64,
    pub steady: u64,
    pub power: u64,
    /// What a partial tile adds.
    pub tail: u64,
}

/// The bytes of the cache lines that accesses touch.
fn traffic(accesses: &[Access], shape: &Shape) -> u64 {
    let bytes = |access: &Access| {
        let row =
            access.row.filter(|row| access.dims.contains(row)).map_or(1, |row| shape.tile[row.0]);
        let least = if access.row.is_some() { LEAST_ROW } else { 1 };
        shape.volume(&access.dims) / row * (row * access.bits / 8).max(least)
    };
    accesses.iter().map(bytes).sum()
}

/// The time of several demands on different units, which never overlap perfectly.
fn combined(demands: [u64; 4]) -> u64 {
    let greatest = demands.into_iter().max().unwrap_or(0);
    let root = demands.iter().map(|demand| demand * demand).sum::<u64>().isqrt();
    greatest + (root - greatest) * SHOWS_BESIDE_GREATEST / 100
}

impl Trip {
    pub fn of(work: &Work, phase: &Phase, is_loop: bool, shape: &Shape, machine: &Machine) -> Self {
        let (mut matrix, mut lds) = (0, 0);
        for product in &phase.products {
            let (terms, repeats) = (
                [product.free[0], product.free[1], product.depth],
                shape.repeats(product.free, work),
            );
            matrix += shape.volume(&terms) * repeats / product.rate;
            for side in (0..2).filter(|_| !shape.skips_lds) {
                let bytes =
                    shape.volume(&[product.free[side], product.depth]) * product.lds_bits[side] / 8;
                let readers = shape.waves[product.free[1 - side].0] * repeats;
                lds += bytes * readers / machine.lds_read_rate;
            }
        }
        let threads = shape.wave_count * machine.lanes;
        let each = phase.arithmetic.iter().map(|(dims, cycles)| {
            let shaped =
                work.products().find(|product| product.free.iter().all(|dim| dims.contains(dim)));
            let repeats = shaped.map_or(1, |product| shape.repeats(product.free, work));
            (shape.volume(dims) * repeats).div_ceil(threads) * cycles
        });
        let overhead = if is_loop { TRIP } else { SETUP } * machine.issue[0] / 4;
        let (loaded, stored) = (traffic(&phase.loads, shape), traffic(&phase.stores, shape));
        let loads = loaded.div_ceil(16 * threads);
        let staging = match lds {
            0 => 0,
            _ if shape.copies => loads * COPYING,
            _ => loads * STAGING,
        };
        let issue =
            (each.sum::<u64>() + overhead + staging) * shape.wave_count / SIMDS + matrix / 4;
        let memory = loaded / if shape.skips_lds { FRAGMENT_LOAD_RATE } else { ACCESS_RATE }
            + stored / ACCESS_RATE
            + traffic(&phase.adds, shape) / ADD_RATE;
        let busy = combined([matrix, issue, lds, memory]);
        // The SIMD with the most waves sets the pace. A workgroup with several there hides its own stalls.
        let narrow =
            |cycles: u64| cycles * shape.wave_count.next_multiple_of(SIMDS) / shape.wave_count;
        let demands = [narrow(matrix), narrow(issue), lds, memory];
        let stalls = TRIP_STALL + phase.reductions * REDUCTION_STALL;
        // Without a matrix product, a wave waits for some of its 16-byte loads one by one.
        let serial = if work.multiplies() { 0 } else { loads * SERIAL_LOAD };
        let alone = match phase.is_innermost && shape.ahead > 0 {
            true if shape.wave_count > SIMDS => {
                (combined(demands) + stalls / 2).max(PREFETCHED_LATENCY / shape.ahead)
            }
            true => (combined(demands) + stalls + serial).max(PREFETCHED_LATENCY / shape.ahead),
            false if is_loop => demands.iter().sum::<u64>() + stalls + LATENCY + serial,
            false => {
                let first = work.phases.get(1).map_or(0, |walk| traffic(&walk.loads, shape));
                let fill = first * shape.ahead / ACCESS_RATE * FILL / 100;
                demands.iter().sum::<u64>() + stalls + 2 * LATENCY + serial + fill
            }
        };
        let power = matrix * MATRIX_POWER * machine.power_demand / 100;
        let tail = if matrix == 0 { 0 } else { loads * TAIL_LOAD };
        let handicap = if is_loop && matrix > 0 { 100 + shape.shortcuts * SHORTCUT } else { 100 };
        let [busy, alone] = [busy, alone.max(busy)].map(|cycles| cycles * handicap / 100);
        let dispatch = if is_loop { 0 } else { DISPATCH / shape.resident.pow(2) };
        Self { busy, alone, steady: busy.max(alone / shape.resident) + dispatch, power, tail }
    }
}
