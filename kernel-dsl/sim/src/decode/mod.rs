//! Statements to instructions: checks the operands, and notes the registers that each one touches.

mod control;
mod cross_lane;
mod matrix;
mod memory;
mod unknown;
mod vector;

pub(crate) use matrix::Layouts;

use crate::Arch;
use crate::isa::{Input, Op, ScalarInstruction, Type, float, scalar};
use crate::program::{Class, Counter, File, Instruction, Registers};
use crate::syntax::{Arguments, Modifier, Operand, Parsed, Problem, Statement, Value};

/// Modifiers that choose a cache policy, and change no value.
const CACHE_POLICY: [&str; 11] =
    ["glc", "slc", "dlc", "sc0", "sc1", "nt", "nv", "th", "scope", "noglc", "noslc"];

/// What decoding needs to know about a statement's surroundings.
pub(crate) struct Context<'a> {
    pub arch: Arch,
    /// The setting of `s_set_vgpr_msb`, unless it depends on the path taken.
    pub vgpr_msb: Option<u8>,
    /// The instruction that the statement's operand names, if it is a label.
    pub target: Option<u32>,
    pub layouts: &'a mut Layouts,
    /// Whether to keep an instruction that cannot be decoded.
    pub lenient: bool,
}

/// The fields of `s_set_vgpr_msb`.
#[derive(Clone, Copy)]
enum Slot {
    Source(usize),
    Destination,
}

struct Decoder<'a> {
    arch: Arch,
    vgpr_msb: Option<u8>,
    mnemonic: &'a str,
    arguments: Arguments<'a>,
    /// The next operand to take.
    position: usize,
    counter: Option<Counter>,
    reads: Vec<Registers>,
    address_reads: Vec<Registers>,
    writes: Vec<Registers>,
}

pub(crate) fn decode(statement: &Statement, mut context: Context) -> Parsed<Instruction> {
    let lower_case = statement.mnemonic.to_ascii_lowercase();
    let mnemonic = ["_dpp", "_sdwa", "_e32", "_e64"]
        .iter()
        .fold(&*lower_case, |name, suffix| name.strip_suffix(suffix).unwrap_or(name));
    let new_decoder = |context: &Context| Decoder {
        arch: context.arch,
        vgpr_msb: context.vgpr_msb,
        mnemonic,
        arguments: statement.arguments.clone().unwrap_or_default(),
        position: 0,
        counter: None,
        reads: Vec::new(),
        address_reads: Vec::new(),
        writes: Vec::new(),
    };
    let mut decoder = new_decoder(&context);
    let (class, op) = match decoder.instruction(statement, &mut context) {
        Err(Problem::Invalid(reason)) if context.lenient || mnemonic.starts_with('.') => {
            decoder = new_decoder(&context);
            (decoder.guess().ok_or_else(|| reason.clone())?, Op::Unknown(reason))
        }
        decoded => decoded?,
    };
    Ok(Instruction {
        line: statement.line,
        text: statement.text.to_owned(),
        comment: statement.comment.clone(),
        mnemonic: mnemonic.to_owned(),
        class,
        counter: decoder.counter,
        reads: decoder.reads,
        address_reads: decoder.address_reads,
        writes: decoder.writes,
        address: statement.address,
        writes_through: decoder.arguments.modifiers.iter().any(|(name, _)| *name == "sc1"),
        op,
    })
}

/// Drops the parts of an RDNA mnemonic that its gfx9 namesake lacks.
fn gfx9_name(name: &str) -> String {
    let name = name.replace("_num_", "_");
    if name.starts_with("mad_") { name } else { name.replace("_nc_", "_") }
}

impl<'a> Decoder<'a> {
    fn instruction(
        &mut self,
        statement: &Statement<'a>,
        context: &mut Context,
    ) -> Parsed<(Class, Op)> {
        let (unit, name) = self.mnemonic.split_once('_').ok_or_else(|| self.unknown())?;
        if let Some(decoded) = self.without_operands(statement, context.target)? {
            return Ok(decoded);
        }
        let decoded = match unit {
            "s" if name.contains("load_")
                || name.starts_with("store_")
                || name.starts_with("atomic_") =>
            {
                self.scalar_memory(name)
            }
            "s" => self.control(name, statement).transpose().unwrap_or_else(|| self.scalar(name)),
            "v" if name.starts_with("mfma_") || name.starts_with("wmma_") => {
                self.matrix(name, context.layouts)
            }
            "v" => {
                self.cross_lane(name).transpose().unwrap_or_else(|| self.vector(name, statement))
            }
            "ds" => self.cross_lane(self.mnemonic).transpose().unwrap_or_else(|| self.lds(name)),
            "buffer" | "global" | "flat" | "scratch" => self.vector_memory(unit, name),
            "tensor" => self.tensor(name),
            _ => Err(self.unknown()),
        };
        // An unknown mnemonic is the better message, but it is looked up before any operand is missed.
        match (&statement.arguments, decoded) {
            (Err(problem), decoded) if self.position > 0 || decoded.is_ok() => Err(problem.clone()),
            (_, decoded) => decoded.and_then(|decoded| self.finish().map(|()| decoded)),
        }
    }

    fn scalar(&mut self, name: &str) -> Parsed<(Class, Op)> {
        let saves_exec = name.contains("_saveexec");
        let name = gfx9_name(name).replace("_co_", "_").replace("_saveexec", "");
        let op = scalar::lookup(&name)
            .filter(|op| !saves_exec || op.sources.len() == 2)
            .ok_or_else(|| self.unknown())?;
        let destination =
            op.result.map(|ty| self.scalar_destination(self.dwords(ty))).transpose()?.flatten();
        let mut inputs = [Input::Constant(op.immediate.into()); 3];
        for (index, &ty) in op.sources.iter().enumerate() {
            inputs[index] = if saves_exec && index == 1 {
                let exec = Registers::scalar(Registers::EXEC.first, self.dwords(ty));
                self.writes.push(exec);
                self.read(exec)
            } else {
                self.scalar_input(ty)?
            };
        }
        if let Some(old) = destination.filter(|_| op.reads_destination) {
            inputs[op.sources.len()] = self.read(old);
        }
        self.reads.extend(op.reads_scc.then_some(Registers::SCC));
        self.writes.extend((!matches!(op.scc, scalar::Scc::Keeps)).then_some(Registers::SCC));
        Ok((Class::Salu, Op::Scalar(ScalarInstruction { op, destination, inputs, saves_exec })))
    }

    fn unknown(&self) -> Problem {
        if self.mnemonic.starts_with('.') {
            return "data among the instructions cannot be executed".into();
        }
        format!("unknown instruction `{}` for {}", self.mnemonic, self.arch).into()
    }

    /// Refuses the instruction unless the chip has it.
    fn require(&self, available: bool) -> Parsed<()> {
        if available { Ok(()) } else { Err(self.unknown()) }
    }

    /// Refuses whatever was written and not understood.
    fn finish(&self) -> Parsed<()> {
        if self.position < self.arguments.operands.len() {
            return Err(format!("`{}` takes {} operands here", self.mnemonic, self.position).into());
        }
        match self.arguments.modifiers.iter().find(|(name, _)| !CACHE_POLICY.contains(name)) {
            Some((name, _)) => {
                Err(format!("the modifier `{name}` is not simulated on this instruction").into())
            }
            None => Ok(()),
        }
    }

    fn dwords(&self, ty: Type) -> u16 {
        match ty {
            Type::B64 | Type::F64 => 2,
            Type::Mask => self.arch.wave_size() as u16 / 32,
            _ => 1,
        }
    }

    /// The part of VCC or EXEC that this chip's waves use.
    fn lane_mask(&self, pair: Registers) -> Registers {
        Registers::scalar(pair.first, self.dwords(Type::Mask))
    }

    fn remaining(&self) -> usize {
        self.arguments.operands.len().saturating_sub(self.position)
    }

    fn operand(&mut self) -> Parsed<Operand> {
        self.position += 1;
        self.arguments
            .operands
            .get(self.position - 1)
            .copied()
            .ok_or_else(|| format!("operand {} is missing", self.position).into())
    }

    fn expected<T>(&self, what: &str) -> Parsed<T> {
        Err(format!("operand {} must be {what}", self.position).into())
    }

    /// The next operand, which may have no `-` or `|..|`.
    fn plain(&mut self) -> Parsed<Value> {
        let operand = self.operand()?;
        if operand.neg || operand.abs || operand.sext {
            self.expected("free of modifiers")
        } else {
            Ok(operand.value)
        }
    }

    fn integer(&mut self) -> Parsed<i64> {
        match self.plain()? {
            Value::Integer(value) => Ok(value),
            _ => self.expected("an integer"),
        }
    }

    /// Checks the size and the alignment of registers, and adds the upper bits of a VGPR's number.
    fn resolve(&self, mut registers: Registers, count: u16, slot: Slot) -> Parsed<Registers> {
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
    fn optional_vector(&mut self, count: u16, slot: Slot) -> Parsed<Option<Registers>> {
        match self.plain()? {
            Value::Registers(registers) if registers.file != File::Scalar => {
                self.resolve(registers, count, slot).map(Some)
            }
            Value::Nothing => Ok(None),
            _ => self.expected("a vector register"),
        }
    }

    fn vector_source(&mut self, count: u16, slot: Slot) -> Parsed<Registers> {
        let registers = self
            .optional_vector(count, slot)?
            .map_or_else(|| self.expected("a vector register"), Ok)?;
        self.reads.push(registers);
        Ok(registers)
    }

    fn vector_destination(&mut self, count: u16) -> Parsed<Registers> {
        let registers = self
            .optional_vector(count, Slot::Destination)?
            .map_or_else(|| self.expected("a vector register"), Ok)?;
        self.writes.push(registers);
        Ok(registers)
    }

    fn optional_scalar(&mut self, count: u16) -> Parsed<Option<Registers>> {
        match self.plain()? {
            Value::Registers(registers) if registers.file == File::Scalar => {
                self.resolve(registers, count, Slot::Destination).map(Some)
            }
            Value::Nothing => Ok(None),
            _ => self.expected("a scalar register"),
        }
    }

    fn scalar_source(&mut self, count: u16) -> Parsed<Registers> {
        let registers =
            self.optional_scalar(count)?.map_or_else(|| self.expected("a scalar register"), Ok)?;
        self.reads.push(registers);
        Ok(registers)
    }

    /// Nothing for `null`.
    fn scalar_destination(&mut self, count: u16) -> Parsed<Option<Registers>> {
        let registers = self.optional_scalar(count)?;
        self.writes.extend(registers);
        Ok(registers)
    }

    fn required_scalar_destination(&mut self, count: u16) -> Parsed<Registers> {
        self.scalar_destination(count)?.map_or_else(|| self.expected("a scalar register"), Ok)
    }

    fn read(&mut self, registers: Registers) -> Input {
        self.reads.push(registers);
        Input::Registers(registers)
    }

    /// A register of any file, or a constant in the encoding of `ty`.
    fn input(&mut self, value: Value, ty: Type, slot: Slot) -> Parsed<Input> {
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

    fn scalar_input(&mut self, ty: Type) -> Parsed<Input> {
        match self.plain()? {
            Value::Registers(registers) if registers.file != File::Scalar => {
                self.expected("a scalar register or a constant")
            }
            value => self.input(value, ty, Slot::Source(0)),
        }
    }

    /// Takes a modifier, so that [`Decoder::finish`] does not refuse it.
    fn modifier(&mut self, name: &str) -> Option<Modifier<'a>> {
        let index = self.arguments.modifiers.iter().position(|(found, _)| *found == name)?;
        Some(self.arguments.modifiers.remove(index).1)
    }

    fn flag(&mut self, name: &str) -> bool {
        self.modifier(name).is_some()
    }

    fn number(&mut self, name: &str, range: std::ops::RangeInclusive<i64>) -> Parsed<Option<i64>> {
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
    fn bit_list(&mut self, name: &str, default: u32) -> Parsed<u32> {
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
