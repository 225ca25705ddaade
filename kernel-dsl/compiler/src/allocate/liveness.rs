//! When each 32-bit slot holds a value. Instructions that nothing needs are removed on the way.

use crate::machine::{Function, Inst, Unit};

/// Positions from the first up to the second. Instruction `i` reads at `2i` and writes at `2i + 1`.
pub(super) type Range = (u32, u32);

const NONE: u32 = u32::MAX;

/// The slots that live across a block boundary, and for each block those that are live at its end.
fn live_out(function: &Function) -> (Vec<usize>, Vec<Vec<u64>>) {
    let slots = function.registers.slot_count();
    let (mut written_in, mut number, mut crossing) =
        (vec![NONE; slots], vec![NONE; slots], Vec::new());
    let mut exposed = vec![Vec::new(); function.blocks.len()];
    for (index, block) in (0..).zip(&function.blocks) {
        for inst in &block.insts {
            for reg in inst.reads().iter().filter(|reg| reg.is_virtual()) {
                for slot in reg.slots() {
                    if written_in[slot] != index {
                        if number[slot] == NONE {
                            number[slot] = crossing.len() as u32;
                            crossing.push(slot);
                        }
                        exposed[index as usize].push(number[slot]);
                    }
                }
            }
            inst.writes().iter().for_each(|reg| written_in[reg.slots()].fill(index));
        }
    }
    let set = |numbers: &mut dyn Iterator<Item = u32>| {
        let mut bits = vec![0u64; crossing.len().div_ceil(64)];
        numbers
            .filter(|&number| number != NONE)
            .for_each(|number| bits[number as usize / 64] |= 1 << (number % 64));
        bits
    };
    let mut live_in: Vec<Vec<u64>> =
        exposed.into_iter().map(|numbers| set(&mut numbers.into_iter())).collect();
    let written = |insts: &[Inst]| {
        set(&mut insts.iter().flat_map(Inst::writes).flat_map(|reg| &number[reg.slots()]).copied())
    };
    let written: Vec<Vec<u64>> =
        function.blocks.iter().map(|block| written(&block.insts)).collect();
    let (successors, mut out) =
        (function.successors(), vec![set(&mut None.into_iter()); function.blocks.len()]);
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for block in (0..successors.len()).rev() {
            for &next in &successors[block] {
                for word in 0..out[block].len() {
                    let fresh = live_in[next][word] & !out[block][word];
                    out[block][word] |= fresh;
                    live_in[block][word] |= fresh & !written[block][word];
                    changed |= fresh != 0;
                }
            }
        }
    }
    (crossing, out)
}

/// Each slot's ranges, latest first.
pub(super) fn live_ranges(function: &mut Function) -> Vec<Vec<Range>> {
    let (crossing, live_out) = live_out(function);
    let slots = function.registers.slot_count();
    let mut ranges: Vec<Vec<Range>> = vec![Vec::new(); slots];
    // Where the range of each slot that is live now ends.
    let mut ends = vec![NONE; slots];
    let mut position =
        2 * function.blocks.iter().map(|block| block.insts.len() as u32 + 1).sum::<u32>();
    let mut close = |slot: usize, start: u32, end: u32| match ranges[slot].last_mut() {
        Some(later) if later.0 <= end => later.0 = start,
        _ => ranges[slot].push((start, end)),
    };
    for (block, out) in function.blocks.iter_mut().zip(&live_out).rev() {
        // What is live on both sides of the boundary keeps its range open.
        for (number, &slot) in crossing.iter().enumerate() {
            match (out[number / 64] >> (number % 64) & 1 == 1, ends[slot] != NONE) {
                (true, false) => ends[slot] = position,
                (false, true) => close(slot, position, std::mem::replace(&mut ends[slot], NONE)),
                _ => {}
            }
        }
        let mut kept = Vec::with_capacity(block.insts.len());
        while let Some(inst) = block.insts.pop() {
            position -= 2;
            let mut needed = !inst.unit().is_pure();
            for reg in inst.writes() {
                needed |= ends[reg.slots()].iter().any(|&end| end != NONE);
            }
            if !needed {
                continue;
            }
            // These write while they may still read, so their results get registers of their own.
            let early = matches!(inst.unit(), Unit::Matrix | Unit::Load | Unit::ScalarLoad);
            for reg in inst.writes() {
                for slot in reg.slots() {
                    let end = std::mem::replace(&mut ends[slot], NONE);
                    if reg.is_virtual() {
                        close(
                            slot,
                            position + u32::from(!early),
                            if end == NONE { position + 2 } else { end },
                        );
                    }
                }
            }
            for reg in inst.reads() {
                for end in &mut ends[reg.slots()] {
                    if *end == NONE {
                        *end = position + 1;
                    }
                }
            }
            kept.push(inst);
        }
        kept.reverse();
        block.insts = kept;
        position -= 2;
    }
    for slot in crossing.into_iter().filter(|&slot| ends[slot] != NONE) {
        close(slot, 0, ends[slot]);
    }
    ranges
}
