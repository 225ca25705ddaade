//! Which registers hold a value that is still wanted.

use super::flow::Flow;
use crate::Program;
use crate::program::{File, Instruction, Registers};

/// A set of registers: 256 scalar ones, VGPRs, then AGPRs.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Live([u64; 12]);

impl Live {
    fn bits(registers: &[Registers]) -> impl Iterator<Item = (usize, u64)> {
        registers.iter().flat_map(|range| {
            let base = match range.file {
                File::Scalar => 0,
                File::Vector => 256,
                File::Accumulator => 512,
            };
            (range.first..range.end().min(256))
                .map(move |n| ((base + n as usize) / 64, 1 << (n % 64)))
        })
    }

    pub fn add(&mut self, registers: &[Registers]) {
        Self::bits(registers).for_each(|(word, bit)| self.0[word] |= bit);
    }

    pub fn remove(&mut self, registers: &[Registers]) {
        Self::bits(registers).for_each(|(word, bit)| self.0[word] &= !bit);
    }

    pub fn meets(&self, registers: &[Registers]) -> bool {
        Self::bits(registers).any(|(word, bit)| self.0[word] & bit != 0)
    }

    /// Its registers, one at a time.
    pub fn registers(&self) -> impl Iterator<Item = Registers> {
        let words = (0..).zip(self.0).filter(|&(_, word)| word != 0);
        words.flat_map(|(index, word): (u16, u64)| {
            let file = [File::Scalar, File::Vector, File::Accumulator][usize::from(index / 4)];
            let bits = (0..64).filter(move |bit| word >> bit & 1 == 1);
            bits.map(move |bit| Registers { file, first: index % 4 * 64 + bit, count: 1 })
        })
    }

    fn join(mut self, other: &Self) -> Self {
        self.0.iter_mut().zip(other.0).for_each(|(word, more)| *word |= more);
        self
    }
}

/// Solves backward problems over one program.
pub(super) struct Liveness<'a> {
    code: &'a [Instruction],
    flow: &'a Flow,
    /// Whether each instruction may leave some lanes of its results as they were.
    is_partial: Vec<bool>,
}

impl<'a> Liveness<'a> {
    pub fn new(program: &'a Program, flow: &'a Flow) -> Self {
        let code = &program.instructions;
        let masked = masked_by_exec(code).into_iter().zip(code);
        let is_partial = masked.map(|(masked, each)| masked || keeps_some_lanes(each)).collect();
        Self { code, flow, is_partial }
    }

    /// Calls `transfer` on each instruction, last to first, until nothing changes. Returns what is
    /// live at the start of each block.
    pub fn solve(&self, mut transfer: impl FnMut(usize, &mut Live)) -> Vec<Live> {
        let flow = self.flow;
        let mut live_in = vec![Live::default(); flow.blocks.len()];
        let mut stale: std::collections::BTreeSet<usize> = (0..flow.blocks.len()).collect();
        let mut anywhere = Live::default();
        while let Some(index) = stale.pop_last() {
            let block = &flow.blocks[index];
            let start = if block.jumps_anywhere { anywhere } else { Live::default() };
            let mut live =
                block.successors.iter().fold(start, |live, &next| live.join(&live_in[next]));
            block.code.clone().rev().for_each(|pc| transfer(pc, &mut live));
            if live != live_in[index] {
                live_in[index] = live;
                stale.extend(&flow.predecessors[index]);
                if anywhere.join(&live) != anywhere {
                    anywhere = anywhere.join(&live);
                    stale.extend(
                        (0..flow.blocks.len()).filter(|&each| flow.blocks[each].jumps_anywhere),
                    );
                }
            }
        }
        live_in
    }

    /// Steps back over an instruction that is executed. A write to only some lanes ends no life.
    pub fn step_back(&self, pc: usize, live: &mut Live) {
        let instruction = &self.code[pc];
        let whole = !self.is_partial[pc];
        for range in instruction.writes.iter().filter(|range| range.file == File::Scalar || whole) {
            live.remove(&[*range]);
        }
        live.add(&instruction.reads);
    }

    /// The VGPRs and the AGPRs that are live before each instruction.
    pub fn pressure(&self) -> Vec<[u32; 2]> {
        let mut pressure = vec![[0; 2]; self.code.len()];
        self.solve(|pc, live| {
            self.step_back(pc, live);
            pressure[pc] = [4, 8]
                .map(|first| live.0[first..first + 4].iter().map(|word| word.count_ones()).sum());
        });
        pressure
    }
}

fn keeps_some_lanes(instruction: &Instruction) -> bool {
    let marks = ["writelane", "d16", "PRESERVE", "quad_perm", "row_", "wave_"];
    marks.iter().any(|mark| instruction.text.contains(mark))
}

/// Whether EXEC may be partial at each instruction, following saves and restores in text order.
fn masked_by_exec(code: &[Instruction]) -> Vec<bool> {
    let has_exec =
        |ranges: &[Registers]| ranges.iter().any(|range| range.overlaps(Registers::EXEC));
    let mut full_masks: Vec<Registers> = Vec::new();
    let mut masked = false;
    let step = |instruction: &Instruction| {
        let before = masked;
        let Instruction { reads, writes, mnemonic, text, .. } = instruction;
        if has_exec(writes) {
            let restores = matches!(&**mnemonic, "s_mov_b64" | "s_or_b64");
            masked = !(restores
                && (text.ends_with("-1") || reads.iter().any(|r| full_masks.contains(r))));
        }
        full_masks.retain(|mask| !writes.iter().any(|range| range.overlaps(*mask)));
        if !before && has_exec(reads) && (mnemonic == "s_mov_b64" || mnemonic.contains("saveexec"))
        {
            full_masks.extend(writes.iter().filter(|range| range.end() <= Registers::VCC.end()));
        }
        before
    };
    code.iter().map(step).collect()
}
