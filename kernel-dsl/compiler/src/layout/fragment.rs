//! The hardware's own fragment layouts, repeated over a wave's tile.

use super::Axis;
use super::Source::{Lane, Register};
use crate::named::named_enum;
use crate::target::{Mma, RowPart, Target};

named_enum! {
    /// A matrix of `D[M, N] += A[M, K] · B[K, N]`.
    Matrix {
        A = "a",
        B = "b",
        D = "d",
    }
}

/// Where a wave keeps an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location {
    /// The lane.
    pub lane: u32,
    /// The 32-bit register, counted from the first fragment's first.
    pub register: u32,
    /// The element's lowest bit in that register.
    pub bit: u32,
}

/// Which lane and register hold each element of a wave's tile of one matrix.
///
/// The tile is a grid of fragments, one for each instruction. Accumulator fragments fill the
/// registers in row-major order, transposed or not; operand fragments with K fastest.
///
/// ```
/// # use kernel_dsl_compiler::{Target, layout::{FragmentLayout, Matrix}};
/// let target = Target::Gfx942;
/// let mma = target.matrix_instructions().iter().find(|mma| (mma.size, mma.k) == (16, 16)).unwrap();
/// let d = FragmentLayout::new(target, mma, Matrix::D, [2, 2], false);
/// assert_eq!(d.shape(), [32, 32]);
/// assert_eq!(d.element(17, 4), [4, 17]);
/// ```
#[derive(Clone, Debug)]
pub struct FragmentLayout {
    lanes: u32,
    element_bytes: u32,
    /// Rows, then columns, of one fragment.
    axes: [Axis; 2],
    repetitions: [u32; 2],
    /// The axis along which consecutive fragments lie.
    fastest: usize,
}

impl FragmentLayout {
    /// The layout of `repetitions` (rows, columns) fragments. `transposed` swaps an accumulator's
    /// rows and columns inside each fragment, as passing B first does; operands are unaffected.
    pub fn new(
        target: Target,
        mma: &Mma,
        matrix: Matrix,
        repetitions: [u32; 2],
        transposed: bool,
    ) -> Self {
        let across = Axis::dense(&[(Lane(1), mma.size)]);
        let k = [
            (Register, mma.k_run),
            (Lane(mma.size), mma.k_groups),
            (Register, mma.k_per_lane() / mma.k_run),
        ];
        let source = |part| if part == RowPart::Register { Register } else { Lane(mma.size) };
        let rows: Vec<_> =
            mma.row_digits.iter().map(|&(size, part)| (source(part), size)).collect();
        let axes = match matrix {
            Matrix::A => [across, Axis::dense(&k)],
            Matrix::B => [Axis::dense(&k), across],
            Matrix::D if transposed => [across, Axis::dense(&rows)],
            Matrix::D => [Axis::dense(&rows), across],
        };
        let element_bytes =
            if matrix == Matrix::D { mma.input.bytes().max(4) } else { mma.input.bytes() };
        Self {
            lanes: target.wave_size(),
            element_bytes,
            axes,
            repetitions,
            fastest: usize::from(matrix != Matrix::B),
        }
    }

    /// The tile's rows and columns.
    pub fn shape(&self) -> [u32; 2] {
        [0, 1].map(|axis| self.axes[axis].span() * self.repetitions[axis])
    }

    /// The size of one element in a register.
    pub fn element_bytes(&self) -> u32 {
        self.element_bytes
    }

    /// Elements in each lane.
    pub fn elements_per_lane(&self) -> u32 {
        self.axes[0].len() * self.axes[1].len() * self.repetitions[0] * self.repetitions[1]
    }

    /// The row and column of a lane's element, counted from the low bits of its first register.
    pub fn element(&self, lane: u32, index: u32) -> [u32; 2] {
        let per_fragment = self.axes[0].len() * self.axes[1].len();
        let (fragment, within) = (index / per_fragment, index % per_fragment);
        let fast = self.repetitions[self.fastest];
        [0, 1].map(|side| {
            let axis = &self.axes[side];
            let repetition = if side == self.fastest { fragment % fast } else { fragment / fast };
            repetition * axis.span() + axis.thread_part(0, lane) + axis.register_part(within)
        })
    }

    /// For each element in row-major order, every place that holds it.
    pub fn locations(&self) -> Vec<Vec<Location>> {
        let [rows, columns] = self.shape();
        let mut all = vec![Vec::new(); (rows * columns) as usize];
        for lane in 0..self.lanes {
            for index in 0..self.elements_per_lane() {
                let ([row, column], byte) = (self.element(lane, index), index * self.element_bytes);
                all[(row * columns + column) as usize].push(Location {
                    lane,
                    register: byte / 4,
                    bit: byte % 4 * 8,
                });
            }
        }
        all
    }
}
