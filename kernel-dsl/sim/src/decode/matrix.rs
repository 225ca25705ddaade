//! MFMA and WMMA.

use super::{Decoder, Slot};
use crate::Arch;
use crate::isa::matrix::{self, Accumulator, Layout};
use crate::isa::{MatrixInstruction, Op, Scales, Type};
use crate::program::{Class, File, MatrixInput, MatrixShape, Registers};
use crate::syntax::{Modifier, Parsed, Value};
use std::array::from_fn;
use std::sync::Arc;

/// The layouts made so far. A kernel has many matrix instructions, and few kinds.
#[derive(Default)]
pub(crate) struct Layouts(Vec<(bool, Arc<Layout>)>);

impl Layouts {
    fn get(
        &mut self,
        arch: Arch,
        shape: MatrixShape,
        accumulator: Accumulator,
        high: bool,
    ) -> Arc<Layout> {
        let known = self.0.iter().position(|(is_high, layout)| {
            (*is_high, layout.shape, layout.accumulator) == (high, shape, accumulator)
        });
        let index = known.unwrap_or_else(|| {
            self.0.push((high, Arc::new(Layout::new(arch, shape, accumulator, high))));
            self.0.len() - 1
        });
        self.0[index].1.clone()
    }
}

/// Splits `f32_32x32x4_2b_f16` or `f32_32x32x4bf16_1k` into the result's type, M, K and the inputs' type.
fn split_name(name: &str) -> Option<(&str, u32, u32, &str)> {
    let (result, rest) = name.split_once('_')?;
    let mut extents = rest.splitn(3, 'x');
    let (m, n, rest) = (extents.next()?, extents.next()?, extents.next()?);
    let (k, inputs) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
    let inputs = ["_2b", "_4b", "_16b", "_"]
        .iter()
        .fold(inputs, |inputs, prefix| inputs.strip_prefix(prefix).unwrap_or(inputs));
    let k: u8 = k.parse().ok()?;
    (m == n && matches!(m, "4" | "16" | "32")).then_some((
        result,
        m.parse().ok()?,
        k.into(),
        inputs.trim_end_matches("_1k"),
    ))
}

impl Decoder<'_> {
    pub(super) fn matrix(&mut self, name: &str, layouts: &mut Layouts) -> Parsed<(Class, Op)> {
        let (unit, form) = name.split_once('_').unwrap_or_default();
        self.require((unit != "wmma") == self.arch.is_cdna())?;
        let scaled = form.strip_prefix("scale_").filter(|form| form.ends_with("f8f6f4"));
        let (is_scaled, is_sparse) = (scaled.is_some(), unit == "smfmac");
        let (result, m, k, types) =
            split_name(scaled.unwrap_or(form)).ok_or_else(|| self.unknown())?;
        let (family, inputs) = self.matrix_inputs(types)?;
        let accumulator = match (result, family) {
            ("f64", "f64") => Accumulator::F64,
            ("i32", "i8" | "iu8") => Accumulator::I32,
            ("f32", "f32" | "xf32" | "f16" | "bf16" | "fp8" | "f8f6f4") => Accumulator::F32,
            ("f16", "f16" | "fp8") if !self.arch.is_cdna() => Accumulator::F16,
            ("bf16", "bf16") if !self.arch.is_cdna() => Accumulator::Bf16,
            _ => return Err(self.unknown()),
        };
        // A shape too shallow to fill the lanes is several independent blocks.
        let least_per_lane = match family {
            "f64" | "f32" => 1,
            "xf32" => 2,
            "bf16" if self.arch == Arch::Gfx90a && !name.ends_with("_1k") => 2,
            _ => 4,
        };
        let blocks =
            if self.arch.is_cdna() { (64 * least_per_lane / (m * k).max(1)).max(1) } else { 1 };
        let narrow = inputs.iter().all(|&input| matrix::bits(input) < 8);
        let cycles = match is_sparse {
            true => matrix::sparse_cycles(self.arch, family, [m, k]),
            false => matrix::cycles(self.arch, family, [m, k, blocks], narrow),
        };
        let cycles = cycles.filter(|_| m == 16 || self.arch.is_cdna() && (m == 32 || blocks > 1));
        let shape = MatrixShape {
            m,
            n: m,
            k,
            blocks,
            inputs,
            cycles: cycles.ok_or_else(|| self.unknown())?,
        };
        let op_sel = self.bit_list("op_sel", 0)?;
        let layout = layouts.get(
            self.arch,
            shape,
            accumulator,
            self.arch == Arch::Gfx1100 && op_sel & 4 != 0,
        );

        let d = self.vector_destination(layout.accumulator_registers)?;
        let a = self
            .vector_source(layout.factor_registers[0] >> u16::from(is_sparse), Slot::Source(0))?;
        let b = self.vector_source(layout.factor_registers[1], Slot::Source(1))?;
        let sparsity = is_sparse.then(|| self.sparsity(inputs[0])).transpose()?;
        let c = match if is_sparse { Value::Registers(d) } else { self.plain()? } {
            Value::Registers(c) if c.file != d.file => {
                return self.expected("a constant, or in the same register file as the result");
            }
            Value::Registers(c) => {
                self.resolve(c, d.count, Slot::Source(2)).map(|c| self.read(c))?
            }
            constant => {
                let ty = match accumulator {
                    Accumulator::F64 => Type::F64,
                    Accumulator::F16 => Type::F16,
                    _ => Type::F32,
                };
                self.input(constant, ty, Slot::Source(2))?
            }
        };
        let mut scales = None;
        if is_scaled {
            let op_sel_hi = self.bit_list("op_sel_hi", 0)?;
            let mut scale = |index: usize| {
                let input = match self.plain()? {
                    Value::Registers(registers) if registers.file == File::Vector => {
                        // `s_set_vgpr_msb` does not reach these operands.
                        self.read(registers.nth(0))
                    }
                    value @ (Value::Integer(_) | Value::Float(_)) if self.arch.is_cdna() => {
                        self.input(value, Type::B32, Slot::Source(0))?
                    }
                    _ => return self.expected("a VGPR, or on gfx950 a constant"),
                };
                if self.arch.is_cdna() {
                    return Ok(Scales::ByLane(
                        input,
                        (op_sel >> index & 1 | (op_sel_hi >> index & 1) << 1) as usize,
                    ));
                }
                let half = self.modifier(["matrix_a_scale", "matrix_b_scale"][index]);
                Ok(Scales::ByByte(
                    input,
                    if matches!(
                        half,
                        Some(Modifier::Word("MATRIX_SCALE_ROW1") | Modifier::Number(1))
                    ) {
                        16
                    } else {
                        0
                    },
                ))
            };
            scales = Some([scale(0)?, scale(1)?]);
        }
        let _ = (self.flag("matrix_a_reuse"), self.flag("matrix_b_reuse"));
        let (broadcasts, saturates) =
            (self.broadcasts(shape)?, accumulator == Accumulator::I32 && self.flag("clamp"));
        Ok((
            Class::Matrix(shape),
            Op::Matrix(Box::new(MatrixInstruction {
                layout,
                d,
                factors: [a, b],
                c,
                broadcasts,
                scales,
                saturates,
                sparsity,
            })),
        ))
    }

    /// A register holds several sets of positions, and `abid` picks one unless `cbsz` is set.
    fn sparsity(&mut self, input: MatrixInput) -> Parsed<(Registers, u32)> {
        let (positions, set_bits) =
            (self.vector_source(1, Slot::Source(2))?, 128 / matrix::bits(input));
        let set = self.number("abid", 0..=15)?.unwrap_or(0) as usize;
        let first_only = self.number("cbsz", 0..=7)?.unwrap_or(0) & 3 != 0;
        Ok((positions, if first_only { 0 } else { (set * set_bits % 32) as u32 }))
    }

    /// The family that decides the instruction's speed, and the types of A and B.
    fn matrix_inputs<'n>(&mut self, types: &'n str) -> Parsed<(&'n str, [MatrixInput; 2])> {
        use MatrixInput::{Bf6, Bf16, F16, F32, F64, Fp4, Fp6, I8, U8, Xf32};
        let [fp8, bf8] = self.arch.fp8_formats().map(MatrixInput::Fp8);
        let inputs = match types {
            "f64" => [F64; 2],
            "f32" => [F32; 2],
            "xf32" => [Xf32; 2],
            "f16" => [F16; 2],
            "bf16" => [Bf16; 2],
            "i8" => [I8; 2],
            "iu8" => self
                .bit_list("neg_lo", 0)
                .map(|signed| [1, 2].map(|bit| if signed & bit != 0 { I8 } else { U8 }))?,
            "fp8_fp8" => return Ok(("fp8", [fp8, fp8])),
            "fp8_bf8" => return Ok(("fp8", [fp8, bf8])),
            "bf8_fp8" => return Ok(("fp8", [bf8, fp8])),
            "bf8_bf8" => return Ok(("fp8", [bf8, bf8])),
            "f8f6f4" => {
                let [a, b] = if self.arch.is_cdna() {
                    ["cbsz", "blgp"]
                } else {
                    ["matrix_a_fmt", "matrix_b_fmt"]
                };
                let mut format = |name: &str| match self.modifier(name) {
                    None | Some(Modifier::Number(0) | Modifier::Word("MATRIX_FMT_FP8")) => Ok(fp8),
                    Some(Modifier::Number(1) | Modifier::Word("MATRIX_FMT_BF8")) => Ok(bf8),
                    Some(Modifier::Number(2) | Modifier::Word("MATRIX_FMT_FP6")) => Ok(Fp6),
                    Some(Modifier::Number(3) | Modifier::Word("MATRIX_FMT_BF6")) => Ok(Bf6),
                    Some(Modifier::Number(4) | Modifier::Word("MATRIX_FMT_FP4")) => Ok(Fp4),
                    Some(_) => Err(format!("`{name}` names no format")),
                };
                [format(a)?, format(b)?]
            }
            _ => return Err(self.unknown()),
        };
        Ok((types, inputs))
    }

    /// `cbsz` and `abid` share one block of A among several; `blgp` moves the lanes of B.
    fn broadcasts(&mut self, shape: MatrixShape) -> Parsed<[Option<Box<[u8; 64]>>; 2]> {
        if shape.inputs[0] == MatrixInput::F64 {
            return Ok([None, None]);
        }
        let group = 1 << self.number("cbsz", 0..=shape.blocks.ilog2().into())?.unwrap_or(0);
        let chosen = self.number("abid", 0..=group - 1)?.unwrap_or(0) as usize;
        let (m, group) = (shape.m as usize, group as usize);
        let a = (group > 1).then(|| {
            Box::new(from_fn(|lane| ((lane / m / group * group + chosen) * m + lane % m) as u8))
        });
        let pattern = self.number("blgp", 0..=7)?.unwrap_or(0) as usize;
        let b = |lane: usize| match pattern {
            1 | 2 => 32 * (pattern - 1) + lane % 32,
            3 => (lane + 16) % 64,
            _ => 16 * (pattern - 4) + lane % 16,
        };
        Ok([a, (pattern != 0).then(|| Box::new(from_fn(|lane| b(lane) as u8)))])
    }
}
