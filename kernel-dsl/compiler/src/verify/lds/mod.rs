//! Between two LDS accesses that conflict, the first is waited for and then there is a barrier.
//!
//! An access is taken to touch the whole of one buffer of its region. Two conflict if those buffers
//! overlap and one access writes, unless both write to one region: layouts keep those apart. All
//! waves run the same code between barriers, so one wave's accesses stand for those of all.
//!
//! Which buffer an access touches is not taken on trust. It is where the first thread's address
//! points, and that is worked out from the code, so a loop is followed round until its addresses
//! repeat. An address that cannot be worked out stands for all of its region's buffers.

mod addresses;

use super::counters::{Queue, Wait};
use super::{Checked, fault};
use crate::machine::opcode::S_ENDPGM;
use crate::machine::{Function, Inst, Region, Unit};
use crate::target::Chip;
use addresses::{Known, Slice};
use std::collections::BTreeSet;

/// A block is followed with at most this many sets of addresses, and then with none.
const MAX_VISITS: usize = 64;

/// An access that another wave may not have seen the end of.
#[derive(Clone, Copy)]
struct Access<'f> {
    inst: &'f Inst,
    region: Region,
    bytes: (u32, u32),
    writes: bool,
    queue: Queue,
    /// The accesses that have joined its queue since, or `DONE` once it has been waited for.
    younger: u32,
}

const DONE: u32 = u32::MAX;

impl Access<'_> {
    fn is_like(&self, other: &Self) -> bool {
        self.region.number == other.region.number
            && (self.bytes, self.writes, self.queue) == (other.bytes, other.writes, other.queue)
    }

    fn conflicts_with(&self, other: &Self) -> bool {
        let overlap = self.bytes.0 < other.bytes.1 && other.bytes.0 < self.bytes.1;
        overlap
            && (self.writes != other.writes
                || self.writes && self.region.number != other.region.number)
    }
}

/// Keeps the youngest of each kind of access. Returns whether that changed anything.
fn add<'f>(accesses: &mut Vec<Access<'f>>, access: Access<'f>) -> bool {
    match accesses.iter_mut().find(|known| known.is_like(&access)) {
        Some(known) if known.younger <= access.younger => return false,
        Some(known) => *known = access,
        None => accesses.push(access),
    }
    true
}

/// The part of an instruction's work that matters here.
enum Event<'f> {
    Compute(&'f Inst),
    Issue(&'f Inst, Queue),
    Wait(Wait),
    Barrier,
    End(&'f Inst),
}

fn events<'f>(chip: &Chip, insts: &'f [Inst], slice: &Slice) -> Vec<Event<'f>> {
    let (mut events, mut computing) = (Vec::new(), slice.positions.iter().peekable());
    for (position, inst) in insts.iter().enumerate() {
        events.extend(match inst.unit() {
            Unit::Control => Wait::of(inst).map(Event::Wait),
            Unit::Sync => Some(Event::Barrier),
            Unit::Branch => (inst.op == S_ENDPGM).then_some(Event::End(inst)),
            _ => Queue::of(chip, inst).map(|queue| Event::Issue(inst, queue)),
        });
        if computing.next_if_eq(&&position).is_some() {
            events.push(Event::Compute(inst));
        }
    }
    events
}

pub(super) fn check<'f>(
    chip: &Chip,
    function: &'f Function,
    successors: &[Vec<usize>],
) -> Checked<'f> {
    let slices = addresses::slices(function, successors);
    let events: Vec<_> = (function.blocks.iter().zip(&slices))
        .map(|(block, slice)| events(chip, &block.insts, slice))
        .collect();
    // For each block, each set of addresses that it can begin with, and the accesses that go with them.
    let mut entries: Vec<Vec<(Known, Vec<Access>)>> = vec![Vec::new(); successors.len()];
    entries[0].push((Known::at_launch(), Vec::new()));
    let mut stale = BTreeSet::from([(0, 0)]);
    while let Some((block, visit)) = stale.pop_first() {
        let (mut known, mut accesses) = entries[block][visit].clone();
        for event in &events[block] {
            step(event, &mut known, &mut accesses)?;
        }
        for &next in &successors[block] {
            let visits = &mut entries[next];
            let wanted = if visits.len() < MAX_VISITS { &slices[next].inputs[..] } else { &[] };
            let known = known.only(wanted);
            let found = visits.iter().position(|visit| visit.0 == known);
            let visit = found.unwrap_or_else(|| {
                visits.push((known, Vec::new()));
                visits.len() - 1
            });
            let mut is_news = found.is_none();
            accesses.iter().for_each(|&access| is_news |= add(&mut visits[visit].1, access));
            if is_news {
                stale.insert((next, visit));
            }
        }
    }
    Ok(())
}

fn step<'f>(event: &Event<'f>, known: &mut Known, accesses: &mut Vec<Access<'f>>) -> Checked<'f> {
    match *event {
        Event::Compute(inst) => known.compute(inst),
        Event::Wait(wait) => {
            for access in accesses {
                if access.younger >= wait.leaves[access.queue as usize] {
                    access.younger = DONE;
                }
            }
        }
        Event::Barrier => accesses.retain(|access| access.younger != DONE),
        Event::End(inst) => {
            if accesses.iter().any(|access| access.younger != DONE && access.queue != Queue::Lds) {
                return fault(inst, "gives up LDS while a copy may still be using it");
            }
        }
        Event::Issue(inst, queue) => {
            for access in accesses.iter_mut() {
                access.younger += u32::from(access.queue == queue && access.younger != DONE);
            }
            let Some(region) = inst.region() else { return Ok(()) };
            let (bytes, writes) = (buffer(inst, region, known)?, inst.unit().writes_lds());
            let access = Access { inst, region, bytes, writes, queue, younger: 0 };
            if let Some(earlier) = accesses.iter().find(|earlier| earlier.conflicts_with(&access)) {
                return fault(inst, race(earlier, &access));
            }
            add(accesses, access);
        }
    }
    Ok(())
}

/// The bytes that an access may touch.
fn buffer<'f>(inst: &'f Inst, region: Region, known: &Known) -> Checked<'f, (u32, u32)> {
    let Region { base, buffer_bytes, buffers, .. } = region;
    let end = base + buffer_bytes * buffers;
    match known.address(inst).filter(|_| buffers > 1) {
        None => Ok((base, end)),
        Some(address) if (base..end).contains(&address) => {
            let start = address - (address - base) % buffer_bytes;
            Ok((start, start + buffer_bytes))
        }
        Some(address) => fault(inst, format!("reaches LDS byte {address}, outside {base}..{end}")),
    }
}

fn race(earlier: &Access, later: &Access) -> String {
    let verb = |access: &Access| if access.writes { "writes" } else { "reads" };
    let missing = if earlier.younger == DONE { "barrier" } else { "wait and barrier" };
    format!(
        "{} LDS bytes {}..{}, which line {} {} with no {missing} in between",
        verb(later),
        later.bytes.0,
        later.bytes.1,
        earlier.inst.line.own,
        verb(earlier)
    )
}
