//! Takes a statement's operands and modifiers, one at a time.

use super::{Decoder, Slot};
use crate::Arch;
use crate::isa::{Input, Type, float};
use crate::program::{File, Registers};
use crate::syntax::{Modifier, Operand, Parsed, Value};

impl<'a> Decoder<'a> {
    pub(super) fn dwords(&self, ty: Type) -> u16 {
        match ty {
            Type::B64 | Type::F64 => 2,
            Type::Mask => self.arch.wave_size() as u16 / 32,
            _ => 1,
        }
    }

    /// The part of VCC or EXEC that this chip's waves use.
    pub(super) fn lane_mask(&self, pair: Registers) -> Registers {
        Registers::scalar(pair.first, self.dwords(Type::Mask))
    }

    pub(super) fn remaining(&self) -> usize {
        self.arguments.operands.len().saturating_sub(self.position)
    }

    pub(super) fn operand(&mut self) -> Parsed<Operand> {
        self.position += 1;
        self.arguments
            .operands
            .get(self.position - 1)
            .copied()
            .ok_or_else(|| format!("operand {} is missing", self.position).into())
    }

    pub(super) fn expected<T>(&self, what: &str) -> Parsed<T> {
        Err(format!("operand {} must be {what}", self.position).into())
    }

    /// The next operand, which may have no `-` or `|..|`.
    pub(super) fn plain(&mut self) -> Parsed<Value> {
        let operand = self.operand()?;
        if operand.neg || operand.abs || operand.sext {
            self.expected("free of modifiers")
        } else {
            Ok(operand.value)
        }
    }

    pub(super) fn integer(&mut self) -> Parsed<i64> {
        match self.plain()? {
            Value::Integer(value) => Ok(value),
            _ => self.expected("an integer"),
        }
    }

    /// Checks the size and the alignment of registers, and adds the upper bits of a VGPR's number.
    pub(super) fn resolve(
        &self,
        mut registers: Registers,
        count: u16,
        slot: Slot,
    ) -> Parsed<Registers> {
        if registers.count != count {
            return self.expected(&format!("{count} registers wide"));
        }
        let alignment = match registers.file {
            File::Scalar => count.next_power_of_two().min(4),
            _ if matches!(self.arch, Arch::Gfx1100 | Arch::Gfx1201) => 1,
            _ => count.min(2),
        };
        if !registers.first.is_multiple_of(alignment) {
            return self.expected(&format!("aligned to {alignment} registers"));
        }
        match registers.file {
            File::Accumulator if !self.arch.is_cdna() => {
                return self.expected("a VGPR, as this chip has no AGPRs");
            }
            File::Vector => {
                let setting = self
                    .vgpr_msb
                    .ok_or("the setting of `s_set_vgpr_msb` here depends on the path taken")?;
                let shift = if let Slot::Source(index) = slot { 2 * index.min(2) } else { 6 };
                registers.first += u16::from(setting >> shift & 3) << 8;
                if registers.end() > if self.arch == Arch::Gfx1250 { 1024 } else { 256 } {
                    return self.expected("within the register file");
                }
            }
            _ => {}
        }
        Ok(registers)
    }

    /// The next operand as VGPRs or AGPRs, or nothing for `off`. It is not noted as read or written.
    pub(super) fn optional_vector(&mut self, count: u16, slot: Slot) -> Parsed<Option<Registers>> {
        match self.plain()? {
            Value::Registers(registers) if registers.file != File::Scalar => {
                self.resolve(registers, count, slot).map(Some)
            }
            Value::Nothing => Ok(None),
            _ => self.expected("a vector register"),
        }
    }

    pub(super) fn vector_source(&mut self, count: u16, slot: Slot) -> Parsed<Registers> {
        let registers = self
            .optional_vector(count, slot)?
            .map_or_else(|| self.expected("a vector register"), Ok)?;
        self.reads.push(registers);
        Ok(registers)
    }

    pub(super) fn vector_destination(&mut self, count: u16) -> Parsed<Registers> {
        let registers = self
            .optional_vector(count, Slot::Destination)?
            .map_or_else(|| self.expected("a vector register"), Ok)?;
        self.writes.push(registers);
        Ok(registers)
    }

    pub(super) fn optional_scalar(&mut self, count: u16) -> Parsed<Option<Registers>> {
        match self.plain()? {
            Value::Registers(registers) if registers.file == File::Scalar => {
                self.resolve(registers, count, Slot::Destination).map(Some)
            }
            Value::Nothing => Ok(None),
            _ => self.expected("a scalar register"),
        }
    }

    pub(super) fn scalar_source(&mut self, count: u16) -> Parsed<Registers> {
        let registers =
            self.optional_scalar(count)?.map_or_else(|| self.expected("a scalar register"), Ok)?;
        self.reads.push(registers);
        Ok(registers)
    }

    /// Nothing for `null`.
    pub(super) fn scalar_destination(&mut self, count: u16) -> Parsed<Option<Registers>> {
        let registers = self.optional_scalar(count)?;
        self.writes.extend(registers);
        Ok(registers)
    }

    pub(super) fn required_scalar_destination(&mut self, count: u16) -> Parsed<Registers> {
        self.scalar_destination(count)?.map_or_else(|| self.expected("a scalar register"), Ok)
    }

    pub(super) fn read(&mut self, registers: Registers) -> Input {
        self.reads.push(registers);
        Input::Registers(registers)
    }

    /// A register of any file, or a constant in the encoding of `ty`.
    pub(super) fn input(&mut self, value: Value, ty: Type, slot: Slot) -> Parsed<Input> {
        let wide = self.dwords(ty) == 2;
        Ok(Input::Constant(match value {
            Value::Registers(registers) => {
                return self
                    .resolve(registers, self.dwords(ty), slot)
                    .map(|registers| self.read(registers));
            }
            Value::Nothing => 0,
            Value::Float(value) if wide => value.to_bits(),
            Value::Float(value) if matches!(ty, Type::F16 | Type::RawF16) => {
                float::to_f16(value as f32).into()
            }
            Value::Float(value) if ty == Type::Bf16 => float::to_bf16(value as f32).into(),
            Value::Float(value) => (value as f32).to_bits().into(),
            // A 32-bit literal is the upper half of a double.
            Value::Integer(value @ 65..=0xffff_ffff) if ty == Type::F64 => (value as u64) << 32,
            // Before gfx1250, an integer that is not inline is a 32-bit literal, and only signed operands extend its sign.
            Value::Integer(value @ ..-16)
                if wide && self.arch != Arch::Gfx1250 && !self.mnemonic.contains("i64") =>
            {
                (value as u32).into()
            }
            Value::Integer(value @ 0x8000_0000..=0xffff_ffff)
                if wide && self.arch != Arch::Gfx1250 && self.mnemonic.contains("i64") =>
            {
                value as i32 as u64
            }
            Value::Integer(value) if wide => value as u64,
            Value::Integer(value @ -0x8000_0000..=0xffff_ffff) => (value as u32).into(),
            Value::Integer(_) => return self.expected("a number that fits 32 bits"),
        }))
    }

    pub(super) fn scalar_input(&mut self, ty: Type) -> Parsed<Input> {
        match self.plain()? {
            Value::Registers(registers) if registers.file != File::Scalar => {
                self.expected("a scalar register or a constant")
            }
            value => self.input(value, ty, Slot::Source(0)),
        }
    }

    /// Takes a modifier, so that [`Decoder::finish`] does not refuse it.
    pub(super) fn modifier(&mut self, name: &str) -> Option<Modifier<'a>> {
        let index = self.arguments.modifiers.iter().position(|(found, _)| *found == name)?;
        Some(self.arguments.modifiers.remove(index).1)
    }

    pub(super) fn flag(&mut self, name: &str) -> bool {
        self.modifier(name).is_some()
    }

    pub(super) fn number(
        &mut self,
        name: &str,
        range: std::ops::RangeInclusive<i64>,
    ) -> Parsed<Option<i64>> {
        match self.modifier(name) {
            None => Ok(None),
            Some(Modifier::Number(value)) if range.contains(&value) => Ok(Some(value)),
            Some(_) => {
                Err(format!("`{name}` must be a number from {} to {}", range.start(), range.end())
                    .into())
            }
        }
    }

    /// A list such as `op_sel:[0,1]` as bits. Entries that are left out come from `default`.
    pub(super) fn bit_list(&mut self, name: &str, default: u32) -> Parsed<u32> {
        match self.modifier(name) {
            None => Ok(default),
            Some(Modifier::List(list)) if list.len() <= 4 => {
                Ok(list.iter().enumerate().fold(default, |bits, (index, &bit)| {
                    bits & !(1 << index) | u32::from(bit != 0) << index
                }))
            }
            Some(_) => Err(format!("`{name}` must be a list such as [0,1]").into()),
        }
    }
}
