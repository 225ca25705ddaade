//! Axes of tiles that have one entry for each block of positions: scales, and bytes of 4-bit values.

use super::{Axis, Digit, Source};

impl Axis {
    /// The digits that move within a block, and those that move by whole blocks. A digit that does
    /// both and cannot be cut in two counts as one of the first kind.
    pub fn split(&self, block: u32) -> [Axis; 2] {
        let [mut within, mut between] = [Axis::default(), Axis::default()];
        for &digit in &self.digits {
            let inside = block / digit.stride;
            if digit.stride.is_multiple_of(block) {
                between.push(digit);
            } else if block.is_multiple_of(digit.stride) && digit.size.is_multiple_of(inside) {
                let source = match digit.source {
                    Source::Register => Source::Register,
                    Source::Lane(unit) => Source::Lane(unit * inside),
                    Source::Wave(unit) => Source::Wave(unit * inside),
                };
                within.push(Digit { size: inside, ..digit });
                between.push(Digit { source, size: digit.size / inside, stride: block });
            } else {
                within.push(digit);
            }
        }
        [within, between]
    }

    /// The first position of each block that a thread has a part of, if that is an axis too.
    pub fn firsts(&self, block: u32) -> Option<Axis> {
        let [within, between] = self.split(block);
        (within.span() <= block).then_some(between)
    }

    /// The same, counted in blocks.
    pub fn entries(&self, block: u32) -> Option<Axis> {
        Some(self.firsts(block)?.with_strides(|stride| stride / block))
    }

    /// For an axis that counts blocks: the first position of each.
    pub fn times(&self, block: u32) -> Axis {
        self.with_strides(|stride| stride * block)
    }

    /// For an axis that counts blocks: all their positions, each block in one lane.
    pub fn filled(&self, block: u32) -> Axis {
        let mut axis = Axis::dense(&[(Source::Register, block)]);
        self.times(block).digits.into_iter().for_each(|digit| axis.push(digit));
        axis
    }

    fn with_strides(&self, change: impl Fn(u32) -> u32) -> Axis {
        let digits =
            self.digits.iter().map(|&digit| Digit { stride: change(digit.stride), ..digit });
        Axis { digits: digits.collect() }
    }

    /// The digits that tell threads apart.
    pub fn of_threads(&self) -> Axis {
        let digits = self.digits.iter().filter(|digit| digit.source != Source::Register);
        Axis { digits: digits.copied().collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Source::{Lane, Register, Wave};
    use std::collections::BTreeSet;

    fn held(axis: &Axis, thread: u32, block: u32) -> BTreeSet<u32> {
        let first = axis.thread_part(thread / 16, thread % 16);
        (0..axis.len()).map(|index| (first + axis.register_part(index)) / block).collect()
    }

    #[test]
    fn each_thread_has_the_entries_of_its_positions() {
        let (mut random, mut regular) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..300 {
            let [run, waves, repeats] = [1 << random.u32(..5), random.u32(1..5), random.u32(1..5)];
            let axis = Axis::dense(&[
                (Register, run),
                (Lane(1), 16),
                (Wave(1), waves),
                (Register, repeats),
            ]);
            let block = [2, 16, 32, 48, 128][random.usize(..5)];
            let Some(entries) = axis.entries(block) else { continue };
            regular += 1;
            for thread in 0..16 * waves {
                assert_eq!(
                    held(&entries, thread, 1),
                    held(&axis, thread, block),
                    "{axis:?}, {block}"
                );
                assert_eq!(held(&entries.filled(block), thread, block), held(&entries, thread, 1));
            }
        }
        assert!((150..300).contains(&regular), "{regular}");
    }
}
