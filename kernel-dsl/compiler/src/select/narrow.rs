//! Conversions of `f4e2m1` and `e8m0`, for which most chips have no instruction.

use crate::machine::Operand::{self, Imm};
use crate::machine::opcode::*;
use crate::machine::{Builder, Inst, float};

const MAGNITUDE: Operand = Imm(0x7fff_ffff);
const EXPONENT: Operand = Imm(0x7f80_0000);
/// 2^-127, the least e8m0, which as an f32 is subnormal.
const LEAST_SCALE: Operand = Imm(0x0040_0000);

impl Builder {
    pub(super) fn unsigned_field(&mut self, word: Operand, first: u32, count: u32) -> Operand {
        if word.is_vector() {
            return self.remembered(V_BFE, &[word, Imm(first), Imm(count)]).into();
        }
        let low = self.shr(word, first);
        self.and(low, Imm((1 << count) - 1))
    }

    pub(super) fn signed_field(&mut self, word: Operand, first: u32, count: u32) -> Operand {
        if word.is_vector() {
            return self.valu(V_BFE_SIGNED, &[word, Imm(first), Imm(count)]);
        }
        let top = self.shl(word, 32 - first - count);
        self.shr_signed(top, Imm(32 - count))
    }

    /// With its exponent at the bottom of an f32's, an f4 is 2^126 times too small, subnormals included.
    pub(super) fn f32_from_f4(&mut self, word: Operand, first: u32) -> Operand {
        let extended = self.valu(V_BFE_SIGNED, &[word, Imm(first), Imm(4)]);
        let placed = self.valu(V_SHL, &[Imm(22), extended]);
        let tiny = self.valu(V_AND, &[Imm(0x81c0_0000), placed]);
        self.valu(V_MUL_F32, &[float(2f32.powi(126)), tiny])
    }

    /// In the low three bits. The code is a concave function of the magnitude with three straight
    /// pieces, so it is the least of three lines; adding 2^23 rounds each to an integer.
    fn f4_magnitude(&mut self, x: Operand) -> Operand {
        const WHOLE: f32 = (1 << 23) as f32;
        let magnitude = self.valu(V_AND, &[MAGNITUDE, x]);
        // The median of three with a NaN among them is the least of the others.
        let magnitude = self.valu(V_MED3_F32, &[magnitude, Imm(0), float(6.0)]);
        let lines = [(2.0, 0.0), (1.0, 2.0), (0.5, 4.0)].map(|(slope, start)| {
            self.valu(V_FMA_F32, &[magnitude, float(slope), float(WHOLE + start)])
        });
        self.valu(V_MIN3_U32, &lines)
    }

    /// In the low four bits.
    pub(super) fn f4_from_f32(&mut self, x: Operand) -> Operand {
        let (code, sign) = (self.f4_magnitude(x), self.valu(V_SHR, &[Imm(28), x]));
        self.valu(V_BFI, &[Imm(7), code, sign])
    }

    /// A word of eight.
    pub(super) fn f4_word(&mut self, values: &[Operand]) -> Operand {
        if self.chip.scales_conversions {
            let word = self.vgprs(1);
            self.copy(word, Imm(0));
            for (pair, byte) in values.chunks(2).zip([
                "",
                "op_sel:[0,0,1,0]",
                "op_sel:[0,0,0,1]",
                "op_sel:[0,0,1,1]",
            ]) {
                // No source says what the instruction makes of a NaN.
                let [x, y] = [pair[0], pair[1]].map(|value| {
                    let is_number = self.lanes_where(V_EQ_F32, value, value);
                    self.select(is_number, value, Imm(0))
                });
                self.push(Inst::new(V_PACK_F4, &[word.into(), x, y, float(1.0)]).modified(byte));
            }
            return word.into();
        }
        let codes = values.iter().fold(Imm(0), |word, &x| {
            let code = self.f4_magnitude(x);
            self.valu(V_ALIGN_BITS, &[code, word, Imm(4)])
        });
        let signs = values
            .iter()
            .rev()
            .fold(Imm(0), |word, &x| self.valu(V_ALIGN_BITS, &[word, x, Imm(28)]));
        self.valu(V_BFI, &[Imm(0x7777_7777), codes, signs])
    }

    pub(super) fn f32_from_e8m0(&mut self, word: Operand, first: u32) -> Operand {
        let byte = self.unsigned_field(word, first, 8);
        let power = self.shl(byte, 23);
        let power = self.max(power, LEAST_SCALE);
        // Byte 255 is an infinity so far, and zero times that is NaN.
        self.remembered(V_FMA_F32, &[power, Imm(0), power]).into()
    }

    /// In the low byte.
    pub(super) fn e8m0_from_f32(&mut self, x: Operand) -> Operand {
        let magnitude = self.and(x, MAGNITUDE);
        let finite = self.min(magnitude, float(2f32.powi(127)));
        let raised = self.add(finite, Imm(0x007f_ffff));
        let byte = self.shr(raised, 23);
        let is_above_least = self.lanes_where(V_LT, LEAST_SCALE, magnitude);
        let byte = self.select(is_above_least, byte, Imm(0));
        let is_nan = self.lanes_where(V_LT, EXPONENT, magnitude);
        self.select(is_nan, Imm(u32::MAX), byte)
    }
}
