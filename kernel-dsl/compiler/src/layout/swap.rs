//! Layouts that differ by one swap of registers between lanes, which can make stores coalesce.

use super::blocked::LINE_BYTES;
use super::{Axis, Digit, Source};

/// A bit of the lane number trades places with a bit of the register index along the columns.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Swap {
    /// The bit of the lane number.
    pub lanes: u32,
    /// The axis that had it, and what it added to the position there.
    pub side: usize,
    pub lane_stride: u32,
    /// What the register's bit added to the column.
    pub register_stride: u32,
    /// The rows and columns afterwards.
    pub axes: [Axis; 2],
}

/// An axis's digits, with each factor of two as a digit of its own.
fn bits(axis: &Axis) -> Vec<Digit> {
    let mut bits = Vec::new();
    for &(mut digit) in &axis.digits {
        while digit.size > 2
            && digit.size.is_multiple_of(2)
            && !matches!(digit.source, Source::Wave(_))
        {
            bits.push(Digit { size: 2, ..digit });
            (digit.size, digit.stride) = (digit.size / 2, digit.stride * 2);
            if let Source::Lane(unit) = &mut digit.source {
                *unit *= 2;
            }
        }
        bits.push(digit);
    }
    bits
}

fn swapped(axes: &[Axis; 2], lanes: u32, register_stride: u32) -> Option<Swap> {
    let mut digits = axes.each_ref().map(bits);
    let find = |digits: &[Digit], source| {
        digits.iter().position(|bit| bit.source == source && bit.size == 2)
    };
    let (side, lane) =
        (0..2).find_map(|side| Some((side, find(&digits[side], Source::Lane(lanes))?)))?;
    let register = digits[1].iter().position(|bit| {
        *bit == Digit { source: Source::Register, size: 2, stride: register_stride }
    })?;
    (digits[side][lane].source, digits[1][register].source) =
        (Source::Register, Source::Lane(lanes));
    let lane_stride = digits[side][lane].stride;
    let axes = digits.map(|digits| {
        let mut axis = Axis::default();
        digits.into_iter().for_each(|digit| axis.push(digit));
        axis
    });
    Some(Swap { lanes, side, lane_stride, register_stride, axes })
}

/// The cache lines that a wave's stores touch, counted for each store, and the halves of lines.
fn lines_stored([rows, columns]: &[Axis; 2], bytes: u32) -> [u32; 2] {
    let stores = rows.len() * columns.len() / columns.vector(16 / bytes);
    [LINE_BYTES, LINE_BYTES / 2].map(|line| {
        let mut lines: Vec<_> = (0..64)
            .map(|lane| (rows.thread_part(0, lane), columns.thread_part(0, lane) * bytes / line))
            .collect();
        lines.sort_unstable();
        lines.dedup();
        // No store is quicker than one of eight lines.
        stores * (lines.len() as u32).max(8 * LINE_BYTES / line)
    })
}

/// The swap of quarters or halves of a wave that halves the lines stored, if any does.
pub(crate) fn for_storing(axes: &[Axis; 2], bytes: u32) -> Option<Swap> {
    let before = lines_stored(axes, bytes)[0];
    // Whole words are swapped.
    let is_word = |bit: &Digit| bit.source == Source::Register && bit.stride * bytes >= 4;
    let registers = bits(&axes[1])
        .into_iter()
        .filter(is_word)
        .filter(|_| bytes <= 4 && axes[1].vector(4) * bytes >= 4);
    let all =
        registers.flat_map(|bit| [16, 32].map(|lanes| swapped(axes, lanes, bit.stride))).flatten();
    let (after, best) =
        all.map(|swap| (lines_stored(&swap.axes, bytes), swap)).min_by_key(|found| found.0)?;
    (2 * after[0] <= before).then_some(best)
}
