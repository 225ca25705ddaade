//! Loads, stores and atomics, in LDS and in device memory.

use super::{Decoder, Slot, gfx9_name};
use crate::Arch;
use crate::isa::{
    Address, Atomic, Field, Input, Op, Place, ScalarAction, ScalarMemory, Transfer, Transpose,
    Type, atomic,
};
use crate::program::{Class, Counter, Registers};
use crate::syntax::{Modifier, Parsed, Value};

/// What the end of a mnemonic says about each lane's data.
#[derive(Clone, Copy)]
struct Width {
    bytes: u32,
    signed: bool,
    /// For a `d16` form, whether it uses the upper half of the register.
    half: Option<bool>,
    transpose: Option<Transpose>,
}

impl Width {
    fn parse(name: &str, arch: Arch) -> Option<Self> {
        let transposing = |bytes, transpose| {
            Some(Self { bytes, signed: false, half: None, transpose: Some(transpose) })
        };
        match (name, arch) {
            ("b64_tr_b16", Arch::Gfx950) => return transposing(8, Transpose::Columns(16)),
            ("b64_tr_b8", Arch::Gfx950) => return transposing(8, Transpose::Columns(8)),
            ("b64_tr_b4", Arch::Gfx950) => return transposing(8, Transpose::Columns(4)),
            ("tr4_b64", Arch::Gfx1250) => return transposing(8, Transpose::Nibbles),
            ("tr_b128", Arch::Gfx1201 | Arch::Gfx1250) | ("tr16_b128", Arch::Gfx1250) => {
                return transposing(16, Transpose::Shorts);
            }
            ("tr_b64", Arch::Gfx1201 | Arch::Gfx1250) | ("tr8_b64", Arch::Gfx1250) => {
                return transposing(8, Transpose::Bytes);
            }
            _ => {}
        }
        let half = name.contains("d16").then(|| name.contains("d16_hi"));
        let name = ["d16_hi", "d16"]
            .iter()
            .fold(name, |name, part| name.trim_start_matches(part).trim_end_matches(part))
            .trim_matches('_');
        let bytes = match name {
            "byte" | "ubyte" | "sbyte" | "b8" | "u8" | "i8" => 1,
            "short" | "ushort" | "sshort" | "b16" | "u16" | "i16" => 2,
            _ if half.is_some() => return None,
            "dword" | "b32" => 4,
            "dwordx2" | "b64" => 8,
            "dwordx3" | "b96" => 12,
            "dwordx4" | "b128" => 16,
            "dwordx8" | "b256" => 32,
            "dwordx16" | "b512" => 64,
            _ => return None,
        };
        Some(Self {
            bytes,
            signed: matches!(name, "sbyte" | "sshort" | "i8" | "i16"),
            half,
            transpose: None,
        })
    }

    fn dwords(self) -> u16 {
        self.bytes.div_ceil(4) as u16
    }

    fn transfer(self, from: Place, to: Place) -> Transfer {
        Transfer { from, to, bytes: self.bytes, signed: self.signed, transpose: self.transpose }
    }
}

impl Decoder<'_> {
    pub(super) fn store_counter(&self) -> Counter {
        if self.arch.is_cdna() { Counter::Vector } else { Counter::Store }
    }

    fn width(&self, name: &str) -> Parsed<Width> {
        Width::parse(name, self.arch)
            .filter(|width| width.bytes <= 16)
            .ok_or_else(|| self.unknown())
    }

    /// Notes whatever `parse` reads as part of an address.
    fn addressing<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        let before = self.reads.len();
        let result = parse(self)?;
        self.address_reads.extend(&self.reads[before..]);
        Ok(result)
    }

    fn loaded(&mut self, width: Width) -> Parsed<Place> {
        let registers = self.vector_destination(width.dwords())?;
        // With SRAM ECC, which the CDNA chips and gfx1250 have, a `d16` load clears the other half.
        let preserves = width.half.is_some() && matches!(self.arch, Arch::Gfx1100 | Arch::Gfx1201);
        Ok(Place::Registers {
            registers,
            field: width.half.map_or(Field::WHOLE, Field::half),
            preserves,
        })
    }

    fn stored(&mut self, width: Width, slot: Slot) -> Parsed<Place> {
        let registers = self.vector_source(width.dwords(), slot)?;
        Ok(Place::Registers {
            registers,
            field: width.half.map_or(Field::WHOLE, Field::half),
            preserves: false,
        })
    }

    fn lds_by_lane(&mut self, offset: u32, stride: u32) -> Place {
        self.reads.push(Registers::M0);
        self.address_reads.push(Registers::M0);
        Place::Memory(Address::LdsByLane { offset, stride })
    }

    fn lds_base(&mut self, slot: Slot) -> Parsed<Registers> {
        self.addressing(|decoder| decoder.vector_source(1, slot))
    }

    fn unsigned(&mut self, name: &str, most: i64) -> Parsed<u32> {
        Ok(self.number(name, 0..=most)?.unwrap_or(0) as u32)
    }

    pub(super) fn lds(&mut self, name: &str) -> Parsed<(Class, Op)> {
        self.counter = Some(Counter::Lds);
        let verb = ["read", "load", "write", "store"]
            .iter()
            .find_map(|verb| Some((matches!(*verb, "read" | "load"), name.strip_prefix(verb)?)));
        let Some((is_read, form)) = verb.filter(|_| !name.contains("xchg")) else {
            return self.lds_atomic(name);
        };
        let forms = [
            ("2st64_", 64),
            ("_2addr_stride64_", 64),
            ("2_", 1),
            ("_2addr_", 1),
            ("_addtid_", 0),
            ("_", 0),
        ];
        let (stride, width) = forms
            .iter()
            .find_map(|(prefix, stride)| Some((*stride, form.strip_prefix(prefix)?)))
            .ok_or_else(|| self.unknown())?;
        let width = self.width(width)?;
        self.require(
            (is_read || width.transpose.is_none()) && (stride == 0 || matches!(width.bytes, 4 | 8)),
        )?;
        let offsets = match stride {
            0 => vec![self.unsigned("offset", 0xffff)?],
            _ => [self.unsigned("offset0", 255)?, self.unsigned("offset1", 255)?]
                .map(|offset| offset * stride * width.bytes)
                .into(),
        };
        let all = if is_read {
            Some(self.loaded(Width { bytes: width.bytes * offsets.len() as u32, ..width })?)
        } else {
            None
        };
        let base =
            (!form.contains("addtid")).then(|| self.lds_base(Slot::Source(0))).transpose()?;
        let mut transfers = Vec::new();
        for (index, offset) in offsets.into_iter().enumerate() {
            let lds = base.map_or_else(
                || self.lds_by_lane(offset, 4),
                |base| Place::Memory(Address::Lds { base, offset }),
            );
            transfers.push(match all {
                Some(Place::Registers { registers, field, preserves }) => {
                    let registers = Registers {
                        count: width.dwords(),
                        ..registers.nth(index as u16 * width.dwords())
                    };
                    width.transfer(lds, Place::Registers { registers, field, preserves })
                }
                _ => width.transfer(self.stored(width, Slot::Source(1 + index))?, lds),
            });
        }
        Ok((if is_read { Class::LdsRead } else { Class::LdsWrite }, Op::Transfers(transfers)))
    }

    fn lds_atomic(&mut self, name: &str) -> Parsed<(Class, Op)> {
        let op =
            atomic::lookup(&gfx9_name(name).replace("_rtn", "")).ok_or_else(|| self.unknown())?;
        let returns =
            name.contains("_rtn").then(|| self.vector_destination(op.dwords)).transpose()?;
        let address = Address::Lds {
            base: self.lds_base(Slot::Source(0))?,
            offset: self.unsigned("offset", 0xffff)?,
        };
        let first = self.vector_source(op.dwords, Slot::Source(1))?;
        let (data, compare) = match op
            .compares
            .then(|| self.vector_source(op.dwords, Slot::Source(2)))
            .transpose()?
        {
            Some(second) if self.arch.is_cdna() => (second, Some(first)),
            second => (first, second),
        };
        Ok((Class::LdsWrite, Op::Atomic(Atomic { op, address, data, compare, returns })))
    }

    /// Buffer, global, flat and scratch instructions. A flat address is taken to be a global one.
    pub(super) fn vector_memory(&mut self, unit: &str, name: &str) -> Parsed<(Class, Op)> {
        let (verb, form) = name.split_once('_').ok_or_else(|| self.unknown())?;
        let (class, counter, transfer) = match verb {
            "atomic" => return self.vector_atomic(unit, form),
            "load" if form.starts_with("async_to_lds_") => {
                self.require(self.arch == Arch::Gfx1250 && unit == "global")?;
                let (width, base) = (self.width(&form[13..])?, self.lds_base(Slot::Destination)?);
                let (global, offset) = self
                    .address(unit, width.bytes, |_| Ok(()))
                    .map(|(address, offset, ())| (address, offset))?;
                (
                    Class::LoadToLds,
                    Counter::AsyncLoad,
                    width.transfer(
                        Place::Memory(global),
                        Place::Memory(Address::Lds { base, offset }),
                    ),
                )
            }
            "store" if form.starts_with("async_from_lds_") => {
                self.require(self.arch == Arch::Gfx1250 && unit == "global")?;
                let width = self.width(&form[15..])?;
                let (global, offset, base) =
                    self.address(unit, width.bytes, |decoder| decoder.lds_base(Slot::Source(1)))?;
                (
                    Class::StoreFromLds,
                    Counter::AsyncStore,
                    width.transfer(
                        Place::Memory(Address::Lds { base, offset }),
                        Place::Memory(global),
                    ),
                )
            }
            "load" if self.flag("lds") || form.starts_with("lds_") => {
                let width = self.width(form.trim_start_matches("lds_"))?;
                if !self.arch.is_cdna()
                    || width.bytes == 8
                    || width.bytes > 8 && self.arch != Arch::Gfx950
                {
                    return Err(format!(
                        "{} cannot load {} bytes a lane straight to LDS",
                        self.arch, width.bytes
                    )
                    .into());
                }
                // Older assemblers wanted a destination, and ignored it.
                self.position = usize::from(unit == "buffer" && self.remaining() == 4);
                let (global, offset, ()) = self.address(unit, width.bytes, |_| Ok(()))?;
                let lds = self.lds_by_lane(offset, if width.bytes > 4 { 16 } else { 4 });
                (Class::LoadToLds, Counter::Vector, width.transfer(Place::Memory(global), lds))
            }
            "load" => {
                let width = self.width(form)?;
                let to = self.loaded(width)?;
                (
                    Class::Load,
                    Counter::Vector,
                    width.transfer(
                        Place::Memory(self.address(unit, width.bytes, |_| Ok(()))?.0),
                        to,
                    ),
                )
            }
            "store" => {
                let width = self.width(form)?;
                self.require(width.transpose.is_none())?;
                let (address, from) =
                    self.address_and_data(unit, width.bytes, |decoder, slot| {
                        decoder.stored(width, slot)
                    })?;
                (Class::Store, self.store_counter(), width.transfer(from, Place::Memory(address)))
            }
            _ => return Err(self.unknown()),
        };
        self.counter = Some(counter);
        Ok((class, Op::Transfers(vec![transfer])))
    }

    fn vector_atomic(&mut self, unit: &str, form: &str) -> Parsed<(Class, Op)> {
        let mut op = atomic::lookup(&gfx9_name(form))
            .filter(|_| unit != "scratch")
            .ok_or_else(|| self.unknown())?;
        match (self.arch, form) {
            (Arch::Gfx1100, "pk_add_f16" | "pk_add_bf16") | (Arch::Gfx90a, "pk_add_bf16") => {
                return Err(self.unknown());
            }
            (Arch::Gfx942, "pk_add_bf16") => self.require(unit != "buffer")?,
            (Arch::Gfx90a, "add_f32") => op.run = atomic::add_f32_flushing,
            _ => {}
        }
        let wants_old = self.flag("glc")
            || self.flag("sc0")
            || matches!(self.modifier("th"), Some(Modifier::Word(hint)) if hint.contains("RETURN"));
        let mut returns = (wants_old && unit != "buffer")
            .then(|| self.vector_destination(op.dwords))
            .transpose()?;
        let dwords = op.dwords * (1 + u16::from(op.compares));
        let (address, both) =
            self.address_and_data(unit, 4 * u32::from(op.dwords), |decoder, slot| {
                decoder.vector_source(dwords, slot)
            })?;
        let data = Registers { count: op.dwords, ..both };
        if wants_old && unit == "buffer" {
            self.writes.push(data);
            returns = Some(data);
        }
        let compare = op.compares.then_some(Registers { first: data.end(), ..data });
        self.counter = Some(if wants_old { Counter::Vector } else { self.store_counter() });
        Ok((Class::Atomic, Op::Atomic(Atomic { op, address, data, compare, returns })))
    }

    /// A buffer instruction names its data first; the others, in the middle of the address.
    fn address_and_data<T>(
        &mut self,
        unit: &str,
        bytes: u32,
        data: impl FnOnce(&mut Self, Slot) -> Parsed<T>,
    ) -> Parsed<(Address, T)> {
        if unit == "buffer" {
            let data = data(self, Slot::Destination)?;
            return Ok((self.addressing(Self::buffer_address)?.0, data));
        }
        self.address(unit, bytes, |decoder| data(decoder, Slot::Source(1)))
            .map(|(address, _, data)| (address, data))
    }

    /// An address, its immediate offset, and whatever `middle` finds after its vector part.
    fn address<T>(
        &mut self,
        unit: &str,
        bytes: u32,
        middle: impl FnOnce(&mut Self) -> Parsed<T>,
    ) -> Parsed<(Address, u32, T)> {
        if unit == "buffer" {
            let (address, offset) = self.addressing(Self::buffer_address)?;
            return Ok((address, offset, middle(self)?));
        }
        let limit = if self.arch.is_gfx12() { 1 << 23 } else { 1 << 12 };
        let offset = self.number("offset", -limit..=limit - 1)?.unwrap_or(0);
        let has_base = matches!(self.arguments.operands.last().map(|last| last.value), Some(Value::Registers(last)) if last.is_scalar());
        let lane = self
            .optional_vector(if has_base || unit == "scratch" { 1 } else { 2 }, Slot::Source(0))?;
        self.reads.extend(lane);
        self.address_reads.extend(lane);
        let data = middle(self)?;
        let scale = if self.flag("scale_offset") { bytes } else { 1 };
        let address = self.addressing(|decoder| {
            if unit == "scratch" {
                return Ok(Address::Scratch {
                    base: decoder.scalar_input(Type::B32)?,
                    lane,
                    scale,
                    offset,
                });
            }
            let base =
                if unit == "flat" && !has_base { None } else { decoder.optional_scalar(2)? };
            decoder.reads.extend(base);

            Ok(Address::Global {
                base,
                lane: lane.ok_or("the address needs a vector register")?,
                scale,
                offset,
            })
        })?;
        Ok((address, offset as u32, data))
    }

    fn buffer_address(&mut self) -> Parsed<(Address, u32)> {
        let (has_index, has_offset) = (self.flag("idxen"), self.flag("offen"));
        let count = u16::from(has_index) + u16::from(has_offset);
        let lanes = match count {
            0 if self.plain()? == Value::Nothing => None,
            0 => return self.expected("`off`, as there is neither `offen` nor `idxen`"),
            _ => Some(self.vector_source(count, Slot::Source(0))?),
        };
        // LLVM's assembler would drop the upper bits of a larger offset without a word.
        let offset =
            self.unsigned("offset", if self.arch.is_gfx12() { (1 << 23) - 1 } else { 4095 })?;
        let address = Address::Buffer {
            index: lanes.filter(|_| has_index).map(|lanes| lanes.nth(0)),
            lane_offset: lanes.filter(|_| has_offset).map(|lanes| lanes.nth(count - 1)),
            resource: self.scalar_source(4)?,
            scalar_offset: self.scalar_input(Type::B32)?,
            offset,
        };
        Ok((address, offset))
    }

    pub(super) fn scalar_memory(&mut self, name: &str) -> Parsed<(Class, Op)> {
        let (verb, form) =
            name.trim_start_matches("buffer_").split_once('_').ok_or_else(|| self.unknown())?;
        let width = Width::parse(form, self.arch)
            .filter(|width| width.half.is_none() && width.transpose.is_none());
        let (data, action) = match (verb, width, atomic::lookup(form)) {
            ("load", Some(width), _) => {
                let field = Field { shift: 0, bits: 8 * width.bytes.min(4), signed: width.signed };
                (self.required_scalar_destination(width.dwords())?, ScalarAction::Load(field))
            }
            ("store", Some(width), _) if self.arch.is_cdna() && width.bytes >= 4 => {
                (self.scalar_source(width.dwords())?, ScalarAction::Store)
            }
            ("atomic", _, Some(op)) if self.arch.is_cdna() && !op.compares => {
                let (data, returns) = (self.scalar_source(op.dwords)?, self.flag("glc"));
                self.writes.extend(returns.then_some(data));
                (data, ScalarAction::Atomic { op, returns })
            }
            _ => return Err(self.unknown()),
        };
        let (base, second) = self.addressing(|decoder| {
            let base = decoder.scalar_source(if name.starts_with("buffer_") { 4 } else { 2 })?;
            Ok((
                base,
                if decoder.remaining() > 0 {
                    decoder.scalar_input(Type::B32)?
                } else {
                    Input::Constant(0)
                },
            ))
        })?;
        let offset = self.number("offset", -(1 << 23)..=(1 << 23) - 1)?.unwrap_or(0);
        let (scalar_offset, offset) = match second {
            Input::Constant(immediate) => {
                (Input::Constant(0), offset + i64::from(immediate as i32))
            }
            register => (register, offset),
        };
        let scale =
            if self.flag("scale_offset") { width.map_or(1, |width| width.bytes) } else { 1 };
        self.counter = Some(Counter::Scalar);
        Ok((
            Class::ScalarLoad,
            Op::ScalarMemory(ScalarMemory { data, base, scalar_offset, scale, offset, action }),
        ))
    }

    pub(super) fn tensor(&mut self, name: &str) -> Parsed<(Class, Op)> {
        let class = match (name, self.arch) {
            ("load_to_lds", Arch::Gfx1250) => Class::LoadToLds,
            ("store_from_lds", Arch::Gfx1250) => Class::StoreFromLds,
            _ => return Err(self.unknown()),
        };
        let sizes = if self.remaining() > 2 { &[4, 8, 4, 4][..] } else { &[4, 8] };
        let groups = self.addressing(|decoder| {
            sizes.iter().map(|&size| decoder.scalar_source(size)).collect()
        })?;
        self.counter = Some(Counter::Tensor);
        Ok((class, Op::Tensor(groups)))
    }
}
