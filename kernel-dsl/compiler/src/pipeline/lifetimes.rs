//! No register or buffer may be in use for longer than a period, or two trips would meet in it.

use super::body::{Body, Step, region_of};
use crate::machine::opcode::COPY;
use crate::machine::{Detail, Inst, Registers, Unit};

/// How a trip uses a tuple.
#[derive(Clone)]
struct Life {
    first: i32,
    last: i32,
    /// The step that writes it last.
    writer: Option<usize>,
    /// It passes from trip to trip.
    carried: bool,
}

impl Body<'_> {
    fn lives(&self, registers: &Registers) -> Vec<Life> {
        let mut lives = vec![
            Life { first: i32::MAX, last: i32::MIN, writer: None, carried: false };
            registers.tuples.len()
        ];
        for (number, step) in self.steps.iter().enumerate() {
            let time = self.time(number);
            for inst in &self.insts[step.insts.clone()] {
                let writes = inst.writes().len();
                for (index, &reg) in inst.regs().iter().enumerate().rev() {
                    if !reg.is_virtual() {
                        continue;
                    }
                    let life = &mut lives[registers.index_of(reg)];
                    (life.first, life.last) = (life.first.min(time), life.last.max(time));
                    life.carried |= if index < writes {
                        inst.detail == Detail::Commit
                    } else {
                        life.writer.is_none()
                    };
                    if index < writes && life.writer.is_none_or(|writer| self.time(writer) <= time)
                    {
                        life.writer = Some(number);
                    }
                }
            }
        }
        lives
    }

    /// Delays the steps that would use a carried register before the previous trip has finished
    /// with it. Returns false if that never settles, or a buffer would be overwritten too early.
    pub fn wait_for_previous_trip(&mut self, registers: &Registers) -> bool {
        for _ in 0..4 {
            let (lives, mut delayed) = (self.lives(registers), false);
            let too_long = |life: &Life| {
                life.carried && life.writer.is_some() && life.last - life.first > self.period
            };
            if !lives.iter().any(too_long) {
                return self.buffers_suffice();
            }
            for number in 0..self.steps.len() {
                let regs = self.insts[self.steps[number].insts.clone()]
                    .iter()
                    .flat_map(Inst::regs)
                    .filter(|reg| reg.is_virtual());
                let floor = regs
                    .map(|&reg| &lives[registers.index_of(reg)])
                    .filter(|life| too_long(life))
                    .map(|life| life.last - self.period)
                    .max();
                if let Some(floor) = floor.filter(|&floor| floor > self.time(number)) {
                    (self.steps[number].time, delayed) = (Some(floor), true);
                }
            }
            debug_assert!(delayed);
            self.settle();
        }
        false
    }

    fn buffers_suffice(&self) -> bool {
        let acquires = (0..self.steps.len())
            .filter(|&step| matches!(self.main(step).drains(), [crate::machine::Drain::Reads(_)]));
        acquires.into_iter().all(|acquire| {
            let limit = self.time(acquire) + self.buffers(self.main(acquire)) * self.period;
            let reads = region_of(self.main(acquire))
                .map_or(Vec::new(), |region| self.accesses(region, false));
            reads.into_iter().all(|read| self.time(read) <= limit)
        })
    }

    /// Copies each value that lives too long to a second register, from which its late users read.
    pub fn shorten_lifetimes(&mut self, registers: &mut Registers) -> bool {
        let lives = self.lives(registers);
        let mut long: Vec<(usize, Life)> = lives
            .into_iter()
            .enumerate()
            .filter(|(_, life)| !life.carried && life.last > life.first.saturating_add(self.period))
            .collect();
        while let Some((index, life)) = long.pop() {
            let (Some(writer), tuple) = (life.writer, registers.tuples[index]) else { continue };
            let reads = |step: &Step| {
                self.insts[step.insts.clone()]
                    .iter()
                    .any(|inst| inst.reads().iter().any(|reg| reg.overlaps(tuple.reg)))
            };
            let after = |step: &usize| {
                (self.time(*step), self.steps[*step].rank)
                    > (self.time(writer), self.steps[writer].rank)
            };
            let users: Vec<usize> = (0..self.steps.len())
                .filter(after)
                .filter(|&step| reads(&self.steps[step]))
                .collect();
            // As late as may be, so that a load has arrived.
            let needed = users
                .iter()
                .map(|&user| self.time(user))
                .filter(|&time| time >= life.last - self.period)
                .min();
            let time = needed.unwrap_or(life.last).min(life.first + self.period);
            if time < self.time(writer) {
                return false;
            }
            let second = registers.create(tuple.reg.width(), tuple.reg.scalar, tuple.prefers_agprs);
            for user in
                users.into_iter().filter(|&user| self.time(user) >= time).collect::<Vec<_>>()
            {
                for reg in
                    self.insts[self.steps[user].insts.clone()].iter_mut().flat_map(Inst::regs_mut)
                {
                    if reg.overlaps(tuple.reg) {
                        reg.first += second.first - tuple.reg.first;
                    }
                }
            }
            let mut copy = Inst::new(COPY, &[second.into(), tuple.reg.into()])
                .noted("the next trip needs its registers");
            copy.line = self.main(writer).line;
            debug_assert_ne!(self.main(writer).unit(), Unit::Sync);
            self.insts.push(copy);
            let (insts, rank) =
                (self.insts.len() - 1..self.insts.len(), self.steps[writer].rank | 1);
            self.steps.push(Step {
                insts,
                rank,
                preds: Vec::new(),
                users: Vec::new(),
                time: Some(time),
                fixed: true,
            });
            if life.last > time + self.period {
                long.push((
                    registers.index_of(second),
                    Life { first: time, writer: Some(self.steps.len() - 1), ..life },
                ));
            }
        }
        true
    }
}
