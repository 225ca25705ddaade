//! Lets memory operations complete as late as their waits allow.
//!
//! A load still happens when it is issued, but its result is held back from the registers, or from
//! LDS, until a wait demands it. A kernel that lacks a wait then computes the garbage that a GPU
//! could, which is a witness for the checks that shares none of their reasoning.

use super::data::Data;
use super::wave::{Undefined, Wave};
use super::{Executor, Footprint, Lanes};
use crate::Result;
use crate::isa::Row;
use crate::program::{Class, Counter, Instruction, Registers};
use std::collections::VecDeque;

/// What one operation has yet to do.
#[derive(Default)]
pub(super) struct Effects {
    /// Registers with their new contents, and the lanes to write.
    registers: Vec<(Registers, Row, Undefined, u64)>,
    pub lds: Vec<(Lanes, Footprint, Data)>,
}

/// A wave's operations in flight on each counter, oldest first.
pub(super) type InFlight = [VecDeque<Effects>; Counter::ALL.len()];

impl Wave {
    fn contents(&self, register: Registers) -> (Row, Undefined) {
        let undefined =
            if register.is_scalar() { &self.undefined_scalars } else { &self.undefined_vectors };
        (self.values(register), undefined[register.index()])
    }

    fn set_contents(
        &mut self,
        register: Registers,
        values: &Row,
        undefined: Undefined,
        lanes: u64,
    ) {
        let index = register.index();
        if register.is_scalar() {
            (self.scalars[index], self.undefined_scalars[index]) = (values[0], undefined);
        } else {
            self.write(index, values, lanes);
            let old = self.undefined_vectors[index].bytes;
            self.undefined_vectors[index] = Undefined::new(
                std::array::from_fn(|byte| old[byte] & !lanes | undefined.bytes[byte] & lanes),
                undefined.origin,
            );
        }
    }
}

impl Executor<'_> {
    pub(super) fn step_late(
        &mut self,
        wave: &mut Wave,
        instruction: &Instruction,
        in_flight: &mut InFlight,
    ) -> Result<()> {
        for (counter, queue) in Counter::ALL.into_iter().zip(&mut *in_flight) {
            let limit = match instruction.class {
                Class::End => Some(0),
                Class::Wait(waits) => {
                    waits.limit(counter).filter(|&limit| limit == 0 || counter != Counter::Scalar)
                }
                _ => None,
            };
            for effects in
                queue.drain(..limit.map_or(0, |limit| queue.len().saturating_sub(limit as usize)))
            {
                effects.registers.iter().for_each(|(register, values, undefined, lanes)| {
                    wave.set_contents(*register, values, *undefined, *lanes)
                });
                effects.lds.iter().for_each(|(lanes, at, data)| self.lds.write(lanes, at, data));
            }
        }
        let Some(counter) = instruction.counter else { return self.step(wave, instruction) };
        let queue = &mut in_flight[counter as usize];
        if instruction.class == Class::LdsRead
            || matches!(instruction.op, crate::isa::Op::Atomic(_)) && counter == Counter::Lds
        {
            // The queue is in order, so a wave sees its own writes.
            queue
                .iter_mut()
                .flat_map(|effects| effects.lds.drain(..))
                .for_each(|(lanes, at, data)| self.lds.write(&lanes, &at, &data));
        }
        let old: Vec<_> = super::undefined::each_register(&instruction.writes)
            .map(|register| (register, wave.contents(register)))
            .collect();
        // A `d16` load keeps the half that an earlier load in the queue brings.
        let is_source =
            |register: Registers| instruction.reads.iter().any(|read| read.overlaps(register));
        for (register, values, undefined, lanes) in
            queue.iter().flat_map(|effects| &effects.registers)
        {
            if !is_source(*register) && old.iter().any(|(written, _)| written == register) {
                wave.set_contents(*register, values, *undefined, *lanes);
            }
        }
        let exec = wave.exec();
        self.held_back = Some(Effects::default());
        let stepped = self.step(wave, instruction);
        let mut effects = self.held_back.take().unwrap_or_default();
        for (register, (values, undefined)) in old {
            let (new_values, new_undefined) = wave.contents(register);
            effects.registers.push((register, new_values, new_undefined, exec));
            wave.set_contents(register, &values, undefined, wave.lanes);
        }
        queue.push_back(effects);
        stepped
    }
}
