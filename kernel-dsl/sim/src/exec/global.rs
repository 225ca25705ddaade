//! Accesses to device memory.

use super::data::{Data, low_bits};
use super::wave::Wave;
use super::{Executor, Lanes, for_accesses, for_lanes};
use crate::FindingKind;
use crate::check::Touch;

impl Executor<'_> {
    /// Reports the lanes that missed every buffer, and tells the runaway check of one that did not.
    fn account(&mut self, wave: &Wave, lanes: &Lanes, stray: u64, touch: Touch) {
        let (setup, lane) = (self.setup, stray.trailing_zeros() as usize);
        if stray != 0 {
            self.report(wave, FindingKind::OutOfBounds, None, || {
                format!(
                    "lane {lane} {touch} {}",
                    setup.describe(lanes.addresses[lane], lanes.lengths[lane].into())
                )
            });
        }
        if let Some(checks) = &mut self.checks
            && lanes.active != stray
        {
            checks.progress.touch(lanes, lanes.active & !stray, touch);
            checks.global_access(wave.id, wave.pc, lanes, touch);
        }
    }

    pub(super) fn read_global(&mut self, wave: &Wave, lanes: &Lanes, data: &mut Data) {
        let (mut reader, mut stray, mut rest) = (self.setup.memory.reader(), 0, lanes.active);
        while rest != 0 {
            let first = rest.trailing_zeros() as usize;
            let (address, length) = (lanes.addresses[first], lanes.lengths[first]);
            let bytes = &mut [0; 16][..length.into()];
            if !reader.read(address, bytes) {
                match self.setup.read_constants(address, bytes) {
                    Some(found) if self.checks.is_some() => {
                        data.taint(first, low_bits(length) & !low_bits(found as u8))
                    }
                    Some(_) => {}
                    None => stray |= 1 << first,
                }
            }
            data.set(first, bytes);
            rest &= rest - 1;
            // Most of the other lanes lie in the same page.
            let Some((start, page)) = reader.page() else { continue };
            for_accesses!((lane, length) in lanes, std::mem::take(&mut rest) => {
                let at = lanes.addresses[lane].wrapping_sub(start) as usize;
                match page.get(at..at.wrapping_add(length)) {
                    Some(bytes) => data.set(lane, bytes),
                    None => rest |= 1 << lane,
                }
            });
        }
        self.account(wave, lanes, stray, Touch::Read);
    }

    pub(super) fn write_global(&mut self, wave: &Wave, lanes: &Lanes, data: &Data) {
        self.require_defined_data(wave, lanes, data);
        let (mut writer, mut stray) = (self.setup.memory.writer(), 0);
        for_accesses!((lane, length) in lanes, lanes.active => {
            stray |= (!writer.write(lanes.addresses[lane], &data.bytes(lane)[..length]) as u64) << lane;
        });
        self.account(wave, lanes, stray, Touch::Write);
    }

    pub(super) fn require_defined_data(&mut self, wave: &Wave, lanes: &Lanes, data: &Data) {
        for_lanes!(lane in data.tainted & lanes.active => {
            if u32::from(data.undefined[lane]) & low_bits(lanes.lengths[lane]) != 0 {
                return self.report_undefined(wave, data.origin, &format_args!("the data of lane {lane}"), "is stored to memory");
            }
        });
    }

    /// Applies `run` to device memory for one lane after another, and puts the old values in `old`.
    pub(super) fn update_global(
        &mut self,
        wave: &Wave,
        lanes: &Lanes,
        old: &mut Data,
        is_packed: bool,
        run: impl Fn(usize, u64) -> u64,
    ) {
        let (mut writer, mut stray) = (self.setup.memory.writer(), 0);
        for_lanes!(lane in lanes.active => {
            let (address, length) = (lanes.addresses[lane], lanes.lengths[lane] as usize);
            if !address.is_multiple_of(length as u64) {
                self.report(wave, FindingKind::OutOfBounds, None, || format!("lane {lane} makes a misaligned atomic access, which faults"));
                continue;
            }
            let is_inside = writer.update(address, length, |stored, _| {
                old.set(lane, stored);
                stored.copy_from_slice(&run(lane, old.word(lane, length as u32)).to_le_bytes()[..length]);
            });
            // There is no atomic for one 16-bit float, so a buffer's last takes a half that adds -0.
            let is_harmless = |half: u64| {
                let add = |old: u16| (run(lane, u64::from(old) << (16 * half)) >> (16 * half)) as u16;
                writer.update(address + 2 * half, 2, |stored, _| {
                    stored.copy_from_slice(&add(u16::from_le_bytes([stored[0], stored[1]])).to_le_bytes());
                }) || add(0x8000) == 0x8000
            };
            stray |= u64::from(!(is_inside || is_packed && (0..2).all(is_harmless))) << lane;
        });
        self.account(wave, lanes, stray, Touch::Atomic);
    }
}
