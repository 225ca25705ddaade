//! Where a tile's elements lie in LDS, and the search for an order without bank conflicts.

use super::blocked::LINE_BYTES;
use super::{Axis, Digit, Source, power_of_two_in};
use crate::target::{Chip, TransposingRead};

/// A tile in LDS: slabs of `block` contiguous columns, each with all the rows, and then a swizzle.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LdsLayout {
    pub bytes: u32,
    pub rows: u32,
    pub columns: u32,
    /// A power of two, or all the columns.
    pub block: u32,
    /// Bytes from one row of a slab to the next.
    pub pitch: u32,
    /// Each `(shift, mask)` XORs `address >> shift & mask` into the address. A bit changes only
    /// lower ones, so no two addresses meet.
    pub swizzle: Vec<(u32, u32)>,
    pub deal: Option<Deal>,
}

/// An order of columns in which the first `piece` of every `vector` comes first, then the second
/// of every one, and so on, within each `block`. Lanes that hold a vector each can then write it
/// piece by piece without conflicts. A dot does not care, if both operands have the same order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Deal {
    pub piece: u32,
    pub vector: u32,
    pub block: u32,
}

impl Deal {
    /// The bit fields of a column within its block, as `(mask, shift to the left)`.
    pub fn fields(self) -> [(u32, i32); 3] {
        let (pieces, vectors) = (self.vector / self.piece, self.block / self.vector);
        [
            (self.piece - 1, 0),
            (self.vector - self.piece, vectors.ilog2() as i32),
            (self.block - self.vector, -(pieces.ilog2() as i32)),
        ]
    }

    fn place(self, column: u32) -> u32 {
        let moved =
            |(mask, shift): (u32, i32)| (column & mask).rotate_left(shift.rem_euclid(32) as u32);
        let [low, piece, vector] = self.fields();
        moved(low) | moved(piece) | moved(vector)
    }

    /// The axis that holds the columns which lie where `places` says, if its digits divide a block.
    pub fn columns_at(self, places: &Axis) -> Option<Axis> {
        let mut axis = Axis::default();
        for digit in &places.digits {
            let (mut size, mut stride, mut source) = (digit.size, digit.stride, digit.source);
            while size > 1 && stride < self.block {
                if size % 2 == 1 {
                    return None;
                }
                let column = (0..self.block.ilog2())
                    .map(|bit| 1 << bit)
                    .find(|&column| self.place(column) == stride);
                axis.push(Digit { source, size: 2, stride: column.unwrap_or(stride) });
                (size, stride) = (size / 2, stride * 2);
                if let Source::Lane(unit) | Source::Wave(unit) = &mut source {
                    *unit *= 2;
                }
            }
            axis.push(Digit { source, size, stride });
        }
        Some(axis)
    }
}

/// The addresses that the lanes of one LDS instruction give, as row and column axes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Access {
    pub axes: [Axis; 2],
    pub bytes: u32,
    pub write: bool,
}

impl LdsLayout {
    /// Rows of at most `row_bytes`, with no swizzle yet.
    pub fn blocked(rows: u32, columns: u32, bytes: u32, row_bytes: u32) -> Self {
        let block = power_of_two_in(columns).min(row_bytes / bytes);
        Self { bytes, rows, columns, block, pitch: block * bytes, swizzle: Vec::new(), deal: None }
    }

    /// For copies that each fill a stretch of so many bytes, to which a slab's rows are rounded up.
    /// Its rows are a cache line, or longer if that wastes less.
    pub fn in_stretches(rows: u32, columns: u32, bytes: u32, stretch: u32) -> Self {
        let with_lines = |lines: u32| {
            let layout = Self::blocked(rows, columns, bytes, lines * LINE_BYTES);
            let rows = rows.next_multiple_of(stretch / layout.pitch);
            stretch.is_multiple_of(layout.pitch).then_some(Self { rows, ..layout })
        };
        let widths = [1, 2, 4].into_iter().filter(|lines| lines * LINE_BYTES <= stretch);
        widths
            .filter_map(with_lines)
            .min_by_key(Self::size)
            .expect("a stretch is whole cache lines")
    }

    /// Whole rows, each followed by padding.
    pub fn padded(rows: u32, columns: u32, bytes: u32, padding: u32) -> Self {
        Self {
            bytes,
            rows,
            columns,
            block: columns,
            pitch: columns * bytes + padding,
            swizzle: Vec::new(),
            deal: None,
        }
    }

    pub fn slab_bytes(&self) -> u32 {
        self.rows * self.pitch
    }

    pub fn size(&self) -> u32 {
        (self.slab_bytes() * (self.columns / self.block)).next_multiple_of(256)
    }

    /// The address before the swizzle.
    pub fn linear(&self, row: u32, column: u32) -> u32 {
        let within = column % self.block;
        let within = if let Some(deal) = self.deal { deal.place(within) } else { within };
        column / self.block * self.slab_bytes() + row * self.pitch + within * self.bytes
    }

    /// How many of a lane's elements along the columns one access moves, in at most `bytes`.
    pub fn vector(&self, columns: &Axis, bytes: u32) -> u32 {
        let most = power_of_two_in(columns.len()).min((bytes / self.bytes).max(1));
        let adjacent = (0..most).take_while(|&index| {
            self.linear(0, columns.register_part(index)) == index * self.bytes
        });
        let run = 1 << (adjacent.count() as u32).ilog2();
        // Every later vector must start on a boundary too.
        let starts =
            (0..columns.len()).step_by(run as usize).map(|index| columns.register_part(index));
        let strides = columns
            .digits
            .iter()
            .filter(|digit| digit.source != Source::Register)
            .map(|digit| digit.stride);
        let bits =
            starts.chain(strides).fold(self.pitch, |bits, column| bits | self.linear(0, column));
        run.min(power_of_two_in(bits) / self.bytes)
    }

    pub fn swizzled(&self, linear: u32) -> u32 {
        self.swizzle
            .iter()
            .fold(linear, |address, &(shift, mask)| address ^ (linear >> shift & mask))
    }

    /// The bits that the swizzle changes.
    pub fn changed_bits(&self) -> u32 {
        self.swizzle.iter().fold(0, |bits, term| bits | term.1)
    }

    /// Addresses that differ by a multiple of this are swizzled alike.
    pub fn period(&self) -> u32 {
        self.swizzle.iter().map(|&(shift, mask)| 2 << (mask << shift).ilog2()).max().unwrap_or(1)
    }

    /// Chooses the swizzle, and returns the extra cycles that one phase of each access still takes.
    /// Pieces of `granule` bytes stay whole.
    pub fn avoid_conflicts(&mut self, chip: &Chip, accesses: &[Access], granule: u32) -> u32 {
        let mut phases: Vec<Phase> =
            accesses.iter().map(|access| Phase::new(self, chip, access)).collect();
        let (lowest, above) = (granule.max(4).ilog2(), (chip.banks.for_reads * 4).ilog2());
        let varying = phases
            .iter()
            .flat_map(|phase| phase.linear.iter().map(|address| address ^ phase.linear[0]));
        let varying = varying.fold(0, |bits, difference| bits | difference);
        // A copy into LDS needs the inverse, which is the swizzle itself only if no source bit changes.
        let first_source = if accesses.iter().any(|access| access.write) {
            (chip.banks.for_writes * 4).ilog2()
        } else {
            above
        };
        let sources: Vec<u32> = (first_source..20).filter(|bit| varying >> bit & 1 == 1).collect();
        let mut masks = vec![0; sources.len()];
        let mut best: u32 = phases.iter().map(|phase| phase.conflicts(0, 0)).sum();
        // Descent on one source bit at a time. Later rounds also take ties, to cross plateaus.
        for round in 0..4 {
            for (mask, &source) in masks.iter_mut().zip(&sources) {
                let mut chosen = 0;
                for change in (1..1 << (above.min(source) - lowest)).map(|change| change << lowest)
                {
                    if best == 0 {
                        break;
                    }
                    let cost = phases.iter().map(|phase| phase.conflicts(source, change)).sum();
                    if cost < best || cost == best && round > 0 && round < 3 && chosen == 0 {
                        (best, chosen) = (cost, change);
                    }
                }
                phases.iter_mut().for_each(|phase| phase.apply(source, chosen));
                *mask ^= chosen;
            }
        }
        for (&mask, &source) in masks.iter().zip(&sources) {
            for bit in (lowest..above).filter(|bit| mask >> bit & 1 == 1) {
                match self.swizzle.iter_mut().find(|term| term.0 == source - bit) {
                    Some(term) => term.1 |= 1 << bit,
                    None => self.swizzle.push((source - bit, 1 << bit)),
                }
            }
        }
        best
    }
}

/// The different addresses in one phase of an access.
struct Phase {
    linear: Vec<u32>,
    swizzled: Vec<u32>,
    bank_mask: u32,
    width_shift: u32,
}

impl Phase {
    fn new(layout: &LdsLayout, chip: &Chip, access: &Access) -> Self {
        let lanes = chip.banks.phase(access.bytes, access.write, chip.lanes);
        let [rows, columns] = &access.axes;
        let positions =
            lanes.iter().map(|&lane| (rows.thread_part(0, lane), columns.thread_part(0, lane)));
        let inside =
            positions.filter(|&(row, column)| row < layout.rows && column < layout.columns);
        let mut linear: Vec<u32> =
            inside.map(|(row, column)| layout.linear(row, column) & !3).collect();
        linear.sort_unstable();
        linear.dedup();
        let banks = if access.write { chip.banks.for_writes } else { chip.banks.for_reads };
        Self {
            swizzled: linear.clone(),
            linear,
            bank_mask: banks * 4 - 1,
            width_shift: access.bytes.max(4).ilog2(),
        }
    }

    /// How many addresses would share a bank if those with bit `source` set were XORed with `change`.
    fn conflicts(&self, source: u32, change: u32) -> u32 {
        let (mut taken, mut lane) = (0u64, 0);
        while lane < self.linear.len() {
            let address = self.swizzled[lane] ^ ((self.linear[lane] >> source & 1) * change);
            taken |= 1 << ((address & self.bank_mask) >> self.width_shift);
            lane += 1;
        }
        lane as u32 - taken.count_ones()
    }

    fn apply(&mut self, source: u32, change: u32) {
        for (address, linear) in self.swizzled.iter_mut().zip(&self.linear) {
            *address ^= (linear >> source & 1) * change;
        }
    }
}

/// The rows and columns that lanes must address for a transposing read to give them `wanted`, in
/// which a lane holds a run of rows. None if neighbouring lanes do not hold neighbouring columns.
pub(crate) fn transposed_addresses(read: TransposingRead, wanted: &[Axis; 2]) -> Option<[Axis; 2]> {
    let elements = read.bytes / read.element_bytes;
    let lanes_in_row = read.lanes / elements;
    let [rows, columns] = wanted;
    let adjacent = (0..elements).all(|lane| columns.thread_part(0, lane) == lane);
    let same_rows = (0..read.lanes).all(|lane| rows.thread_part(0, lane) == 0);
    if !adjacent || !same_rows || rows.vector(elements) < elements {
        return None;
    }
    let mut rows = rows.clone();
    rows.digits.push(Digit { source: Source::Lane(lanes_in_row), size: elements, stride: 1 });
    // Each of a row's lanes addresses the columns of `elements` receiving lanes.
    let mut moved = Axis::default();
    for digit in &columns.digits {
        let Source::Lane(unit) = digit.source else {
            moved.digits.push(*digit);
            continue;
        };
        for bit in (0..digit.size.ilog2()).filter(|bit| unit << bit >= elements) {
            let unit = unit << bit;
            let source = Source::Lane(if unit < read.lanes { unit / elements } else { unit });
            moved.push(Digit { source, size: 2, stride: digit.stride << bit });
        }
    }
    Some([rows, moved])
}
