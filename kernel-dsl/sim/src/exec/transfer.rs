//! Moves data between registers, LDS, scratch and device memory.

use super::data::{Data, low_bits};
use super::wave::{Undefined, Wave};
use super::{ALL_LANES, Executor, Lanes, for_lanes};
use crate::FindingKind;
use crate::check::Touch;
use crate::isa::{Address, Atomic, Field, Place, ScalarAction, ScalarMemory, Transfer};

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
        let mut data = Data::new();
        self.fetch(wave, &transfers[0], is_defined, &mut data)?;
        let [first, second] = transfers else {
            return self.deliver(wave, &transfers[0], &data, is_defined);
        };
        let mut more = Data::new();
        self.fetch(wave, second, is_defined, &mut more)?;
        self.deliver(wave, first, &data, is_defined)?;
        self.deliver(wave, second, &more, is_defined)
    }

    fn fetch(
        &mut self,
        wave: &Wave,
        transfer: &Transfer,
        is_defined: bool,
        data: &mut Data,
    ) -> Result<(), &'static str> {
        let address = match transfer.from {
            Place::Registers { registers, field, .. } => {
                data.take_registers(wave, registers, field);
                return Ok(());
            }
            Place::Memory(_) if !is_defined => return Ok(()),
            Place::Memory(address) => wave.effective(address),
        };
        let mut lanes = Lanes::new(transfer.bytes, wave.exec());
        self.resolve_side(wave, transfer, &address, &mut lanes)?;
        match address {
            Address::Scratch { .. } => for_lanes!(lane in lanes.active => {
                let mut bytes = [0; 16];
                for (byte, index) in self.scratch_range(wave, &lanes, lane).enumerate() {
                    bytes[byte] = wave.scratch[index].unwrap_or(0xff);
                    data.taint(lane, u32::from(wave.scratch[index].is_none()) << byte);
                }
                data.set(lane, &bytes);
            }),
            _ if address.is_lds() => self.read_lds(wave, &mut lanes, data, Touch::Read),
            _ => self.read_global(wave, &lanes, data),
        }
        data.origin = Some(wave.pc);
        let Some(transpose) = transfer.transpose else { return Ok(()) };
        if wave.exec() != wave.lanes && wave.exec() != 0 {
            self.report(wave, FindingKind::DisputedBehaviour, None, || {
                "a transposing load needs every lane on in EXEC".into()
            });
        }
        *data = data.transposed(transpose, self.setup.program.arch.wave_size());
        Ok(())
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
            Place::Memory(address) => wave.effective(address),
        };
        let mut lanes = Lanes::new(transfer.bytes_written(), wave.exec());
        self.resolve_side(wave, transfer, &address, &mut lanes)?;
        match address {
            Address::Scratch { .. } => for_lanes!(lane in lanes.active => {
                for (byte, index) in self.scratch_range(wave, &lanes, lane).enumerate() {
                    wave.scratch[index] = (data.undefined[lane] >> byte & 1 == 0).then_some(data.bytes(lane)[byte]);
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

    pub(super) fn atomic(&mut self, wave: &mut Wave, atomic: &Atomic) -> Result<(), &'static str> {
        let bytes = 4 * u32::from(atomic.op.dwords);
        let mut lanes = Lanes::new(bytes, wave.exec());
        self.resolve(wave, &atomic.address, &mut lanes)?;
        let is_defined = self.has_defined_address(wave, wave.exec());
        // An atomic that is partly out of a buffer's range does nothing.
        for_lanes!(lane in lanes.active => { lanes.active &= !(u64::from(!is_defined || u32::from(lanes.lengths[lane]) < bytes) << lane) });
        let (mut data, mut expected) = (Data::new(), Data::new());
        data.take_registers(wave, atomic.data, Field::WHOLE);
        if let Some(registers) = atomic.compare {
            expected.take_registers(wave, registers, Field::WHOLE);
        }
        let run = |lane: usize, old: u64| {
            (atomic.op.run)(old, data.word(lane, bytes), expected.word(lane, bytes))
        };
        let mut old = Data::new();
        old.origin = Some(wave.pc);
        if atomic.address.is_lds() {
            let mut new = Data::new();
            for_lanes!(lane in lanes.active => {
                let mut one = Lanes { active: 1 << lane, ..lanes.clone() };
                self.read_lds(wave, &mut one, &mut old, Touch::Atomic);
                new.set(lane, &run(lane, old.word(lane, bytes)).to_le_bytes());
                let inputs = if atomic.op.exchanges { 0 } else { old.tainted } | data.tainted | expected.tainted;
                new.taint(lane, (inputs >> lane & 1) as u32 * low_bits(bytes as u8));
                self.write_lds(wave, &mut one, &new, Touch::Atomic);
            });
        } else {
            self.require_defined_data(wave, &lanes, &data);
            self.require_defined_data(wave, &lanes, &expected);
            self.update_global(wave, &lanes, &mut old, atomic.op.is_packed, run);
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
                data.set(dword, &wave.scalars[index].to_le_bytes());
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
                self.update_global(wave, &lanes, &mut data, false, |_, old| {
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
