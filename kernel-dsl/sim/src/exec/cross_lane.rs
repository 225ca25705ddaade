//! Moves between lanes.

use super::for_lanes;
use super::wave::Wave;
use crate::isa::{CrossLane, Row};
use crate::program::Registers;

pub(super) fn execute(wave: &mut Wave, op: &CrossLane) {
    let (exec, last) = (wave.exec(), wave.lanes.count_ones() as usize - 1);
    let is_active = |lane: usize| exec >> lane & 1 == 1;
    let row = |wave: &Wave, registers: Registers| wave.vectors[registers.index()];
    let mut result: Row = [0; 64];
    let to = match *op {
        CrossLane::Read { to, from, lane } => {
            let lane = lane
                .map_or(exec.trailing_zeros() as usize, |lane| wave.input(lane) as usize)
                & last;
            return wave.set_scalar(to, wave.vectors[from.index()][lane].into());
        }
        CrossLane::Write { to, from, lane } => {
            let (lane, value) = (wave.input(lane) as usize & last, wave.input(from));
            return wave.vectors[to.index()][lane] = value as u32;
        }
        CrossLane::SwapRows { first, second, row: size } => {
            let (old_first, old_second) = (row(wave, first), row(wave, second));
            for_lanes!(lane in exec => {
                if lane & size == 0 {
                    wave.vectors[second.index()][lane] = old_first[lane + size];
                } else {
                    wave.vectors[first.index()][lane] = old_second[lane - size];
                }
            });
            return;
        }
        CrossLane::Select {
            to,
            from,
            selectors: [low, high],
            other_row,
            reads_inactive,
            zero_fills,
        } => {
            let (selectors, values, old) =
                (wave.input(low) | wave.input(high) << 32, row(wave, from), row(wave, to));
            for_lanes!(lane in exec => {
                let source = (lane & !15 ^ if other_row { 16 } else { 0 }) + (selectors >> (4 * (lane & 15)) & 15) as usize;
                result[lane] = if reads_inactive || is_active(source) { values[source] } else if zero_fills { 0 } else { old[lane] };
            });
            to
        }
        CrossLane::Permute { to, from, address, offset, pushes } => {
            let (addresses, values) = (row(wave, address), row(wave, from));
            for_lanes!(lane in exec => {
                let other = (addresses[lane].wrapping_add(offset) / 4) as usize & last;
                if pushes {
                    result[other] = values[lane];
                } else if is_active(other) {
                    result[lane] = values[other];
                }
            });
            to
        }
        CrossLane::Swizzle { to, from, ref lanes } => {
            let values = row(wave, from);
            for_lanes!(lane in exec => {
                let source = lanes[lane] as usize;
                result[lane] = if is_active(source) { values[source] } else { 0 };
            });
            to
        }
    };
    wave.write(to.index(), &result, exec);
}
