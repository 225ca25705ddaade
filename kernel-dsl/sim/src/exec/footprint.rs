//! The bytes of LDS that an access covers, as masks of 64 bytes each.
//!
//! A kernel's accesses have few shapes, which recur at other offsets, in other trips and in other
//! workgroups. Each shape is worked out once, so the checks cost a few words and not 64 lanes.

use super::{Lanes, for_lanes};
use std::ops::Range;
use std::sync::Arc;

/// The bytes that one mask stands for.
pub(crate) const WORD: usize = 64;
/// How many shapes are remembered.
const SLOTS: usize = 1 << 10;

/// Positions count from the start of the first lane's word, so they can be negative.
#[derive(PartialEq, Eq, Hash)]
struct Shape {
    starts: [i32; 64],
    lengths: [u8; 64],
    active: u64,
    bounds: Range<i64>,
    /// In order, each with a bit for each byte.
    words: Vec<(i32, u64)>,
}

impl Shape {
    fn new(starts: [i32; 64], &Lanes { lengths, active, .. }: &Lanes) -> Self {
        let (mut words, mut low, mut high) = (Vec::with_capacity(64), 0, 0);
        for_lanes!(lane in active => {
            let (start, length) = (starts[lane], lengths[lane]);
            (low, high) = (low.min(start.into()), high.max(i64::from(start) + i64::from(length)));
            let (word, bits) = (start >> WORD.ilog2(), ((1u128 << length) - 1) << (start as usize % WORD));
            words.push((word, bits as u64));
            words.extend((bits >> 64 != 0).then_some((word + 1, (bits >> 64) as u64)));
        });
        words.sort_unstable_by_key(|&(word, _)| word);
        words.dedup_by(|later, earlier| {
            earlier.1 |= if later.0 == earlier.0 { later.1 } else { 0 };
            later.0 == earlier.0
        });
        Self { starts, lengths, active, bounds: low..high, words }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Footprint {
    origin: i64,
    shape: Arc<Shape>,
}

impl Footprint {
    /// A range that holds all its bytes.
    pub fn bounds(&self) -> Range<i64> {
        self.origin + self.shape.bounds.start..self.origin + self.shape.bounds.end
    }

    /// Each word's index, with a bit for each of its bytes that is covered.
    #[inline(always)]
    pub fn words(&self) -> impl Iterator<Item = (usize, u64)> {
        let first = self.origin as usize / WORD;
        let place = move |&(word, bits): &(i32, u64)| (first.wrapping_add(word as usize), bits);
        self.shape.words.iter().map(place)
    }

    /// Each lane, with its bytes.
    pub fn spans(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        let Shape { starts, lengths, active, .. } = &*self.shape;
        (0..64).filter(move |lane| active >> lane & 1 == 1).map(|lane| {
            let start = (self.origin + i64::from(starts[lane])) as usize;
            (lane, start..start + usize::from(lengths[lane]))
        })
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let (mine, theirs) = (self.bounds(), other.bounds());
        let mut others = other.words().peekable();
        let meets = |(word, bits): (usize, u64)| {
            while others.next_if(|other| other.0 < word).is_some() {}
            others.peek().is_some_and(|other| other.0 == word && other.1 & bits != 0)
        };
        mine.start < theirs.end && theirs.start < mine.end && self.words().any(meets)
    }
}

/// The shapes seen lately.
pub(super) struct Shapes(Vec<Option<Arc<Shape>>>);

impl Shapes {
    pub fn new() -> Self {
        Self(vec![None; SLOTS])
    }

    /// Addresses wrap at 2^32, so one far out of range may come out negative.
    pub fn footprint(&mut self, lanes: &Lanes) -> Footprint {
        let (first, end) = (lanes.active.trailing_zeros(), 64 - lanes.active.leading_zeros());
        let origin = lanes.addresses.get(first as usize).map_or(0, |at| at & !(WORD as u64 - 1));
        let (mut starts, mut lane, mut sum) = ([0; 64], 0, 0u32);
        while lane < end as usize {
            starts[lane] = lanes.addresses[lane].wrapping_sub(origin) as i32;
            sum = sum.wrapping_add(starts[lane] as u32);
            lane += 1;
        }
        let mix = |hash: u64, word: u64| (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mut hash = mix(mix(lanes.active, lanes.lengths[0].into()), sum.into());
        for lane in [0, 1, 2, 4, 8, 16, 32] {
            hash = mix(hash.rotate_left(17), starts[lane] as u64);
        }
        let slot = &mut self.0[(hash >> (64 - SLOTS.ilog2())) as usize];
        let is_known = |shape: &mut Arc<Shape>| {
            shape.active == lanes.active && shape.starts == starts && shape.lengths == lanes.lengths
        };
        slot.take_if(|shape| !is_known(shape));
        let shape = slot.get_or_insert_with(|| Arc::new(Shape::new(starts, lanes))).clone();
        Footprint { origin: origin as i64, shape }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    #[test]
    fn a_footprint_has_the_bytes_of_its_lanes() {
        let (mut random, mut shapes) = (fastrand::Rng::with_seed(0), Shapes::new());
        let mut access = || {
            let mut lanes = Lanes::new(random.u32(1..=16), random.u64(..) & random.u64(..));
            let (base, spread) = (random.u64(..4096), 1 << random.u32(..12));
            lanes.addresses.fill_with(|| base + random.u64(..spread));
            let mut bytes = BTreeSet::new();
            for_lanes!(lane in lanes.active => {
                bytes.extend((lanes.addresses[lane] as usize..).take(lanes.lengths[lane].into()));
            });
            (shapes.footprint(&lanes), bytes)
        };
        for _ in 0..1000 {
            let ((footprint, bytes), (other, others)) = (access(), access());
            let of_word = |(word, bits): (usize, u64)| {
                (0..WORD).filter(move |bit| bits >> bit & 1 == 1).map(move |bit| word * WORD + bit)
            };
            assert!(footprint.words().flat_map(of_word).eq(bytes.iter().copied()));
            assert_eq!(BTreeSet::from_iter(footprint.spans().flat_map(|span| span.1)), bytes);
            assert!(bytes.iter().all(|&byte| footprint.bounds().contains(&(byte as i64))));
            assert_eq!(footprint.overlaps(&other), !bytes.is_disjoint(&others));
        }
    }
}
