//! Moves data between registers, LDS, scratch and device memory.

use super::wave::{Undefined, Wave};
use super::{ALL_LANES, Executor, Lanes, for_lanes};
use crate::FindingKind;
use crate::check::Touch;
use crate::isa::{Address, Atomic, Field, Place, ScalarAction, ScalarMemory, Transfer, Transpose};
use crate::program::Registers;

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

/// Up to 16 bytes for each lane, on their way.
#[derive(Clone)]
pub(super) struct Data {
    values: [[u8; 16]; 64],
    /// A bit for each undefined byte.
    undefined: [u16; 64],
    /// The lanes with any.
    tainted: u64,
    origin: Option<u32>,
}

impl Data {
    pub fn new() -> Self {
        Self { values: [[0; 16]; 64], undefined: [0; 64], tainted: 0, origin: None }
    }

    #[inline(always)]
    fn taint(&mut self, lane: usize, bytes: u32) {
        if bytes != 0 {
            self.undefined[lane] |= bytes as u16;
            self.tainted |= 1 << lane;
        }
    }

    fn from_registers(wave: &Wave, registers: Registers, field: Field) -> Self {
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
    fn to_registers(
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

    fn transposed(&self, transpose: Transpose, lanes: usize) -> Self {
        let mut result = Self { origin: self.origin, ..Self::new() };
        let (size, elements) = match transpose {
            Transpose::Columns(size) => (size, 8 / size),
            Transpose::Shorts => (2, 8),
            Transpose::Bytes => (1, 8),
        };
        for lane in 0..lanes {
            let mut element = 0;
            while element < elements {
                let (from, position) = match transpose {
                    Transpose::Columns(2) => (lane & !15 | element << 2 | lane >> 2 & 3, lane & 3),
                    Transpose::Columns(_) => (lane & !15 | element << 1 | lane >> 3 & 1, lane & 7),
                    Transpose::Shorts => (lane & !7 | element, lane & 7),
                    Transpose::Bytes => {
                        (lane & !15 | (element & 4) << 1 | lane >> 1 & 4 | element & 3, lane & 7)
                    }
                };
                let (to, at) = (element * size, position * size);
                result.values[lane][to] = self.values[from][at];
                result.values[lane][to + size - 1] = self.values[from][at + size - 1];
                if self.tainted != 0 {
                    result.taint(
                        lane,
                        (u32::from(self.undefined[from]) >> at & low_bits(size as u8)) << to,
                    );
                }
                element += 1;
            }
        }
        result
    }

    fn word(&self, lane: usize, bytes: u32) -> u64 {
        u128::from_le_bytes(self.values[lane]) as u64 & u64::MAX >> (64 - 8 * bytes)
    }
}

#[inline(always)]
fn low_bits(count: u8) -> u32 {
    (1 << count) - 1
}

impl Executor<'_> {
    /// Reports an address made of undefined values, and returns whether there is none.
    pub(super) fn has_defined_address(&mut self, wave: &Wave, lanes: u64) -> bool {
        let registers = &self.setup.program.instructions[wave.pc as usize].address_reads;
        lanes == 0
            || registers.iter().all(|&registers| {
                self.require_defined(wave, registers, lanes, "is part of an address")
            })
    }

    pub(super) fn transfers(
        &mut self,
        wave: &mut Wave,
        transfers: &[Transfer],
    ) -> Result<(), &'static str> {
        let is_defined = self.has_defined_address(wave, wave.exec());
        // Both halves of a `ds_read2` read before either writes, as it may overwrite its own address.
        let first = self.fetch(wave, &transfers[0], is_defined)?;
        let second = if let [_, second] = transfers {
            Some((second, self.fetch(wave, second, is_defined)?))
        } else {
            None
        };
        self.deliver(wave, &transfers[0], &first, is_defined)?;
        second
            .as_ref()
            .map_or(Ok(()), |(transfer, data)| self.deliver(wave, transfer, data, is_defined))
    }

    fn fetch(
        &mut self,
        wave: &Wave,
        transfer: &Transfer,
        is_defined: bool,
    ) -> Result<Data, &'static str> {
        let address = match transfer.from {
            Place::Registers { registers, field, .. } => {
                return Ok(Data::from_registers(wave, registers, field));
            }
            Place::Memory(_) if !is_defined => return Ok(Data::new()),
            Place::Memory(address) => address,
        };
        let (mut lanes, mut data) =
            (self.resolve_side(wave, transfer, &address, transfer.bytes)?, Data::new());
        match address {
            Address::Scratch { .. } => for_lanes!(lane in lanes.active => {
                for (byte, index) in self.scratch_range(wave, &lanes, lane).enumerate() {
                    data.values[lane][byte] = wave.scratch[index].unwrap_or(0xff);
                    data.taint(lane, u32::from(wave.scratch[index].is_none()) << byte);
                }
            }),
            _ if address.is_lds() => self.read_lds(wave, &mut lanes, &mut data, Touch::Read),
            _ => self.read_global(wave, &lanes, &mut data),
        }
        data.origin = Some(wave.pc);
        let Some(transpose) = transfer.transpose else { return Ok(data) };
        if wave.exec() != wave.lanes && wave.exec() != 0 {
            self.report(wave, FindingKind::DisputedBehaviour, None, || {
                "a transposing load needs every lane on in EXEC".into()
            });
        }
        Ok(data.transposed(transpose, self.setup.program.arch.wave_size()))
    }

    fn deliver(
        &mut self,
        wave: &mut Wave,
        transfer: &Transfer,
        data: &Data,
        is_defined: bool,
    ) -> Result<(), &'static str> {
        let address = match transfer.to {
            Place::Registers { registers, field, preserves } => {
                let source =
                    Field { shift: 0, bits: 8 * transfer.bytes.min(4), signed: transfer.signed };
                data.to_registers(wave, registers, source, field, preserves);
                return Ok(());
            }
            Place::Memory(_) if !is_defined => return Ok(()),
            Place::Memory(address) => address,
        };
        let mut lanes = self.resolve_side(wave, transfer, &address, transfer.bytes_written())?;
        match address {
            Address::Scratch { .. } => for_lanes!(lane in lanes.active => {
                for (byte, index) in self.scratch_range(wave, &lanes, lane).enumerate() {
                    wave.scratch[index] = (data.undefined[lane] >> byte & 1 == 0).then_some(data.values[lane][byte]);
                }
            }),
            _ if address.is_lds() => self.write_lds(wave, &mut lanes, data, Touch::Write),
            _ => self.write_global(wave, &lanes, data),
        }
        Ok(())
    }

    fn scratch_range(&mut self, wave: &Wave, lanes: &Lanes, lane: usize) -> std::ops::Range<usize> {
        let (size, start, length) = (
            self.setup.program.descriptor.scratch_bytes as usize,
            lanes.addresses[lane] as usize,
            lanes.lengths[lane] as usize,
        );
        if start + length > size {
            self.report(wave, FindingKind::OutOfBounds, None, || format!("lane {lane} uses {length} bytes at offset {start} of its {size} bytes of scratch"));
            return 0..0;
        }
        lane * size + start..lane * size + start + length
    }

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
            && let Some(&address) =
                lanes.addresses.get((lanes.active & !stray).trailing_zeros() as usize)
        {
            checks.progress.touch(address, touch);
            checks.global_access(wave.id, wave.pc, lanes, touch);
        }
    }

    pub(super) fn read_global(&mut self, wave: &Wave, lanes: &Lanes, data: &mut Data) {
        let (mut reader, mut stray) = (self.setup.memory.reader(), 0);
        for_lanes!(lane in lanes.active => {
            let (address, bytes) = (lanes.addresses[lane], &mut data.values[lane][..lanes.lengths[lane] as usize]);
            if !reader.read(address, bytes) {
                match self.setup.read_constants(address, bytes) {
                    Some(length) if self.checks.is_some() => data.taint(lane, low_bits(lanes.lengths[lane]) & !low_bits(length as u8)),
                    Some(_) => {}
                    None => stray |= 1 << lane,
                }
            }
        });
        self.account(wave, lanes, stray, Touch::Read);
    }

    pub(super) fn write_global(&mut self, wave: &Wave, lanes: &Lanes, data: &Data) {
        self.require_defined_data(wave, lanes, data);
        let (mut writer, mut stray) = (self.setup.memory.writer(), 0);
        for_lanes!(lane in lanes.active => {
            stray |= (!writer.write(lanes.addresses[lane], &data.values[lane][..lanes.lengths[lane] as usize]) as u64) << lane;
        });
        self.account(wave, lanes, stray, Touch::Write);
    }

    fn require_defined_data(&mut self, wave: &Wave, lanes: &Lanes, data: &Data) {
        for_lanes!(lane in data.tainted & lanes.active => {
            if u32::from(data.undefined[lane]) & low_bits(lanes.lengths[lane]) != 0 {
                return self.report_undefined(wave, data.origin, &format_args!("the data of lane {lane}"), "is stored to memory");
            }
        });
    }

    /// Applies `run` to device memory for one lane after another, and puts the old values in `old`.
    fn update_global(
        &mut self,
        wave: &Wave,
        lanes: &Lanes,
        old: &mut Data,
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
                old.values[lane][..length].copy_from_slice(stored);
                stored.copy_from_slice(&run(lane, old.word(lane, length as u32)).to_le_bytes()[..length]);
            });
            stray |= u64::from(!is_inside) << lane;
        });
        self.account(wave, lanes, stray, Touch::Atomic);
    }

    pub(super) fn atomic(&mut self, wave: &mut Wave, atomic: &Atomic) -> Result<(), &'static str> {
        let bytes = 4 * u32::from(atomic.op.dwords);
        let mut lanes = self.resolve(wave, &atomic.address, bytes)?;
        let is_defined = self.has_defined_address(wave, wave.exec());
        // An atomic that is partly out of a buffer's range does nothing.
        for_lanes!(lane in lanes.active => { lanes.active &= !(u64::from(!is_defined || u32::from(lanes.lengths[lane]) < bytes) << lane) });
        let data = Data::from_registers(wave, atomic.data, Field::WHOLE);
        let expected = atomic.compare.map_or_else(Data::new, |registers| {
            Data::from_registers(wave, registers, Field::WHOLE)
        });
        let run = |lane: usize, old: u64| {
            (atomic.op.run)(old, data.word(lane, bytes), expected.word(lane, bytes))
        };
        let mut old = Data { origin: Some(wave.pc), ..Data::new() };
        if atomic.address.is_lds() {
            let mut new = Data::new();
            for_lanes!(lane in lanes.active => {
                let mut one = Lanes { active: 1 << lane, ..lanes.clone() };
                self.read_lds(wave, &mut one, &mut old, Touch::Atomic);
                new.values[lane] = u128::from(run(lane, old.word(lane, bytes))).to_le_bytes();
                let inputs = if atomic.op.exchanges { 0 } else { old.tainted } | data.tainted | expected.tainted;
                new.taint(lane, (inputs >> lane & 1) as u32 * low_bits(bytes as u8));
                self.write_lds(wave, &mut one, &new, Touch::Atomic);
            });
        } else {
            self.require_defined_data(wave, &lanes, &data);
            self.require_defined_data(wave, &lanes, &expected);
            self.update_global(wave, &lanes, &mut old, run);
        }
        if let Some(registers) = atomic.returns {
            old.to_registers(wave, registers, Field::WHOLE, Field::WHOLE, false);
        }
        Ok(())
    }

    /// A scalar access is treated as one lane for each dword.
    pub(super) fn scalar_memory(&mut self, wave: &mut Wave, access: &ScalarMemory) {
        let (address, length) = self.resolve_scalar(wave, access);
        let length = if self.has_defined_address(wave, ALL_LANES) { length } else { 0 };
        let (mut lanes, mut data) =
            (Lanes::new(length.min(4) as u32, (1 << length.div_ceil(4)) - 1), Data::new());
        for (dword, index) in access.data.indices().enumerate() {
            lanes.addresses[dword] = address.wrapping_add(4 * dword as u64);
            if matches!(access.action, ScalarAction::Store) {
                data.values[dword] = u128::from(wave.scalars[index]).to_le_bytes();
            }
        }
        if !matches!(access.action, ScalarAction::Load(_)) {
            self.require_defined(wave, access.data, ALL_LANES, "is stored to memory");
        }
        match access.action {
            ScalarAction::Store => self.write_global(wave, &lanes, &data),
            ScalarAction::Atomic { op, returns } => {
                let lanes = Lanes {
                    addresses: lanes.addresses,
                    ..Lanes::new(length as u32, lanes.active & 1)
                };
                self.update_global(wave, &lanes, &mut data, |_, old| {
                    (op.run)(old, wave.scalar(access.data), 0)
                });
                if returns {
                    wave.define_scalar(access.data, data.word(0, 8));
                }
            }
            ScalarAction::Load(field) => {
                self.read_global(wave, &lanes, &mut data);
                for (dword, index) in access.data.indices().enumerate() {
                    wave.scalars[index] = field.extract(data.word(dword, 4) as u32);
                    let bits = (0..4).fold(0, |bits, byte| {
                        bits | (u64::from(data.undefined[dword] >> byte & 1) * 0xff) << (8 * byte)
                    });
                    wave.undefined_scalars[index] =
                        Undefined { any: bits, origin: Some(wave.pc), ..Undefined::NONE };
                }
            }
        }
    }
}
