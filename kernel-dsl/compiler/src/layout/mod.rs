//! One algebra that says which element a (wave, lane, register) holds.
//!
//! A position along a dimension is a mixed-radix number, and an `Axis` says where each of its
//! digits comes from. A tile's layout is one axis for each of its dimensions. Addresses, masks,
//! reductions and the feeding of one dot into the next all derive from that.

pub(crate) mod blocked;
mod entries;
mod fragment;
pub(crate) mod lds;
pub(crate) mod matrix;
pub(crate) mod swap;
#[cfg(test)]
mod tests;

pub use crate::target::{Input, Mma};
pub use fragment::{FragmentLayout, Location, Matrix};

/// Where a digit's value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    /// The element's index in its lane. Such digits are listed fastest first.
    Register,
    /// The lane number, divided by this.
    Lane(u32),
    /// The wave number, divided by this.
    Wave(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Digit {
    pub source: Source,
    pub size: u32,
    /// What one unit of the digit adds to the position.
    pub stride: u32,
}

/// How the positions along one dimension are dealt to waves, lanes and registers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Axis {
    pub digits: Vec<Digit>,
}

impl Axis {
    /// The axis whose digits, lowest first, have these sources and sizes.
    pub fn dense(parts: &[(Source, u32)]) -> Self {
        let mut axis = Self::default();
        let mut stride = 1;
        for &(source, size) in parts {
            axis.push(Digit { source, size, stride });
            stride *= size;
        }
        axis
    }

    /// Adds a digit, in a canonical form so that equal layouts compare equal.
    pub fn push(&mut self, digit: Digit) {
        let continues = |last: &Digit| {
            digit.stride == last.stride * last.size
                && match (last.source, digit.source) {
                    (Source::Register, Source::Register) => true,
                    (Source::Lane(low), Source::Lane(high)) => high == low * last.size,
                    _ => false,
                }
        };
        match self.digits.last_mut() {
            _ if digit.size == 1 => {}
            Some(last) if continues(last) => last.size *= digit.size,
            _ => self.digits.push(digit),
        }
    }

    fn registers(&self) -> impl Iterator<Item = &Digit> {
        self.digits.iter().filter(|digit| digit.source == Source::Register)
    }

    /// Elements in one lane.
    pub fn len(&self) -> u32 {
        self.registers().map(|digit| digit.size).product()
    }

    /// Positions covered. It may exceed the tile, and the excess then holds nothing.
    pub fn span(&self) -> u32 {
        1 + self.digits.iter().map(|digit| (digit.size - 1) * digit.stride).sum::<u32>()
    }

    /// The part of a position that an element's index in its lane gives.
    pub fn register_part(&self, mut index: u32) -> u32 {
        let mut position = 0;
        for digit in self.registers() {
            position += index % digit.size * digit.stride;
            index /= digit.size;
        }
        position
    }

    /// The part of a position that the thread gives.
    pub fn thread_part(&self, wave: u32, lane: u32) -> u32 {
        let mut position = 0;
        for digit in &self.digits {
            match digit.source {
                Source::Register => {}
                Source::Lane(unit) => position += lane / unit % digit.size * digit.stride,
                Source::Wave(unit) => position += wave / unit % digit.size * digit.stride,
            }
        }
        position
    }

    /// The largest part that any thread gives.
    pub fn max_thread_part(&self) -> u32 {
        self.span() - 1 - self.register_part(self.len() - 1)
    }

    /// The bits that any thread's part may have set.
    pub fn thread_bits(&self) -> u32 {
        let mut parts = vec![0];
        for digit in self.digits.iter().filter(|digit| digit.source != Source::Register) {
            parts = parts
                .iter()
                .flat_map(|part| (0..digit.size).map(move |n| part + n * digit.stride))
                .collect();
        }
        parts.iter().fold(0, |bits, part| bits | part)
    }

    /// The most consecutive positions, a power of two up to `limit`, that one access can move.
    pub fn vector(&self, limit: u32) -> u32 {
        match self.registers().next() {
            Some(digit) if digit.stride == 1 => power_of_two_in(digit.size).min(limit),
            _ => 1,
        }
    }
}

/// The largest power of two that divides a positive number.
pub(crate) fn power_of_two_in(n: u32) -> u32 {
    1 << n.trailing_zeros()
}
