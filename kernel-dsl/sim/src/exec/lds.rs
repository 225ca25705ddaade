//! Accesses to LDS.

use super::data::{Data, low_bits};
use super::wave::Wave;
use super::{Executor, Lanes, for_lanes};
use crate::FindingKind;
use crate::check::Touch;

/// The workgroup's LDS, with room for a 16-byte read at its last byte.
pub(super) struct Lds {
    size: usize,
    bytes: Vec<u8>,
    /// A bit for each byte that holds no value.
    undefined: Vec<u16>,
}

impl Lds {
    pub fn new(size: usize) -> Self {
        Self { size, bytes: vec![0; size + 16], undefined: vec![0; size / 16 + 2] }
    }

    pub fn poison(&mut self) {
        self.bytes.fill(0xff);
        self.undefined.fill(u16::MAX);
    }

    /// The lanes must lie within the allocation.
    pub fn write(&mut self, lanes: &Lanes, data: &Data) {
        let (bytes, undefined): (&mut [u8], &mut [u16]) = (&mut self.bytes, &mut self.undefined);
        for_lanes!(lane in lanes.active => {
            let (address, length) = (lanes.addresses[lane] as usize, lanes.lengths[lane]);
            bytes[address..address + length as usize].copy_from_slice(&data.values[lane][..length as usize]);
            let (granule, written) = (address / 16, low_bits(length) << (address % 16));
            let old = undefined[granule] as u32 | (undefined[granule + 1] as u32) << 16;
            let new = old & !written | (data.undefined[lane] as u32) << (address % 16) & written;
            (undefined[granule], undefined[granule + 1]) = (new as u16, (new >> 16) as u16);
        });
    }
}

impl Executor<'_> {
    /// Drops the lanes that lie outside the allocation, and shows the rest to the race check.
    fn touch_lds(&mut self, wave: &Wave, lanes: &mut Lanes, touch: Touch, data: &Data) {
        let size = self.lds.size;
        for_lanes!(lane in lanes.active => {
            let (address, length) = (lanes.addresses[lane], lanes.lengths[lane]);
            if address + length as u64 > size as u64 {
                lanes.active &= !(1 << lane);
                self.report(wave, FindingKind::OutOfBounds, None, || format!("lane {lane} {touch} {length} bytes at LDS address {address}, but {size} bytes are allocated"));
            }
        });
        if let Some(checks) = &mut self.checks {
            let is_unchanged = |lane: usize, address: usize| {
                self.lds.bytes[address]
                    == data.values[lane][address - lanes.addresses[lane] as usize]
            };
            checks.lds_access(wave.id, wave.pc, lanes, touch, &is_unchanged);
        }
    }

    pub(super) fn read_lds(
        &mut self,
        wave: &Wave,
        lanes: &mut Lanes,
        data: &mut Data,
        touch: Touch,
    ) {
        self.touch_lds(wave, lanes, touch, data);
        let (bytes, undefined): (&[u8], &[u16]) = (&self.lds.bytes, &self.lds.undefined);
        for_lanes!(lane in lanes.active => {
            let address = lanes.addresses[lane] as usize;
            // All 16 bytes are cheaper to copy than a varying number, and the rest are never used.
            data.values[lane].copy_from_slice(&bytes[address..address + 16]);
            let window = undefined[address / 16] as u32 | (undefined[address / 16 + 1] as u32) << 16;
            data.taint(lane, window >> (address % 16) & low_bits(lanes.lengths[lane]));
        });
    }

    pub(super) fn write_lds(&mut self, wave: &Wave, lanes: &mut Lanes, data: &Data, touch: Touch) {
        self.touch_lds(wave, lanes, touch, data);
        match &mut self.held_back {
            Some(effects) if touch == Touch::Write => {
                effects.lds.push((lanes.clone(), data.clone()))
            }
            _ => self.lds.write(lanes, data),
        }
    }
}
