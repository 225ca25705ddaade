//! Arithmetic on 32-bit integers: folded if constant, and scalar if all lanes share the operands.

use crate::ir::{Binary, Element, Unary};
use crate::machine::Operand::{self, Imm};
use crate::machine::opcode::*;
use crate::machine::{Builder, Test, float};

impl Builder {
    /// Narrower integers come widened, and may leave with anything in their other bits.
    pub(super) fn integer_arithmetic(
        &mut self,
        how: Binary,
        x: Operand,
        y: Operand,
        element: Element,
    ) -> Operand {
        let is_signed = element != Element::U32;
        match how {
            Binary::Add => self.add(x, y),
            Binary::Sub => self.sub(x, y),
            Binary::Mul => self.mul(x, y),
            Binary::And => self.and(x, y),
            Binary::Or => self.or(x, y),
            Binary::Xor => self.xor(x, y),
            Binary::Min if is_signed => self.min(x, y),
            Binary::Max if is_signed => self.max(x, y),
            Binary::Min => self.integer([S_MIN_U32, V_MIN_U32], x, y, u32::min),
            Binary::Max => self.integer([S_MAX_U32, V_MAX_U32], x, y, u32::max),
            Binary::Shl | Binary::Shr => {
                // The amount may be of any integer type.
                let by = y.word(0);
                let by =
                    if element.bits() < 32 { self.and(by, Imm(element.bits() - 1)) } else { by };
                match how {
                    Binary::Shl => self.integer([S_SHL, V_SHL], x, by, u32::wrapping_shl),
                    _ if is_signed => self.shr_signed(x, by),
                    _ => self.integer([S_SHR, V_SHR], x, by, u32::wrapping_shr),
                }
            }
            Binary::Div | Binary::Rem => {
                let reciprocal = self.integer_reciprocal(y, element);
                self.integer_division(how, [x, y, reciprocal], element)
            }
        }
    }

    pub(super) fn integer_function(
        &mut self,
        function: Unary,
        x: Operand,
        element: Element,
    ) -> Operand {
        match function {
            Unary::Not => self.xor(x, Imm(u32::MAX)),
            Unary::Neg => self.sub(Imm(0), x),
            Unary::Abs | Unary::Relu if element.is_unsigned() => x,
            Unary::Relu => self.max(x, Imm(0)),
            Unary::Abs => {
                let negative = self.sub(Imm(0), x);
                self.max(x, negative)
            }
            _ => unreachable!("the other functions take floats"),
        }
    }

    pub(super) fn shr_signed(&mut self, x: Operand, by: Operand) -> Operand {
        self.integer([S_SHR_SIGNED, V_SHR_SIGNED], x, by, |x, y| (x as i32).wrapping_shr(y) as u32)
    }

    /// The high word of an unsigned product.
    pub(super) fn mul_high(&mut self, x: Operand, y: Operand) -> Operand {
        self.integer([S_MUL_HI, V_MUL_HI], x, y, |x, y| x.carrying_mul(y, 0).1)
    }

    /// `yes` where `x` is below `y`, taken as unsigned; else `no`.
    fn if_below(&mut self, [x, y]: [Operand; 2], yes: Operand, no: Operand) -> Operand {
        match (x, y) {
            (Imm(x), Imm(y)) if x < y => yes,
            (Imm(_), Imm(_)) => no,
            _ if [x, y, yes, no].iter().any(|operand| operand.is_vector()) => {
                let below = self.lanes_where(V_BELOW, x, y);
                self.select(below, yes, no)
            }
            _ => {
                let yes = if no.is_literal() { self.duplicate(yes).into() } else { yes };
                self.choose(Test(S_BELOW, x, y), yes, no)
            }
        }
    }

    /// `-x` where `sign` is all ones, and `x` where it is 0.
    fn with_sign(&mut self, x: Operand, sign: Operand) -> Operand {
        let flipped = self.xor(x, sign);
        self.sub(flipped, sign)
    }

    /// An integer's magnitude, and all ones if it is negative.
    fn magnitude_and_sign(&mut self, x: Operand, element: Element) -> [Operand; 2] {
        let sign = if element.is_unsigned() { Imm(0) } else { self.shr_signed(x, Imm(31)) };
        [self.with_sign(x, sign), sign]
    }

    /// A little under 2^32 over a divisor's magnitude, so that a quotient comes out at most 2 too
    /// low (Rodeheffer, "Software Integer Division"). A constant divisor has no need of it.
    pub(super) fn integer_reciprocal(&mut self, divisor: Operand, element: Element) -> Operand {
        if let Imm(_) = divisor {
            return Imm(0);
        }
        let [divisor, _] = self.magnitude_and_sign(divisor, element);
        let rough = self.valu(V_F32_FROM_U32, &[divisor]);
        let rough = self.valu(V_RCP, &[rough]);
        let rough = self.valu(V_MUL_F32, &[float(4_294_966_784.0), rough]);
        let rough = self.valu(V_U32_FROM_F32, &[rough]);
        let rough = if divisor.is_vector() { rough } else { self.uniform(rough) };
        let negative = self.sub(Imm(0), divisor);
        let error = self.mul(negative, rough);
        let correction = self.mul_high(rough, error);
        self.add(rough, correction)
    }

    /// The quotient or the remainder, which are both 0 for a divisor of 0.
    pub(super) fn integer_division(
        &mut self,
        how: Binary,
        [x, y, reciprocal]: [Operand; 3],
        element: Element,
    ) -> Operand {
        if let Imm(divisor) = y {
            return self.constant_division(how, x, divisor, element);
        }
        let [[x, x_sign], [y, y_sign]] = [x, y].map(|x| self.magnitude_and_sign(x, element));
        let mut quotient = self.mul_high(x, reciprocal);
        let whole = self.mul(quotient, y);
        let mut rest = self.sub(x, whole);
        for _ in 0..2 {
            let (more, less) = (self.add(quotient, Imm(1)), self.sub(rest, y));
            quotient = self.if_below([rest, y], quotient, more);
            // The difference wraps if the rest is below the divisor already.
            rest = self.integer_arithmetic(Binary::Min, rest, less, Element::U32);
        }
        let (result, sign) =
            if how == Binary::Div { (quotient, self.xor(x_sign, y_sign)) } else { (rest, x_sign) };
        let (result, kept) =
            (self.with_sign(result, sign), self.if_below([y, Imm(1)], Imm(0), Imm(u32::MAX)));
        self.and(result, kept)
    }

    fn constant_division(
        &mut self,
        how: Binary,
        x: Operand,
        divisor: u32,
        element: Element,
    ) -> Operand {
        let is_negative = !element.is_unsigned() && (divisor as i32) < 0;
        let magnitude = if is_negative { divisor.wrapping_neg() } else { divisor };
        let quotient = match magnitude {
            0 => return Imm(0),
            1 => x,
            _ if !element.is_unsigned() => self.signed_quotient(x, magnitude),
            _ if how == Binary::Rem && divisor.is_power_of_two() => return self.rem(x, divisor),
            _ => self.unsigned_quotient(x, magnitude),
        };
        match how {
            Binary::Div if is_negative => self.sub(Imm(0), quotient),
            Binary::Div => quotient,
            _ => {
                let whole = self.mul(quotient, Imm(magnitude));
                self.sub(x, whole)
            }
        }
    }

    /// By multiplication, as in Granlund and Montgomery's "Division by Invariant Integers".
    fn unsigned_quotient(&mut self, x: Operand, divisor: u32) -> Operand {
        let bits = divisor.ilog2();
        if divisor.is_power_of_two() {
            return self.shr(x, bits);
        }
        let magic = |bits: u32| (1u128 << (32 + bits)).div_ceil(divisor.into());
        if magic(bits) * u128::from(divisor) - (1 << (32 + bits)) <= 1 << bits {
            let high = self.mul_high(x, Imm(magic(bits) as u32));
            return self.shr(high, bits);
        }
        // The multiplier has 33 bits, so `x` is added once more, without overflowing.
        let high = self.mul_high(x, Imm(magic(bits + 1) as u32));
        let gap = self.sub(x, high);
        let half = self.shr(gap, 1);
        let sum = self.add(half, high);
        self.shr(sum, bits)
    }

    fn signed_quotient(&mut self, x: Operand, divisor: u32) -> Operand {
        let (bits, sign) = (divisor.ilog2(), self.shr_signed(x, Imm(31)));
        if divisor.is_power_of_two() {
            let bias = self.shr(sign, 32 - bits);
            let biased = self.add(x, bias);
            return self.shr_signed(biased, Imm(bits));
        }
        // The multiplier's top bit is set, so as a signed number it is short by 2^32.
        let magic = Imm((1u64 << (32 + bits)).div_ceil(divisor.into()) as u32);
        let high = self.integer([S_MUL_HI_SIGNED, V_MUL_HI_SIGNED], x, magic, |x, y| {
            ((i64::from(x as i32) * i64::from(y as i32)) >> 32) as u32
        });
        let high = self.add(high, x);
        let floor = self.shr_signed(high, Imm(bits));
        self.sub(floor, sign)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Target;

    /// Constant operands go through the same sequences as any others, folded step by step.
    #[test]
    fn division_by_a_constant_is_rusts() {
        let (mut b, mut random) =
            (Builder::new(Target::Gfx942.chip()), fastrand::Rng::with_seed(1));
        let mut number = || {
            let near = [0, 1 << random.u32(..32), random.u32(..) >> random.u32(..32)];
            let number = near[random.usize(..3)].wrapping_add_signed(random.i32(-2..3));
            if random.bool() { number.wrapping_neg() } else { number }
        };
        for _ in 0..100_000 {
            let (x, y) = (number(), number());
            let (p, q) = (x as i32, y as i32);
            let signed = |how: fn(i32, i32) -> i32| if q == 0 { 0 } else { how(p, q) as u32 };
            for (how, element, want) in [
                (Binary::Div, Element::U32, x.checked_div(y).unwrap_or(0)),
                (Binary::Rem, Element::U32, x.checked_rem(y).unwrap_or(0)),
                (Binary::Div, Element::I32, signed(i32::wrapping_div)),
                (Binary::Rem, Element::I32, signed(i32::wrapping_rem)),
            ] {
                let got = b.integer_arithmetic(how, Imm(x), Imm(y), element);
                assert_eq!(got, Imm(want), "{how:?} of {x:#x} and {y:#x} as {element}");
            }
        }
    }
}
