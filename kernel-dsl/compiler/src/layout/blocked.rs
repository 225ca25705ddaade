//! Layouts in which all threads share the work of moving a tile, in wide and coalesced pieces.

use super::Source::{Lane, Register, Wave};
use super::{Axis, power_of_two_in};

/// A tile to move, with its columns contiguous in memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub rows: u32,
    pub columns: u32,
    /// The size of an element in memory.
    pub bytes: u32,
    /// If the tile is transposed on its way: the most adjacent rows that a lane can write at once.
    pub transposed_run: Option<u32>,
    pub lanes: u32,
    pub waves: u32,
}

pub(crate) const LINE_BYTES: u32 = 128;

fn halvings(n: u32) -> impl Iterator<Item = u32> {
    std::iter::successors(Some(n), |&n| (n > 1).then_some(n / 2))
}

/// The axes of rows and columns, cheapest first, each with its cost in cycles.
pub(crate) fn candidates(shape: Shape) -> Vec<(u32, [Axis; 2])> {
    let Shape { rows, columns, bytes, lanes, waves, .. } = shape;
    let longest_run = shape.transposed_run.unwrap_or(1).min(power_of_two_in(rows));
    let mut found = Vec::new();
    for vector in halvings(power_of_two_in(columns).min(16 / bytes)) {
        for run in halvings(longest_run) {
            for across in halvings((columns / vector).next_power_of_two().min(lanes)) {
                let down = lanes / across;
                // Waves go down the rows for as long as there are rows for them.
                let most = rows.div_ceil(run * down);
                let waves_down = (1..=waves.min(most)).rev().find(|n| waves % n == 0).unwrap_or(1);
                let waves_across = waves / waves_down;
                let repeats = [
                    rows.div_ceil(run * down * waves_down),
                    columns.div_ceil(vector * across * waves_across),
                ];
                let vectors = repeats[0] * repeats[1];
                let lines = down.min(rows) * (across * vector * bytes).div_ceil(LINE_BYTES);
                let load = (if vector * bytes > 4 { 16 } else { 4 }).max(2 * lines) + 8;
                let writes =
                    if shape.transposed_run.is_some() { vectors * vector } else { vectors };
                let overhangs = repeats[0] * run * down * waves_down > rows
                    || repeats[1] * vector * across * waves_across > columns;
                let cost = vectors * run * (load + vector * bytes)
                    + writes * if overhangs { 20 } else { 12 };
                found.push((cost, [vector, run, across, waves_down], repeats));
            }
        }
    }
    // On a tie, fewer lanes along a row: their LDS addresses then differ in fewer ways.
    found.sort_by_key(|&(cost, [_, _, across, _], _)| (cost, across));
    let axes = |(cost, [vector, run, across, waves_down], repeats): (u32, [u32; 4], [u32; 2])| {
        let rows = [
            (Register, run),
            (Lane(across), lanes / across),
            (Wave(1), waves_down),
            (Register, repeats[0]),
        ];
        let columns = [
            (Register, vector),
            (Lane(1), across),
            (Wave(waves_down), waves / waves_down),
            (Register, repeats[1]),
        ];
        (cost, [Axis::dense(&rows), Axis::dense(&columns)])
    };
    found.into_iter().take(8).map(axes).collect()
}
