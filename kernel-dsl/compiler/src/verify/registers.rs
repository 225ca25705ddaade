//! Every instruction reads the values that it read before allocation and scheduling.
//!
//! Each block is run on symbols twice: on virtual registers before the passes, and on physical ones
//! after. A symbol is an instruction's result, a constant, or what a slot held when the block began;
//! copies only move symbols. The two runs must give each operand the same symbol, except that a
//! physical slot's first contents may stand for a virtual slot's. That is a *claim*, which every
//! predecessor must make good at its end, perhaps by a claim of its own. Claims that reach the
//! kernel's entry must be about what hardware put there. So by induction over any path, every
//! operand has the value that was meant, and no operand was left unset.

use super::{Checked, fault, predecessors};
use crate::machine::opcode::{S_MOV, V_ACC_MOV, V_ACC_READ, V_ACC_WRITE, V_MOV};
use crate::machine::{Function, Inst, Operand, PHYSICAL, Reg, Unit};
use std::collections::BTreeSet;
use std::num::NonZeroU32;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Symbol {
    /// What this slot held when the block began.
    Entry(u32),
    /// One word of a result, numbered through the function.
    Result(u32),
    Constant(u32),
    /// A register that the passes do not track, by a hash of its name.
    Named(u32),
}

/// The slots that a block writes, and what they hold at its end.
type Effect = Vec<(u32, Symbol)>;

/// What each slot holds, part of the way through a block.
struct Slots {
    symbols: Vec<Symbol>,
    written: Vec<u32>,
}

impl Slots {
    fn new(count: usize) -> Self {
        Self { symbols: (0..count as u32).map(Symbol::Entry).collect(), written: Vec::new() }
    }

    fn set(&mut self, slot: u32, symbol: Symbol) {
        self.symbols[slot as usize] = symbol;
        self.written.push(slot);
    }

    fn define(&mut self, inst: &Inst, mut number: u32) -> u32 {
        for reg in inst.writes() {
            for slot in reg.first..reg.first + reg.width() {
                self.set(slot, Symbol::Result(number));
                number += 1;
            }
        }
        number
    }

    fn copy(&mut self, to: Reg, from: Operand) {
        let is_upwards = from.reg().is_some_and(|from| from.first < to.first);
        for index in 0..to.width() {
            let word = if is_upwards { to.width() - 1 - index } else { index };
            let symbol = match from {
                Operand::Reg(reg) | Operand::Negated(reg) => {
                    self.symbols[(reg.first + word) as usize]
                }
                Operand::Imm(bits) => Symbol::Constant(bits),
                Operand::Text(name) => Symbol::Named(
                    name.bytes().fold(0, |hash, byte| hash.rotate_left(7) ^ byte as u32),
                ),
            };
            self.set(to.first + word, symbol);
        }
    }

    fn apply(&mut self, effect: &Effect) {
        effect.iter().for_each(|&(slot, symbol)| self.set(slot, symbol));
    }

    /// Ends a block, and makes ready for another.
    fn take_effect(&mut self) -> Effect {
        let mut effect = Vec::with_capacity(self.written.len());
        while let Some(slot) = self.written.pop() {
            let symbol = std::mem::replace(&mut self.symbols[slot as usize], Symbol::Entry(slot));
            if symbol != Symbol::Entry(slot) {
                effect.push((slot, symbol));
            }
        }
        effect
    }
}

/// An instruction as it was before allocation.
struct Original {
    block: usize,
    /// Where its operands' symbols start in [`Dataflow::operands`].
    first_operand: usize,
    first_result: u32,
    /// It must be kept even if nothing reads its results.
    has_effect: bool,
}

/// Where each operand of a function on virtual registers comes from.
pub(crate) struct Dataflow {
    originals: Vec<Original>,
    operands: Vec<Symbol>,
    effects: Vec<Effect>,
    slots: usize,
}

impl Dataflow {
    /// Also numbers the instructions, so that they can be recognised afterwards.
    pub fn record(function: &mut Function) -> Self {
        let slots = function.registers.slot_count();
        let mut flow =
            Self { originals: Vec::new(), operands: Vec::new(), effects: Vec::new(), slots };
        let (mut held, mut results) = (Slots::new(slots), 0);
        for (index, block) in function.blocks.iter_mut().enumerate() {
            for inst in &mut block.insts {
                match inst.unit() {
                    Unit::Copy => held.copy(inst.writes()[0], inst.operand(1)),
                    Unit::Input => {
                        let tuple = function.registers.tuple_of(inst.writes()[0]);
                        let first = tuple.fixed.expect("an input has a fixed place");
                        held.copy(tuple.reg, Reg { first, ..tuple.reg }.into());
                    }
                    unit => {
                        flow.originals.push(Original {
                            block: index,
                            first_operand: flow.operands.len(),
                            first_result: results,
                            has_effect: !unit.is_pure() && unit != Unit::Control,
                        });
                        inst.origin = NonZeroU32::new(flow.originals.len() as u32);
                        for reg in inst.reads() {
                            flow.operands.extend_from_slice(&held.symbols[reg.slots()]);
                        }
                        results = held.define(inst, results);
                    }
                }
            }
            flow.effects.push(held.take_effect());
        }
        flow
    }
}

/// That a physical slot holds a virtual slot's value when a block begins.
#[derive(Clone, Copy)]
struct Claim<'f> {
    physical: u32,
    meant: u32,
    /// The instruction that depends on it.
    reader: &'f Inst,
}

#[derive(Clone, Default)]
struct Claims<'f> {
    /// By physical slot, the first virtual slot that it was claimed to hold.
    first: Vec<u32>,
    others: BTreeSet<(u32, u32)>,
    /// Those that the block's predecessors have yet to make good.
    open: Vec<Claim<'f>>,
}

impl<'f> Claims<'f> {
    const NONE: u32 = u32::MAX;

    /// Requires two symbols of this block to have the same value.
    fn equate(&mut self, found: Symbol, meant: Symbol, reader: &'f Inst) -> Checked<'f> {
        let (Symbol::Entry(physical), Symbol::Entry(meant)) = (found, meant) else {
            return match found == meant {
                true => Ok(()),
                false => fault(reader, "reads a register that may hold another value"),
            };
        };
        if self.first.is_empty() {
            self.first = vec![Self::NONE; PHYSICAL as usize];
        }
        let first = &mut self.first[physical as usize];
        if *first == Self::NONE {
            *first = meant;
        } else if *first == meant || !self.others.insert((physical, meant)) {
            return Ok(());
        }
        self.open.push(Claim { physical, meant, reader });
        Ok(())
    }
}

fn is_move(inst: &Inst) -> bool {
    [S_MOV, V_MOV, V_ACC_MOV, V_ACC_READ, V_ACC_WRITE].contains(&inst.op)
}

pub(super) fn check<'f>(
    intended: &Dataflow,
    function: &'f Function,
    successors: &[Vec<usize>],
) -> Checked<'f> {
    let mut claims = vec![Claims::default(); function.blocks.len()];
    let effects = run_blocks(intended, function, &mut claims)?;
    let predecessors = predecessors(successors);
    let (mut physical, mut meant) = (Slots::new(PHYSICAL as usize), Slots::new(intended.slots));
    let mut stale: BTreeSet<usize> = (0..claims.len()).collect();
    while let Some(block) = stale.pop_last() {
        let open = std::mem::take(&mut claims[block].open);
        if block == 0
            && let Some(unset) = open.iter().find(|claim| claim.physical != claim.meant)
        {
            return fault(unset.reader, "reads a register that may not have been set");
        }
        for &before in predecessors[block].iter().filter(|_| !open.is_empty()) {
            physical.apply(&effects[before]);
            meant.apply(&intended.effects[before]);
            for claim in &open {
                claims[before].equate(
                    physical.symbols[claim.physical as usize],
                    meant.symbols[claim.meant as usize],
                    claim.reader,
                )?;
            }
            _ = (physical.take_effect(), meant.take_effect());
            stale.insert(before);
        }
    }
    Ok(())
}

/// Runs each finished block on symbols, and compares its operands with the intended ones.
fn run_blocks<'f>(
    intended: &Dataflow,
    function: &'f Function,
    claims: &mut [Claims<'f>],
) -> Checked<'f, Vec<Effect>> {
    let (mut held, mut effects) = (Slots::new(PHYSICAL as usize), Vec::new());
    let mut is_kept = vec![false; intended.originals.len()];
    for (index, block) in function.blocks.iter().enumerate() {
        for inst in &block.insts {
            let Some(number) = inst.origin.map(|origin| origin.get() as usize - 1) else {
                if is_move(inst) {
                    held.copy(inst.writes()[0], inst.operand(1));
                } else if inst.unit() != Unit::Control {
                    return fault(inst, "was not in the selected code");
                }
                continue;
            };
            let original = &intended.originals[number];
            if original.block != index || std::mem::replace(&mut is_kept[number], true) {
                return fault(inst, "was repeated, or moved to another block");
            }
            let mut operand = original.first_operand;
            for reg in inst.reads() {
                for &found in &held.symbols[reg.slots()] {
                    claims[index].equate(found, intended.operands[operand], inst)?;
                    operand += 1;
                }
            }
            held.define(inst, original.first_result);
        }
        effects.push(held.take_effect());
    }
    let mut originals = intended.originals.iter().zip(is_kept);
    match originals.find(|(original, is_kept)| original.has_effect && !is_kept) {
        Some((lost, _)) => {
            let mut later = function.blocks[lost.block..].iter().flat_map(|block| &block.insts);
            let next = later.next().expect("a kernel ends with an instruction");
            fault(next, "begins a block that has lost an instruction with an effect")
        }
        None => Ok(effects),
    }
}
