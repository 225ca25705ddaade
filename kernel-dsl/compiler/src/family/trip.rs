//! What one trip of a loop, or the work outside every loop, asks of a CU.

use super::machine::{Machine, SIMDS};
use super::shapes::Shape;
use super::work::{Access, Arithmetic, Phase, Product, Work};

/// Cycles for a load that nothing hides.
const LATENCY: u64 = 1213;
/// The same for a workgroup's arguments and first loads, and what passing those through LDS adds.
const FIRST_LOADS: u64 = 1031;
const FIRST_STAGING: u64 = 749;
/// The least cycles for a trip whose loads were issued a trip earlier.
const PREFETCHED_LATENCY: u64 = 1211;
/// The same without matrices.
const PLAIN_LATENCY: u64 = 784;
/// The same if they go into fragment registers, which are free only after their last use.
const FRAGMENT_LATENCY: u64 = 1148;
/// The same for copies to LDS, which more buffers divide.
const COPY_LATENCY: u64 = 1128;
/// The same for copies with scales, which pass through registers however many buffers there are, and
/// what waiting for both adds with two buffers.
const SCALES_LATENCY: u64 = 1109;
const SCALES_GAP: u64 = 440;
/// Two buffers let copies run this percentage of a trip ahead, as one is released early.
const TWO_BUFFERS_DEPTH: u64 = 177;
/// See [`Trip::served`]: for copies, and for other loads.
const COPIES_SERVED: u64 = 39;
const LOADS_SERVED: u64 = 14;
/// See [`Trip::queued`]; it is that if nearly all the loads are from L2.
const QUEUED: u64 = 26;
/// Cycles for each load of a lone wave in a chain of products, which has no registers to run ahead in.
const SERIAL_LOAD: u64 = 37;
/// Cycles in each trip for which a tile that is only one trip ahead waits for a buffer, or for registers.
const COPYING_GAP: u64 = 259;
const STAGING_GAP: u64 = 343;
/// The percentage of its products' time that one buffer adds to the latter.
const BUFFER_GAP: u64 = 9;
/// Bytes that a CU loads or stores in a cycle.
const ACCESS_RATE: u64 = 44;
/// The same for copies to LDS.
const COPYING_RATE: u64 = 62;
/// The same for atomic additions.
const ADD_RATE: u64 = 4;
/// The same for loads in the layout of a matrix operand, which use parts of many cache lines.
const FRAGMENT_LOAD_RATE: u64 = 39;
/// Such a load takes half of each line. In a row of fewer bytes than this, the other half comes later.
const JOINED_ROW: u64 = 512;
/// If the CU's tiles have more rows than this, L1 loses this percentage of those halves meanwhile.
const CACHED_ROWS: u64 = 132;
const REFETCHED: u64 = 54;
/// Issue cycles of a wave's setup, and of each trip's bookkeeping.
const SETUP: u64 = 870;
const TRIP: u64 = 289;
/// The same without matrices.
const PLAIN_SETUP: u64 = 200;
const PLAIN_TRIP: u64 = 102;
/// Cycles for which a workgroup stands still in each trip, and for each reduction.
const TRIP_STALL: u64 = 77;
const REDUCTION_STALL: u64 = 80;
/// Without matrices, most reductions stay in parts until the loop ends.
const PLAIN_REDUCTION_STALL: u64 = 66;
/// One buffer is read and written in turn: the bytes written in a cycle, and the cycles between turns.
const WRITE_RATE: u64 = 63;
const BUFFER_STALL: u64 = 477;
/// How far the lesser demands on a CU show beside the greatest, from 0 for not at all to 100 for as
/// in a root of squares.
const SHOWS_BESIDE_GREATEST: u64 = 68;
/// A last, partial tile is not pipelined. Cycles for each of a wave's loads in it, and besides.
const TAIL_LOAD: u64 = 199;
const TAIL: u64 = 711;
/// The first of those without matrices.
const PLAIN_TAIL_LOAD: u64 = 232;
/// The percentage of a trip's instructions that a partial tile's masks add.
const TAIL_ISSUE: u64 = 67;
/// The percentage of the loads in flight that a pipeline's start waits for.
const FILL: u64 = 25;
/// The energy of a cycle of vector arithmetic, as a percentage of a matrix cycle's.
const VECTOR_ENERGY: u64 = 98;
/// The percentage of its arithmetic that a chain of products adds in moves, if its sums are in AGPRs.
const AGPR_MOVES: u64 = 13;
/// The percentage that each of a shape's shortcuts costs.
const SHORTCUT: u64 = 11;
/// Cycles for waves that have split a walk to meet in LDS, and the bytes of a tile that they merge in a cycle.
const WAVES_MEETING: u64 = 743;
const WAVES_RATE: u64 = 4;
/// The percentage of a partial tile's time that shows beside the other waves' trips.
const WAVES_TAIL: u64 = 7;
/// Beyond this many workgroups on a CU, their waves are as good as evenly spread.
const CROWDED: u64 = 4;
/// A row of a tile costs at least this many bytes; and the same for a product's operand.
const LEAST_ROW: u64 = 56;
const LEAST_OPERAND_ROW: u64 = 82;
/// What a row of scales costs in each trip.
const SPARSE_ROW: u64 = 111;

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
    /// The least that it takes, as it waits for its loads.
    pub latency: u64,
    /// The percentage of its share of memory's time that it waits besides.
    pub served: u64,
    /// The percentage of that share by which loads from L2 are held up, as loads return in order.
    pub queued: u64,
}

impl Access {
    /// The bits that are moved for each element, as short rows waste parts of cache lines, and
    /// each wave fetches its own copy of scales that skip LDS.
    pub fn bits_in_lines(&self, shape: &Shape) -> u64 {
        let bits = if self.is_sparse { 8 * SPARSE_ROW } else { self.bits };
        if self.is_sparse && shape.direct.contains(&self.tensor) {
            let sharing: u64 = self.dims.iter().map(|dim| shape.waves[dim.0]).product();
            return bits * (shape.wave_count / sharing).max(1);
        }
        let row = self.row.filter(|row| self.dims.contains(row));
        let least = if self.is_operand { LEAST_OPERAND_ROW } else { LEAST_ROW };
        row.map_or(bits, |row| bits.max(8 * least / shape.tile[row.0]))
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

/// What one trip asks of each of a CU's units.
struct Demands<'a> {
    work: &'a Work<'a>,
    phase: &'a Phase,
    shape: &'a Shape,
    /// In cycles.
    matrix: u64,
    arithmetic: u64,
    issue: u64,
    lds: u64,
    memory: u64,
    /// Bytes that are loaded straight into fragments, loaded otherwise, and stored.
    fragments: u64,
    loaded: u64,
    stored: u64,
    /// The bytes that a load of every wave moves.
    load_bytes: u64,
}

impl Trip {
    pub fn of(work: &Work, phase: &Phase, is_loop: bool, shape: &Shape, machine: &Machine) -> Self {
        let demands = Demands::of(work, phase, is_loop, shape, machine);
        let Demands { matrix, arithmetic, issue, lds, memory, .. } = demands;
        // The SIMD with the most waves sets the pace.
        let waves = shape.wave_count * shape.wave_splits * shape.resident.min(CROWDED);
        let [narrow_matrix, issue] =
            [matrix, issue].map(|x| x * waves.next_multiple_of(SIMDS) / waves);
        let busy =
            demands.handicapped(combined([narrow_matrix, issue, lds, memory])) * shape.wave_splits;
        let meeting = match is_loop || shape.wave_splits == 1 {
            true => 0,
            false => WAVES_MEETING + shape.variable_bytes(work) / WAVES_RATE,
        };
        Self {
            busy,
            alone: demands.alone(is_loop).max(busy) + meeting,
            energy: (matrix + arithmetic * VECTOR_ENERGY / 100) * shape.wave_splits,
            tail: demands.tail(),
            refetched: demands.refetched(),
            gap: demands.gap(),
            latency: demands.latency(),
            queued: demands.queued(),
            served: if shape.copies { demands.over_depth(COPIES_SERVED) } else { LOADS_SERVED },
        }
    }
}

impl<'a> Demands<'a> {
    fn of(
        work: &'a Work<'a>,
        phase: &'a Phase,
        is_loop: bool,
        shape: &'a Shape,
        machine: &Machine,
    ) -> Self {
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
        let each = phase.arithmetic.iter().map(|Arithmetic { dims, cycles, block }| {
            let repeats = work.products().find_map(|product| {
                let has = product.free.map(|dim| dims.contains(&dim));
                // Packed bytes cross LDS as they are, and each wave widens those that it multiplies.
                let is_packed = |&side: &usize| {
                    has[side] && dims.contains(&product.depth) && product.lds_bits[side] == 4
                };
                let readers =
                    (0..2).find(is_packed).map(|side| shape.waves[product.free[1 - side].0]);
                readers.or((has == [true; 2]).then(|| shape.repeats(product.free, work)))
            });
            (shape.volume(dims) * repeats.unwrap_or(1)).div_ceil(threads * block) * cycles
        });
        let overhead = match (is_loop, work.multiplies()) {
            (true, true) => TRIP,
            (true, false) => PLAIN_TRIP,
            (false, true) => SETUP,
            (false, false) => PLAIN_SETUP,
        } * machine.issue[0]
            / 4;
        let mut arithmetic = each.sum::<u64>() * shape.wave_count / SIMDS;
        if shape.uses_agprs && work.is_chained() {
            arithmetic += arithmetic * AGPR_MOVES / 100;
        }
        let issue = arithmetic + overhead * shape.wave_count / SIMDS + 4 * matrix / shape.mma_size;
        let is_direct = |load: &Access| shape.direct.contains(&load.tensor) && load.is_operand;
        let loaded = traffic(phase.loads.iter().filter(|load| !is_direct(load)), shape);
        let stored = traffic(&phase.stores, shape);
        let memory = loaded / if shape.copies { COPYING_RATE } else { ACCESS_RATE }
            + stored / ACCESS_RATE
            + fragments / FRAGMENT_LOAD_RATE
            + traffic(&phase.adds, shape) / ADD_RATE;
        let load_bytes = 16 * threads;
        Self {
            work,
            phase,
            shape,
            matrix,
            arithmetic,
            issue,
            lds,
            memory,
            fragments,
            loaded,
            stored,
            load_bytes,
        }
    }

    fn handicapped(&self, cycles: u64) -> u64 {
        let shortcuts = if self.matrix > 0 { self.shape.shortcuts } else { 0 };
        cycles * (100 + shortcuts * SHORTCUT) / 100
    }

    fn alone(&self, is_loop: bool) -> u64 {
        let Self { work, phase, shape, matrix, issue, lds, memory, .. } = *self;
        // A workgroup with several waves on a SIMD hides its own stalls.
        let narrow =
            |cycles: u64| cycles * shape.wave_count.next_multiple_of(SIMDS) / shape.wave_count;
        let demands = [narrow(matrix), narrow(issue), lds, memory];
        let reduction = if work.multiplies() { REDUCTION_STALL } else { PLAIN_REDUCTION_STALL };
        let mut stalls = TRIP_STALL + phase.reductions * reduction;
        if shape.wave_count == 1 && work.is_chained() {
            stalls += self.loaded.div_ceil(self.load_bytes) * SERIAL_LOAD;
        }
        let in_turn = demands.iter().sum::<u64>() + stalls + LATENCY;
        match phase.is_innermost && shape.ahead > 0 {
            true => {
                let stalls = if shape.wave_count > SIMDS { stalls / 2 } else { stalls };
                let in_turns = match shape.has_one_buffer && !work.is_chained() {
                    true => lds + self.loaded / WRITE_RATE + BUFFER_STALL,
                    false => 0,
                };
                self.handicapped(combined(demands) + stalls).max(in_turns).max(self.latency())
            }
            false if is_loop => self.handicapped(in_turn),
            false => {
                let first = work.phases.get(1).map_or(0, |walk| traffic(&walk.loads, shape));
                let is_staged = |product: &Product| {
                    product.tensors.iter().flatten().any(|tensor| !shape.direct.contains(tensor))
                };
                let staging = if work.products().any(is_staged) { FIRST_STAGING } else { 0 };
                in_turn + FIRST_LOADS + staging + first * shape.ahead / ACCESS_RATE * FILL / 100
            }
        }
    }

    fn latency(&self) -> u64 {
        let Self { phase, shape, .. } = *self;
        let of_operands = match self.fragments {
            // Loads and stores share a counter, so a trip also waits for the last one's stores.
            0 if self.matrix == 0 && self.stored > 0 => 2 * PLAIN_LATENCY,
            0 if shape.copies => self.over_depth(COPY_LATENCY),
            0 if self.matrix == 0 => PLAIN_LATENCY,
            0 => PREFETCHED_LATENCY,
            _ => FRAGMENT_LATENCY,
        };
        let has_scales = phase.loads.iter().any(|load| load.is_sparse);
        of_operands.max(match shape.ahead {
            _ if !has_scales || !shape.copies => 0,
            1 => SCALES_LATENCY + SCALES_GAP,
            _ => SCALES_LATENCY,
        })
    }

    /// A wait, shared among the trips whose copies are in flight.
    fn over_depth(&self, wait: u64) -> u64 {
        wait * 100 / (100 * self.shape.ahead).max(TWO_BUFFERS_DEPTH)
    }

    /// The first operand usually comes from L2 and the second from memory.
    fn queued(&self) -> u64 {
        let [product] = &self.phase.products[..] else { return 0 };
        let [first, second] = product.free.map(|dim| self.shape.tile[dim.0]);
        QUEUED * first.saturating_sub(second) / first
    }

    fn tail(&self) -> u64 {
        let loads = (self.loaded + self.fragments).div_ceil(self.load_bytes);
        let tail =
            if self.matrix == 0 { loads * PLAIN_TAIL_LOAD } else { loads * TAIL_LOAD + TAIL };
        let tail = tail + self.issue * TAIL_ISSUE / 100;
        if self.shape.wave_splits > 1 { tail * WAVES_TAIL / 100 } else { tail }
    }

    fn refetched(&self) -> u64 {
        let Self { phase, shape, .. } = *self;
        let rows = phase.products.iter().flat_map(|product| product.free);
        let rows = rows.map(|dim| shape.tile[dim.0]).sum::<u64>()
            * shape.resident.min(3)
            * shape.wave_splits;
        let all = traffic(&phase.loads, shape).max(1);
        let is_halved = |load: &&Access| {
            let row_bits = load.row.map_or(0, |row| load.bits * shape.tile[row.0]);
            shape.direct.contains(&load.tensor) && !load.is_sparse && row_bits < 8 * JOINED_ROW
        };
        let halved = traffic(phase.loads.iter().filter(is_halved), shape);
        if rows > CACHED_ROWS { REFETCHED * halved / all } else { 0 }
    }

    fn gap(&self) -> u64 {
        match self.shape.ahead {
            _ if self.loaded == 0 => 0,
            0 | 1 if self.shape.copies => COPYING_GAP,
            // Its loads can go out only as fast as their registers are written to LDS.
            0 | 1 if self.shape.has_one_buffer => STAGING_GAP + self.matrix * BUFFER_GAP / 100,
            0 | 1 => STAGING_GAP,
            _ => 0,
        }
    }
}
