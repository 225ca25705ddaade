//! Functions of one float.

use super::formats::SIGN;
use crate::ir::{Element, Unary};
use crate::machine::Operand::{self, Imm};
use crate::machine::opcode::{self, *};
use crate::machine::{Builder, float};
use std::f32::consts::{LN_2, LOG2_E};

const MAGNITUDE: Operand = Imm(0x7fff_ffff);

/// Minimax fits, highest power first: of erf(x) / x in x² below 1, and of log₂(1 − erf(x)) from 1 to 4.
const ERF_SMALL: [f32; 7] = [
    7.889119e-5,
    -8.020841e-4,
    5.189535e-3,
    -0.026854444,
    0.112836,
    -0.37612626,
    std::f32::consts::FRAC_2_SQRT_PI,
];
const ERF_LARGE: [f32; 7] =
    [2.6772797e-4, -4.240969e-3, 0.03145847, -0.1486516, -0.9207649, -1.6259751, -5.102941e-4];

impl Builder {
    pub(super) fn float_function(
        &mut self,
        function: Unary,
        x: Operand,
        element: Element,
    ) -> Operand {
        let (is_double, words) = (element == Element::F64, element.widened().bytes() / 4);
        let either = |single, double| if is_double { double } else { single };
        match function {
            Unary::Relu => self.valu_wide(either(V_MAX_F32, V_MAX_F64), words, &[x, Imm(0)]),
            Unary::Neg | Unary::Abs => {
                let (op, bits) =
                    if function == Unary::Neg { (V_XOR, SIGN) } else { (V_AND, MAGNITUDE) };
                let top = self.valu(op, &[bits, x.word(words - 1)]);
                if is_double { self.gather(&[x.word(0), top]).into() } else { top }
            }
            Unary::Floor => self.valu_wide(either(V_FLOOR_F32, V_FLOOR_F64), words, &[x]),
            Unary::Round => {
                // A whole half would carry the number just below a half up to 1.
                let top = if is_double { 0x3fdf_ffff } else { 0.5f32.next_down().to_bits() };
                let mut half = self.valu(V_BFI, &[MAGNITUDE, Imm(top), x.word(words - 1)]);
                if is_double {
                    half = self.gather(&[Imm(u32::MAX), half]).into();
                }
                let sum = self.valu_wide(either(V_ADD_F32, V_ADD_F64), words, &[x, half]);
                self.valu_wide(either(V_TRUNC_F32, V_TRUNC_F64), words, &[sum])
            }
            Unary::Ln => {
                let log2 = self.float_function(Unary::Log2, x, element);
                self.valu(V_MUL_F32, &[float(LN_2), log2])
            }
            Unary::Sin => self.of_turns(V_SIN, x),
            Unary::Cos => self.of_turns(V_COS, x),
            Unary::Erf => self.erf(x),
            Unary::Exp2 => self.valu(V_EXP2, &[x]),
            Unary::Exp => {
                let power = self.valu(V_MUL_F32, &[float(LOG2_E), x]);
                self.valu(V_EXP2, &[power])
            }
            Unary::Log2 => self.of_subnormals(V_LOG2, x, V_ADD_F32, -32.0),
            Unary::Sqrt => self.of_subnormals(V_SQRT, x, V_MUL_F32, 1.0 / 65536.0),
            Unary::Rsqrt => self.of_subnormals(V_RSQ, x, V_MUL_F32, 65536.0),
            Unary::Sigmoid => self.logistic(x, float(-LOG2_E)),
            Unary::Silu => {
                let gate = self.logistic(x, float(-LOG2_E));
                self.valu(V_MUL_F32, &[x, gate])
            }
            Unary::Gelu => {
                // (1 + tanh(u)) / 2 is the logistic function of 2u.
                let linear = -2.0 * LOG2_E * std::f32::consts::FRAC_2_PI.sqrt();
                let square = self.valu(V_MUL_F32, &[x, x]);
                let slope =
                    self.valu(V_FMA_F32, &[square, float(linear * 0.044715), float(linear)]);
                let gate = self.logistic(x, slope);
                self.valu(V_MUL_F32, &[x, gate])
            }
            Unary::Tanh => self.tanh(x),
            Unary::Not => unreachable!("`!` takes a bool or an integer"),
        }
    }

    fn polynomial(&mut self, x: Operand, coefficients: &[f32]) -> Operand {
        let horner = |sum, &coefficient| self.valu(V_FMA_F32, &[sum, x, float(coefficient)]);
        coefficients[1..].iter().fold(float(coefficients[0]), horner)
    }

    /// The chip's sine and cosine take whole turns. 1 / 2π comes in two parts, so that the fraction
    /// of a turn stays accurate for large arguments.
    fn of_turns(&mut self, op: opcode::Op, x: Operand) -> Operand {
        let exact = std::f64::consts::TAU.recip();
        let [high, low] = [exact as f32, (exact - f64::from(exact as f32)) as f32].map(float);
        let mut turns = self.valu(V_MUL_F32, &[high, x]);
        let whole = self.nearest_negated(turns);
        turns = self.valu(V_FMA_F32, &[x, high, whole]);
        turns = self.valu(V_FMA_F32, &[x, low, turns]);
        let whole = self.nearest_negated(turns);
        turns = self.valu(V_ADD_F32, &[turns, whole]);
        self.valu(op, &[turns])
    }

    fn nearest_negated(&mut self, x: Operand) -> Operand {
        let whole = self.valu(V_ROUND_F32, &[x]);
        Operand::Negated(self.in_vgpr(whole))
    }

    fn erf(&mut self, x: Operand) -> Operand {
        let square = self.valu(V_MUL_F32, &[x, x]);
        let ratio = self.polynomial(square, &ERF_SMALL);
        let small = self.valu(V_MUL_F32, &[x, ratio]);
        let magnitude = self.valu(V_AND, &[MAGNITUDE, x]);
        let magnitude = self.valu(V_MIN_F32, &[float(4.0), magnitude]);
        let power = self.polynomial(magnitude, &ERF_LARGE);
        let tail = self.valu(V_EXP2, &[power]);
        let large = self.valu(V_SUB_F32, &[float(1.0), tail]);
        let large = self.valu(V_BFI, &[MAGNITUDE, large, x]);
        let is_large = self.lanes_where(V_LE_F32, float(1.0), square);
        self.select(is_large, large, small)
    }

    /// `1 / (1 + 2^(x · slope))`.
    fn logistic(&mut self, x: Operand, slope: Operand) -> Operand {
        let power = self.valu(V_MUL_F32, &[slope, x]);
        let exponential = self.valu(V_EXP2, &[power]);
        let sum = self.valu(V_ADD_F32, &[float(1.0), exponential]);
        self.valu(V_RCP, &[sum])
    }

    /// A transcendental that flushes subnormal inputs: those are scaled by 2^32, and the result corrected.
    fn of_subnormals(
        &mut self,
        op: opcode::Op,
        x: Operand,
        correct: opcode::Op,
        by: f32,
    ) -> Operand {
        let scaled = self.valu(V_MUL_F32, &[float(4_294_967_296.0), x]);
        let tiny = self.lanes_where(V_LT_F32, x, float(f32::MIN_POSITIVE));
        let input = self.select(tiny, scaled, x);
        let result = self.valu(op, &[input]);
        let corrected = self.valu(correct, &[float(by), result]);
        self.select(tiny, corrected, result)
    }

    fn tanh(&mut self, x: Operand) -> Operand {
        let gate = self.logistic(x, float(-2.0 * LOG2_E));
        let large = self.valu(V_FMA_F32, &[gate, float(2.0), float(-1.0)]);
        // That cancels near zero, where the Taylor series converges quickly.
        let square = self.valu(V_MUL_F32, &[x, x]);
        let series =
            self.polynomial(square, &[62.0 / 2835.0, -17.0 / 315.0, 2.0 / 15.0, -1.0 / 3.0, 1.0]);
        let small = self.valu(V_MUL_F32, &[x, series]);
        let is_small = self.lanes_where(V_LT_F32, square, float(0.125));
        self.select(is_small, small, large)
    }
}
