//! Arithmetic on `i64`, in pairs of vector registers.

use crate::ir::{Binary, Element, Unary};
use crate::machine::Operand::{self, Imm};
use crate::machine::opcode::*;
use crate::machine::{Builder, Reg, float};

const WORD: f64 = 4_294_967_296.0;

impl Builder {
    fn wordwise(&mut self, mut word: impl FnMut(&mut Self, u32) -> Operand) -> Operand {
        let words = [0, 1].map(|index| word(self, index));
        self.gather(&words).into()
    }

    /// Between two values of 64 bits.
    pub(super) fn select_wide(&mut self, mask: Reg, yes: Operand, no: Operand) -> Operand {
        self.wordwise(|b, word| b.select(mask, yes.word(word), no.word(word)))
    }

    fn with_carry(&mut self, [low, high]: [Op; 2], x: Operand, y: Operand) -> Operand {
        let (result, carry, unused) = (self.vgprs(2), self.lane_mask(), self.lane_mask());
        self.valu_into(low, &[result.word(0), carry], &[x.word(0), y.word(0)]);
        self.valu_into(high, &[result.word(1), unused], &[x.word(1), y.word(1), carry.into()]);
        result.into()
    }

    fn long_sub(&mut self, x: Operand, y: Operand) -> Operand {
        self.with_carry([V_SUB_LOW, V_SUB_HIGH], x, y)
    }

    fn long_mul(&mut self, x: Operand, y: Operand) -> Operand {
        let mut high = self.mul_high(x.word(0), y.word(0));
        for word in 0..2 {
            let cross = self.mul(x.word(word), y.word(1 - word));
            high = self.add(high, cross);
        }
        let low = self.mul(x.word(0), y.word(0));
        self.gather(&[low, high]).into()
    }

    pub(super) fn long_arithmetic(&mut self, how: Binary, x: Operand, y: Operand) -> Operand {
        match how {
            Binary::Add => self.with_carry([V_ADD_LOW, V_ADD_HIGH], x, y),
            Binary::Sub => self.long_sub(x, y),
            Binary::Mul => self.long_mul(x, y),
            Binary::Div | Binary::Rem => self.long_division(how, x, y),
            Binary::Shl => self.valu_wide(V_SHL_B64, 2, &[y.word(0), x]),
            Binary::Shr => self.valu_wide(V_SHR_I64, 2, &[y.word(0), x]),
            Binary::Min | Binary::Max => {
                let less = self.lanes_where(V_LT_I64, x, y);
                let [yes, no] = if how == Binary::Min { [x, y] } else { [y, x] };
                self.select_wide(less, yes, no)
            }
            Binary::And | Binary::Or | Binary::Xor => self.wordwise(|b, word| {
                b.integer_arithmetic(how, x.word(word), y.word(word), Element::U32)
            }),
        }
    }

    pub(super) fn long_function(&mut self, function: Unary, x: Operand) -> Operand {
        match function {
            Unary::Not => self.wordwise(|b, word| b.xor(x.word(word), Imm(u32::MAX))),
            Unary::Neg => self.long_sub(Imm(0), x),
            Unary::Relu => self.long_arithmetic(Binary::Max, x, Imm(0)),
            Unary::Abs => {
                let sign = self.shr_signed(x.word(1), Imm(31));
                self.long_with_sign(x, sign)
            }
            _ => unreachable!("the other functions take floats"),
        }
    }

    /// `-x` where the word `sign` is all ones, and `x` where it is 0.
    fn long_with_sign(&mut self, x: Operand, sign: Operand) -> Operand {
        let (flipped, sign) =
            (self.wordwise(|b, word| b.xor(x.word(word), sign)), self.wordwise(|_, _| sign));
        self.long_sub(flipped, sign)
    }

    /// Two steps, each of which takes an estimate of the quotient that is never too high and is
    /// good to 48 bits, leave less than twice the divisor.
    fn long_division(&mut self, how: Binary, x: Operand, y: Operand) -> Operand {
        let signs = [x, y].map(|value| self.shr_signed(value.word(1), Imm(31)));
        let (mut rest, y) = (self.long_with_sign(x, signs[0]), self.long_with_sign(y, signs[1]));
        let divisor = self.f64_from_long(y, V_F64_FROM_U32);
        let negative = Operand::Negated(self.in_vgpr(divisor));
        let mut inverse = self.valu_wide(V_RCP_F64, 2, &[divisor]);
        for _ in 0..2 {
            let error = self.valu_wide(V_FMA_F64, 2, &[negative, inverse, float(1.0)]);
            inverse = self.valu_wide(V_FMA_F64, 2, &[error, inverse, inverse]);
        }
        let margin = self.wide_constant((1.0 - 4.0 * f64::EPSILON).to_bits());
        let (inverse, mut quotient) = (self.valu_wide(V_MUL_F64, 2, &[inverse, margin]), Imm(0));
        for _ in 0..2 {
            let estimate = self.f64_from_long(rest, V_F64_FROM_U32);
            let estimate = self.valu_wide(V_MUL_F64, 2, &[estimate, inverse]);
            let part = self.long_from_f64(estimate);
            let whole = self.long_mul(part, y);
            rest = self.long_sub(rest, whole);
            quotient = self.long_arithmetic(Binary::Add, quotient, part);
        }
        let (result, corrected, sign) = match how {
            Binary::Div => {
                let one = self.wide_constant(1);
                let more = self.long_arithmetic(Binary::Add, quotient, one);
                (quotient, more, self.xor(signs[0], signs[1]))
            }
            _ => (rest, self.long_sub(rest, y), signs[0]),
        };
        let is_done = self.lanes_where(V_BELOW_U64, rest, y);
        let result = self.select_wide(is_done, result, corrected);
        let result = self.long_with_sign(result, sign);
        let by_zero = self.lanes_where(V_EQ_I64, y, Imm(0));
        self.select_wide(by_zero, Imm(0), result)
    }

    /// Rounded once. `high` converts the high word, as signed or as unsigned.
    pub(super) fn f64_from_long(&mut self, x: Operand, high: Op) -> Operand {
        let high = self.valu_wide(high, 2, &[x.word(1)]);
        let low = self.valu_wide(V_F64_FROM_U32, 2, &[x.word(0)]);
        let word = self.wide_constant(WORD.to_bits());
        self.valu_wide(V_FMA_F64, 2, &[high, word, low])
    }

    /// Rounded down. Each word's conversion saturates and turns NaN into 0, so the whole does too.
    pub(super) fn long_from_f64(&mut self, x: Operand) -> Operand {
        let [down, back] = [WORD.recip(), -WORD].map(|scale| self.wide_constant(scale.to_bits()));
        let high = self.valu_wide(V_MUL_F64, 2, &[x, down]);
        let high = self.valu_wide(V_FLOOR_F64, 2, &[high]);
        let high = self.valu(V_I32_FROM_F64, &[high]);
        let taken = self.valu_wide(V_F64_FROM_I32, 2, &[high]);
        let low = self.valu_wide(V_FMA_F64, 2, &[taken, back, x]);
        let low = self.valu(V_U32_FROM_F64, &[low]);
        self.gather(&[low, high]).into()
    }

    /// A neighbour that an f64 holds exactly, and that any narrower float rounds in the same way.
    pub(super) fn long_rounded_to_odd(&mut self, x: Operand) -> Operand {
        const LOST: u32 = (1 << 11) - 1;
        let lost = self.and(x.word(0), Imm(LOST));
        let sticky = self.add(lost, Imm(LOST));
        let odd = self.or(x.word(0), sticky);
        let odd = self.and(odd, Imm(!LOST));
        let shifted = self.add(x.word(1), Imm(1 << 21));
        let is_exact = self.lanes_where(V_BELOW, shifted, Imm(1 << 22));
        let low = self.select(is_exact, x.word(0), odd);
        self.gather(&[low, x.word(1)]).into()
    }
}
