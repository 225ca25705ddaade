//! The data of a memory instruction, between its source and its destination.

use super::for_lanes;
use super::wave::{Undefined, Wave};
use crate::isa::{Field, Row, Transpose};
use crate::program::Registers;

/// Up to 16 bytes for each lane, on their way.
#[derive(Clone)]
pub(super) struct Data {
    /// Each dword of every lane, as in registers.
    dwords: [Row; 4],
    /// A bit for each undefined byte.
    pub undefined: [u16; 64],
    /// The lanes with any.
    pub tainted: u64,
    pub origin: Option<u32>,
}

impl Data {
    pub fn new() -> Self {
        Self { dwords: [[0; 64]; 4], undefined: [0; 64], tainted: 0, origin: None }
    }

    #[inline(always)]
    pub fn taint(&mut self, lane: usize, bytes: u32) {
        if bytes != 0 {
            self.undefined[lane] |= bytes as u16;
            self.tainted |= 1 << lane;
        }
    }

    /// Sets a lane's first bytes, and clears the rest of their last dword.
    #[inline(always)]
    pub fn set(&mut self, lane: usize, bytes: &[u8]) {
        let (mut dword, (whole, rest)) = (0, bytes.as_chunks());
        while dword < whole.len() {
            self.dwords[dword][lane] = u32::from_le_bytes(whole[dword]);
            dword += 1;
        }
        if !rest.is_empty() {
            self.dwords[dword][lane] = rest.iter().rfold(0, |word, &byte| word << 8 | byte as u32);
        }
    }

    /// Copies a lane's first bytes out.
    #[inline(always)]
    pub fn get(&self, lane: usize, bytes: &mut [u8]) {
        let (mut dword, (whole, rest)) = (0, bytes.as_chunks_mut());
        while dword < whole.len() {
            whole[dword] = self.dwords[dword][lane].to_le_bytes();
            dword += 1;
        }
        for (index, byte) in rest.iter_mut().enumerate() {
            *byte = (self.dwords[dword][lane] >> (8 * index)) as u8;
        }
    }

    pub fn bytes(&self, lane: usize) -> [u8; 16] {
        let mut bytes = [0; 16];
        self.get(lane, &mut bytes);
        bytes
    }

    pub fn take_registers(&mut self, wave: &Wave, registers: Registers, field: Field) {
        for (dword, index) in registers.indices().enumerate() {
            let (row, undefined) = (&mut self.dwords[dword], &wave.undefined_vectors[index]);
            *row = wave.vectors[index];
            if field.shift != 0 {
                row.iter_mut().for_each(|word| *word >>= field.shift);
            }
            for_lanes!(lane in undefined.any & wave.exec() => {
                self.taint(lane, undefined.of_lane(lane) >> (field.shift / 8) << (4 * dword));
                self.origin = self.origin.or(undefined.origin);
            });
        }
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
            if source.bits < 32 {
                let (row, loaded) = (&mut wave.vectors[index], &self.dwords[dword]);
                for_lanes!(lane in exec => { row[lane] = source.extract(loaded[lane]) << field.shift & field.mask() | row[lane] & kept });
            } else {
                wave.write(index, &self.dwords[dword], exec);
            }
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
            let mut element = 0;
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
                let (to, at) = (element * bits, position * bits);
                let value = self.dwords[at / 32][from] >> (at % 32) & low_bits(bits as u8);
                result.dwords[to / 32][lane] |= value << (to % 32);
                if self.tainted != 0 {
                    let undefined = u32::from(self.undefined[from]) >> (at / 8);
                    result.taint(lane, (undefined & low_bits(bits.div_ceil(8) as u8)) << (to / 8));
                }
                element += 1;
            }
        }
        result
    }

    pub fn word(&self, lane: usize, bytes: u32) -> u64 {
        (self.dwords[0][lane] as u64 | (self.dwords[1][lane] as u64) << 32)
            & u64::MAX >> (64 - 8 * bytes)
    }
}

#[inline(always)]
pub(super) fn low_bits(count: u8) -> u32 {
    (1 << count) - 1
}
