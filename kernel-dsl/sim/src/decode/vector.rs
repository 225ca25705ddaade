//! Vector arithmetic, with its modifiers: VOP3, SDWA, DPP, packed and dual forms.

use super::{Decoder, Slot, gfx9_name};
use crate::Arch;
use crate::isa::lanes::VectorOp;
use crate::isa::{
    Field, INDEXED_DESTINATION, Input, Op, Type, VectorDestination, VectorInstruction, VectorPart,
    VectorSource, vector,
};
use crate::program::{Class, File, Registers};
use crate::syntax::{Modifier, Operand, Parsed, Statement, Value};

const TRANSCENDENTALS: [&str; 8] =
    ["exp_", "log_", "rcp_", "rsq_", "sqrt_", "sin_", "cos_", "tanh_"];

/// On gfx9 these 16-bit instructions keep the other half of their destination. The rest clear it.
const KEEP_OTHER_HALF: [&str; 10] = [
    "fma_f16",
    "mad_",
    "div_fixup",
    "min3",
    "max3",
    "med3",
    "add_i16",
    "sub_i16",
    "cvt_pk",
    "ashr_pk",
];

impl<'a> Decoder<'a> {
    pub(super) fn vector(&mut self, name: &str, statement: &Statement<'a>) -> Parsed<(Class, Op)> {
        let name = gfx9_name(name);
        self.require(self.has(&name))?;
        let mut instruction = VectorInstruction {
            parts: Vec::new(),
            dpp: self.dpp()?.map(Box::new),
            shifts_result: false,
            indexed: 0,
        };
        instruction.parts = if let Some(first) = name.strip_prefix("dual_") {
            let first = self.single(first)?;
            self.finish()?;
            let (second, arguments) =
                statement.dual.clone().ok_or("expected a second instruction after `::`")?;
            (self.mnemonic, self.arguments, self.position) = (second, arguments?, 0);
            vec![first, self.single(&gfx9_name(second.trim_start_matches("v_dual_")))?]
        } else if statement.dual.is_some() {
            return Err("only `v_dual_` instructions can be joined by `::`".into());
        } else if let Some(element) = name.strip_prefix("pk_") {
            self.packed(element)?
        } else if name.starts_with("fma_mix") {
            vec![self.mixed(&name)?]
        } else if let Some(operands @ ("s_b32" | "d_b32" | "sd_b32")) = name.strip_prefix("movrel")
        {
            instruction.indexed = u8::from(operands.starts_with('s'))
                | if operands.contains('d') { INDEXED_DESTINATION } else { 0 };
            vec![self.single("mov_b32")?]
        } else if name == "swap_b32" {
            self.swap()?
        } else {
            let selects_bits = self.arguments.modifiers.iter().any(|(name, value)| {
                *name == "dst_sel" && !matches!(value, Modifier::Word("DWORD"))
            });
            let part = self.single(&name)?;
            instruction.shifts_result =
                selects_bits || part.destination.is_some_and(|to| to.field.shift != 0);
            vec![part]
        };
        if let Some(dpp) = &instruction.dpp {
            if instruction.parts.len() != 1 {
                return Err("DPP does not apply to this instruction".into());
            }
            if dpp.enabled != u64::MAX || !dpp.zero_fills && dpp.from.contains(&None) {
                self.reads.extend(instruction.parts[0].destination.map(|to| to.registers));
            }
        }
        let is_transcendental =
            TRANSCENDENTALS.iter().any(|stem| name.trim_start_matches("s_").starts_with(stem));
        Ok((
            if is_transcendental { Class::Transcendental } else { Class::Valu },
            Op::Vector(instruction),
        ))
    }

    /// Covers the instructions that kernels are most often tempted to use on the wrong chip.
    fn has(&self, name: &str) -> bool {
        match name {
            "cvt_pk_bf16_f32" | "cvt_pk_f16_f32" | "bitop3_b32" => {
                matches!(self.arch, Arch::Gfx950 | Arch::Gfx1250)
            }
            _ if name.contains("f16_fp8")
                || name.contains("f16_bf8")
                || name.ends_with("8_f16") =>
            {
                self.arch == Arch::Gfx1250
            }
            "mov_b64" | "lshl_add_u64" => {
                matches!(self.arch, Arch::Gfx942 | Arch::Gfx950 | Arch::Gfx1250)
            }
            _ if name.contains("fp8") || name.contains("bf8") => {
                !matches!(self.arch, Arch::Gfx90a | Arch::Gfx1100)
            }
            _ if name.ends_with("_bf16")
                && !name.starts_with("dot")
                && !name.starts_with("cvt") =>
            {
                self.arch == Arch::Gfx1250
            }
            _ if name.starts_with("dual_") => !self.arch.is_cdna(),
            _ if name.starts_with("pk_") && name.ends_with("32") => {
                self.arch.is_cdna() || self.arch == Arch::Gfx1250
            }
            _ => true,
        }
    }

    /// The table's entry, and whether `clamp` is left to apply to a float result.
    fn lookup(&mut self, name: &str) -> Parsed<(VectorOp, bool)> {
        let op = vector::lookup(name).ok_or_else(|| self.unknown())?;
        match self.flag("clamp") {
            true if !matches!(op.result, Some(Type::F16 | Type::Bf16 | Type::F32 | Type::F64)) => {
                Ok((
                    vector::saturating(name)
                        .ok_or("`clamp` is not simulated on this instruction")?,
                    false,
                ))
            }
            clamps => Ok((op, clamps)),
        }
    }

    fn single(&mut self, name: &str) -> Parsed<VectorPart> {
        let accumulating = [
            ("fmac_", "fma_"),
            ("mac_", "mad_"),
            ("dot2c_", "dot2_"),
            ("dot2acc_", "dot2_"),
            ("dot4c_", "dot4_"),
        ];
        let accumulating = accumulating
            .iter()
            .find_map(|(stem, plain)| Some(format!("{plain}{}", name.strip_prefix(stem)?)));
        let (to_scalar, to_exec) = (name.starts_with("s_"), name.starts_with("cmpx_"));
        let plain = accumulating
            .clone()
            .unwrap_or_else(|| name.trim_start_matches("s_").replace("cmpx_", "cmp_"));
        let (op, clamps) = self.lookup(&plain)?;
        let written_sources = op.sources.iter().filter(|&&ty| ty != Type::Mask).count()
            - usize::from(accumulating.is_some());
        let mut op_sel = self.bit_list("op_sel", 0)?;

        let mut destination = None;
        if let Some(ty) = op.result {
            let high = self.arguments.operands.first().is_some_and(|operand| operand.high)
                || op_sel >> written_sources != 0;
            let registers = if to_scalar {
                self.required_scalar_destination(1)?
            } else {
                self.vector_destination(self.dwords(ty))?
            };
            let keeps = !to_scalar
                && (!self.arch.is_cdna()
                    || KEEP_OTHER_HALF.iter().any(|stem| name.starts_with(stem)));
            let field = if ty.is_16_bit() { Field::half(high) } else { Field::WHOLE };
            destination = Some(self.placed(VectorDestination {
                registers,
                ty,
                field,
                preserves: ty.is_16_bit() && keeps,
            })?);
        }
        let mut masks = Vec::new();
        if op.has_mask && self.remaining() > written_sources {
            masks.extend(self.scalar_destination(self.dwords(Type::Mask))?);
        } else if op.has_mask && (!to_exec || self.arch.is_cdna()) {
            masks.push(self.lane_mask(Registers::VCC));
            self.writes.extend(&masks);
        }
        if to_exec {
            masks.push(self.lane_mask(Registers::EXEC));
            self.writes.push(self.lane_mask(Registers::EXEC));
        }

        let mut byte = self.number("byte_sel", 0..=3)?.map(|byte| byte as u32);
        if matches!(name, "cvt_f32_fp8" | "cvt_f32_bf8") && op_sel != 0 {
            (byte, op_sel) = (Some(op_sel >> 1 & 1 | (op_sel & 1) << 1), 0);
        }
        let mut sources = Vec::new();
        for (index, &ty) in op.sources.iter().enumerate() {
            let whole =
                |input| VectorSource { input, ty, field: Field::WHOLE, abs: false, neg: false };
            let mut source = match destination {
                _ if ty == Type::Mask && self.remaining() == 0 => {
                    whole(self.read(self.lane_mask(Registers::VCC)))
                }
                _ if ty == Type::Mask => whole(self.scalar_input(ty)?),
                Some(old) if index == written_sources => {
                    VectorSource { field: old.field, ..whole(self.read(old.registers)) }
                }
                _ => self.source(index, ty, op_sel >> index & 1 == 1)?,
            };
            if let Some(byte) = byte {
                source.field = Field { shift: 8 * byte, bits: 8, signed: false };
            }
            sources.push(source);
        }
        let scale = match (self.number("mul", 1..=4)?, self.number("div", 1..=2)?) {
            (None, None) => None,
            (times, over) => Some(times.unwrap_or(1) as f32 / over.unwrap_or(1) as f32),
        };
        let immediate = if name.starts_with("bitop") {
            self.number("bitop3", 0..=255)?.unwrap_or(0) as u32
        } else {
            op.immediate
        };
        Ok(VectorPart { run: op.run, sources, destination, masks, immediate, clamps, scale })
    }

    /// Applies SDWA's choice of the destination's bits, and notes a destination that is partly kept as read.
    fn placed(&mut self, mut destination: VectorDestination) -> Parsed<VectorDestination> {
        let unused = self.modifier("dst_unused");
        if let Some(field) = self.sdwa_field("dst_sel")?.filter(|field| field.bits < 32) {
            let signed = matches!(unused, Some(Modifier::Word("UNUSED_SEXT")));
            destination.field = Field { signed, ..field };
            destination.preserves =
                !signed && !matches!(unused, Some(Modifier::Word("UNUSED_PAD")));
        }
        self.reads.extend(destination.preserves.then_some(destination.registers));
        Ok(destination)
    }

    fn sdwa_field(&mut self, name: &str) -> Parsed<Option<Field>> {
        let (shift, bits) = match self.modifier(name) {
            None => return Ok(None),
            Some(Modifier::Word("DWORD")) => (0, 32),
            Some(Modifier::Word("WORD_0")) => (0, 16),
            Some(Modifier::Word("WORD_1")) => (16, 16),
            Some(Modifier::Word("BYTE_0")) => (0, 8),
            Some(Modifier::Word("BYTE_1")) => (8, 8),
            Some(Modifier::Word("BYTE_2")) => (16, 8),
            Some(Modifier::Word("BYTE_3")) => (24, 8),
            Some(_) => {
                return Err(
                    format!("`{name}` must be DWORD, WORD_0, WORD_1 or BYTE_0 to BYTE_3").into()
                );
            }
        };
        Ok(Some(Field { shift, bits, signed: false }))
    }

    fn source(&mut self, index: usize, ty: Type, high: bool) -> Parsed<VectorSource> {
        let Operand { value, neg, abs, sext, high: high_half } = self.operand()?;
        if matches!(value, Value::Registers(Registers { file: File::Accumulator, .. }))
            && !self.mnemonic.contains("accvgpr")
        {
            return self.expected("a VGPR, as ordinary vector instructions cannot read AGPRs");
        }
        let input = self.input(value, ty, Slot::Source(index))?;
        let field = match self.sdwa_field(["src0_sel", "src1_sel", ""][index.min(2)])? {
            Some(field) if field.bits < 32 => {
                Field { signed: sext || ty == Type::I16 && field.bits == 16, ..field }
            }
            _ if ty.is_16_bit() => {
                Field { signed: ty == Type::I16, ..Field::half(high || high_half) }
            }
            _ => Field::WHOLE,
        };
        Ok(VectorSource { input, ty, field, abs, neg })
    }

    /// Two operations on the halves of a register, or on the registers of a pair.
    fn packed(&mut self, element: &str) -> Parsed<Vec<VectorPart>> {
        let accumulates = element == "fmac_f16";
        let (op, clamps) = self.lookup(if accumulates { "fma_f16" } else { element })?;
        let ty = op
            .result
            .filter(|&ty| !op.has_mask && self.dwords(ty) == 1)
            .ok_or_else(|| self.unknown())?;
        let (is_pair, is_move) = (!ty.is_16_bit(), element == "mov_b32");
        let registers = self.vector_destination(1 + u16::from(is_pair))?;
        let mut inputs = Vec::new();
        for index in 0..if is_move { 2 } else { op.sources.len() } {
            inputs.push(match if accumulates && index == 2 { None } else { Some(self.plain()?) } {
                None => self.read(registers),
                Some(value @ Value::Registers(_)) if is_pair => {
                    self.input(value, Type::B64, Slot::Source(index))?
                }
                Some(value) => self.input(value, ty, Slot::Source(index))?,
            });
        }
        let selects = [self.bit_list("op_sel", 0)?, self.bit_list("op_sel_hi", 7)?];
        let negates = [self.bit_list("neg_lo", 0)?, self.bit_list("neg_hi", 0)?];
        let is_gfx1250 = self.arch == Arch::Gfx1250;
        let source = |index: usize, high: bool, neg: bool| {
            let (input, field) = match inputs[index] {
                input if !is_pair => {
                    (input, Field { signed: ty == Type::I16, ..Field::half(high) })
                }
                // gfx1250 reads one dword of a scalar operand, for both halves.
                Input::Registers(pair) => (
                    Input::Registers(
                        pair.nth(u16::from(high && !(is_gfx1250 && pair.file == File::Scalar))),
                    ),
                    Field::WHOLE,
                ),
                Input::Constant(bits) => {
                    (Input::Constant(if high && !is_gfx1250 { 0 } else { bits }), Field::WHOLE)
                }
            };
            VectorSource { input, ty, field, abs: false, neg }
        };
        let part = |half: usize| {
            let sources = match is_move {
                true => vec![source(half, selects[0] >> half & 1 == 1, false)],
                false => (0..inputs.len())
                    .map(|index| {
                        source(
                            index,
                            selects[half] >> index & 1 == 1,
                            negates[half] >> index & 1 == 1,
                        )
                    })
                    .collect(),
            };
            let destination = match is_pair {
                true => VectorDestination {
                    registers: registers.nth(half as u16),
                    ty,
                    field: Field::WHOLE,
                    preserves: false,
                },
                false => VectorDestination {
                    registers,
                    ty,
                    field: Field::half(half == 1),
                    preserves: half == 1,
                },
            };
            VectorPart { clamps, ..VectorPart::new(&op, sources, destination) }
        };
        Ok(vec![part(0), part(1)])
    }

    /// An f32 FMA whose operands may each be a half.
    fn mixed(&mut self, name: &str) -> Parsed<VectorPart> {
        let (ty, field) = match name {
            "fma_mix_f32" => (Type::F32, Field::WHOLE),
            "fma_mixlo_f16" | "fma_mixhi_f16" => (Type::F16, Field::half(name == "fma_mixhi_f16")),
            "fma_mix_f32_bf16" => (Type::F32, Field::WHOLE),
            "fma_mixlo_bf16" | "fma_mixhi_bf16" => {
                (Type::Bf16, Field::half(name == "fma_mixhi_bf16"))
            }
            _ => return Err(self.unknown()),
        };
        let half = if name.ends_with("bf16") { Type::Bf16 } else { Type::F16 };
        let (op, clamps) = self.lookup("fma_f32")?;
        let registers = self.vector_destination(1)?;
        let destination =
            self.placed(VectorDestination { registers, ty, field, preserves: ty == half })?;
        let (high, is_half) = (self.bit_list("op_sel", 0)?, self.bit_list("op_sel_hi", 0)?);
        let sources = (0..3).map(|index| {
            self.source(
                index,
                if is_half >> index & 1 == 1 { half } else { Type::F32 },
                high >> index & 1 == 1,
            )
        });
        Ok(VectorPart {
            clamps,
            ..VectorPart::new(&op, sources.collect::<Parsed<_>>()?, destination)
        })
    }

    fn swap(&mut self) -> Parsed<Vec<VectorPart>> {
        let (op, _) = self.lookup("mov_b32")?;
        let (first, second) =
            (self.vector_destination(1)?, self.vector_source(1, Slot::Source(0))?);
        self.reads.push(first);
        self.writes.push(second);
        let (ty, field) = (Type::B32, Field::WHOLE);
        let copy = |(registers, from)| {
            let source =
                VectorSource { input: Input::Registers(from), ty, field, abs: false, neg: false };
            VectorPart::new(
                &op,
                vec![source],
                VectorDestination { registers, ty, field, preserves: false },
            )
        };
        Ok([(first, second), (second, first)].map(copy).into())
    }
}

impl VectorPart {
    fn new(op: &VectorOp, sources: Vec<VectorSource>, destination: VectorDestination) -> Self {
        Self {
            run: op.run,
            sources,
            destination: Some(destination),
            masks: Vec::new(),
            immediate: op.immediate,
            clamps: false,
            scale: None,
        }
    }
}
