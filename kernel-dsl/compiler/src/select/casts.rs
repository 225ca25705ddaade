//! Conversions between the types that arithmetic is done in, and saturation to narrow integers.

use crate::ir::{Binary, Element};
use crate::machine::Builder;
use crate::machine::Operand::{self, Imm};
use crate::machine::opcode::*;

/// The least and the greatest value of an integer type.
fn range(element: Element) -> [i64; 2] {
    let greatest = element.largest() as i64;
    [if element.is_unsigned() { 0 } else { !greatest }, greatest]
}

impl Builder {
    /// A widened `from` as a widened `to`. For a narrow float that is an f32 which has yet to be rounded.
    pub(super) fn convert(&mut self, value: Operand, from: Element, to: Element) -> Operand {
        match (from.is_integer(), to.is_integer()) {
            (true, true) => self.saturate(value, from, to),
            (true, false) => self.float_from_integer(value, from, to),
            (false, true) => self.integer_from_float(value, from.widened(), to),
            (false, false) => self.float_from_float(value, from.widened(), to),
        }
    }

    fn float_from_float(&mut self, value: Operand, from: Element, to: Element) -> Operand {
        match (from, to) {
            (Element::F32, Element::F64) => self.valu_wide(V_F64_FROM_F32, 2, &[value]),
            (Element::F32, _) | (_, Element::F64) => value,
            (_, Element::F32) => self.valu(V_F32_FROM_F64, &[value]),
            _ => self.round_to_odd(value),
        }
    }

    fn float_from_integer(&mut self, value: Operand, from: Element, to: Element) -> Operand {
        let [single, double] = match from {
            Element::U32 => [V_F32_FROM_U32, V_F64_FROM_U32],
            _ => [V_F32_FROM_I32, V_F64_FROM_I32],
        };
        // Going through f32 must not round twice.
        let wide = match (from.bits(), to) {
            (64, Element::F64) => self.f64_from_long(value, double),
            (64, _) => {
                let odd = self.long_rounded_to_odd(value);
                self.f64_from_long(odd, double)
            }
            (_, Element::F32) => return self.valu(single, &[value]),
            (32, _) | (_, Element::F64) => self.valu_wide(double, 2, &[value]),
            _ => return self.valu(single, &[value]),
        };
        self.float_from_float(wide, Element::F64, to)
    }

    fn integer_from_float(&mut self, value: Operand, from: Element, to: Element) -> Operand {
        let (whole, [signed, unsigned]) = match from {
            Element::F64 => {
                (self.valu_wide(V_ROUND_F64, 2, &[value]), [V_I32_FROM_F64, V_U32_FROM_F64])
            }
            _ => (self.valu(V_ROUND_F32, &[value]), [V_I32_FROM_F32, V_U32_FROM_F32]),
        };
        match to {
            Element::I64 => {
                let whole = self.float_from_float(whole, from, Element::F64);
                self.long_from_f64(whole)
            }
            Element::U32 => self.valu(unsigned, &[whole]),
            _ => {
                let word = self.valu(signed, &[whole]);
                self.saturate(word, Element::I32, to)
            }
        }
    }

    fn saturate(&mut self, mut value: Operand, from: Element, to: Element) -> Operand {
        let ([least, greatest], [lowest, highest]) = (range(from), range(to));
        let limits =
            [(Binary::Max, lowest, least < lowest), (Binary::Min, highest, greatest > highest)];
        if from.widened() == Element::I32 && limits[0].2 && limits[1].2 {
            return self.valu(V_MED3, &[value, Imm(lowest as u32), Imm(highest as u32)]);
        }
        for (how, limit, _) in limits.into_iter().filter(|limit| limit.2) {
            value = match from {
                Element::I64 => {
                    let limit = self.wide_constant(limit as u64);
                    self.long_arithmetic(how, value, limit)
                }
                _ => self.integer_arithmetic(how, value, Imm(limit as u32), from),
            };
        }
        match (from, to) {
            (Element::I64, Element::I64) => value,
            (_, Element::I64) => {
                let high =
                    if from.is_unsigned() { Imm(0) } else { self.shr_signed(value, Imm(31)) };
                self.gather(&[value, high]).into()
            }
            _ => value.word(0),
        }
    }

    /// Truncates an f64 to f32 and sets the last bit if that lost anything.
    fn round_to_odd(&mut self, value: Operand) -> Operand {
        let value = self.gather(&[value.word(0), value.word(1)]);
        let nearest = self.valu(V_F32_FROM_F64, &[value.into()]);
        let back = self.vgprs(2);
        self.valu_into(V_F64_FROM_F32, &[back], &[nearest]);
        let lost = self.valu_wide(V_ADD_F64, 2, &[value.into(), Operand::Negated(back)]);
        let signs = self.valu(V_XOR, &[lost.word(1), value.word(1).into()]);
        let overshoot = self.valu(V_SHR, &[Imm(31), signs]);
        let truncated = self.valu(V_SUB, &[nearest, overshoot]);
        let odd = self.valu(V_OR, &[Imm(1), truncated]);
        let inexact = self.lanes_where(V_NE_F64, value.into(), back.into());
        self.select(inexact, odd, nearest)
    }
}
