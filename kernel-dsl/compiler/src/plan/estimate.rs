//! Quick estimates of what a set of choices needs and costs, to rank them before any is compiled.

use super::{Choices, Contraction, Request, Reserve, Scaling};
use crate::Mover;
use crate::analysis::Dot;
use crate::ir::{DimId, Op, Unary, ValueId};
use crate::layout::blocked::LINE_BYTES;
use crate::layout::lds::LdsLayout;
use crate::target::{Chip, Input, Mma};
use std::collections::BTreeMap;

/// Registers that the estimate may miss: temporaries, and gaps between aligned tuples.
pub(super) const MARGIN: u32 = 12;

/// Registers for the tables and the temporaries with which 4-bit codes are widened.
const WIDENING: u32 = 16;

/// Cycles of products in a wave's trip, which two waves could share and still hide memory's latency.
const LONG_TRIP: u32 = 4096;

/// The most bytes that a CU loads in a cycle.
const MEMORY_RATE: u32 = 64;
/// The same for atomics, if all CUs add at once.
const ATOMIC_RATE: u32 = 2;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Needs {
    /// Vector registers for each lane; a part of them hold accumulators.
    pub registers: u32,
    pub accumulators: u32,
    /// Of those, the ones that VALU works on in a loop, which cannot be AGPRs.
    pub vgprs: u32,
    /// Not among them: those for each further load in the reserves of scales.
    pub reserve_words: u32,
    pub lds_bytes: u32,
    /// Matrix instructions in one copy of the body.
    pub mfmas: u32,
    pub matrix_cycles: u32,
    /// The most elements that a lane holds of any one tile.
    pub elements: u32,
    /// Cycles of a whole CU for each product.
    pub cost: f32,
}

impl Needs {
    /// How many workgroups a CU holds.
    pub fn resident(&self, chip: &Chip, waves: u32) -> u32 {
        let by_registers =
            chip.register_file / (self.registers + MARGIN) / waves.div_ceil(Chip::SIMDS);
        by_registers.min(chip.lds_bytes / self.lds_bytes.max(1)).max(1)
    }

    pub fn waves_per_simd(&self, chip: &Chip, waves: u32) -> u32 {
        waves.div_ceil(Chip::SIMDS) * self.resident(chip, waves)
    }

    pub fn spare_registers(&self, chip: &Chip, waves: u32) -> u32 {
        let room = chip.registers_for_each(self.waves_per_simd(chip, waves).min(8)).min(256);
        room.saturating_sub(self.registers + 2 * MARGIN).min(32)
    }

    /// As many as leave room for two waves on a SIMD, if there is that now.
    pub fn reserve_loads(&self, chip: &Chip, waves: u32) -> u32 {
        let waves_per_simd =
            self.waves_per_simd(chip, waves).min(2).max(waves.div_ceil(Chip::SIMDS));
        let in_agprs = if self.vgprs == 0 { self.accumulators.min(chip.agprs) } else { 0 };
        let room = chip.registers_for_each(waves_per_simd).min(256 + in_agprs);
        let spare = room.saturating_sub(self.registers + MARGIN);
        (1 + spare / self.reserve_words.max(1)).min(Reserve::MOST_LOADS)
    }

    pub fn spare_lds(&self, chip: &Chip, waves: u32) -> u32 {
        (chip.lds_bytes / self.resident(chip, waves)).saturating_sub(self.lds_bytes)
    }
}

/// One wave's work in one trip, in cycles.
#[derive(Default)]
struct Work {
    matrix: u32,
    valu: u32,
    /// While matrix instructions keep VALU from issuing.
    shut_out: u32,
    /// By how much vector instructions that are longer than the gaps between products delay those.
    /// It counts twice, as they also crowd the rest into fewer gaps.
    overrun: u32,
    memory_issue: u32,
    lds: u32,
    /// Issuing LDS writes.
    staging: u32,
    /// What narrow operands add between products: widening codes, and loading an instruction's scales.
    widening: u32,
    /// While a lone buffer can be written.
    window: u32,
    /// From memory, for the whole workgroup.
    bytes: u32,
    /// To memory, by atomics.
    added_bytes: u32,
    products: f32,
}

pub(super) fn needs(request: Request, choices: &Choices, instructions: &[&'static Mma]) -> Needs {
    let (facts, chip) = (request.facts, request.target.chip());
    let tile = |dim: DimId| choices.tile[dim.0];
    let threads = choices.wave_count * chip.lanes;
    let mut needs = Needs { registers: 14, ..Needs::default() };
    let mut work = Work::default();
    let mut seen: Vec<(ValueId, DimId)> = Vec::new();
    // Dots of one level and rank advance together.
    let mut fragments_of_phase: BTreeMap<(u16, u16), u32> = BTreeMap::new();
    let levels = 1 + facts.dots.iter().map(|dot| dot.level).max().unwrap_or(0);
    let counts = |id: ValueId| !facts.in_lesser_arm[id.0];
    for (dot, mma) in facts.dots.iter().zip(instructions).filter(|(dot, _)| counts(dot.id)) {
        let fragments = request.fragments(choices, dot);
        let (parts, passes) = if request.is_emulated(dot) { (2, 3) } else { (1, 1) };
        let contraction = request.contraction(dot, mma, tile(dot.dim));
        let count =
            fragments[0] * fragments[1] * contraction.per_lane() / contraction.each() * passes;
        let accumulators =
            fragments[0] * fragments[1] * mma.rows_per_lane() * mma.input.bytes().max(4) / 4;
        needs.mfmas += count;
        work.matrix += count * mma.cycles;
        work.shut_out += count * chip.costs.valu_shut_out;
        work.products += (tile(dot.free[0]) * tile(dot.free[1])) as f32 * tile(dot.dim) as f32;
        if dot.rank == 0 {
            needs.accumulators += accumulators;
        }
        if facts.level[dot.result.0] > 0 && !dot.only_accumulates {
            let feeds_later = dot.level + 1 < levels;
            let copies = match (feeds_later, dot.addend) {
                (true, _) if choices.skew => accumulators / 2,
                (true, _) => accumulators / 4,
                (false, Some(_)) => 0,
                (false, None) => accumulators,
            };
            needs.vgprs += accumulators + copies + 8;
            needs.registers += copies + 4;
        }
        add_scales(request, choices, dot, &contraction, &mut needs, &mut work);
        let (per_lane, step) = (contraction.per_lane(), contraction.step());
        let (steps, ahead) = (per_lane / step, choices.read_ahead.max(choices.prefetch_local));
        work.window += count * mma.cycles * ahead.min(steps) / steps;
        for (side, &operand) in dot.operands.iter().enumerate() {
            if seen.contains(&(operand, dot.dim)) {
                continue;
            }
            seen.push((operand, dot.dim));
            // Packed bytes stay so until they are multiplied.
            let is_packed = facts.is_packed(dot, side);
            let bits = if is_packed { 4 } else { contraction.bits[side] * parts };
            let words = |elements: u32| fragments[side] * (elements * bits).div_ceil(32);
            if bits < contraction.bits[side] {
                needs.registers += words(per_lane.min(32))
                    + 2 * fragments[side] * step * contraction.bits[side] / 32
                    + WIDENING;
                work.widening += fragments[side] * per_lane * chip.costs.issue;
            }
            let is_held = choices.holds(facts, dot, side);
            let loads = if is_held { &[][..] } else { &dot.loads[side] };
            let direct =
                loads.iter().any(|load| choices.movers[load.1.0] == Mover::DirectToRegisters);
            if facts.is_resident(dot, operand) && !is_held || direct {
                needs.registers += words(per_lane) + if direct { fragments[side] } else { 0 };
                continue;
            }
            let elements = tile(dot.free[side]) * tile(dot.dim);
            if dot.loads[side].is_empty()
                && !request.changes_waves(choices, dot, side)
                && mma.k_groups > 1
            {
                continue;
            }
            // Dots in a chain read just in time.
            let streams = contraction.streams_fragments(choices.lds_buffers);
            let is_slow_side = (fragments[side], side) > (fragments[1 - side], 1 - side);
            let steps_held = if streams { 1 } else { steps.min(1 + ahead) };
            let held = match () {
                _ if levels > 1 || streams && is_slow_side => 2 * steps_held,
                // The next step's take the registers of those that this step is done with, if reads
                // may come late because a second wave covers for them.
                _ if fragments[side] >= 2 * fragments[1 - side]
                    && steps_held > 1
                    && choices.rounds() > 1 =>
                {
                    fragments[side] * (steps_held - 1) + 1
                }
                _ => fragments[side] * steps_held,
            };
            *fragments_of_phase.entry((dot.level, dot.rank)).or_default() +=
                words(step) / fragments[side] * held;
            let buffers = if facts.is_streamed(dot, operand) { choices.lds_buffers } else { 1 };
            let bytes = match *loads {
                [(_, tensor)] if choices.movers[tensor.0] == Mover::DirectToLds => {
                    let row_bytes = request.row_bytes(tensor, &choices.tile);
                    let rows = (elements * bits / 8).div_ceil(row_bytes);
                    let stretch = threads * chip.direct_to_lds_bytes;
                    LdsLayout::in_stretches(rows, row_bytes, 1, stretch).size()
                }
                _ => elements * bits / 8,
            };
            let is_shared = !loads.is_empty()
                && loads.iter().all(|load| choices.movers[load.1.0].is_dma())
                && seen.iter().filter(|other| other.0 == operand).count() > 1;
            let (bytes, loads) = if is_shared { (0, &[][..]) } else { (bytes, loads) };
            needs.lds_bytes += bytes * buffers;
            work.lds += words(per_lane) * 4 * chip.lanes / chip.costs.lds_read_rate
                + bytes / 128 / choices.wave_count;
            work.memory_issue += words(per_lane) / 2 * chip.costs.issue;
            for &(load, tensor) in loads {
                let entries = elements
                    / facts.access(load).row_block(dot.dim)
                    / facts.access(load).row_block(dot.free[side]);
                let words = (entries * facts.kernel[load].element.bytes() / 4).div_ceil(threads);
                let mover = choices.movers[tensor.0];
                work.bytes += (words * 4 * threads).max(if is_packed {
                    tile(dot.free[side]) * LINE_BYTES
                } else {
                    0
                });
                let staging = !mover.is_dma();
                needs.registers += if staging { words + words / 4 } else { words / 4 };
                if staging {
                    // Transposing bytes takes two rounds of permutes.
                    let turns_bytes = bits == 8 && facts.contiguous(tensor) != Some(dot.dim);
                    work.valu += if turns_bytes { 2 * words * chip.costs.issue } else { 0 };
                    work.staging += words * chip.costs.lds_write(4);
                } else {
                    work.memory_issue += words / 2 * chip.costs.issue;
                }
            }
        }
    }
    needs.registers += needs.accumulators + fragments_of_phase.values().max().unwrap_or(&0);
    let gaps = instructions.iter().map(|mma| mma.cycles.saturating_sub(chip.costs.valu_shut_out));
    let gap = gaps.min().filter(|&gap| gap > 0).unwrap_or(u32::MAX);
    for id in facts.live().filter(|&id| counts(id)) {
        let value = &facts.kernel[id];
        let shaped =
            facts.dots.iter().any(|dot| value.dims.iter().any(|dim| dot.free.contains(dim)));
        let sharing = if shaped {
            chip.lanes * value.dims.iter().map(|dim| choices.waves[dim.0]).product::<u32>()
        } else {
            threads
        };
        let distinct = |&dim: &DimId| tile(dim).div_ceil(facts.runs[dim.0][id.0].max(1));
        let elements = value.dims.iter().map(distinct).product::<u32>().div_ceil(sharing);
        if !matches!(value.op, Op::Load(_, _)) || facts.dots.is_empty() {
            needs.elements = needs.elements.max(elements);
        }
        if facts.level[id.0] > 0 && facts.dot_for(id).is_none() && !facts.rescales.contains(&id) {
            let cycles = valu_cycles(&value.op, chip);
            work.valu += elements * cycles;
            work.overrun += elements * cycles.saturating_sub(gap);
        }
    }
    // Gaps of two slots fill unevenly.
    work.overrun += if gap <= 2 * chip.costs.issue { work.valu / 4 } else { 0 };
    let tile_bytes = |id: ValueId| {
        facts.kernel[id].dims.iter().map(|&dim| tile(dim)).product::<u32>()
            * facts.kernel[id].element.bytes()
    };
    work.added_bytes = facts.added_in_loops().map(tile_bytes).sum();
    if facts.dots.is_empty() {
        needs.registers += 3 * needs.elements;
    }
    needs.lds_bytes *= choices.wave_splits;
    needs.matrix_cycles = work.matrix;
    needs.cost = work.cycles(chip, choices, needs.waves_per_simd(chip, choices.all_waves()))
        / work.products.max(1.0);
    needs
}

/// What a dot's scales and zero points cost.
fn add_scales(
    request: Request,
    choices: &Choices,
    dot: &Dot,
    contraction: &Contraction,
    needs: &mut Needs,
    work: &mut Work,
) {
    let (facts, chip, mma) = (request.facts, request.target.chip(), contraction.mma);
    let (tile, fragments) = (|dim: DimId| choices.tile[dim.0], request.fragments(choices, dot));
    if contraction.scaling == Scaling::InInstruction && mma.cycles <= 16 {
        // Such an instruction takes two slots to issue, which leaves too few for the loads.
        work.widening += fragments[0] * fragments[1] * contraction.per_lane() / contraction.each()
            * chip.costs.issue;
    }
    if let Scaling::OfSums(block) = contraction.scaling {
        let accumulators = fragments[0] * fragments[1] * mma.rows_per_lane();
        let by_row = |side: usize| {
            dot.scales[side].is_some_and(|scale| facts.runs[dot.free[side].0][scale.0] == 1)
        };
        let operations = 1 + u32::from(by_row(0) && by_row(1)) + u32::from(mma.input == Input::I8);
        work.valu += accumulators * tile(dot.dim) / block * operations * chip.costs.issue * 3 / 4;
        needs.vgprs += accumulators * 5 / 4 + 3 * mma.rows_per_lane();
        needs.registers += 3 * mma.rows_per_lane();
    }
    for (side, own) in fragments.into_iter().enumerate() {
        for &(load, tensor) in &dot.sparse_loads[side] {
            let [rows, columns] = [dot.free[side], dot.dim]
                .map(|dim| tile(dim).div_ceil(facts.runs[dim.0][load.0].max(1)));
            let is_staged = choices.movers[tensor.0] != Mover::DirectToRegisters
                && rows == tile(dot.free[side]);
            // Each row is a cache line, however little of it is wanted.
            let fetches = if is_staged { 1 } else { choices.waves[dot.free[1 - side].0] };
            let row_bytes = columns * facts.kernel[load].element.bytes();
            let trips = Reserve::new(chip, row_bytes, 1).trips();
            work.bytes += rows * LINE_BYTES * fetches / trips;
            let own_rows = if is_staged {
                rows.div_ceil(choices.wave_count * chip.lanes)
            } else {
                own.min(rows)
            };
            needs.reserve_words += own_rows * (trips * row_bytes).div_ceil(4);
            needs.registers += own.min(rows) * columns.div_ceil(mma.k_groups).min(2);
            if is_staged {
                let bytes = rows * row_bytes;
                needs.lds_bytes += bytes.next_multiple_of(256) * choices.buffers(true);
            }
        }
    }
}

fn valu_cycles(op: &Op, chip: &Chip) -> u32 {
    match op {
        Op::Unary(Unary::Neg | Unary::Abs | Unary::Not | Unary::Relu, _) => chip.costs.issue,
        Op::Unary(..) => chip.costs.transcendental,
        Op::Binary(..) | Op::Compare(..) | Op::Select(..) | Op::Cast(_) => chip.costs.issue,
        _ => 0,
    }
}

impl Work {
    fn cycles(&self, chip: &Chip, choices: &Choices, waves_per_simd: u32) -> f32 {
        let rounds = choices.rounds();
        // An operation of the IR takes more than one instruction, on average.
        let issue = self.shut_out
            + self.valu * 4 / 3
            + if waves_per_simd == 1 { self.memory_issue + self.staging } else { 0 };
        let lds = self.lds * choices.all_waves();
        let bound = ((self.matrix + 2 * self.overrun) * rounds)
            .max(issue * rounds * 9 / 8)
            .max(lds * 5 / 4)
            .max(self.bytes * choices.wave_splits / MEMORY_RATE)
            .max(self.added_bytes / ATOMIC_RATE);
        let barriers = if choices.lds_buffers == 1 { 2 } else { 1 };
        // LDS traffic costs power even where it is hidden, and so do the larger instructions.
        let power = lds / 16 + if choices.mma_size > 16 { self.matrix * rounds / 32 } else { 0 };
        // Some SIMDs have a wave fewer than the others.
        let idle = bound * (rounds * Chip::SIMDS - choices.all_waves()) / 16;
        // With one buffer and no other workgroup, what does not fit between the barriers stalls all.
        let is_crowded = choices.lds_buffers == 1 && waves_per_simd == rounds;
        let stall =
            if is_crowded { (self.staging + self.valu).saturating_sub(self.window) } else { 0 };
        // The evidence leaves open whether a lone wave can hide LDS writes behind short products. Two
        // waves can, and cost nothing if each has many products and no other arithmetic.
        let could_share = choices.mma_size == 16 && self.matrix >= LONG_TRIP && self.valu == 0;
        let doubt = if waves_per_simd == 1 && could_share { self.staging / 5 } else { 0 };
        // What is not the bound still shows at the ends of a trip.
        let ends = self.matrix * rounds / 8 + self.widening * rounds;
        (bound
            + idle
            + stall * rounds
            + ends
            + power
            + doubt
            + (barriers + 2) * 4 * chip.costs.issue) as f32
    }
}
