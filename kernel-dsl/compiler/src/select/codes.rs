//! Whole words of 4-bit and 8-bit codes, widened at once. This is what weights cost in a product.

use super::Selector;
use super::formats::Bits;
use super::values::{At, Form, Term};
use crate::ir::{Binary, DimId, Element, Format, Op, Placed, ValueId};
use crate::machine::Operand::{self, Imm};
use crate::machine::opcode::{self, *};
use crate::machine::{Inst, float};

/// The values of `f4e2m1`'s codes, without the sign.
const MAGNITUDES: [f32; 8] = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0];
const EACH_BYTE: u32 = 0x0101_0101;

/// Bytes for `v_perm_b32` to look up: the last four, then the first four.
type Table = [Operand; 2];

fn scaled_widening(from: Element, to: Element) -> Option<opcode::Op> {
    let forms = match from {
        Element::F4E2M1 => [V_F16_FROM_F4, V_BF16_FROM_F4],
        Element::F8E4M3 => [V_F16_FROM_E4M3, V_BF16_FROM_E4M3],
        Element::F8E5M2 => [V_F16_FROM_E5M2, V_BF16_FROM_E5M2],
        _ => return None,
    };
    (to.bits() == 16).then(|| forms[usize::from(to == Element::Bf16)])
}

/// The bits of zero or a positive normal number in a float type.
fn bits_of(number: f32, format: Format) -> u32 {
    let rebias = (126 + format.min_exponent) as u32;
    (number.to_bits() >> (23 - format.fraction_bits)).saturating_sub(rebias << format.fraction_bits)
}

impl Selector<'_> {
    /// The words that hold `count` elements, if there is a quicker way than one by one.
    pub(super) fn words_at_once(&mut self, term: Term, at: At, count: u32) -> Option<Vec<Operand>> {
        let (id, element) = (term.value, self.kernel[term.value].element);
        let is_new = self.recall(term, at).is_none() && !self.is_staged(term);
        let fills_words = element.bits() < 32 && (count * element.bits()).is_multiple_of(32);
        if term.form != Form::Plain
            || !is_new
            || !fills_words
            || self.level_of(term) < self.walks.len()
        {
            return None;
        }
        let line = std::mem::replace(&mut self.b.line, self.kernel[id].line);
        let words = match term.zeroed {
            Some(dim) => self.masked_words(id, dim, at, count),
            None if let Op::Placed(Placed::Pair(dim, x)) = self.kernel[id].op => {
                let first = self.low_half(dim, at);
                let words = self.packed(x.into(), first, 2 * count);
                Some((0..words.width()).map(|word| words.word(word).into()).collect())
            }
            None => {
                self.widened_floats(id, at, count).or_else(|| self.fused_integers(id, at, count))
            }
        };
        self.b.line = line;
        words
    }

    fn codes(&mut self, x: ValueId, at: At, count: u32) -> Bits {
        let elems: Vec<_> =
            (0..count).map(|index| self.element(x.into(), at.step(index))).collect();
        self.packed_bits(&elems, self.kernel[x].element)
    }

    pub(super) fn cast_operand(&self, id: ValueId) -> Option<ValueId> {
        if let Op::Cast(x) = self.kernel[id].op { Some(x) } else { None }
    }

    /// Zeros what is outside the walk with one mask for each word, which all rows share.
    fn masked_words(
        &mut self,
        id: ValueId,
        dim: DimId,
        at: At,
        count: u32,
    ) -> Option<Vec<Operand>> {
        let (bits, parts) = (self.kernel[id].element.bits(), &self.threads.get(at.view[1]).parts);
        let parts = parts[at.index[1] as usize..][..count as usize].chunks(32 / bits as usize);
        let has_codes =
            self.facts.expression(id).iter().any(|&x| self.kernel[x].element.bits() == 4);
        let is_in_order =
            parts.clone().all(|word| word.windows(2).all(|pair| pair[0] + 1 == pair[1]));
        if !has_codes || !is_in_order || self.threads.dim(at.view[1]) != Some(dim) {
            return None;
        }
        let (words, span) = (self.packed(id.into(), at, count), self.spans[dim.0]);
        let thread = self.invariant(|this| this.thread_part(at.view[1]));
        let masked = (0..).zip(parts).map(|(word, parts)| {
            let mut from = |position: Operand| {
                let count = self.b.sub(position, Imm(parts[0]));
                let count = self.b.sub(count, thread);
                let count = self.b.remembered(V_MED3, &[count, Imm(0), Imm(32 / bits)]);
                // No one shift empties a word.
                let half = self.b.mul(count.into(), Imm(bits / 2));
                (0..2).fold(Imm(u32::MAX), |mask, _| self.b.remembered(V_SHL, &[half, mask]).into())
            };
            let (past_end, past_start) =
                (from(span.valid), span.skipped.map_or(Imm(u32::MAX), from));
            let kept = self.b.xor(past_start, past_end);
            self.b.valu(V_AND, &[kept, words.word(word).into()])
        });
        Some(masked.collect())
    }

    /// A narrow float as a wider one, alone or times a scale that leaves it exact in `bf16`.
    fn widened_floats(&mut self, id: ValueId, at: At, count: u32) -> Option<Vec<Operand>> {
        let (kernel, to) = (self.kernel, self.kernel[id].element);
        let product =
            self.cast_operand(id).filter(|&x| kernel[x].element == Element::F32).unwrap_or(id);
        let (x, scale) = match kernel[product].op {
            Op::Binary(Binary::Mul, p, q) if to == Element::Bf16 => {
                let mut factors = [self.cast_operand(p)?, self.cast_operand(q)?];
                factors.sort_by_key(|&x| {
                    (kernel[x].element.bits(), kernel[x].element == Element::E8M0)
                });
                (factors[0], Some(factors[1]))
            }
            _ => (self.cast_operand(product)?, None),
        };
        let (from, scale_type) =
            (kernel[x].element, scale.map_or(Element::E8M0, |scale| kernel[scale].element));
        let is_power = scale_type == Element::E8M0;
        let instruction =
            scaled_widening(from, to).filter(|_| self.b.chip.scales_conversions && is_power);
        let has_table = from == Element::F4E2M1
            && (to.is_fp8() || to.bits() == 16)
            && (is_power || scale_type.is_fp8());
        let group = if instruction.is_some() { 2 } else { 4 };
        if instruction.is_none() && !has_table || !count.is_multiple_of(group) {
            return None;
        }
        let scales: Vec<Operand> = (0..count)
            .map(|index| scale.map_or(float(1.0), |scale| self.number(scale, at.step(index))))
            .collect();
        if !scales
            .chunks(group as usize)
            .all(|scales| scales.iter().all(|&scale| scale == scales[0]))
        {
            return None;
        }
        let mut words = Vec::new();
        for first in (0..count).step_by(group as usize) {
            let (codes, scale) = (self.codes(x, at.step(first), group), scales[first as usize]);
            match instruction {
                Some(op) => words.push(self.convert_pair(op, codes, scale)),
                None => words.extend(self.look_up(codes, to, scale, !is_power)),
            }
        }
        Some(words)
    }

    fn convert_pair(&mut self, op: opcode::Op, mut codes: Bits, scale: Operand) -> Operand {
        if !codes.first.is_multiple_of(codes.count) {
            codes = Bits { word: self.lowest(codes), first: 0, ..codes };
        }
        let which = ["", "op_sel:[1,0,0]", "op_sel:[0,1,0]", "op_sel:[1,1,0]"]
            [(codes.first / codes.count) as usize];
        let (result, word) = (self.b.vgprs(1), self.b.in_vgpr(codes.word));
        self.b.push(Inst::new(op, &[result.into(), word.into(), scale]).modified(which));
        result.into()
    }

    /// Four `f4e2m1` codes as one word of 8-bit floats or two of 16-bit ones.
    fn look_up(
        &mut self,
        codes: Bits,
        to: Element,
        scale: Operand,
        may_be_negative: bool,
    ) -> Vec<Operand> {
        let (byte, odd) = (codes.first / 8, self.b.shr(codes.word, 4));
        let spread = self.b.valu(V_PERM, &[odd, codes.word, Imm(0x0501_0400 + byte * EACH_BYTE)]);
        let index = self.b.valu(V_AND, &[Imm(7 * EACH_BYTE), spread]);
        let planes: Vec<Operand> = self
            .tables(to, scale)
            .into_iter()
            .map(|table| match table {
                [Imm(0), Imm(0)] => Imm(0),
                [last, first] => self.b.valu(V_PERM, &[last, first, index]),
            })
            .collect();
        let mut signs = spread;
        if to.round(-0.0).is_sign_positive() {
            // The byte of a negative zero would be NaN.
            let is_not_zero = self.b.valu(V_ADD, &[Imm(7 * EACH_BYTE), index]);
            signs = self.b.valu(V_AND, &[signs, is_not_zero]);
        }
        let (signs, top) = (self.b.valu(V_SHL, &[Imm(4), signs]), planes[planes.len() - 1]);
        let top = if may_be_negative {
            let signs = self.b.valu(V_AND, &[Imm(0x80 * EACH_BYTE), signs]);
            self.b.valu(V_XOR, &[signs, top])
        } else {
            self.b.valu(V_AND_OR, &[signs, Imm(0x80 * EACH_BYTE), top])
        };
        match planes[..] {
            [low, _] => [0x0501_0400, 0x0703_0602]
                .map(|bytes| self.b.valu(V_PERM, &[top, low, Imm(bytes)]))
                .to_vec(),
            _ => vec![top],
        }
    }

    /// For each byte of a type, lowest first: that byte of each magnitude times the scale.
    fn tables(&mut self, to: Element, scale: Operand) -> Vec<Table> {
        if let (Imm(scale), Some(format)) = (scale, to.format()) {
            let codes =
                MAGNITUDES.map(|magnitude| bits_of(magnitude * f32::from_bits(scale), format));
            let word = |first: usize, byte: u32| {
                Imm(u32::from_le_bytes(std::array::from_fn(|index| {
                    (codes[first + index] >> (8 * byte)) as u8
                })))
            };
            return (0..to.bytes()).map(|byte| [word(4, byte), word(0, byte)]).collect();
        }
        let products = MAGNITUDES.map(|magnitude| match magnitude {
            1.0 => scale,
            _ => self.b.remembered(V_MUL_F32, &[float(magnitude), scale]).into(),
        });
        let mut permute =
            |high, low, bytes| Operand::from(self.b.remembered(V_PERM, &[high, low, Imm(bytes)]));
        let pairs =
            [0, 2, 4, 6].map(|first| permute(products[first + 1], products[first], 0x0703_0602));
        [0x0504_0100, 0x0706_0302]
            .map(|bytes| [2, 0].map(|first| permute(pairs[first + 1], pairs[first], bytes)))
            .to_vec()
    }

    /// `f16(code * scale + offset)`, of a narrow integer. Alone in a half of a word, the code is a
    /// subnormal `f16`, which one instruction can multiply, add to and round.
    fn fused_integers(&mut self, id: ValueId, at: At, count: u32) -> Option<Vec<Operand>> {
        let kernel = self.kernel;
        let Op::Placed(Placed::Fma(code, scale, offset)) = kernel[self.cast_operand(id)?].op else {
            return None;
        };
        let (code, narrow_scale) = (self.cast_operand(code)?, self.cast_operand(scale)?);
        let element = kernel[code].element;
        if [id, narrow_scale].map(|x| kernel[x].element) != [Element::F16; 2]
            || !element.is_integer()
            || element.bits() > 8
        {
            return None;
        }
        let (largest, mut words) = ((1u32 << element.bits()) - 1, Vec::new());
        for index in 0..count {
            let at = at.step(index);
            let (Bits { mut word, first, .. }, scale, mut offset) =
                (self.codes(code, at, 1), self.number(scale, at), self.number(offset, at));
            if !element.is_unsigned() {
                let bias = largest / 2 + 1;
                word = self.b.xor(word, Imm(u32::MAX / largest * bias));
                offset =
                    self.b.remembered(V_FMA_F32, &[scale, float(-(bias as f32)), offset]).into();
            }
            let word = self.b.shr(word, first & 8);
            let halves = self.b.and(word, Imm((largest * 0x0001_0001) << (first % 8)));
            let factor =
                self.b.remembered(V_MUL_F32, &[float(2f32.powi(24 - first as i32 % 8)), scale]);
            if index % 2 == 0 {
                words.push(self.b.vgprs(1).into());
            }
            let operands = [
                words[words.len() - 1],
                self.b.in_vgpr(halves).into(),
                factor.into(),
                self.b.in_vgpr(offset).into(),
            ];
            let half =
                ["op_sel_hi:[1,0,0]", "op_sel:[1,0,0] op_sel_hi:[1,0,0]"][first as usize / 16];
            self.b.push(
                Inst::new([V_FMA_LOW_F16, V_FMA_HIGH_F16][index as usize % 2], &operands)
                    .modified(half),
            );
        }
        Some(words)
    }
}
