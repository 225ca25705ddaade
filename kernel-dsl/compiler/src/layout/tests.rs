//! Seeded properties of the layouts.

use super::blocked::{self, Shape};
use super::lds::{Access, Deal, LdsLayout};
use super::matrix::{self, Division};
use super::{Axis, FragmentLayout, Matrix, swap};
use crate::Target;
use fastrand::Rng;
use std::collections::{BTreeMap, BTreeSet};

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn position(axis: &Axis, wave: u32, lane: u32, index: u32) -> u32 {
    axis.thread_part(wave, lane) + axis.register_part(index)
}

/// Every (row, column) that the waves hold, once for each time that it is held.
fn held([rows, columns]: &[Axis; 2], waves: u32, lanes: u32) -> Vec<(u32, u32)> {
    let mut all = Vec::new();
    for (wave, lane) in (0..waves * lanes).map(|thread| (thread / lanes, thread % lanes)) {
        for index in 0..rows.len() * columns.len() {
            all.push((
                position(rows, wave, lane, index / columns.len()),
                position(columns, wave, lane, index % columns.len()),
            ));
        }
    }
    all
}

fn shape(random: &mut Rng) -> Shape {
    let (bytes, transposed) = (pick(random, &[1, 2, 4, 8]), random.bool());
    Shape {
        rows: random.u32(1..=12) * pick(random, &[1, 16]),
        columns: random.u32(1..=8) * pick(random, &[1, 16]),
        bytes,
        transposed_run: transposed.then_some(16 / bytes),
        lanes: pick(random, &[32, 64]),
        waves: random.u32(1..=8),
    }
}

#[test]
fn a_blocked_layout_holds_each_element_once() {
    let random = &mut Rng::with_seed(1);
    for shape in (0..60).map(|_| shape(random)) {
        for (_, axes) in blocked::candidates(shape).into_iter().take(2) {
            let mut inside = held(&axes, shape.waves, shape.lanes);
            inside.retain(|&(row, column)| row < shape.rows && column < shape.columns);
            let different = inside.iter().collect::<BTreeSet<_>>().len();
            assert_eq!(
                [inside.len(), different],
                [(shape.rows * shape.columns) as usize; 2],
                "{shape:?}"
            );
        }
    }
}

/// Hardware puts the product of A's lane `i` in a fixed register and lane of D.
#[test]
fn renumbered_rows_of_a_land_where_the_accumulator_expects_them() {
    for &target in Target::ALL {
        for mma in target.matrix_instructions() {
            let hardware = FragmentLayout::new(target, mma, Matrix::D, [1, 1], false);
            let division = Division { waves: 3, wave_unit: 2, fragments: 6, interleave: 2 };
            let (sums, factors, run) =
                (division.rows(mma), division.operand_rows(mma), mma.rows_per_lane());
            for (wave, lane) in
                (0..6).flat_map(|wave| (0..target.wave_size()).map(move |lane| (wave, lane)))
            {
                for index in 0..sums.len() {
                    let from = position(
                        &factors,
                        wave,
                        hardware.element(lane, index % run)[0],
                        index / run,
                    );
                    assert_eq!(position(&sums, wave, lane, index), from, "{target} {mma:?}");
                }
            }
        }
    }
}

#[test]
fn swizzled_tiles_keep_elements_apart_and_reads_whole() {
    let random = &mut Rng::with_seed(2);
    for _ in 0..60 {
        let target = pick(random, Target::ALL);
        let (chip, instructions) = (target.chip(), target.matrix_instructions());
        let mma = &instructions[random.usize(..instructions.len())];
        let (bytes, fragments, columns) =
            (mma.input.bytes(), random.u32(1..=4), mma.k * random.u32(1..=4));
        let mut layout = LdsLayout::blocked(fragments * mma.size, columns, bytes, 128);
        let mut along_k = matrix::contraction(mma, columns, 16 / mma.input.bytes());
        let deal = Deal { piece: (4 / bytes).max(1), vector: 16 / bytes, block: layout.block };
        if let Some(dealt) = (deal.vector < deal.block).then(|| deal.columns_at(&along_k)).flatten()
        {
            (along_k, layout.deal) = (dealt, Some(deal));
        }
        let vector = layout.vector(&along_k, 16);
        let rows = Division { waves: 1, wave_unit: 1, fragments, interleave: 1 }.columns(mma);
        let read = Access { axes: [rows, along_k], bytes: vector * bytes, write: false };
        let shape = Shape {
            rows: layout.rows,
            columns,
            bytes,
            transposed_run: None,
            lanes: chip.lanes,
            waves: 1,
        };
        let axes = blocked::candidates(shape).swap_remove(0).1;
        let write = Access { bytes: layout.vector(&axes[1], 4) * bytes, axes, write: true };
        layout.avoid_conflicts(chip, &[read.clone(), write], read.bytes);

        let address = |(row, column)| layout.swizzled(layout.linear(row, column));
        let elements = held(&read.axes, 1, chip.lanes);
        let places: BTreeMap<u32, _> =
            elements.iter().map(|&element| (address(element), element)).collect();
        assert_eq!(places.len() as u32, layout.rows * columns, "{layout:?}");
        assert!(places.keys().all(|&address| address < layout.size()), "{layout:?}");
        for run in elements.chunks(vector as usize) {
            assert!(address(run[0]).is_multiple_of(read.bytes));
            assert!(
                (0..)
                    .zip(run)
                    .all(|(index, &element)| address(element) == address(run[0]) + index * bytes),
                "{layout:?}"
            );
        }
    }
}

/// The instruction gives a lane's second register to its partner, for the partner's first.
#[test]
fn a_swap_moves_elements_as_the_instruction_does() {
    let (random, instructions) = (&mut Rng::with_seed(3), Target::Gfx950.matrix_instructions());
    let mut swaps = 0;
    for _ in 0..200 {
        let mma = &instructions[random.usize(..instructions.len())];
        let [down, across] = [(); 2].map(|()| {
            let interleave = pick(random, &[1, 2, 4]);
            let fragments = interleave * random.u32(1..=2);
            Division { waves: 1, wave_unit: 1, fragments, interleave }
        });
        let mut axes = [down.rows(mma), across.columns(mma)];
        axes.rotate_left(random.usize(..2));
        let Some(swap) = swap::for_storing(&axes, pick(random, &[1, 2, 4])) else { continue };
        swaps += 1;
        let owners = |axes: &[Axis; 2]| -> BTreeMap<_, _> {
            let each = axes[0].len() * axes[1].len();
            held(axes, 1, 64).into_iter().zip((0..).map(|index| index / each)).collect()
        };
        let (before, after) = (owners(&axes), owners(&swap.axes));
        assert!(before.keys().eq(after.keys()), "{swap:?}");
        for (element, lane) in before {
            let is_second = element.1 / swap.register_stride % 2 == 1;
            let expected = lane & !swap.lanes | if is_second { swap.lanes } else { 0 };
            assert_eq!(after[&element], expected, "{element:?} in {swap:?}");
        }
    }
    assert!(swaps >= 20, "only {swaps} layouts were swapped");
}

#[test]
fn a_thin_tile_is_copied_without_padding() {
    for (rows, pitch) in [(64, 128), (48, 256), (16, 256), (8, 512)] {
        let layout = LdsLayout::in_stretches(rows, 512, 2, 4096);
        assert_eq!((layout.pitch, layout.size()), (pitch, rows * 1024));
    }
    assert_eq!(LdsLayout::in_stretches(16, 64, 2, 4096).rows, 32);
}
