//! Scaled conversions between narrow and wide floats.

use super::{Decoder, Slot};
use crate::Arch;
use crate::isa::matrix::bits;
use crate::isa::narrow::{Conversion, Packed, ScalePlace};
use crate::isa::{Op, Type};
use crate::program::{Class, MatrixInput};
use crate::syntax::{Operand, Parsed, Value};

impl Decoder<'_> {
    /// Takes what follows `v_cvt_scale`, such as `f32_pk_bf16_fp4` or `_pk8_f16_fp8`.
    pub(super) fn scaled_conversion(&mut self, name: &str) -> Parsed<(Class, Op)> {
        let (kind, packing, to, from) = match name.split('_').collect::<Vec<_>>()[..] {
            [kind, to, from] => (kind, "", to, from),
            [kind, packing, to, from] => (kind, packing, to, from),
            _ => return Err(self.unknown()),
        };
        let (to, from) = (self.float_format(to)?, self.float_format(from)?);
        let (widens, narrow) = (bits(from) < bits(to), bits(from).min(bits(to)));
        let (count, operands) = match (self.arch, packing, narrow) {
            (Arch::Gfx950, "", 8) if widens => (1, 1),
            (Arch::Gfx950, "pk", 4 | 8) => (2, if from == MatrixInput::F32 { 2 } else { 1 }),
            (Arch::Gfx950, "pk32", 6) => (32, 1),
            (Arch::Gfx950, "2xpk16", 6) => (32, 2),
            (Arch::Gfx1250, "pk8", 4 | 8) => (8, 1),
            (Arch::Gfx1250, "pk16", 6) => (16, 1),
            _ => return Err(self.unknown()),
        };
        let scales_by_byte = self.arch == Arch::Gfx1250 && widens;
        self.require(
            bits(from).max(bits(to)) >= 16 && kind == if scales_by_byte { "" } else { "f32" },
        )?;

        let (source_bits, result_bits) = (count / operands * bits(from), count * bits(to));
        let destination = self.vector_destination(result_bits.div_ceil(32) as u16)?;
        let sources = (0..operands).map(|index| self.packed_source(index, from, source_bits));
        let sources = sources.collect::<Parsed<_>>()?;
        // The scale's sign does not count.
        let scale = self.operand()?.value;
        let scale = self.input(scale, Type::F32, Slot::Source(operands))?;
        let op_sel = self.bit_list("op_sel", 0)? as usize;
        let conversion = Conversion {
            from,
            to,
            count,
            sources,
            source_bit: source_bits * (op_sel & 3) % 32,
            destination,
            destination_bit: match result_bits {
                8 => 8 * (op_sel >> 2),
                16 => 16 * (op_sel >> (operands + 1) & 1),
                _ => 0,
            },
            scale,
            scale_place: if scales_by_byte {
                self.scale_bytes(narrow)?
            } else {
                ScalePlace::Exponent
            },
        };
        self.reads.extend(conversion.is_partial().then_some(destination));
        Ok((Class::Valu, Op::Conversion(Box::new(conversion))))
    }

    fn float_format(&self, name: &str) -> Parsed<MatrixInput> {
        let [fp8, bf8] = self.arch.fp8_formats().map(MatrixInput::Fp8);
        Ok(match name {
            "f32" => MatrixInput::F32,
            "f16" => MatrixInput::F16,
            "bf16" => MatrixInput::Bf16,
            "fp8" => fp8,
            "bf8" => bf8,
            "fp6" => MatrixInput::Fp6,
            "bf6" => MatrixInput::Bf6,
            "fp4" => MatrixInput::Fp4,
            _ => return Err(self.unknown()),
        })
    }

    fn packed_source(&mut self, index: usize, format: MatrixInput, bits: usize) -> Parsed<Packed> {
        let Operand { value, neg, abs, .. } = self.operand()?;
        let is_one_f32 = format == MatrixInput::F32 && bits == 32;
        let input = match value {
            _ if (neg || abs) && !is_one_f32 => return self.expected("free of modifiers"),
            Value::Registers(registers) if bits > 32 && !registers.is_scalar() => {
                let registers = self.resolve(registers, (bits / 32) as u16, Slot::Source(index))?;
                self.read(registers)
            }
            _ if bits > 32 => return self.expected("a vector register"),
            Value::Float(_) if !is_one_f32 => return self.expected("a register or an integer"),
            _ => self.input(value, Type::B32, Slot::Source(index))?,
        };
        Ok(Packed { input, abs, neg })
    }

    /// MLIR and Triton disagree on what `scale_sel` means. These are the values that Triton's
    /// kernels use, and so the ones with a witness.
    fn scale_bytes(&mut self, narrow_bits: usize) -> Parsed<ScalePlace> {
        match (self.number("scale_sel", 0..=15)?.unwrap_or(0), narrow_bits) {
            (0, 8) => Ok(ScalePlace::Bytes([0, 0])),
            (0, _) | (8, 8) => Ok(ScalePlace::Bytes([0, 1])),
            _ => Err("only `scale_sel` 0, and 8 for 8-bit floats, are simulated".into()),
        }
    }
}
