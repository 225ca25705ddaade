//! Number formats: widening, rounding, packing and casting.

use super::Selector;
use super::values::{At, Elem, Form, Term};
use crate::ir::{Binary, Element, Op, Unary, ValueId};
use crate::machine::Operand::{self, Imm};
use crate::machine::opcode::*;
use crate::machine::{Reg, float};

pub(super) const NAN: Operand = Imm(0x7fc0_0000);
pub(super) const SIGN: Operand = Imm(0x8000_0000);
const HIGH_HALF: Operand = Imm(0xffff_0000);

fn is_e4m3(element: Element) -> bool {
    matches!(element, Element::F8E4M3 | Element::F8E4M3Fnuz)
}

/// Some adjacent bytes of a word.
#[derive(Clone, Copy)]
struct Bytes {
    word: Operand,
    first: u32,
    count: u32,
}

impl Selector<'_> {
    pub(super) fn zero(&self, element: Element) -> Elem {
        if element.bytes() < 4 { Elem::Field(Imm(0), 0) } else { Elem::Word(Imm(0)) }
    }

    pub(super) fn constant(&mut self, value: f64, element: Element) -> Elem {
        let value = element.round(value);
        let bits = if value.is_nan() { NAN } else { float(value as f32) };
        match element {
            _ if value.to_bits() == 0 => self.zero(element),
            Element::Bool | Element::I32 => Elem::Word(Imm(value as i32 as u32)),
            Element::I8 => Elem::Field(Imm(value as i32 as u32), 0),
            Element::F32 => Elem::Word(bits),
            Element::F64 => Elem::Word(self.constant_f64(value)),
            _ => Elem::Unrounded { value: bits, short_nan: true },
        }
    }

    pub(super) fn constant_f64(&mut self, value: f64) -> Operand {
        self.invariant(|this| {
            let reg = this.b.sgprs(2);
            this.b.copy(reg.word(0), Imm(value.to_bits() as u32));
            this.b.copy(reg.word(1), Imm((value.to_bits() >> 32) as u32));
            reg.into()
        })
    }

    /// The result of a value's arithmetic, as an element of its type, which may be narrower.
    pub(super) fn narrowed(&self, id: ValueId, value: Operand, short_nan: bool) -> Elem {
        let element = self.kernel[id].element;
        match element {
            Element::I8 => Elem::Field(value, 0),
            Element::Bf16 if self.is_exact_in_bf16(id) => Elem::Field(value, 2),
            _ if element.bytes() < 4 => Elem::Unrounded { value, short_nan },
            _ => Elem::Word(value),
        }
    }

    fn is_exact_in_bf16(&self, id: ValueId) -> bool {
        match self.kernel[id].op {
            Op::Cast(from) => self.kernel[from].element.bytes() == 1,
            Op::Unary(how, _) => matches!(how, Unary::Neg | Unary::Abs | Unary::Relu),
            Op::Binary(how, ..) => matches!(how, Binary::Min | Binary::Max),
            _ => false,
        }
    }

    pub(super) fn widen(&mut self, elem: Elem, element: Element) -> Operand {
        let Bytes { word, first, .. } = match elem {
            Elem::Word(word) => return word,
            Elem::Mask(Imm(all)) => return Imm(all & 1),
            Elem::Mask(mask) => return self.b.valu(V_SELECT, &[Imm(0), Imm(1), mask]),
            Elem::Field(Imm(0), _) => return Imm(0),
            // Constants are rounded already.
            Elem::Unrounded { value: constant @ Imm(_), .. } => return constant,
            Elem::Unrounded { value, .. }
                if element == Element::Bf16 && self.b.chip.packs_16_bit_floats =>
            {
                return self.b.valu(V_PACK_BF16, &[Imm(0), value]);
            }
            _ => self.bytes(elem, element),
        };
        match element {
            Element::Bf16 if first == 0 => self.b.valu(V_SHL, &[Imm(16), word]),
            Element::Bf16 => self.b.valu(V_AND, &[HIGH_HALF, word]),
            Element::I8 => self.b.valu(V_BFE_SIGNED, &[word, Imm(8 * first), Imm(8)]),
            _ => {
                let low = self.lowest(word, first);
                let from_fp8 = if is_e4m3(element) { V_F32_FROM_E4M3 } else { V_F32_FROM_E5M2 };
                self.b.valu(if element == Element::F16 { V_F32_FROM_F16 } else { from_fp8 }, &[low])
            }
        }
    }

    fn lowest(&mut self, word: Operand, byte: u32) -> Operand {
        if byte == 0 { word } else { self.b.valu(V_SHR, &[Imm(8 * byte), word]) }
    }

    /// An element's bits, in the low part of a word.
    pub(super) fn bits(&mut self, elem: Elem, element: Element) -> Operand {
        if element.bytes() >= 4 {
            return self.widen(elem, element);
        }
        let bytes = self.bytes(elem, element);
        self.lowest(bytes.word, bytes.first)
    }

    fn bytes(&mut self, elem: Elem, element: Element) -> Bytes {
        let (word, first) = match elem {
            Elem::Field(word, first) => (word, first),
            Elem::Unrounded { value, short_nan } => match element {
                Element::F16 => (self.b.valu(V_F16_FROM_F32, &[value]), 0),
                Element::Bf16 if self.b.chip.packs_16_bit_floats => {
                    (self.b.valu(V_PACK_BF16, &[value, Imm(0)]), 0)
                }
                Element::Bf16 => (self.round_at(value, 16, short_nan), 2),
                _ => (self.pack_fp8([value, Imm(0)], element), 0),
            },
            _ => unreachable!("narrow elements are fields or unrounded"),
        };
        Bytes { word, first, count: element.bytes() }
    }

    /// Adds what makes dropping an f32's low `bits` round to nearest even.
    fn round_at(&mut self, value: Operand, bits: u32, short_nan: bool) -> Operand {
        let odd = self.b.valu(V_BFE, &[value, Imm(bits), Imm(1)]);
        let rounded = self.b.valu(V_ADD3, &[value, odd, Imm((1 << (bits - 1)) - 1)]);
        if short_nan { rounded } else { self.keeping_nan(value, rounded) }
    }

    fn keeping_nan(&mut self, value: Operand, result: Operand) -> Operand {
        let ordered = self.b.lanes_where(V_EQ_F32, value, value);
        self.b.select(ordered, result, NAN)
    }

    fn pack_fp8(&mut self, values: [Operand; 2], element: Element) -> Operand {
        let largest = element.largest() as f32;
        let saturated = values.map(|value| match value {
            Imm(_) => value,
            _ => {
                let clamped = self.b.valu(V_MED3_F32, &[value, float(-largest), float(largest)]);
                self.keeping_nan(value, clamped)
            }
        });
        let word = self.b.vgprs(1);
        self.b.copy(word, Imm(0));
        self.b.valu_into(
            if is_e4m3(element) { V_PACK_E4M3 } else { V_PACK_E5M2 },
            &[word],
            &saturated,
        );
        word.into()
    }

    fn packed_bytes(&mut self, elems: &[Elem], element: Element) -> Bytes {
        let count = elems.len() as u32 * element.bytes();
        let (low, high) = match *elems {
            [elem] => return self.bytes(elem, element),
            [Elem::Unrounded { value: x, .. }, Elem::Unrounded { value: y, .. }]
                if element.is_fp8() =>
            {
                return Bytes { word: self.pack_fp8([x, y], element), first: 0, count };
            }
            [Elem::Unrounded { value: x, .. }, Elem::Unrounded { value: y, .. }]
                if self.b.chip.packs_16_bit_floats =>
            {
                let pack = if element == Element::F16 { V_PACK_F16 } else { V_PACK_BF16 };
                return Bytes { word: self.b.valu(pack, &[x, y]), first: 0, count };
            }
            _ => elems.split_at(elems.len() / 2),
        };
        let (low, high) = (self.packed_bytes(low, element), self.packed_bytes(high, element));
        if low.word == high.word && (low.first + low.count == high.first || low.word == Imm(0)) {
            return Bytes { count, ..low };
        }
        // A selector numbers the second word's bytes from 0, and the first's from 4.
        if count == 2 && low.first == high.first {
            // In a transposition the neighbouring bytes are wanted next, so take them along.
            let selector = 0x0501_0400 + 0x0101_0101 * (low.first & 2);
            let word = self.b.remembered(V_PERM, &[high.word, low.word, Imm(selector)]).into();
            return Bytes { word, first: 2 * (low.first & 1), count };
        }
        let sources =
            (low.first..low.first + low.count).chain(4 + high.first..4 + high.first + high.count);
        let selector = sources.rev().fold(0x0c0c_0c0c_u32, |selector, byte| selector << 8 | byte);
        Bytes { word: self.b.valu(V_PERM, &[high.word, low.word, Imm(selector)]), first: 0, count }
    }

    /// The words that hold these elements as memory does.
    pub(super) fn pack(&mut self, elems: &[Elem], element: Element) -> Vec<Operand> {
        let mut words = Vec::with_capacity(elems.len());
        for group in elems.chunks((4 / element.bytes()).max(1) as usize) {
            if element.bytes() < 4 {
                let bytes = self.packed_bytes(group, element);
                words.push(self.lowest(bytes.word, bytes.first));
            } else {
                let value = self.widen(group[0], element);
                words.extend((0..element.bytes() / 4).map(|word| value.word(word)));
            }
        }
        words
    }

    /// Consecutive registers that hold `count` elements along the second axis.
    pub(super) fn packed(&mut self, term: Term, at: At, count: u32) -> Reg {
        let elems: Vec<Elem> = (0..count).map(|index| self.element(term, at.step(index))).collect();
        let words = self.pack(&elems, self.element_type(term));
        self.b.gather(&words)
    }

    /// Remembers that registers hold `count` elements along the second axis.
    pub(super) fn unpack(&mut self, term: Term, at: At, count: u32, reg: Reg) {
        let bytes = self.element_type(term).bytes();
        for index in 0..count {
            let byte = index * bytes;
            let elem = match bytes {
                1 | 2 => Elem::Field(reg.word(byte / 4).into(), byte % 4),
                _ => Elem::Word(reg.part(byte / 4, bytes / 4).into()),
            };
            self.remember(term, at.step(index), elem);
        }
    }

    pub(super) fn select(&mut self, mask: Operand, yes: Elem, no: Elem, element: Element) -> Elem {
        let Operand::Reg(mask) = mask else { return if mask == Imm(0) { no } else { yes } };
        let unrounded = |elem| match elem {
            Elem::Unrounded { value, short_nan } => Some((value, short_nan)),
            Elem::Field(Imm(0), _) if element != Element::I8 => Some((Imm(0), true)),
            _ => None,
        };
        if let (Some(yes), Some(no)) = (unrounded(yes), unrounded(no)) {
            return Elem::Unrounded {
                value: self.b.select(mask, yes.0, no.0),
                short_nan: yes.1 && no.1,
            };
        }
        let (yes, no) = (self.bits(yes, element), self.bits(no, element));
        match element.bytes() {
            8 => {
                let words = [0, 1].map(|word| self.b.select(mask, yes.word(word), no.word(word)));
                Elem::Word(self.b.gather(&words).into())
            }
            4 => Elem::Word(self.b.select(mask, yes, no)),
            _ => Elem::Field(self.b.select(mask, yes, no), 0),
        }
    }

    pub(super) fn cast(&mut self, id: ValueId, from: ValueId, at: At) -> Elem {
        let [to, source] = [id, from].map(|value| self.kernel[value].element);
        if source == to {
            return self.element(from.into(), at);
        }
        let mut value = match source {
            Element::Bool => {
                let elem = self.element(from.into(), at);
                self.widen(elem, source)
            }
            _ => self.number(from, at),
        };
        let mut now = if source == Element::Bool { Element::I32 } else { source.widened() };
        let narrow_float = to.bytes() < 4 && to != Element::I8;
        // Going through f32 must not round twice.
        if source == Element::I32 && narrow_float {
            (value, now) = (self.b.valu_wide(V_F64_FROM_I32, 2, &[value]), Element::F64);
        }
        value = match (now, to.widened()) {
            (Element::F64, Element::F32) if narrow_float => self.round_to_odd(value),
            (Element::F64, Element::F32) => self.b.valu(V_F32_FROM_F64, &[value]),
            (Element::I32, Element::F32) => self.b.valu(V_F32_FROM_I32, &[value]),
            (Element::F32, Element::F64) => self.b.valu_wide(V_F64_FROM_F32, 2, &[value]),
            (Element::I32, Element::F64) => self.b.valu_wide(V_F64_FROM_I32, 2, &[value]),
            (Element::F32, Element::I32) => {
                let whole = self.b.valu(V_ROUND_F32, &[value]);
                self.b.valu(V_I32_FROM_F32, &[whole])
            }
            (Element::F64, Element::I32) => {
                let whole = self.b.valu_wide(V_ROUND_F64, 2, &[value]);
                self.b.valu(V_I32_FROM_F64, &[whole])
            }
            _ => value,
        };
        if to == Element::I8 {
            value = self.b.valu(V_MED3, &[value, Imm(-128_i32 as u32), Imm(127)]);
        }
        // Only constants that the compiler rounded may stay immediate.
        if narrow_float && matches!(value, Imm(_)) {
            value = self.b.in_vgpr(value).into();
        }
        self.narrowed(id, value, self.facts.short_nans[from.0] && now != Element::F64)
    }

    /// Truncates an f64 to f32 and sets the last bit if that lost anything.
    fn round_to_odd(&mut self, value: Operand) -> Operand {
        let value = self.b.gather(&[value.word(0), value.word(1)]);
        let nearest = self.b.valu(V_F32_FROM_F64, &[value.into()]);
        let back = self.b.vgprs(2);
        self.b.valu_into(V_F64_FROM_F32, &[back], &[nearest]);
        let lost = self.b.valu_wide(V_ADD_F64, 2, &[value.into(), Operand::Negated(back)]);
        let signs = self.b.valu(V_XOR, &[lost.word(1), value.word(1).into()]);
        let overshoot = self.b.valu(V_SHR, &[Imm(31), signs]);
        let truncated = self.b.valu(V_SUB, &[nearest, overshoot]);
        let odd = self.b.valu(V_OR, &[Imm(1), truncated]);
        let inexact = self.b.lanes_where(V_NE_F64, value.into(), back.into());
        self.b.select(inexact, odd, nearest)
    }

    /// An f32 rounded to tf32, or one of its two bf16 parts.
    pub(super) fn split_f32(&mut self, term: Term, at: At) -> Elem {
        let value = self.word(term.as_(Form::Plain), at);
        let native = self.b.chip.packs_16_bit_floats;
        match term.form {
            Form::Tf32 => Elem::Word(self.round_at(value, 13, self.facts.short_nans[term.value.0])),
            Form::High if native => {
                Elem::Unrounded { value: self.b.in_vgpr(value).into(), short_nan: false }
            }
            // Ties may go either way, and a NaN may be lost here: the low part makes up for both.
            Form::High => Elem::Field(self.b.valu(V_ADD, &[Imm(0x8000), value]), 2),
            _ => {
                let high = self.element(term.as_(Form::High), at);
                let high = self.widen(high, Element::Bf16);
                let rest = self.b.valu(V_SUB_F32, &[value, high]);
                match native {
                    true => Elem::Unrounded { value: rest, short_nan: false },
                    // Scaling by about half a unit in the last place makes truncation round, and keeps a NaN.
                    false => {
                        Elem::Field(self.b.valu(V_MUL_F32, &[float(1.0 + 0.7 / 256.0), rest]), 2)
                    }
                }
            }
        }
    }
}
