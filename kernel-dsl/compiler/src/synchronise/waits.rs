//! Counted waits. Accesses of one kind complete in order, so waiting until at most `n` are
//! outstanding guarantees all but the youngest `n`.

use super::{InFlight, Insertions};
use crate::machine::opcode::{AWAIT_ALL, S_ENDPGM};
use crate::machine::{Block, Drain, Inst, PHYSICAL, Reg, Region, Unit};
use crate::target::{Chip, Workgroup};
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Counter {
    Load,
    Store,
    Lds,
    /// These complete in any order.
    Scalar,
    Async,
    Tensor,
}

const COUNTERS: [Counter; 6] =
    [Counter::Load, Counter::Store, Counter::Lds, Counter::Scalar, Counter::Async, Counter::Tensor];
/// No counter tells more accesses than this apart.
const FAR: u32 = 64;
/// The most copies to one region that are told apart.
const HISTORY: usize = 256;

fn counter(chip: &Chip, unit: Unit) -> Option<Counter> {
    Some(match unit {
        Unit::Load | Unit::DirectToLds => Counter::Load,
        Unit::Store | Unit::Fence if chip.counters.stores_count_as_loads => Counter::Load,
        Unit::Store | Unit::Fence => Counter::Store,
        Unit::LdsRead | Unit::LdsWrite => Counter::Lds,
        Unit::ScalarLoad => Counter::Scalar,
        Unit::AsyncLoad | Unit::AsyncStore => Counter::Async,
        Unit::TensorLoad | Unit::TensorStore => Counter::Tensor,
        _ => return None,
    })
}

/// What an access in flight may still touch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Holds {
    Result(u32),
    /// A register from which it would be replayed.
    Source(u32),
    /// `nth` counts the younger accesses of the same kind to the region.
    Lds {
        region: Region,
        write: bool,
        nth: usize,
    },
    /// It is its counter's youngest.
    Anything,
}

/// For all that is held, how many younger accesses its counter has.
#[derive(Clone, Default)]
pub(super) struct Pending(BTreeMap<(Holds, Counter), u32>);

impl InFlight for Pending {
    fn merge(&mut self, other: &Self) -> bool {
        let mut changed = false;
        for (&key, &younger) in &other.0 {
            let known = self.0.entry(key).or_insert(u32::MAX);
            changed |= younger < *known;
            *known = younger.min(*known);
        }
        changed
    }
}

/// The accesses in flight within a block, numbered by counter.
struct Scoreboard<'a> {
    chip: &'a Chip,
    issued: [u32; 6],
    done: [u32; 6],
    /// By slot: the number of the access, on each counter, that will write it.
    results: Vec<[u32; 4]>,
    written: Vec<u32>,
    sources: Vec<(u32, Counter, u32)>,
    /// Oldest first.
    lds: Vec<(Region, bool, Counter, u32)>,
    /// For the next instruction: the access on each counter that must be done, and whether all replays must.
    needed: [u32; 6],
    needs_sources: bool,
    /// The mask in EXEC, unless all lanes are on.
    lanes: Option<Reg>,
}

/// What a wait asks of each counter.
type Counts = [Option<u32>; 6];

const LDS: usize = Counter::Lds as usize;
/// An LDS access that was issued this long ago has surely finished.
const LDS_SETTLED: i32 = 112;

struct Wait {
    position: usize,
    counts: Counts,
    /// It waits for replays too.
    sources: bool,
    /// The accesses issued before it.
    issued: [u32; 6],
}

pub(super) fn insertions(workgroup: Workgroup, block: &Block, pending: &mut Pending) -> Insertions {
    let mut board = Scoreboard::new(workgroup.chip(), pending);
    let (mut waits, mut last_wait) = (Vec::<Wait>::new(), 0);
    // When each of the block's own LDS accesses is issued.
    let (before, mut lds_times) = (board.issued, Vec::new());
    let settled = LDS_SETTLED / workgroup.waves_per_simd.min(2) as i32;
    // EXEC is restored at the end of a block.
    let end = Inst::control(String::new());
    for (position, inst) in block.insts.iter().chain([&end]).enumerate() {
        board.require_for(inst);
        let reads_pending =
            !block.is_pipelined() && board.needed != [0; 6] && board.reads_pending(inst);
        if let Some(mut wait) = board.wait(position) {
            let follows_wait = std::mem::replace(&mut last_wait, position) + 1 == position
                && inst.unit().is_valu();
            // Every wait takes an issue slot, so an earlier one takes over if that cannot stall it.
            for counter in [Counter::Load as usize, LDS] {
                let earlier =
                    waits.iter_mut().rev().find(|earlier| earlier.counts[counter].is_some());
                let (Some(count), Some(earlier)) = (wait.counts[counter], earlier) else {
                    continue;
                };
                let number = wait.issued[counter] - count;
                let is_old = match number.checked_sub(before[counter] + 1) {
                    // Prefetches that a loop left behind, which only stand in the way of a new value.
                    // Or the next of a run of uses, each of which would have a wait.
                    own if !block.is_pipelined() => own.is_none() && !reads_pending || follows_wait,
                    own => {
                        counter == LDS
                            && block.insts[earlier.position].time
                                - own.map_or(0, |own| lds_times[own as usize])
                                >= settled
                    }
                };
                if is_old
                    && number <= earlier.issued[counter]
                    && wait.counts[Counter::Scalar as usize].is_none()
                {
                    (earlier.counts[counter], wait.counts[counter]) =
                        (Some(earlier.issued[counter] - number), None);
                }
            }
            waits.extend((wait.sources || wait.counts != [None; 6]).then_some(wait));
        }
        lds_times.extend(inst.unit().is_lds().then_some(inst.time));
        board.issue(inst);
    }
    *pending = board.pending();
    let spelled = |wait: Wait| {
        spell(workgroup.chip(), wait.counts)
            .into_iter()
            .chain(wait.sources.then(|| "s_wait_xcnt 0".into()))
            .map(move |text| (wait.position, Inst::control(text)))
    };
    waits.into_iter().flat_map(spelled).collect()
}

impl<'a> Scoreboard<'a> {
    fn new(chip: &'a Chip, pending: &Pending) -> Self {
        let start = FAR + 1;
        let results = vec![[0; 4]; PHYSICAL as usize];
        let (written, sources, lds) = (Vec::new(), Vec::new(), Vec::new());
        let mut board = Self {
            chip,
            issued: [start; 6],
            done: [start; 6],
            results,
            written,
            sources,
            lds,
            needed: [0; 6],
            needs_sources: false,
            lanes: None,
        };
        for (&(holds, counter), &younger) in pending.0.iter().rev() {
            let number = start - younger;
            board.done[counter as usize] = board.done[counter as usize].min(number - 1);
            match holds {
                Holds::Result(slot) => {
                    board.results[slot as usize][counter as usize] = number;
                    board.written.push(slot);
                }
                Holds::Source(slot) => board.sources.push((slot, counter, number)),
                Holds::Lds { region, write, .. } => {
                    board.lds.push((region, write, counter, number))
                }
                Holds::Anything => {}
            }
        }
        board
    }

    fn pending(&self) -> Pending {
        let mut pending = BTreeMap::new();
        let mut add = |holds, counter: Counter, number: u32| {
            if number > self.done[counter as usize] {
                pending.insert((holds, counter), (self.issued[counter as usize] - number).min(FAR));
            }
        };
        for &slot in &self.written {
            for (&counter, number) in COUNTERS.iter().zip(self.results[slot as usize]) {
                add(Holds::Result(slot), counter, number);
            }
        }
        self.sources
            .iter()
            .for_each(|&(slot, counter, number)| add(Holds::Source(slot), counter, number));
        let mut counts = BTreeMap::new();
        for &(region, write, counter, number) in self.lds.iter().rev() {
            let nth: &mut usize = counts.entry((region, write, counter)).or_default();
            if *nth < HISTORY {
                add(Holds::Lds { region, write, nth: *nth }, counter, number);
            }
            *nth += 1;
        }
        COUNTERS
            .into_iter()
            .for_each(|counter| add(Holds::Anything, counter, self.issued[counter as usize]));
        Pending(pending)
    }

    fn require(&mut self, counter: Counter, number: u32) {
        self.needed[counter as usize] = self.needed[counter as usize].max(number);
    }

    /// Requires the LDS accesses that pass a test, but for the youngest few.
    fn require_lds(&mut self, except: u32, test: impl Fn(Region, bool, Counter) -> bool) {
        let accesses = self
            .lds
            .iter()
            .rev()
            .filter(|access| test(access.0, access.1, access.2))
            .skip((except as usize).min(HISTORY - 1));
        accesses
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|(.., counter, number)| self.require(counter, number));
    }

    fn reads_pending(&self, inst: &Inst) -> bool {
        let mut numbers = inst.reads().iter().flat_map(|reg| &self.results[reg.slots()]);
        numbers.any(|numbers| numbers.iter().zip(self.done).any(|(&number, done)| number > done))
    }

    fn require_memory(&mut self) {
        for counter in [Counter::Load, Counter::Store, Counter::Async, Counter::Tensor] {
            self.require(counter, self.issued[counter as usize]);
        }
    }

    fn require_for(&mut self, inst: &Inst) {
        let writes = inst.writes().len();
        for (index, reg) in inst.regs().iter().enumerate() {
            // Loads land in order, unless they can be replayed.
            let follows = index < writes
                && inst.unit() == Unit::Load
                && self.chip.counters.loads_land_in_order;
            for numbers in &self.results[reg.slots()] {
                let [load, _, lds, scalar] = *numbers;
                if load | lds | scalar != 0 {
                    let needed = &mut self.needed;
                    needed[Counter::Load as usize] =
                        needed[Counter::Load as usize].max(if follows { 0 } else { load });
                    needed[Counter::Lds as usize] = needed[Counter::Lds as usize].max(lds);
                    needed[Counter::Scalar as usize] = needed[Counter::Scalar as usize].max(scalar);
                }
            }
        }
        let changes_exec = std::mem::replace(&mut self.lanes, inst.mask()) != self.lanes;
        if !self.sources.is_empty() {
            let (needed, done) = (self.needed, self.done);
            self.sources.retain(|&(_, counter, number)| {
                number > done[counter as usize].max(needed[counter as usize])
            });
            let overwritten = |source: &(u32, Counter, u32)| {
                inst.writes().iter().any(|reg| reg.slots().contains(&(source.0 as usize)))
            };
            // EXEC is a source too.
            self.needs_sources =
                self.sources.iter().any(|source| changes_exec || overwritten(source));
        }
        for &drain in inst.drains() {
            match drain {
                Drain::Reads(region) => {
                    self.require_lds(0, |other, write, _| other == region && !write)
                }
                Drain::Writes { region, except } => {
                    self.require_lds(except, |other, write, _| other == region && write)
                }
                Drain::Lds => self.require_lds(0, |_, _, _| true),
                Drain::Memory => self.require_memory(),
            }
        }
        if inst.unit() == Unit::Fence {
            self.require_memory();
        } else if inst.op == AWAIT_ALL {
            self.require_memory();
            self.require(Counter::Lds, self.issued[LDS]);
        } else if inst.op == S_ENDPGM {
            // LDS goes to the next workgroup.
            self.require_lds(0, |_, _, counter| counter != Counter::Lds);
        }
    }

    /// The wait that the requirements call for.
    fn wait(&mut self, position: usize) -> Option<Wait> {
        let mut counts = [None; 6];
        let (lds, scalar) = (LDS, Counter::Scalar as usize);
        let needed = std::mem::take(&mut self.needed);
        let mut index = 0;
        while index < needed.len() {
            if needed[index] > self.done[index] {
                // The largest value of a field means no wait at all.
                let most = if index == lds { self.chip.counters.most_lds } else { 62 };
                counts[index] = Some(if index == scalar {
                    0
                } else {
                    (self.issued[index] - needed[index]).min(most)
                });
            }
            index += 1;
        }
        if counts == [None; 6] && !self.needs_sources {
            return None;
        }
        // Where LDS and scalar loads share a counter, a scalar load in flight makes only zero count.
        if !self.chip.counters.are_separate
            && (counts[scalar].is_some()
                || counts[lds].is_some() && self.issued[scalar] > self.done[scalar])
        {
            (counts[lds], counts[scalar]) = (Some(0), Some(0));
        }
        for (index, count) in counts.iter().enumerate() {
            self.done[index] = count
                .map_or(self.done[index], |count| self.done[index].max(self.issued[index] - count));
        }
        let done = self.done;
        self.lds.retain(|access| access.3 > done[access.2 as usize]);
        let sources = std::mem::take(&mut self.needs_sources);
        if sources {
            self.sources.clear();
        }
        Some(Wait { position, counts, sources, issued: self.issued })
    }

    fn issue(&mut self, inst: &Inst) {
        let Some(counter) = counter(self.chip, inst.unit()) else { return };
        self.issued[counter as usize] += 1;
        let number = self.issued[counter as usize];
        for slot in inst.writes().iter().flat_map(|reg| reg.slots()) {
            self.results[slot][counter as usize] = number;
            self.written.push(slot as u32);
        }
        if self.chip.replays_accesses && !matches!(counter, Counter::Lds | Counter::Tensor) {
            self.sources.extend(
                inst.reads()
                    .iter()
                    .flat_map(|reg| reg.slots())
                    .map(|slot| (slot as u32, counter, number)),
            );
        }
        if let Some(region) = inst.region() {
            let write = inst.unit().writes_lds();
            // Only copies are ever waited for in part.
            if counter == Counter::Lds {
                self.lds
                    .retain(|access| (access.0, access.1, access.2) != (region, write, counter));
            }
            self.lds.push((region, write, counter, number));
        }
    }
}

fn spell(chip: &Chip, counts: Counts) -> Vec<String> {
    if chip.counters.are_separate {
        let names = ["loadcnt", "storecnt", "dscnt", "kmcnt", "asynccnt", "tensorcnt"];
        return names
            .iter()
            .zip(counts)
            .filter_map(|(name, count)| Some(format!("s_wait_{name} {}", count?)))
            .collect();
    }
    let field = |name, counter: Counter| {
        counts[counter as usize].map(|count| format!(" {name}({count})")).unwrap_or_default()
    };
    let fields = field("vmcnt", Counter::Load) + &field("lgkmcnt", Counter::Lds);
    let stores =
        counts[Counter::Store as usize].map(|count| format!("s_waitcnt_vscnt null, {count}"));
    (!fields.is_empty()).then(|| format!("s_waitcnt{fields}")).into_iter().chain(stores).collect()
}
