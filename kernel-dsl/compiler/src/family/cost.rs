//! A launch's time in cycles, roughly, as a function of the extents, and the splits that make it least.
//!
//! It only has to rank a few members. The constants here and in `trip` are fitted to the timing model,
//! over products, attention and row-wise kernels, mostly on the CDNA chips.

use super::Choice;
use super::count::Count;
use super::machine::Machine;
use super::shapes::Shape;
use super::tiling::{Tiling, product};
use super::trip::Trip;
use super::work::{Access, Phase, Work};
use crate::ir::DimId;
use crate::place::splits_in_one_round_at_launch;

/// Nanoseconds from a launch to its first instruction, and from its last to the next launch.
const LAUNCH: u64 = 2053;
/// Nanoseconds between one workgroup's end and the start of the next in its place.
const DISPATCH: u64 = 91;
/// Cycles at a launch's ends in which memory is idle.
const MEMORY_IDLE: u64 = 2704;
/// The lesser of a CU's time and memory's shows beside the greater as one part in so many.
const HIDDEN_BY_MEMORY: u64 = 4;
/// A partial tile keeps its CU busy for one part in so many of its time.
const TAILS_HIDDEN: u64 = 2;
/// The percentage of the time for storing the results that a workgroup alone on its CU cannot hide.
const STORES_SHOW: u64 = 44;
/// Nanoseconds in which a CU loads 32 KiB, which is as much as it can have in flight.
const STREAMING: u64 = 402;
/// Requests to L2 queue behind each other. The time doubles where the square of a CU's bytes in a
/// nanosecond is this.
const L2_CONTENTION: u64 = 18666;
/// Cycles for splits to meet, and bytes of partial results that the last one reads in a cycle.
const MEETING: u64 = 3135;
const PARTIALS_RATE: u64 = 27;
/// Cycles for each split's turn in a meeting, however little it brings.
const TURN: u64 = 228;
/// Bytes of partial results that a workgroup writes in a cycle.
const SHARE_RATE: u64 = 6;
/// The energy of a KiB from memory and from L2, in cycles of a CU's matrix pipes.
const MEMORY_ENERGY: u64 = 36;
const L2_ENERGY: u64 = 8;
/// The clock starts to fall at this percentage of the power limit. Each further 100% costs this percentage of time.
const POWER_KNEE: u64 = 97;
const THROTTLING: u64 = 15;
/// Where workgroups differ in length, the last ends this percentage of one after the average CU does.
const STRAGGLING: u64 = 34;
/// The percentage of an average workgroup's time that each other on its CU costs the longest.
const SHARING_LONGEST: u64 = 90;
/// The percentage of the trips along a causal diagonal that count, with their masks, beside half of all trips.
const DIAGONAL: u64 = 177;
/// What trimming saves in a meeting, whose arithmetic is not trimmed, as a percentage of what a smaller tile would.
const MEETING_SAVES: u64 = 81;
/// Splitting beats trimming where each split's walk takes this many times as long as a meeting.
const WORTH_SPLITTING: u64 = 2;
/// Cycles that each further round costs besides its workgroups' own.
const ROUND: u64 = 881;
/// The most workgroups at once on a CU that splitting aims for.
const CROWD: u64 = 4;
const MAX_SPLITS: u64 = crate::plan::MAX_SPLITS as u64;

/// The cost of one shape.
pub(super) struct Cost<'a> {
    pub work: &'a Work<'a>,
    machine: &'a Machine,
    pub shape: Shape,
    /// For each phase: with the whole tile, and with the most trimmed one.
    trips: Vec<Trip>,
    trimmed_trips: Vec<Trip>,
    partial_bytes: u64,
    trimmed_partial_bytes: u64,
}

/// A problem, as one shape divides it.
struct Load<N> {
    tiles: N,
    /// The trips that splits would share, and the cycles of each: on a full chip, on a full CU, and alone.
    trips: N,
    pace: [N; 3],
    /// What the partial tiles at the ends of walks add.
    tails: N,
    /// The tiles that fill whole rounds of the chip; the cycles of those rounds, and the same if memory
    /// kept up; and the other tiles.
    whole: N,
    earlier: [N; 2],
    rest: N,
    /// The bytes of all the tensors, and the cycles that memory needs.
    bytes: N,
    memory: N,
    /// See [`Cost::sharing`].
    sharing: N,
    turn: N,
    /// The bytes that all loops load.
    streamed: N,
}

impl<'a> Cost<'a> {
    pub fn new(work: &'a Work<'a>, machine: &'a Machine, shape: Shape) -> Self {
        let trips_of = |shape: &Shape| -> Vec<Trip> {
            let phases = work.phases.iter().enumerate();
            phases.map(|(index, phase)| Trip::of(work, phase, index > 0, shape, machine)).collect()
        };
        let (trips, partial_bytes) = (trips_of(&shape), shape.variable_bytes(work));
        let (trimmed_trips, trimmed_partial_bytes) = match shape.trimming {
            Some(_) => {
                let least = shape.most_trimmed();
                (trips_of(&least), least.variable_bytes(work))
            }
            None => (trips.clone(), partial_bytes),
        };
        Self { work, machine, trips, trimmed_trips, partial_bytes, trimmed_partial_bytes, shape }
    }

    pub fn choice<N: Count>(&self, extents: &[N]) -> Choice<N> {
        let tiling = self.tiling(extents);
        let load = self.load(extents, &tiling);
        let (working, splits) = match self.shape.splits {
            Some(fixed) => (self.working(&load, &N::of(fixed), fixed > 1), N::of(fixed)),
            None => self.best_splits(&load),
        };
        let cost = working.plus(&self.losses(&load, &working, &splits, &tiling));
        let whole_tiles = load.whole.times(&splits.minus(&N::of(1)).at_most(1));
        Choice { cost, whole_tiles, splits, trimmed_tile: tiling.trimmed_tile }
    }

    fn tiling<N: Count>(&self, extents: &[N]) -> Tiling<N> {
        let Self { work, ref shape, .. } = *self;
        let whole = Tiling::new(work, shape, extents, N::of(0));
        let Some(trimming) = shape.trimming else { return whole };
        let meeting = MEETING + self.partial_bytes / PARTIALS_RATE;
        let walk = self.loops(&whole, |trip| trip.alone);
        let worthwhile = walk.divided(meeting * WORTH_SPLITTING).at_least(1);
        let cut = whole.best_cut(work, shape, trimming, extents, self.machine.units, &worthwhile);
        Tiling::new(work, shape, extents, cut)
    }

    /// One figure of a phase's trip, for each tile of its walks.
    fn figure<N: Count>(&self, phase: usize, figure: fn(&Trip) -> u64, cut: &N) -> N {
        let [whole, least] = [&self.trips, &self.trimmed_trips]
            .map(|trips| self.work.phases[phase].repeated(figure(&trips[phase])));
        self.between(whole, least.min(whole), cut)
    }

    /// A figure that goes from one value for the whole tile to another for the most trimmed.
    fn between<N: Count>(&self, whole: u64, least: u64, cut: &N) -> N {
        let steps = self.shape.trimming.map_or(1, |trimming| trimming.steps.max(1));
        N::of(whole).minus(&cut.scaled((whole - least) / steps))
    }

    fn load<N: Count>(&self, extents: &[N], tiling: &Tiling<N>) -> Load<N> {
        let (Machine { units, memory_rate, atomic_rate, .. }, phases) =
            (*self.machine, &self.work.phases);
        let tiles = product(N::of(1), &self.work.grid, &tiling.counts).at_least(1);
        let moved = |phases: &[Phase], accesses: fn(&Phase) -> &[Access]| {
            let each = |phase| self.moved(phase, accesses(phase), tiling);
            phases.iter().fold(N::of(0), |sum, phase| sum.plus(&each(phase))).divided(8)
        };
        let footprints = self.work.footprints.values();
        let bits = footprints.map(|(dims, bits)| product(N::of(*bits), dims, extents));
        let bytes = bits.fold(N::of(0), |sum, bits| sum.plus(&bits)).divided(8);
        let streamed = moved(&phases[1..], |phase| &phase.loads);
        let atomics = moved(phases, |phase| &phase.adds).times(&tiles).divided(atomic_rate);
        let memory = bytes.divided(memory_rate).most(&atomics);

        // Only a kernel with one loop splits it. Several loops count as one long trip.
        let figures: [fn(&Trip) -> u64; 2] = [|trip| trip.busy, |trip| trip.alone];
        let (trips, figures) = match &phases[..] {
            [_, only] => (
                product(N::of(1), &only.walks, &tiling.counts).at_least(1),
                figures.map(|figure| self.figure(1, figure, &tiling.cut)),
            ),
            _ => (N::of(1), figures.map(|figure| self.loops(tiling, figure))),
        };
        let serving = memory.scaled(units).over(&tiles.times(&trips));
        let pace = self.pace(figures, &streamed.over(&trips), &serving);
        let tails = self.tails(extents);

        let slots = units * self.shape.resident;
        let rounds = match self.shape.splits {
            None if !self.work.has_invariants => tiles.minus(&N::of(1)).divided(slots),
            _ => N::of(0),
        };
        let [round, crowded, lone] = self.workgroup(&trips, &pace, &tails, &N::of(0));
        let earlier = [round, crowded.scaled(self.shape.resident).most(&lone)]
            .map(|x| x.raised(ROUND).times(&rounds));
        let whole = rounds.scaled(slots);
        let (rest, memory) = (tiles.minus(&whole), memory.raised(MEMORY_IDLE));
        let ([sharing, turn], streamed) = (self.sharing(&tiling.cut), streamed.times(&tiles));
        Load {
            sharing,
            turn,
            tiles,
            trips,
            pace,
            tails,
            whole,
            earlier,
            rest,
            bytes,
            memory,
            streamed,
        }
    }

    /// See [`Load::pace`]. A trip loads so many `bytes`, and has a share of memory's time for `serving` it.
    fn pace<N: Count>(&self, [busy, alone]: [N; 2], bytes: &N, serving: &N) -> [N; 3] {
        let (last, phase) =
            (self.trips[self.trips.len() - 1], &self.work.phases[self.trips.len() - 1]);
        let loading = bytes.scaled(self.machine.cycles(STREAMING)).divided(32 << 10);
        let busy = busy.most(&loading.plus(&loading.percent(last.refetched)));
        let streaming =
            loading.raised(phase.repeated(last.gap)).plus(&serving.percent(last.queued));
        let waiting = serving.percent(last.served).raised(phase.repeated(last.latency));
        [busy.most(serving), busy, alone.most(&streaming).most(&waiting)]
    }

    /// The cycles to write a split's partial results, and to read them.
    fn sharing<N: Count>(&self, cut: &N) -> [N; 2] {
        let saved = self.partial_bytes - self.trimmed_partial_bytes;
        let least = self.partial_bytes - saved * MEETING_SAVES / 100;
        let [writing, reading] = [SHARE_RATE, PARTIALS_RATE]
            .map(|rate| self.between(self.partial_bytes / rate, least / rate, cut));
        [writing, reading.raised(TURN)]
    }

    /// The cycles of a round of workgroups that fills the chip, those for which one keeps its CU busy,
    /// and those that one takes alone.
    fn workgroup<N: Count>(&self, trips: &N, pace: &[N; 3], tails: &N, sharing: &N) -> [N; 3] {
        let Trip { busy, alone, .. } = self.trips[0];
        let dispatch = self.machine.cycles(DISPATCH) / self.shape.resident;
        let busy = tails.divided(TAILS_HIDDEN).raised(busy).plus(sharing);
        let alone = tails.raised(alone + dispatch).plus(sharing);
        let all = [&pace[0], &busy].map(|each| each.scaled(self.shape.resident));
        let [full, crowded, lone] = [all.each_ref(), [&pace[1], &busy], [&pace[2], &alone]]
            .map(|[pace, ends]| trips.times(pace).plus(ends));
        [full.most(&lone), crowded, lone]
    }

    /// Tries no splits, and as many as give each CU one workgroup, fill it, or take a few rounds.
    fn best_splits<N: Count>(&self, load: &Load<N>) -> (N, N) {
        // Each split saves less and costs the same, so the best number is at most the root of this
        // ratio. Two tangents stand in for the root.
        let ratio = load.trips.times(&load.pace[2]).over(&load.turn);
        let root = |at: u64| ratio.divided(2 * at).raised(at / 2);
        let most = root(4).least(&root(24)).least(&load.trips).at_most(MAX_SPLITS);
        // The cycles and the splits share one number, so that the least of those names its splits.
        let both = |splits: &N, is_split| {
            self.working(load, splits, is_split).scaled(2 * MAX_SPLITS).plus(splits)
        };
        let crowds = match self.shape.resident {
            1 if self.shape.trimming.is_some() => &[1][..],
            1 => &[1, 2, 3],
            resident => &[1, resident.min(CROWD)],
        };
        let least = crowds.iter().fold(both(&N::of(1), false), |least, each| {
            let filling = N::of(each * self.machine.units).over(&load.rest);
            least.least(&both(&filling.at_least(2).least(&most), true))
        });
        let working = least.divided(2 * MAX_SPLITS);
        // Absurd extents saturate the number.
        let splits = least.minus(&working.scaled(2 * MAX_SPLITS)).least(&most);
        (working, splits)
    }

    /// The cycles from the first workgroup's start to the last one's end.
    fn working<N: Count>(&self, load: &Load<N>, splits: &N, is_split: bool) -> N {
        let (units, resident, ends) = (self.machine.units, self.shape.resident, self.trips[0]);
        let workgroups = load.rest.times(splits);
        let (trips, sharing, meeting) = if is_split {
            let trips = load.trips.minus(&N::of(1)).over(splits).raised(1);
            (trips, load.sharing.clone(), self.meeting(splits, &load.turn))
        } else {
            (load.trips.clone(), N::of(0), N::of(0))
        };
        let [round, crowded, lone] = self.workgroup(&trips, &load.pace, &load.tails, &sharing);
        let company = workgroups.minus(&N::of(1)).divided(units);
        let last = if let Some(diagonal) = self.diagonal() {
            let average =
                workgroups.times(&round.raised(diagonal * resident)).divided(units * resident);
            let longest = lone.scaled(2).minus(&N::of(ends.alone));
            // It shares its CU with shorter ones for a part of its time.
            let shared = crowded.times(&company.at_most(resident - 1)).percent(SHARING_LONGEST);
            average.plus(&lone.percent(STRAGGLING)).most(&longest.plus(&shared))
        } else {
            // The last round starts when the others end, however few workgroups it has.
            let in_turn = company.divided(resident).times(&round.raised(ROUND)).plus(&lone);
            if resident == 1 {
                in_turn
            } else {
                let together = company.raised(1).times(&crowded).raised(ends.alone - ends.busy);
                together.times(&company.at_most(1)).most(&in_turn)
            }
        };
        let ([own, unhindered], memory) =
            (load.earlier.each_ref().map(|x| x.plus(&last)), &load.memory);
        let shown = unhindered.least(memory).divided(HIDDEN_BY_MEMORY);
        own.most(memory).plus(&shown).plus(&meeting)
    }

    /// Under a causal bound: the cycles by which the tiles on the diagonal lengthen the average walk.
    fn diagonal(&self) -> Option<u64> {
        self.work.phases.iter().zip(&self.trips).find_map(|(phase, trip)| {
            let (across, along) = (phase.uneven_along?, *phase.walks.last()?);
            let trips = self.shape.tile[across.0].div_ceil(self.shape.tile[along.0]);
            Some(trips * trip.busy * DIAGONAL / 100)
        })
    }

    /// The cycles for splits to meet, in one round or in two.
    fn meeting<N: Count>(&self, splits: &N, turn: &N) -> N {
        let bytes = self.partial_bytes * self.shape.wave_splits;
        let (group, once) =
            (u64::from(splits_in_one_round_at_launch(bytes as u32)), splits.times(turn));
        if group >= MAX_SPLITS {
            return once.raised(MEETING);
        }
        let twice = once.divided(group).plus(&turn.scaled(group).raised(MEETING));
        once.least(&twice).raised(MEETING)
    }

    /// What a launch takes besides, whatever its splits.
    fn losses<N: Count>(&self, load: &Load<N>, working: &N, splits: &N, tiling: &Tiling<N>) -> N {
        let Machine { units, megahertz, memory_rate, power_demand, .. } = *self.machine;
        let (launch, doubling) =
            (self.machine.cycles(LAUNCH), L2_CONTENTION * 1_000_000 / megahertz.pow(2));
        let in_use = load.rest.times(splits).plus(&load.whole).at_most(units);
        let streamed = load.streamed.over(&in_use);
        let contention = streamed.times(&streamed).over(&working.scaled(doubling));

        let all = |figure: fn(&Trip) -> u64| {
            load.tiles.times(&self.loops(tiling, figure).raised(figure(&self.trips[0])))
        };
        let moving = load.streamed.scaled(L2_ENERGY).plus(&load.bytes.scaled(MEMORY_ENERGY));
        let energy = all(|trip| trip.energy).plus(&moving.divided(1024));
        let demand = energy.scaled(power_demand).over(&working.raised(launch).scaled(units));
        // Waits for memory do not get longer as the clock falls.
        let computing = all(|trip| trip.busy).over(&in_use).least(working);
        let throttling =
            computing.times(&demand.beyond(&N::of(POWER_KNEE))).divided(10_000 / THROTTLING);

        let outside = &self.work.phases[0];
        let stored = self.moved(outside, &outside.stores, tiling).times(&load.tiles);
        let storing = stored.divided(800 * memory_rate * self.shape.resident / STORES_SHOW);
        // Nothing hides the first dispatch.
        let dispatch = self.machine.cycles(DISPATCH);
        let starting = launch + dispatch - dispatch / self.shape.resident;
        contention.plus(&throttling).plus(&storing).raised(starting)
    }

    /// The bits that some of a phase's accesses move for the first output tile.
    fn moved<N: Count>(&self, phase: &Phase, accesses: &[Access], tiling: &Tiling<N>) -> N {
        accesses.iter().fold(N::of(0), |sum, access| {
            let bits = N::of(phase.repeated(access.bits_in_lines(&self.shape)));
            let repeats = phase.walks.iter().filter(|dim| !access.dims.contains(dim));
            sum.plus(&product(product(bits, &access.dims, &tiling.spans), repeats, &tiling.counts))
        })
    }

    /// One figure of a trip, summed over all the trips of an output tile.
    fn loops<N: Count>(&self, tiling: &Tiling<N>, figure: fn(&Trip) -> u64) -> N {
        self.work.phases.iter().enumerate().skip(1).fold(N::of(0), |sum, (index, phase)| {
            sum.plus(&product(
                self.figure(index, figure, &tiling.cut),
                &phase.walks,
                &tiling.counts,
            ))
        })
    }

    fn tails<N: Count>(&self, extents: &[N]) -> N {
        self.work.phases.iter().zip(&self.trips).fold(N::of(0), |sum, (phase, trip)| {
            let Some(&DimId(dim)) = phase.walks.last() else { return sum };
            let (extent, tile) = (&extents[dim], self.shape.tile[dim]);
            let is_ragged = extent.parts(tile).minus(&extent.divided(tile));
            sum.plus(&is_ragged.scaled(trip.tail))
        })
    }
}
