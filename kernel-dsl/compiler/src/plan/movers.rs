//! Chooses the movers that the author left open.

use super::estimate::needs;
use super::{Choices, Request};
use crate::Mover;
use crate::layout::blocked::LINE_BYTES;
use crate::target::{Chip, Mma};

/// The most instruction tiles in a result whose operands are loaded straight into registers.
const FEW_FRAGMENTS: u32 = 2;

/// Takes an operand straight to registers where LDS would only cost occupancy and time: if little of it
/// is shared between waves, and the tile is too thin to hide a barrier and a read.
pub(super) fn prefer_registers(request: Request, choices: &mut Choices) {
    let (facts, options, chip) = (request.facts, request.options, request.target.chip());
    if options.lds_buffers.or(options.prefetch_local).or(options.read_ahead).is_some()
        || choices.wave_count > 1 && (request.is_chained() || chip.copy_engines)
    {
        return;
    }
    let has_wide_copies = chip.direct_to_lds_bytes == 16;
    for dot in &facts.dots {
        let fragments = request.fragments(choices, dot);
        let [rows, waves] = [&choices.tile, &choices.waves].map(|of| dot.free.map(|dim| of[dim.0]));
        let is_small = fragments[0] * fragments[1] <= FEW_FRAGMENTS;
        let is_packed = (0..2).any(|side| facts.is_packed(dot, side));
        for (side, loads) in dot.loads.iter().enumerate() {
            for &(load, tensor) in loads {
                // Without wide copies LDS costs more, so larger tiles gain too.
                let most_rows = if has_wide_copies { 32 } else { 64 };
                let row_bytes = request.row_bytes(tensor, &choices.tile);
                // Nothing else is in flight for it, and the other operand's rows make a trip long.
                let least = rows[1 - side] * LINE_BYTES * if has_wide_copies { 2 } else { 1 };
                let is_enough = 16 * fragments[side] * row_bytes >= least;
                let is_own = waves[1 - side] == 1
                    && waves[side] >= if has_wide_copies { Chip::SIMDS } else { 2 }
                    && fragments[side] <= FEW_FRAGMENTS
                    && rows[1 - side] <= most_rows
                    && row_bytes >= 2 * LINE_BYTES
                    && is_enough;
                let gains = match choices.wave_count {
                    1 => is_small,
                    _ if is_packed => is_own && !has_wide_copies,
                    _ => is_own || is_small && rows.contains(&16),
                };
                let is_only_operand = facts.dots.iter().all(|other| {
                    other.dim == dot.dim || other.loads.iter().flatten().all(|own| own.1 != tensor)
                });
                if gains
                    && facts.is_streamed(dot, load)
                    && facts.contiguous(tensor) == Some(dot.dim)
                    && is_only_operand
                    && !options.load.contains_key(&tensor)
                {
                    choices.movers[tensor.0] = Mover::DirectToRegisters;
                }
            }
        }
    }
}

/// Scales pass through LDS, so that each is fetched once, unless that would cost a buffer or a workgroup.
pub(super) fn route_scales(request: Request, choices: &mut Choices, instructions: &[&'static Mma]) {
    let loads = request.facts.dots.iter().flat_map(|dot| dot.sparse_loads.iter().flatten());
    let mut open = loads
        .map(|load| load.1)
        .filter(|tensor| !request.options.load.contains_key(tensor))
        .peekable();
    if open.peek().is_none() {
        return;
    }
    let mut direct = choices.clone();
    open.for_each(|tensor| direct.movers[tensor.0] = Mover::DirectToRegisters);
    let tiles_that_fit = |choices: &Choices| {
        let bytes = needs(request, choices, instructions).lds_bytes / choices.lds_buffers;
        (request.target.chip().lds_bytes / bytes.max(1)).min(2)
    };
    if tiles_that_fit(choices) < tiles_that_fit(&direct) {
        let packed = packed_to_registers(request, choices);
        *choices =
            packed.filter(|own| tiles_that_fit(own) >= tiles_that_fit(&direct)).unwrap_or(direct);
    }
}

/// The other way to make room in LDS, for a 4-bit operand that no two waves share. It is the better
/// one if a trip has several scales in a row, as each wave would fetch those again and again.
fn packed_to_registers(request: Request, choices: &Choices) -> Option<Choices> {
    let (facts, mut choices) = (request.facts, choices.clone());
    let [dot] = &facts.dots[..] else { return None };
    let side = (0..2).find(|&side| facts.is_packed(dot, side))?;
    let ([(_, tensor)], [(scale, _), ..]) = (&dot.loads[side][..], &dot.sparse_loads[side][..])
    else {
        return None;
    };
    let suits = choices.waves[dot.free[1 - side].0] == 1
        && facts.runs[dot.dim.0][scale.0] < choices.tile[dot.dim.0]
        && facts.contiguous(*tensor) == Some(dot.dim)
        && !facts.is_packed(dot, 1 - side)
        && !request.options.load.contains_key(tensor);
    choices.movers[tensor.0] = Mover::DirectToRegisters;
    suits.then_some(choices)
}

/// Sends plain operands straight to LDS, on chips that can do so 16 bytes at a time.
pub(super) fn prefer_copies(request: Request, choices: &mut Choices) {
    let (facts, chip) = (request.facts, request.target.chip());
    let best = match chip.direct_to_lds_bytes {
        _ if chip.copy_engines => Mover::Tdm,
        16 => Mover::DirectToLds,
        _ => return,
    };
    // A reduction needs its terms in registers, and can take them on their way to LDS.
    let gathered: Vec<_> = facts
        .partials
        .iter()
        .flat_map(|partial| facts.gathered_loads(&partial.reductions))
        .collect();
    for dot in &facts.dots {
        for (side, operand) in dot.operands.into_iter().enumerate() {
            let (operand, is_plain) = match dot.loads[side][..] {
                [(load, _)] if facts.is_packed(dot, side) && !facts.tile_anchors(operand) => {
                    (load, true)
                }
                [(load, _)] => (load, load == operand),
                _ => continue,
            };
            let tensor = facts.access(operand).tensor;
            let bytes = facts.kernel[tensor].element.bytes();
            let turns = chip.transposing_reads.iter().any(|read| read.element_bytes == bytes)
                && (bytes > 1 || choices.mma_size == 16);
            let readable = facts.contiguous(tensor) == Some(dot.dim) || bytes >= 4 || turns;
            if is_plain
                && facts.is_streamed(dot, operand)
                && readable
                && choices.movers[tensor.0] == Mover::Staged
                && facts.is_copyable(operand, best != Mover::DirectToLds)
                && !gathered.contains(&operand)
                && !request.is_emulated(dot)
                && request.has_copyable_rows(tensor, &choices.tile)
                && !request.options.load.contains_key(&tensor)
            {
                choices.movers[tensor.0] = best;
            }
        }
    }
}
