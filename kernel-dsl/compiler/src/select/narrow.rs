//! Single elements of the narrow types that no instruction converts.

use crate::machine::Operand::{self, Imm};
use crate::machine::opcode::*;
use crate::machine::{Builder, float};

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

    /// In the low four bits.
    pub(super) fn f4_from_f32(&mut self, x: Operand) -> Operand {
        let magnitude = self.valu(V_AND, &[MAGNITUDE, x]);
        // The median of three with a NaN among them is the least of the others.
        let magnitude = self.valu(V_MED3_F32, &[magnitude, Imm(0), float(6.0)]);
        let binade = self.valu(V_AND, &[EXPONENT, magnitude]);
        let binade = self.valu(V_MAX_F32, &[float(1.0), binade]);
        // The sum's last place is one step of that binade, so its low bits count the steps.
        let steps = self.valu(V_FMA_F32, &[binade, float(2f32.powi(22)), magnitude]);
        let exponents = self.valu(V_SHR, &[Imm(22), binade]);
        let code = self.valu(V_ADD3, &[steps, exponents, Imm(2)]);
        let sign = self.valu(V_SHR, &[Imm(28), x]);
        self.valu(V_BFI, &[Imm(7), code, sign])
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
