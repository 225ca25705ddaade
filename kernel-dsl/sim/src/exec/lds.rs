//! Accesses to LDS.

use super::data::{Data, low_bits};
use super::footprint::{Footprint, Shapes, WORD};
use super::wave::Wave;
use super::{Executor, Lanes, for_accesses, for_lanes};
use crate::FindingKind;
use crate::check::Touch;

/// The workgroup's LDS.
pub(super) struct Lds {
    bytes: Vec<u8>,
    /// A bit for each byte that holds no value.
    undefined: Vec<u64>,
    shapes: Shapes,
}

impl Lds {
    pub fn new(size: usize) -> Self {
        Self { bytes: vec![0; size], undefined: vec![0; size / WORD + 2], shapes: Shapes::new() }
    }

    pub fn poison(&mut self) {
        self.bytes.fill(0xff);
        self.undefined.fill(u64::MAX);
    }

    /// The bits of `undefined` from the start of an address's word on.
    fn window(&self, address: usize) -> u128 {
        let word = address / WORD;
        u128::from(self.undefined[word]) | u128::from(self.undefined[word + 1]) << 64
    }

    /// The lanes must lie within the allocation.
    pub fn write(&mut self, lanes: &Lanes, footprint: &Footprint, data: &Data) {
        let bytes: &mut [u8] = &mut self.bytes;
        for_accesses!((lane, length) in lanes, lanes.active => {
            data.get(lane, &mut bytes[lanes.addresses[lane] as usize..][..length]);
        });
        if data.tainted & lanes.active == 0 {
            return footprint.words().for_each(|(word, bits)| self.undefined[word] &= !bits);
        }
        for (lane, span) in footprint.spans() {
            let (word, shift) = (span.start / WORD, span.start % WORD);
            let written = u128::from(low_bits(lanes.lengths[lane])) << shift;
            let new = self.window(span.start) & !written
                | u128::from(data.undefined[lane]) << shift & written;
            (self.undefined[word], self.undefined[word + 1]) = (new as u64, (new >> 64) as u64);
        }
    }

    fn read(&self, lanes: &Lanes, footprint: &Footprint, data: &mut Data) {
        let bytes: &[u8] = &self.bytes;
        for_accesses!((lane, length) in lanes, lanes.active => {
            data.set(lane, &bytes[lanes.addresses[lane] as usize..][..length]);
        });
        if footprint.words().any(|(word, bits)| self.undefined[word] & bits != 0) {
            for (lane, span) in footprint.spans() {
                let undefined = (self.window(span.start) >> (span.start % WORD)) as u32;
                data.taint(lane, undefined & low_bits(lanes.lengths[lane]));
            }
        }
    }
}

impl Executor<'_> {
    /// Drops the lanes that lie outside the allocation, and shows the rest to the race check.
    fn touch_lds(
        &mut self,
        wave: &Wave,
        lanes: &mut Lanes,
        touch: Touch,
        data: &Data,
    ) -> Footprint {
        let (size, mut footprint) = (self.lds.bytes.len(), self.lds.shapes.footprint(lanes));
        if footprint.bounds().start < 0 || footprint.bounds().end > size as i64 {
            for_lanes!(lane in lanes.active => {
                let (address, length) = (lanes.addresses[lane], lanes.lengths[lane]);
                if address + length as u64 > size as u64 {
                    lanes.active &= !(1 << lane);
                    self.report(wave, FindingKind::OutOfBounds, None, || format!("lane {lane} {touch} {length} bytes at LDS address {address}, but {size} bytes are allocated"));
                }
            });
            footprint = self.lds.shapes.footprint(lanes);
        }
        if let Some(checks) = &mut self.checks {
            let is_unchanged = |lane: usize, address: usize| {
                self.lds.bytes[address]
                    == data.bytes(lane)[address - lanes.addresses[lane] as usize]
            };
            checks.lds_access(wave.id, wave.pc, &footprint, touch, &is_unchanged);
        }
        footprint
    }

    pub(super) fn read_lds(
        &mut self,
        wave: &Wave,
        lanes: &mut Lanes,
        data: &mut Data,
        touch: Touch,
    ) {
        let footprint = self.touch_lds(wave, lanes, touch, data);
        self.lds.read(lanes, &footprint, data);
    }

    pub(super) fn write_lds(&mut self, wave: &Wave, lanes: &mut Lanes, data: &Data, touch: Touch) {
        let footprint = self.touch_lds(wave, lanes, touch, data);
        match &mut self.held_back {
            Some(effects) if touch == Touch::Write => {
                effects.lds.push((lanes.clone(), footprint, data.clone()))
            }
            _ => self.lds.write(lanes, &footprint, data),
        }
    }
}
