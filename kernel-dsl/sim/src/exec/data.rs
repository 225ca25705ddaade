//! The data of a memory instruction, between its source and its destination.

use super::for_lanes;
use super::wave::{Undefined, Wave};
use crate::isa::{Field, Transpose};
use crate::program::Registers;

/// Up to 16 bytes for each lane, on their way.
#[derive(Clone)]
pub(super) struct Data {
    pub values: [[u8; 16]; 64],
    /// A bit for each undefined byte.
    pub undefined: [u16; 64],
    /// The lanes with any.
    pub tainted: u64,
    pub origin: Option<u32>,
}

impl Data {
    pub fn new() -> Self {
        Self { values: [[0; 16]; 64], undefined: [0; 64], tainted: 0, origin: None }
    }

    #[inline(always)]
    pub fn taint(&mut self, lane: usize, bytes: u32) {
        if bytes != 0 {
            self.undefined[lane] |= bytes as u16;
            self.tainted |= 1 << lane;
        }
    }

    pub fn from_registers(wave: &Wave, registers: Registers, field: Field) -> Self {
        let mut data = Self::new();
        for (dword, index) in registers.indices().enumerate() {
            let (row, undefined, mut lane) =
                (&wave.vectors[index], &wave.undefined_vectors[index], 0);
            while lane < 64 {
                let (word, bytes) = (row[lane] >> field.shift, &mut data.values[lane]);
                let at = 4 * dword % 16;
                [bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]] =
                    [word as u8, (word >> 8) as u8, (word >> 16) as u8, (word >> 24) as u8];
                lane += 1;
            }
            for_lanes!(lane in undefined.any & wave.exec() => {
                data.taint(lane, undefined.of_lane(lane) >> (field.shift / 8) << (4 * dword));
                data.origin = data.origin.or(undefined.origin);
            });
        }
        data
    }

    /// `source` says how many of each dword's bits were loaded, and whether to extend their sign.
    pub fn to_registers(
        &self,
        wave: &mut Wave,
        registers: Registers,
        source: Field,
        field: Field,
        preserves: bool,
    ) {
        let (exec, kept) = (wave.exec(), if preserves { !field.mask() } else { 0 });
        for (dword, index) in registers.indices().enumerate() {
            let (mut row, mut lane) = ([0; 64], 0);
            while lane < 64 {
                let (bytes, at) = (&self.values[lane], 4 * dword % 16);
                row[lane] = bytes[at] as u32
                    | (bytes[at + 1] as u32) << 8
                    | (bytes[at + 2] as u32) << 16
                    | (bytes[at + 3] as u32) << 24;
                lane += 1;
            }
            if source.bits < 32 {
                let old = &wave.vectors[index];
                for_lanes!(lane in exec => { row[lane] = source.extract(row[lane]) << field.shift & field.mask() | old[lane] & kept });
            }
            wave.write(index, &row, exec);
            let undefined = &mut wave.undefined_vectors[index];
            if self.tainted == 0 && !preserves {
                undefined.define(exec);
                continue;
            }
            let mut bytes = undefined.bytes;
            for (byte, lanes) in
                bytes.iter_mut().enumerate().filter(|(byte, _)| kept >> (8 * byte) & 1 == 0)
            {
                *lanes &= !exec;
                if field.mask() >> (8 * byte) & 1 == 1 {
                    let from = byte - field.shift as usize / 8;
                    let from = 4 * dword
                        + if source.signed { from.min(source.bits as usize / 8 - 1) } else { from };
                    for_lanes!(lane in self.tainted & exec => { *lanes |= u64::from(self.undefined[lane] >> from & 1) << lane });
                }
            }
            *undefined = Undefined::new(
                bytes,
                if self.tainted == 0 { undefined.origin } else { self.origin },
            );
        }
    }

    pub fn transposed(&self, transpose: Transpose, lanes: usize) -> Self {
        let mut result = Self { origin: self.origin, ..Self::new() };
        let (bits, elements) = match transpose {
            Transpose::Columns(bits) => (bits, 64 / bits),
            Transpose::Shorts => (16, 8),
            Transpose::Bytes => (8, 8),
            Transpose::Nibbles => (4, 16),
        };
        for lane in 0..lanes {
            let (mut element, mut gathered) = (0, 0);
            while element < elements {
                let (from, position) = match transpose {
                    Transpose::Columns(16) => (lane & !15 | element << 2 | lane >> 2 & 3, lane & 3),
                    Transpose::Columns(8) => (lane & !15 | element << 1 | lane >> 3 & 1, lane & 7),
                    Transpose::Columns(_) => (lane & !15 | element, lane & 15),
                    Transpose::Shorts => (lane & !7 | element, lane & 7),
                    Transpose::Bytes => {
                        (lane & !15 | (element & 4) << 1 | lane >> 1 & 4 | element & 3, lane & 7)
                    }
                    Transpose::Nibbles => {
                        ((element & 8) << 1 | lane >> 1 & 8 | element & 7, lane & 15)
                    }
                };
                let (to, at, bytes) = (element * bits, position * bits, &self.values[from]);
                let word = bytes[at / 8] as u32 | (bytes[(at / 8 + 1) % 16] as u32) << 8;
                gathered |= ((word >> (at % 8) & low_bits(bits as u8)) as u128) << to;
                if self.tainted != 0 {
                    let undefined = u32::from(self.undefined[from]) >> (at / 8);
                    result.taint(lane, (undefined & low_bits(bits.div_ceil(8) as u8)) << (to / 8));
                }
                element += 1;
            }
            result.values[lane] = gathered.to_le_bytes();
        }
        result
    }

    pub fn word(&self, lane: usize, bytes: u32) -> u64 {
        u128::from_le_bytes(self.values[lane]) as u64 & u64::MAX >> (64 - 8 * bytes)
    }
}

#[inline(always)]
pub(super) fn low_bits(count: u8) -> u32 {
    (1 << count) - 1
}
