//! How a dot deals K to lanes, which its scales and its 4-bit operands have a say in.

use super::Request;
use crate::analysis::{Dot, gcd};
use crate::ir::{DimId, Element, Op, Placed};
use crate::layout::Source::{Lane, Register};
use crate::layout::{Axis, Digit, matrix, power_of_two_in};
use crate::target::{Chip, Mma};

/// What becomes of a dot's scales.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Scaling {
    None,
    /// The instruction takes them.
    InInstruction,
    /// The products of this many positions are summed from zero, scaled, and added to the result.
    OfSums(u32),
}

/// One dot's way through a tile of K.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Contraction {
    pub mma: &'static Mma,
    pub scaling: Scaling,
    /// The size of each operand's elements in the instruction.
    pub bits: [u32; 2],
    /// The size of the narrowest elements that are read from memory along K.
    packed_bits: u32,
    tile: u32,
}

impl Contraction {
    /// A lane's elements of each operand.
    pub fn per_lane(&self) -> u32 {
        self.tile / self.mma.k_groups
    }

    /// Those that are read together, or that are summed before they are scaled: one step.
    pub fn step(&self) -> u32 {
        match self.scaling {
            Scaling::None => {
                let read = power_of_two_in(self.per_lane()).min(128 / self.bits[0]);
                read.max(self.mma.k_per_lane())
            }
            Scaling::InInstruction => self.mma.k_per_lane(),
            Scaling::OfSums(block) => block / self.mma.k_groups,
        }
    }

    pub fn steps(&self) -> u32 {
        self.per_lane() / self.step()
    }

    /// Those that one instruction gets. Zeros fill it up if it is deeper than a block.
    pub fn each(&self) -> u32 {
        self.step().min(self.mma.k_per_lane())
    }

    /// An operand's axis along K. Without a scaled instruction, any order will do that both have.
    pub fn axis(&self, side: usize) -> Axis {
        let run = match self.scaling {
            Scaling::None => 128 / self.bits[0].min(self.packed_bits),
            Scaling::InInstruction => 128 / self.bits[side],
            Scaling::OfSums(_) => self.step().min(128 / self.bits[0]),
        };
        matrix::contraction(self.mma, self.tile, run)
    }

    /// Whether a wave keeps only one operand's fragments, and reads the other's as it goes. Sums that
    /// are scaled must be in VGPRs, which leaves no room for both. One buffer must be read early.
    pub fn streams_fragments(&self, lds_buffers: u32) -> bool {
        matches!(self.scaling, Scaling::OfSums(_)) && lds_buffers > 1
    }

    /// The positions that share a scale, as far as the products are concerned.
    pub fn block(&self) -> u32 {
        match self.scaling {
            Scaling::None => self.tile,
            Scaling::InInstruction => Mma::SCALED_BLOCK,
            Scaling::OfSums(block) => block,
        }
    }

    /// The scales' axis along K: the first position of each block whose scale a lane needs.
    pub fn scale_axis(&self) -> Axis {
        let (block, mma) = (self.block(), self.mma);
        let is_dealt = self.scaling == Scaling::InInstruction && mma.k / block == mma.k_groups;
        let groups = if is_dealt { mma.k_groups } else { 1 };
        let mut axis = Axis::default();
        axis.push(Digit { source: Lane(mma.size), size: groups, stride: block });
        axis.push(Digit {
            source: Register,
            size: self.tile / block / groups,
            stride: block * groups,
        });
        axis
    }
}

/// How a lane fetches a row's scales: in a few loads at once, each for some trips.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Reserve {
    pub loads: u32,
    pub trips_in_load: u32,
}

impl Reserve {
    pub const NONE: Self = Self { loads: 1, trips_in_load: 1 };
    pub(super) const MOST_LOADS: u32 = 4;
    /// Beyond this, moving the entries along costs more than their cache lines do.
    const MOST_TRIPS: u32 = 8;

    /// For trips that take this many bytes each, if there are registers for so many loads.
    pub fn new(chip: &Chip, bytes: u32, loads: u32) -> Self {
        // Where accesses are replayed, a masked one has to wait for all the others.
        if chip.replays_accesses || !bytes.is_power_of_two() || bytes > 16 {
            return Self::NONE;
        }
        // A walk that is shorter than one load is left to the fallback loop.
        let trips_in_load = (16 / bytes).min(4);
        Self { loads: loads.min(Self::MOST_TRIPS / trips_in_load), trips_in_load }
    }

    pub fn trips(self) -> u32 {
        self.loads * self.trips_in_load
    }
}

impl Request<'_> {
    /// The instructions with scales of their own that a dot could use. Only those take 4-bit operands.
    pub(super) fn scaled_instructions(&self, dot: &Dot) -> Vec<&'static Mma> {
        let kernel = self.facts.kernel;
        let types = dot.operands.map(|operand| kernel[operand].element);
        if dot.scales == [None; 2] && !types.contains(&Element::F4E2M1) {
            return Vec::new();
        }
        let scales =
            dot.scales.into_iter().flatten().map(|scale| (kernel[scale].element, dot.block));
        self.target.chip().scaled_instructions(types, scales).collect()
    }

    /// Whether a dot has scales that no instruction takes.
    pub(super) fn scales_sums(&self, dot: &Dot) -> bool {
        dot.scales != [None; 2] && self.scaled_instructions(dot).is_empty()
    }

    /// The most positions of a tile that are sure to share their scales.
    pub(super) fn shared_block(dot: &Dot, tile: u32) -> Option<u32> {
        (dot.scales != [None; 2]).then(|| power_of_two_in(gcd(dot.block, tile)))
    }

    pub(super) fn contraction(&self, dot: &Dot, mma: &'static Mma, tile: u32) -> Contraction {
        let scaling = match Self::shared_block(dot, tile) {
            _ if mma.is_scaled() => Scaling::InInstruction,
            Some(block) => Scaling::OfSums(block),
            None => Scaling::None,
        };
        let bits = dot
            .operands
            .map(|operand| self.facts.kernel[operand].element.bits().min(8 * mma.input.bytes()));
        let is_packed = (0..2).any(|side| self.facts.is_packed(dot, side));
        Contraction { mma, scaling, bits, packed_bits: if is_packed { 4 } else { bits[0] }, tile }
    }

    /// The blocks that a tile must not cut, each with the reason.
    pub(super) fn whole_blocks(&self, dim: DimId) -> impl Iterator<Item = (u32, &'static str)> {
        self.facts.live().filter_map(move |id| match self.facts.kernel[id].op {
            Op::ReducePer(_, along, block, _) if along == dim => {
                Some((block, "the block that is reduced"))
            }
            Op::Placed(Placed::Pair(along, _)) if along == dim => {
                Some((2, "the positions that share a stored byte"))
            }
            _ => None,
        })
    }
}
