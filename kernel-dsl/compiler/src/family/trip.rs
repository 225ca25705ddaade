//! What one trip of a loop, or the work outside every loop, asks of a CU.

use super::machine::{Machine, SIMDS};
use super::shapes::Shape;
use super::work::{Access, Phase, Work};

/// Cycles for a load that nothing hides.
const LATENCY: u64 = 1008;
/// The least cycles for a trip whose loads were issued a trip earlier.
const PREFETCHED_LATENCY: u64 = 1182;
/// Cycles for each further load of a wave that does not issue them together.
const SERIAL_LOAD: u64 = 165;
const SHOWS_SERIAL: u64 = 100;
/// Bytes that a CU loads or stores in a cycle.
const LOAD_RATE: u64 = 53;
const STORE_RATE: u64 = 35;
/// The same for loads in the layout of a matrix operand, which use parts of many cache lines.
const FRAGMENT_LOAD_RATE: u64 = 34;
/// Bytes that a CU writes to LDS in a cycle.
const LDS_WRITE_RATE: u64 = 4508;
/// Issue cycles of a wave's setup, and of each trip's bookkeeping.
const SETUP: u64 = 407;
const TRIP: u64 = 2;
/// Cycles for which a workgroup stands still in each trip, and for each reduction.
const TRIP_STALL: u64 = 1;
const REDUCTION_STALL: u64 = 527;
/// How far the lesser demands on a CU show beside the greatest, from 0 for not at all to 100 for as
/// in a root of squares: with other workgroups to hide them, and without.
const SHOWS_IN_COMPANY: u64 = 55;
const SHOWS_ALONE: u64 = 53;
/// Cycles for which a wave cannot issue while 16 bytes a lane go to LDS: through its registers, or past them.
const STAGING: u64 = 99;
const COPYING: u64 = 1;
/// Cycles for each of a wave's loads in a last, partial tile, which is not pipelined.
const TAIL_LOAD: u64 = 15;
/// The percentage of the loads in flight that a pipeline's start waits for.
const FILL: u64 = 47;
/// Power limits the clock, so work costs time wherever it runs: this percentage of a matrix cycle on a
/// chip whose demand is 1.
const MATRIX_POWER: u64 = 15;
/// A row of a tile costs at least this many bytes.
const LEAST_ROW: u64 = 64;

/// In cycles.
#[derive(Clone, Copy, Default)]
pub(super) struct Trip {
    /// With enough other workgroups to fill its stalls.
    pub busy: u64,
    pub alone: u64,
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
fn combined(demands: [u64; 4], shows: u64) -> u64 {
    let greatest = demands.into_iter().max().unwrap_or(0);
    let root = demands.iter().map(|demand| demand * demand).sum::<u64>().isqrt();
    greatest + (root - greatest) * shows / 100
}

impl Trip {
    pub fn of(work: &Work, phase: &Phase, is_loop: bool, shape: &Shape, machine: &Machine) -> Self {
        let (mut matrix, mut lds) = (0, 0);
        for product in &phase.products {
            matrix +=
                shape.volume(&[product.free[0], product.free[1], product.depth]) / product.rate;
            for side in (0..2).filter(|_| !shape.skips_lds) {
                let bytes =
                    shape.volume(&[product.free[side], product.depth]) * product.lds_bits[side] / 8;
                let readers = shape.waves[product.free[1 - side].0];
                lds += bytes * readers / machine.lds_read_rate + bytes / LDS_WRITE_RATE;
            }
        }
        let threads = shape.wave_count * machine.lanes;
        let each = phase
            .arithmetic
            .iter()
            .map(|(dims, cycles)| shape.volume(dims).div_ceil(threads) * cycles);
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
        let memory = loaded / if shape.skips_lds { FRAGMENT_LOAD_RATE } else { LOAD_RATE }
            + stored / STORE_RATE;
        let busy = combined([matrix, issue, lds, memory], SHOWS_IN_COMPANY);
        // A small workgroup leaves SIMDs idle, and a large one hides its own stalls.
        let narrow = |cycles: u64| cycles * SIMDS / shape.wave_count.min(SIMDS);
        let demands = [narrow(matrix), narrow(issue), lds, memory];
        let stalls = TRIP_STALL + phase.reductions * REDUCTION_STALL;
        // Without a matrix product, a wave waits for some of its 16-byte loads one by one.
        let serial = if work.multiplies() { 0 } else { loads * SERIAL_LOAD };
        let alone = match phase.is_innermost && shape.ahead > 0 {
            true if shape.wave_count > SIMDS => {
                (busy + stalls / 2).max(PREFETCHED_LATENCY / shape.ahead)
            }
            true => (combined(demands, SHOWS_ALONE) + stalls + serial * SHOWS_SERIAL / 100)
                .max(PREFETCHED_LATENCY / shape.ahead),
            false if is_loop => demands.iter().sum::<u64>() + stalls + LATENCY + serial,
            false => {
                let first = work.phases.get(1).map_or(0, |walk| traffic(&walk.loads, shape));
                let fill = first * shape.ahead / LOAD_RATE * FILL / 100;
                demands.iter().sum::<u64>() + stalls + 2 * LATENCY + serial + fill
            }
        };
        let power = matrix * MATRIX_POWER * machine.power_demand / 100;
        let tail = if matrix == 0 { 0 } else { loads * TAIL_LOAD };
        Self { busy, alone: alone.max(busy), power, tail }
    }
}
