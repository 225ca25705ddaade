//! Integer arithmetic for addresses: folded if constant, scalar if uniform, and computed once.

use super::Operand::{self, Imm};
use super::opcode::*;
use super::{Builder, Reg, Test};

impl Builder {
    pub fn integer(
        &mut self,
        [scalar, vector]: [Op; 2],
        x: Operand,
        y: Operand,
        fold: fn(u32, u32) -> u32,
    ) -> Operand {
        match (x, y) {
            (Imm(x), Imm(y)) => Imm(fold(x, y)),
            _ if !x.is_vector() && !y.is_vector() => self.remembered(scalar, &[x, y]).into(),
            _ if [V_SHL, V_SHR, V_SHR_SIGNED].contains(&vector) => {
                self.remembered(vector, &[y, x]).into()
            }
            _ => self.remembered(vector, &[x, y]).into(),
        }
    }

    pub fn add(&mut self, x: Operand, y: Operand) -> Operand {
        match (x, y) {
            (Imm(0), other) | (other, Imm(0)) => other,
            _ => self.integer([S_ADD, V_ADD], x, y, u32::wrapping_add),
        }
    }

    pub fn sub(&mut self, x: Operand, y: Operand) -> Operand {
        if y == Imm(0) { x } else { self.integer([S_SUB, V_SUB], x, y, u32::wrapping_sub) }
    }

    pub fn mul(&mut self, x: Operand, y: Operand) -> Operand {
        match (x, y) {
            (Imm(0), _) | (_, Imm(0)) => Imm(0),
            (other, Imm(n)) | (Imm(n), other) if n.is_power_of_two() => self.shl(other, n.ilog2()),
            _ => self.integer([S_MUL, V_MUL], x, y, u32::wrapping_mul),
        }
    }

    pub fn and(&mut self, x: Operand, y: Operand) -> Operand {
        if y == Imm(0) { y } else { self.integer([S_AND, V_AND], x, y, |x, y| x & y) }
    }

    pub fn or(&mut self, x: Operand, y: Operand) -> Operand {
        match (x, y) {
            (Imm(0), other) | (other, Imm(0)) => other,
            _ => self.integer([S_OR, V_OR], x, y, |x, y| x | y),
        }
    }

    pub fn xor(&mut self, x: Operand, y: Operand) -> Operand {
        if y == Imm(0) { x } else { self.integer([S_XOR, V_XOR], x, y, |x, y| x ^ y) }
    }

    pub fn shl(&mut self, x: Operand, bits: u32) -> Operand {
        if bits == 0 { x } else { self.integer([S_SHL, V_SHL], x, Imm(bits), |x, y| x << y) }
    }

    pub fn shr(&mut self, x: Operand, bits: u32) -> Operand {
        if bits == 0 { x } else { self.integer([S_SHR, V_SHR], x, Imm(bits), |x, y| x >> y) }
    }

    /// Of signed values.
    pub fn min(&mut self, x: Operand, y: Operand) -> Operand {
        self.integer([S_MIN, V_MIN], x, y, |x, y| (x as i32).min(y as i32) as u32)
    }

    /// Of signed values.
    pub fn max(&mut self, x: Operand, y: Operand) -> Operand {
        self.integer([S_MAX, V_MAX], x, y, |x, y| (x as i32).max(y as i32) as u32)
    }

    /// Divides a scalar below 2^31, or a vector below 2^11, by a constant.
    pub fn div(&mut self, x: Operand, divisor: u32) -> Operand {
        let bits = divisor.ilog2();
        match x {
            _ if divisor.is_power_of_two() => self.shr(x, bits),
            Imm(x) => Imm(x / divisor),
            _ if x.is_vector() => {
                let scaled =
                    self.remembered(V_MUL_U24, &[x, Imm((1u32 << (12 + bits)).div_ceil(divisor))]);
                self.shr(scaled.into(), 12 + bits)
            }
            _ => {
                let magic = (1u64 << (32 + bits)).div_ceil(divisor.into()) as u32;
                let high = self.remembered(S_MUL_HI, &[x, Imm(magic)]);
                self.shr(high.into(), bits)
            }
        }
    }

    pub fn rem(&mut self, x: Operand, divisor: u32) -> Operand {
        if divisor.is_power_of_two() {
            return self.and(x, Imm(divisor - 1));
        }
        let quotient = self.div(x, divisor);
        let whole = self.mul(quotient, Imm(divisor));
        self.sub(x, whole)
    }

    /// `yes` if the scalar test holds, else `no`.
    pub fn choose(&mut self, test: Test, yes: Operand, no: Operand) -> Operand {
        // An instruction has room for one literal.
        let no = if yes.is_literal() && no.is_literal() { self.duplicate(no).into() } else { no };
        let result = self.sgprs(1);
        self.compare(test);
        self.emit(S_SELECT, &[result.into(), yes, no]);
        result.into()
    }

    /// The low and high words of a scalar product.
    pub fn mul_wide(&mut self, x: Operand, y: Operand) -> [Operand; 2] {
        let high = match (x, y) {
            (Imm(x), Imm(y)) => Imm(((u64::from(x) * u64::from(y)) >> 32) as u32),
            (Imm(0), _) | (_, Imm(0)) => Imm(0),
            _ => self.remembered(S_MUL_HI, &[x, y]).into(),
        };
        [self.mul(x, y), high]
    }

    /// `sum = x + y` on 64-bit scalars.
    pub fn add_wide(&mut self, sum: Reg, x: Reg, y: [Operand; 2]) {
        self.emit(S_ADD, &[sum.word(0).into(), x.word(0).into(), y[0]]);
        self.emit(S_ADD_CARRY, &[sum.word(1).into(), x.word(1).into(), y[1]]);
    }

    /// A pointer, moved by a 64-bit number of bytes.
    pub fn offset_pointer(&mut self, pointer: Reg, bytes: [Operand; 2]) -> Reg {
        if bytes == [Imm(0); 2] {
            return pointer;
        }
        let sum = self.sgprs(2);
        self.add_wide(sum, pointer, bytes);
        sum
    }
}
