//! The times of local reads, barriers, local writes and global reads, each derived from the one before.

use super::body::{Body, even};
use crate::layout::blocked::LINE_BYTES;
use crate::machine::dependence::Reason;
use crate::machine::{Inst, MatrixUse, Reg, Region, Stream, Unit};
use crate::target::Chip;
use std::collections::{BTreeMap, BTreeSet};

/// From a local read to its first use, and from the last local write to its barrier, with room for queues.
const READ_LEAD: i32 = 176;
const WRITE_LEAD: i32 = 128;
/// From the last local read to the barrier that waits for it.
const READ_DRAIN: i32 = 96;
/// From a load or a copy to its use: a miss in a large GEMM can exceed 1000 cycles.
const MEMORY_LEAD: i32 = 1280;
/// What a CU can expect of memory, given its latency and the bytes that may be in flight.
const BYTES_PER_CYCLE: u32 = 32;
/// From a register's last use to the load that refills it.
const REFILL_DELAY: i32 = 16;

struct Read {
    step: usize,
    earliest: i32,
    latest: i32,
    /// LDS time that the four SIMDs' reads take together.
    spacing: i32,
}

/// When a stream's buffer is in use.
#[derive(Clone, Copy)]
struct Use {
    region: Region,
    copied: bool,
    first_read: i32,
    /// The last read of the tile that had the buffer before.
    vacated: i32,
}

/// The moments, modulo the period, at which the loop has a barrier.
struct Barriers {
    phases: Vec<i32>,
    period: i32,
}

impl Barriers {
    fn before(&self, time: i32) -> Option<i32> {
        self.phases.iter().map(|phase| time - (time - phase).rem_euclid(self.period)).max()
    }

    fn after(&self, time: i32) -> Option<i32> {
        self.phases.iter().map(|phase| time + (phase - time).rem_euclid(self.period)).min()
    }

    /// The barriers between which a buffer may be written.
    fn window(&self, buffer: Use) -> Option<(i32, i32)> {
        Some((self.after(buffer.vacated)?, self.before(buffer.first_read)?))
    }
}

impl Body<'_> {
    pub fn time_traffic(&mut self) {
        self.time_reads();
        let uses: Vec<Use> = self.streams.iter().map(|stream| self.use_of(stream)).collect();
        let windows = match self.overlap.prefetch_global {
            0 => {
                let publish = uses.iter().map(|buffer| buffer.first_read).min().unwrap_or(0) - 1;
                vec![(publish - 2, publish); uses.len()]
            }
            _ => self.choose_barriers(&uses),
        };
        let mut done = Vec::new();
        for (buffer, &window) in uses.iter().zip(&windows) {
            let (region, copied) = (buffer.region, buffer.copied);
            self.fix(self.barrier(region, false), window.0);
            self.fix(self.barrier(region, true), window.1);
            if !done.contains(&(window, copied)) {
                done.push((window, copied));
                let alike = uses
                    .iter()
                    .zip(&windows)
                    .filter(|(other, own)| **own == window && other.copied == copied);
                let streams = alike.map(|(other, _)| self.accesses(other.region, true));
                let writes = match self.plan.request.is_chained() {
                    true => streams.flatten().collect(),
                    false => self.interleaved(streams.collect()),
                };
                self.time_writes(&writes, window, copied);
            }
        }
    }

    /// The writes of several streams, each spread evenly through all. One operand often comes from L2
    /// and the other from memory, which would otherwise take turns at being idle.
    fn interleaved(&self, streams: Vec<Vec<usize>>) -> Vec<usize> {
        let shares_load = |&x: &usize, &y: &usize| {
            self.load_behind(x).is_some() && self.load_behind(x) == self.load_behind(y)
        };
        let mut groups = Vec::new();
        for writes in &streams {
            let own: Vec<&[usize]> = writes.chunk_by(shares_load).collect();
            let place = |index: usize| 1024 * (2 * index + 1) / own.len();
            groups.extend(own.iter().enumerate().map(|(index, &group)| (place(index), group)));
        }
        groups.sort_by_key(|group| group.0);
        groups.into_iter().flat_map(|group| group.1).copied().collect()
    }

    fn use_of(&self, stream: &Stream) -> Use {
        let reads: Vec<i32> =
            self.accesses(stream.region, false).into_iter().map(|read| self.time(read)).collect();
        let (first_read, last_read) =
            (reads.iter().copied().min().unwrap_or(0), reads.iter().copied().max().unwrap_or(0));
        Use {
            region: stream.region,
            copied: stream.copied,
            first_read,
            vacated: last_read - self.overlap.lds_buffers as i32 * self.period,
        }
    }

    /// The first product that needs a step's result.
    fn first_product(&self, mut step: usize) -> Option<&MatrixUse> {
        while self.main(step).matrix().is_none() {
            step = self.steps[step]
                .users
                .iter()
                .copied()
                .filter(|&user| self.steps[user].time.is_some())
                .min_by_key(|&user| self.time(user))?;
        }
        self.main(step).matrix()
    }

    /// For each level and rank, the times of its first and its last product.
    fn phases(&self) -> Vec<((u16, u16), i32, i32)> {
        let mut phases: Vec<((u16, u16), i32, i32)> = Vec::new();
        for step in 0..self.steps.len() {
            let Some(product) = self.main(step).matrix() else { continue };
            let (key, time) = ((product.level, product.rank), self.time(step));
            let end = time + product.mma.cycles as i32;
            match phases.iter_mut().find(|phase| phase.0 == key) {
                Some(phase) => (phase.1, phase.2) = (phase.1.min(time), phase.2.max(end)),
                None => phases.push((key, time, end)),
            }
        }
        phases
    }

    /// A tile's first read comes as late as it can, which delays its barrier. The rest follow as
    /// closely as LDS and their registers allow, if they may run ahead, and else just in time.
    fn time_reads(&mut self) {
        let (choices, chip, phases) = (&self.plan.choices, self.plan.chip, self.phases());
        let writes = self.insts.iter().filter(|inst| inst.unit().writes_lds());
        let written: BTreeSet<Region> = writes.filter_map(Inst::region).collect();
        let (lead, mut reads) = ((READ_LEAD / self.haste()).min(self.period / 4), Vec::new());
        // Other reads follow from what the trip computes.
        let can_run_ahead = |&step: &usize| {
            let inst = self.main(step);
            let is_held = || inst.region().is_some_and(|region| !written.contains(&region));
            inst.unit() == Unit::LdsRead && (self.stream_of(inst).is_some() || is_held())
        };
        for step in (0..self.steps.len()).filter(can_run_ahead) {
            let (first, last) = self.use_span(step).unwrap_or_default();
            let product = self.first_product(step);
            let phase = product.and_then(|product| {
                Some((
                    product,
                    phases.iter().find(|phase| phase.0 == (product.level, product.rank))?,
                ))
            });
            let (start, length) = phase.map_or((first, 0), |(product, &(_, begin, end))| {
                let length = (end - begin) / i32::from(product.steps);
                ((begin + i32::from(product.step) * length).min(first), length)
            });
            let (ahead, free) = (self.overlap.prefetch_local as i32, last - self.period);
            let mut latest = if ahead == 0 {
                start
            } else {
                (first - lead)
                    .min(start - (ahead - 1) * length + if ahead == 1 { length } else { 0 })
            };
            latest = latest.max(first - self.period);
            let lone_step = product.is_some_and(|product| product.steps == 1);
            let earliest = if self.overlap.read_ahead > 0 && ahead > 0 {
                free.max(start - self.overlap.read_ahead.max(lone_step.into()) as i32 * length)
            } else {
                i32::MAX
            };
            let bytes = self.main(step).writes()[0].width()
                * 4
                * chip.lanes
                * choices.all_waves().min(Chip::SIMDS);
            let spacing = if ahead == 0 {
                0
            } else {
                (bytes * 3 / 2 / chip.costs.lds_read_rate).max(chip.costs.issue * 4) as i32
                    / self.haste()
            };
            // A read that would need a second set of registers waits, unless that leaves it too late.
            let floor = if free <= first - lead / 2 { free } else { i32::MIN };
            reads.push((Read { step, earliest, latest, spacing }, floor));
        }
        reads.sort_by_key(|read| read.0.latest);
        let total: i32 = reads.iter().map(|read| read.0.spacing).sum();
        let (room, mut next) = (self.room_for_reads(total), i32::MAX);
        for (read, floor) in reads.iter_mut().rev() {
            read.spacing = if total > room { read.spacing * room / total } else { read.spacing };
            next = read.latest.min(next - read.spacing);
            read.latest = next.max(*floor);
        }
        let begin = reads.iter().map(|read| read.0.latest).min().unwrap_or(0);
        let mut next = begin;
        for (read, _) in reads {
            let time = next.max(read.earliest).min(read.latest);
            self.fix(read.step, even(time + 1));
            next = next.max(time) + read.spacing;
        }
        // One dot's reads of a tile must not outlast a period: they share address registers with the next's.
        for stream in self.streams {
            let reads = self.accesses(stream.region, false);
            let reader = |read: usize| self.main(read).reads()[0];
            let group =
                |read: usize| stream.readers.iter().position(|group| group.contains(&reader(read)));
            let groups: Vec<_> = reads.iter().map(|&read| group(read)).collect();
            for (&read, own) in reads.iter().zip(&groups) {
                let alike = reads.iter().zip(&groups).filter(|other| other.1 == own);
                let last = alike.map(|other| self.time(*other.0)).max().unwrap_or(0);
                self.fix(read, self.time(read).max(last - self.period + 4));
            }
        }
    }

    /// The time over which a trip's reads are spread, of the `wanted`. A lone buffer cannot be written
    /// meanwhile, so they then come as close as LDS allows, if its writes need that to hide behind products.
    fn room_for_reads(&self, wanted: i32) -> i32 {
        let usual = self.period * 3 / 4;
        if self.overlap.lds_buffers > 1 || self.plan.request.is_chained() || self.haste() > 1 {
            return usual;
        }
        let products = self.insts.iter().filter_map(Inst::matrix);
        let each = products.map(|product| product.mma.cycles).max().unwrap_or(0) as i32;
        let writes = self.insts.iter().filter(|inst| inst.unit() == Unit::LdsWrite).count() as i32;
        let left = self.period - writes * each - READ_DRAIN - WRITE_LEAD;
        usual.min(left.max(wanted * 2 / 3))
    }

    /// How much closer LDS accesses may follow each other. A lone buffer needs all the time that it
    /// can get for its writes, and another workgroup's wave covers for a stall. In a chain of dots,
    /// each buffer rests while the others are read.
    fn haste(&self) -> i32 {
        let choices = &self.plan.choices;
        let is_covered = self.plan.waves_per_simd > choices.rounds();
        if self.overlap.lds_buffers == 1 && is_covered && !self.overlap.skew { 2 } else { 1 }
    }

    /// Times count one wave's cycles, so waves that share a SIMD make real ones shorter.
    pub fn memory_lead(&self) -> i32 {
        MEMORY_LEAD / self.plan.waves_per_simd as i32
    }

    pub fn copied_bytes(&self) -> u32 {
        self.streams.iter().filter(|stream| stream.copied).map(|stream| stream.bytes).sum()
    }

    /// How long memory needs to deliver this much.
    pub fn memory_time(&self, bytes: u32) -> i32 {
        (bytes / BYTES_PER_CYCLE / self.plan.choices.rounds()) as i32
    }

    /// As few barriers as give every stream enough time to be written.
    fn choose_barriers(&self, uses: &[Use]) -> Vec<(i32, i32)> {
        let period = self.period;
        let copied_bytes = self.copied_bytes();
        let wanted = |buffer: Use| match (buffer.copied, self.overlap.prefetch_global) {
            (false, _) => period / 3,
            (true, 1) => period / 2,
            (true, _) => self.memory_lead() + self.memory_time(copied_bytes).min(period) * 3 / 4,
        };
        let length = |barriers: &Barriers, buffer| {
            barriers.window(buffer).map_or(i32::MIN, |(release, publish)| publish - release)
        };
        let mut barriers = Barriers { phases: Vec::new(), period };
        let mut order = uses.to_vec();
        order.sort_by_key(|buffer| buffer.first_read);
        for &buffer in &order {
            let near = barriers.before(buffer.first_read).is_some_and(|time| {
                buffer.first_read - time <= period / 4 && time > buffer.vacated + period / 4
            });
            if !near && length(&barriers, buffer) < wanted(buffer) {
                barriers.phases.push(buffer.first_read - 1);
            }
        }
        order.sort_by_key(|buffer| -buffer.vacated);
        for &buffer in &order {
            let (publish, now) =
                (barriers.before(buffer.first_read).unwrap_or(0), length(&barriers, buffer));
            let release = buffer.vacated
                + 1
                + even((READ_DRAIN / self.haste()).min((publish - buffer.vacated) / 4));
            if now <= 0 || now < wanted(buffer) && publish - release > now + period / 8 {
                barriers.phases.push(release);
            }
        }
        uses.iter().filter_map(|&buffer| barriers.window(buffer)).collect()
    }

    fn time_writes(&mut self, writes: &[usize], (release, publish): (i32, i32), copied: bool) {
        let depth = self.overlap.prefetch_global.max(1) as i32;
        let trips = if copied && depth > 1 { self.overlap.lds_buffers as i32 } else { 1 };
        let mut first = (release + 1).max(publish + 1 - trips * self.period);
        let length = if copied {
            // Memory takes them best at an even pace, but the last must have time to arrive.
            (publish - first - self.memory_lead()).max((publish - first) / 3).min(self.period - 4)
        } else {
            if depth == 1 {
                // The loads have only this trip in which to arrive.
                first += (publish - first) / 3;
            }
            publish - first - (WRITE_LEAD / self.haste()).min((publish - first) / 4)
        };
        // Writes that share a load stay close, because its registers are idle until the last of them.
        let (mut time, mut source) = (first, None);
        for (index, &write) in (0..).zip(writes) {
            let even_pace = first + (i64::from(length) * index / writes.len() as i64) as i32;
            let shares = std::mem::replace(&mut source, self.load_behind(write)) == source
                && source.is_some();
            time = if shares { even_pace.min(time + self.period / 32) } else { even_pace };
            self.fix(write, even(time));
        }
    }

    /// One of the loads that a step's data comes from.
    fn load_behind(&self, mut step: usize) -> Option<usize> {
        while self.main(step).unit() != Unit::Load {
            let mut sources =
                self.steps[step].preds.iter().filter(|edge| edge.reason == Reason::Data);
            step = sources.next()?.from as usize;
        }
        Some(step)
    }

    /// When to load what is first and last used at these times.
    pub fn load_time(&self, first: i32, last: i32) -> i32 {
        let refill =
            if last - first < self.period / 2 { last } else { first } - self.period + REFILL_DELAY;
        even(match self.overlap.prefetch_global {
            0 => {
                (0..self.steps.len())
                    .filter(|&step| self.steps[step].fixed)
                    .map(|step| self.time(step))
                    .fold(first, i32::min)
                    - 2
            }
            1 => refill.max(first - self.period * 5 / 8),
            _ => refill,
        })
    }

    /// Keeps loads whose registers fall free together from going out in a burst.
    pub fn space_loads(&mut self, mut loads: Vec<(usize, i32)>) {
        if self.overlap.prefetch_global == 0 {
            return;
        }
        self.join_parts_of_lines(&loads);
        loads.sort_by_cached_key(|&(load, _)| (self.place_of(load), load));
        let words: u32 = loads.iter().map(|&(load, _)| self.main(load).writes()[0].width()).sum();
        // A misaligned row straddles two cache lines.
        let lines = if self.overlap.is_fallback { 2 } else { 1 };
        let needed = self.memory_time(words * 4 * lines * self.plan.all_threads());
        // A trip that waits for memory takes longer than its period, and must never leave it idle.
        let (span, lead) = match needed > self.period {
            true => (self.period * 15 / 16, self.memory_lead() * 3 / 4 * self.period / needed),
            false => (needed.min(self.period * 3 / 4).max(self.period / 4), self.memory_lead()),
        };
        let (spacing, mut next) = (even(span / loads.len().max(1) as i32), i32::MIN);
        let lines = loads.chunk_by(|x, y| self.place_of(x.0) == self.place_of(y.0));
        for parts in lines.map(<[_]>::to_vec).collect::<Vec<_>>() {
            let first_use = parts.iter().map(|part| part.1).fold(i32::MAX, i32::min);
            let earliest = next.min(even(first_use - lead));
            for &(load, _) in &parts {
                self.steps[load].time = Some(self.time(load).max(earliest));
            }
            next = self.time(parts[0].0) + spacing * parts.len() as i32;
        }
    }

    fn place_of(&self, load: usize) -> (i32, (Vec<Reg>, u32)) {
        (self.time(load), self.line_of(load))
    }

    /// The same for the loads that take parts of the same cache lines, if their rows start on one.
    fn line_of(&self, load: usize) -> (Vec<Reg>, u32) {
        let inst = self.main(load);
        (inst.reads().to_vec(), inst.offset / LINE_BYTES)
    }

    /// A load of fragments takes half of each line. L1 may lose the other half unless that is loaded at once.
    fn join_parts_of_lines(&mut self, loads: &[(usize, i32)]) {
        let mut latest = BTreeMap::new();
        for &(load, _) in loads {
            let time = latest.entry(self.line_of(load)).or_insert(i32::MIN);
            *time = self.time(load).max(*time);
        }
        for &(load, _) in loads {
            let time = latest[&self.line_of(load)];
            // Nothing is in flight for its registers while it waits.
            if time - self.time(load) <= self.period * 3 / 16 {
                self.steps[load].time = Some(time);
            }
        }
    }
}
