//! Matrix instructions: unpacks the operands to f32, multiplies them, and packs the result.
//!
//! Products are summed onto C in the order of K, each with one rounding. The hardware's order is
//! not documented.

use super::wave::{Undefined, Wave};
use super::{ALL_LANES, Executor, products};
use crate::isa::matrix::{Accumulator, Layout, Strip, bits};
use crate::isa::{Input, MatrixInstruction, Row, Scales, float, narrow};
use crate::program::{MatrixInput, MatrixShape};
use crate::{Arch, FindingKind};

/// Working space, which holds the bits of f32 values.
#[derive(Default)]
pub(super) struct Tiles {
    /// A and B, each as `[k][block][row or column]`.
    factors: [Vec<u32>; 2],
    /// `[block][row][column]`.
    sums: Vec<u32>,
    /// A register after another of A or of B, widened, as `[element][lane]`.
    widened: Vec<Row>,
}

impl Executor<'_> {
    pub(super) fn matrix(&mut self, wave: &mut Wave, instruction: &MatrixInstruction) {
        let (layout, arch) = (&*instruction.layout, self.setup.program.arch);
        if self.checks.is_none() {
            return wave.vectors[instruction.d.indices()].fill([0; 64]);
        }
        if !arch.is_cdna() {
            self.check_wmma(wave, instruction);
        }
        let undefined = undefined_results(wave, instruction);
        if layout.accumulator == Accumulator::F64 {
            multiply_f64(wave, instruction);
        } else {
            self.tiles.unpack(wave, instruction, 0, arch);
            self.tiles.unpack(wave, instruction, 1, arch);
            self.tiles.multiply(wave, instruction, arch);
        }
        match undefined {
            None => wave.define(instruction.d, ALL_LANES),
            Some(registers) => {
                wave.undefined_vectors[instruction.d.indices()].copy_from_slice(&registers)
            }
        }
    }

    fn check_wmma(&mut self, wave: &Wave, instruction: &MatrixInstruction) {
        if wave.exec() != wave.lanes {
            self.report(wave, FindingKind::DisputedBehaviour, None, || {
                "a WMMA needs every lane on in EXEC".into()
            });
        }
        for registers in
            instruction.factors.iter().filter(|_| self.setup.program.arch == Arch::Gfx1100)
        {
            let differs = |index: usize| {
                let (row, undefined) = (&wave.vectors[index], wave.undefined_vectors[index].any);
                row[..16] != row[16..32]
                    && (0..16).any(|lane| row[lane] != row[lane + 16] && undefined >> lane & 1 == 0)
            };
            if registers.indices().any(differs) {
                self.report(wave, FindingKind::DisputedBehaviour, None, || {
                    format!("lanes 16 to 31 of {registers} must repeat lanes 0 to 15")
                });
            }
        }
    }
}

impl Tiles {
    fn unpack(&mut self, wave: &Wave, instruction: &MatrixInstruction, side: usize, arch: Arch) {
        let layout = &*instruction.layout;
        let (input, width, depth) =
            (layout.shape.inputs[side], layout.rows.len(), layout.shape.k as usize);
        let moved: Vec<Row>;
        let mut registers = &wave.vectors[instruction.factors[side].indices()];
        if let Some(lanes) = &instruction.broadcasts[side] {
            moved = registers.iter().map(|row| lanes.map(|lane| row[lane as usize])).collect();
            registers = &moved;
        }
        let size = bits(input);
        self.widened.resize(self.widened.len().max(registers.len() * 32 / size), [0; 64]);
        products::widen(registers, input, arch == Arch::Gfx90a, &mut self.widened);
        if let (0, Some((positions, shift))) = (side, instruction.sparsity) {
            let kept = registers.len() * 32 / size;
            products::spread(&mut self.widened, kept, &wave.vectors[positions.index()], shift);
        }
        let (tile, widened) = (&mut self.factors[side], self.widened.as_flattened());
        tile.resize(depth * width, 0);
        products::gather(tile, widened, &layout.factor_offsets[side], width);
    }

    fn multiply(&mut self, wave: &mut Wave, instruction: &MatrixInstruction, arch: Arch) {
        let layout = &*instruction.layout;
        let (columns, sums) = (layout.shape.n as usize, &mut self.sums);
        sums.resize(layout.rows.len() * columns, 0);
        match instruction.c {
            Input::Registers(c) => products::gather(
                sums,
                wave.vectors[c.indices()].as_flattened(),
                &layout.row_offsets,
                columns,
            ),
            Input::Constant(value) => sums.fill((value as u32) << layout.rows[0].shift),
        }
        let (a, b, shape) = (&self.factors[0], &self.factors[1], &layout.shape);
        let is_sparse = instruction.sparsity.is_some();
        if let Some(scales) = instruction.scales {
            accumulate_scaled(sums, [a, b], shape, wave, scales);
        }
        let d = wave.vectors[instruction.d.indices()].as_flattened_mut();
        match layout.accumulator {
            _ if instruction.scales.is_some() => {}
            Accumulator::F32 | Accumulator::F64 => {
                products::accumulate(sums, a, b, shape, is_sparse);
                if arch == Arch::Gfx90a && bits(shape.inputs[0]) == 16 {
                    sums.iter_mut()
                        .for_each(|sum| *sum = float::flush(f32::from_bits(*sum)).to_bits());
                }
            }
            // No shape is deep enough for a sum of byte products to be inexact in f32.
            Accumulator::I32 => {
                let products = &mut self.widened;
                products.resize(products.len().max(sums.len().div_ceil(64)), [0; 64]);
                let products = &mut products.as_flattened_mut()[..sums.len()];
                products.fill(0);
                products::accumulate(products, a, b, shape, is_sparse);
                for (sum, &product) in sums.iter_mut().zip(&*products) {
                    let (old, product) = (*sum as i32, f32::from_bits(product) as i32);
                    *sum = if instruction.saturates {
                        old.saturating_add(product)
                    } else {
                        old.wrapping_add(product)
                    } as u32;
                }
            }
            Accumulator::F16 | Accumulator::Bf16 => {
                let is_f16 = layout.accumulator == Accumulator::F16;
                let widen = if is_f16 { float::from_f16 } else { float::from_bf16 };
                let narrow = if is_f16 { float::to_f16 } else { float::to_bf16 };
                let shift = |index: usize| if matches!(instruction.c, Input::Constant(_)) { layout.rows[0] } else { layout.rows[index / columns] }.shift;
                sums.iter_mut()
                    .enumerate()
                    .for_each(|(index, sum)| *sum = widen(*sum >> shift(index)).to_bits());
                products::accumulate(sums, a, b, shape, is_sparse);
                for (index, &sum) in sums.iter().enumerate() {
                    let (word, shift) = (
                        &mut d[layout.row_offsets[index / columns] + index % columns],
                        layout.rows[index / columns].shift,
                    );
                    *word = *word & !(0xffff << shift) | narrow(f32::from_bits(sum)) << shift;
                }
                return;
            }
        }
        products::scatter(d, sums, &layout.row_offsets, columns);
    }
}

/// Sums each block along K apart and scales that sum, so that no scaled factor can overflow.
fn accumulate_scaled(
    sums: &mut [u32],
    [a, b]: [&[u32]; 2],
    shape: &MatrixShape,
    wave: &Wave,
    scales: [Scales; 2],
) {
    let (size, mut partial) = (shape.n as usize, vec![0; sums.len()]);
    let blocks = a.chunks(Scales::BLOCK * size).zip(b.chunks(Scales::BLOCK * size));
    for (block, (a, b)) in blocks.enumerate() {
        partial.fill(0);
        products::accumulate(&mut partial, a, b, shape, false);
        let [rows, columns] = scales.map(|scales| -> [f64; 32] {
            std::array::from_fn(|index| {
                let (lane, byte) = scales.locate(index % size, block * Scales::BLOCK, size);
                let exponent = match scales.input() {
                    Input::Registers(scale) => wave.vectors[scale.index()][lane] >> (8 * byte),
                    // A constant is read as an f32 (LLVM pull request 158117).
                    Input::Constant(word) => word as u32 >> 23,
                };
                narrow::power_of_two(exponent & 0xff)
            })
        });
        for ((sums, partial), row) in sums.chunks_mut(size).zip(partial.chunks(size)).zip(rows) {
            for ((sum, &part), column) in sums.iter_mut().zip(partial).zip(columns) {
                let scaled = f64::from(f32::from_bits(part)) * (row * column);
                *sum = ((f64::from(f32::from_bits(*sum)) + scaled) as f32).to_bits();
            }
        }
    }
}

fn multiply_f64(wave: &mut Wave, instruction: &MatrixInstruction) {
    let Layout { shape, factors, rows, .. } = &*instruction.layout;
    let element = |wave: &Wave, first: usize, strip: &Strip, index: usize| {
        let word = |register: usize| {
            wave.vectors[first + strip.register + register][strip.lane + index] as u64
        };
        f64::from_bits(word(0) | word(1) << 32)
    };
    let unpack = |side: usize| -> Vec<f64> {
        let (first, wave) = (instruction.factors[side].index(), &*wave);
        factors[side]
            .iter()
            .flat_map(|strip| (0..16).map(move |index| element(wave, first, strip, index)))
            .collect()
    };
    let (a, b, size) = (unpack(0), unpack(1), shape.n as usize);
    let mut sums = [0.0; 256];
    for (row, strip) in rows.iter().enumerate() {
        for column in 0..size {
            let c = match instruction.c {
                Input::Registers(c) => element(wave, c.index(), strip, column),
                Input::Constant(bits) => f64::from_bits(bits),
            };
            sums[row * size + column] = (0..4).fold(c, |sum, k| {
                a[16 * k + row].mul_add(b[16 * k + row / size * size + column], sum)
            });
        }
    }
    for (strip, sums) in rows.iter().zip(sums.chunks(size)) {
        for (lane, sum) in (strip.lane..).zip(sums) {
            let register = instruction.d.index() + strip.register;
            (wave.vectors[register][lane], wave.vectors[register + 1][lane]) =
                (sum.to_bits() as u32, (sum.to_bits() >> 32) as u32);
        }
    }
}

/// The undefined part of each register of D, if any input has one. An undefined element of A spoils
/// its row, and one of B its column, even if the other factor is zero: it could be a NaN.
fn undefined_results(wave: &Wave, instruction: &MatrixInstruction) -> Option<Vec<Undefined>> {
    let MatrixInstruction { layout, factors: [a, b], c, scales, sparsity, .. } = instruction;
    let find = |input: Input| {
        if let Input::Registers(registers) = input {
            wave.first_undefined(registers, ALL_LANES)
        } else {
            None
        }
    };
    let in_scales = || scales.iter().flatten().find_map(|scales| find(scales.input()));
    let (_, origin) = find(Input::Registers(*a))
        .or_else(|| find(Input::Registers(*b)))
        .or_else(|| find(*c))
        .or_else(in_scales)
        .or_else(|| find(Input::Registers(sparsity.as_ref()?.0)))?;

    let (width, size) = (layout.rows.len(), layout.shape.n as usize);
    let [rows, columns] = [0, 1].map(|side| {
        let mut lanes = wave.undefined_vectors[instruction.factors[side].indices()]
            .iter()
            .fold(0, |lanes, register| lanes | register.any);
        if let (0, Some((positions, shift))) = (side, *sparsity) {
            let bytes = &wave.undefined_vectors[positions.index()].bytes[shift as usize / 8..];
            lanes |= bytes[..16 / bits(layout.shape.inputs[0])].iter().fold(0, |all, of| all | of);
        }
        if let Some(from) = &instruction.broadcasts[side] {
            lanes = (0..64).fold(0, |moved, lane| moved | (lanes >> from[lane] & 1) << lane);
        }
        if let Some(scales) = scales.map(|scales| scales[side])
            && let Input::Registers(register) = scales.input()
        {
            for (index, k) in (0..width).flat_map(|index| {
                (0..layout.shape.k as usize).step_by(Scales::BLOCK).map(move |k| (index, k))
            }) {
                let (lane, byte) = scales.locate(index, k, width);
                lanes |=
                    (wave.undefined_vectors[register.index()].bytes[byte] >> lane & 1) << index;
            }
        }
        (0..64).step_by(width).fold(0, |indices, first| indices | (lanes & wave.lanes) >> first)
    });
    let mut spoiled: Vec<u64> = match c {
        Input::Registers(c) => {
            wave.undefined_vectors[c.indices()].iter().map(|register| register.any).collect()
        }
        Input::Constant(_) => vec![0; instruction.d.count.into()],
    };
    let span = if layout.shape.inputs[0] == MatrixInput::F64 { 2 } else { 1 };
    for (row, strip) in layout.rows.iter().enumerate() {
        let lanes = if rows >> row & 1 == 1 { ALL_LANES } else { columns >> (row / size * size) }
            & ((1 << size) - 1);
        spoiled[strip.register..][..span]
            .iter_mut()
            .for_each(|spoiled| *spoiled |= lanes << strip.lane);
    }
    Some(
        spoiled
            .into_iter()
            .map(|lanes| Undefined::new([lanes; 4], origin.or(Some(wave.pc))))
            .collect(),
    )
}
