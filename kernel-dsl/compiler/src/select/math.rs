//! Elementwise arithmetic and functions.

use super::Selector;
use super::formats::SIGN;
use super::values::{At, Elem, Form, Term};
use crate::ir::{Binary, Element, Op, Unary, ValueId};
use crate::machine::Operand::{self, Imm, Negated};
use crate::machine::opcode::{self, *};
use crate::machine::{Reg, VCC, float};
use crate::target::Input;
use std::f32::consts::LOG2_E;

const MAGNITUDE: Operand = Imm(0x7fff_ffff);

/// The form of an operation for i32, f32 or f64.
pub(super) fn for_type(element: Element, [integer, single, double]: [opcode::Op; 3]) -> opcode::Op {
    match element.widened() {
        Element::F64 => double,
        Element::F32 => single,
        _ => integer,
    }
}

fn words(element: Element) -> u32 {
    element.widened().bytes() / 4
}

impl Selector<'_> {
    pub(super) fn elementwise(&mut self, id: ValueId, at: At) -> Elem {
        let element = self.kernel[id].element;
        let result = match self.kernel[id].op {
            Op::Cast(from) => return self.cast(id, from, at),
            Op::Select(condition, yes, no) => {
                return self.choose(condition, [yes.into(), no.into()], at);
            }
            _ if element == Element::Bool => return Elem::Mask(self.truth(id, at)),
            Op::Unary(Unary::Exp, x) if let Some(result) = self.exp_of_scaled(x, at) => result,
            Op::Unary(function, x) => {
                let x = self.number(x, at);
                self.function(function, x, element)
            }
            Op::Binary(how, x, y) => self.binary(id, how, [x, y], at),
            _ => unreachable!("the other operations are not elementwise"),
        };
        self.narrowed(id, result, self.facts.short_nans[id.0])
    }

    /// A product that only one sum reads need not be rounded.
    pub(super) fn fusable_factors(&self, id: ValueId) -> Option<[ValueId; 2]> {
        let Op::Binary(Binary::Mul, p, q) = self.kernel[id].op else { return None };
        let is_wide = matches!(self.kernel[id].element, Element::F32 | Element::F64);
        (is_wide && self.facts.uses[id.0] == 1).then_some([p, q])
    }

    fn binary(&mut self, id: ValueId, how: Binary, [x, y]: [ValueId; 2], at: At) -> Operand {
        let value = &self.kernel[id];
        let factors = |term: ValueId| match self.fusable_factors(term) {
            Some([p, q]) if self.kernel[term].dims == value.dims => (self.facts.level[term.0]
                == self.facts.level[id.0])
                .then_some([p, q].map(Term::from)),
            _ => self
                .scaling(term)
                .map(|factor| [Term::from(term).as_(Form::Unscaled), factor.into()]),
        };
        let contracts = matches!(how, Binary::Add | Binary::Sub)
            && matches!(value.element, Element::F32 | Element::F64);
        let contracted = factors(y)
            .map(|[p, q]| ([p, q, x.into()], 0))
            .or_else(|| factors(x).map(|[p, q]| ([p, q, y.into()], 2)));
        if let Some((terms, subtracted)) = contracted.filter(|_| contracts) {
            let mut terms = terms.map(|term| self.word(term, at));
            if how == Binary::Sub {
                terms[subtracted] = self.negated(terms[subtracted], value.element);
            }
            return self.fma(terms, value.element);
        }
        let fast_f64 = self.b.chip.matrix.iter().any(|mma| mma.input == Input::F64);
        if how == Binary::Div
            && value.element.widened() == Element::F32
            && fast_f64
            && self.kernel[y].dims.len() < value.dims.len()
        {
            // One reciprocal serves a whole row, and in f64 its product still rounds correctly.
            let Elem::Word(reciprocal) = self.element(Term::from(y).as_(Form::Reciprocal), at)
            else {
                unreachable!("an f64 is a word")
            };
            let x = self.number(x, at);
            let x = self.b.valu_wide(V_F64_FROM_F32, 2, &[x]);
            let quotient = self.b.valu_wide(V_MUL_F64, 2, &[x, reciprocal]);
            return self.b.valu(V_F32_FROM_F64, &[quotient]);
        }
        let (x, y) = (self.number(x, at), self.number(y, at));
        self.arithmetic(how, x, y, value.element)
    }

    pub(super) fn arithmetic(
        &mut self,
        how: Binary,
        x: Operand,
        mut y: Operand,
        element: Element,
    ) -> Operand {
        let forms = match how {
            Binary::Add => [V_ADD, V_ADD_F32, V_ADD_F64],
            Binary::Sub => [V_SUB, V_SUB_F32, V_ADD_F64],
            Binary::Mul => [V_MUL, V_MUL_F32, V_MUL_F64],
            Binary::Min => [V_MIN, V_MIN_F32, V_MIN_F64],
            Binary::Max => [V_MAX, V_MAX_F32, V_MAX_F64],
            _ => return self.quotient(x, y, element),
        };
        if how == Binary::Sub && element == Element::F64 {
            y = self.negated(y, element);
        }
        self.b.valu_wide(for_type(element, forms), words(element), &[x, y])
    }

    pub(super) fn fma(&mut self, terms: [Operand; 3], element: Element) -> Operand {
        self.b.valu_wide(
            if element == Element::F64 { V_FMA_F64 } else { V_FMA_F32 },
            words(element),
            &terms,
        )
    }

    fn in_vgprs(&mut self, value: Operand, element: Element) -> Reg {
        match value {
            Imm(_) if element == Element::F64 => self.b.gather(&[value; 2]),
            _ => self.b.in_vgpr(value),
        }
    }

    pub(super) fn negated(&mut self, value: Operand, element: Element) -> Operand {
        match value {
            Imm(bits) if element != Element::F64 => Imm(bits ^ 1 << 31),
            _ => Negated(self.in_vgprs(value, element)),
        }
    }

    pub(super) fn reciprocal_in_f64(&mut self, value: Operand) -> Operand {
        let (one, value) = (self.constant_f64(1.0), self.b.valu_wide(V_F64_FROM_F32, 2, &[value]));
        self.quotient(one, value, Element::F64)
    }

    /// The correctly rounded quotient, by the scale, refine and fix-up sequence of the ISA guide.
    fn quotient(&mut self, x: Operand, y: Operand, element: Element) -> Operand {
        let (element, double) = (element.widened(), element == Element::F64);
        let [scale, reciprocal, last_step, fix_up] = match double {
            true => [V_DIV_SCALE_F64, V_RCP_F64, V_DIV_FMAS_F64, V_DIV_FIXUP_F64],
            false => [V_DIV_SCALE_F32, V_RCP, V_DIV_FMAS_F32, V_DIV_FIXUP_F32],
        };
        let [x, y] = [x, y].map(|value| Operand::Reg(self.in_vgprs(value, element)));
        let width = words(element);
        let [(divisor, _), (dividend, was_scaled)] = [y, x].map(|value| {
            let results = (self.b.vgprs(width), self.b.lane_mask());
            self.b.valu_into(scale, &[results.0, results.1], &[value, y, x]);
            results
        });
        let mut inverse = self.b.valu_wide(reciprocal, width, &[divisor.into()]);
        for _ in 0..width {
            let error = self.fma([Negated(divisor), inverse, float(1.0)], element);
            inverse = self.fma([error, inverse, inverse], element);
        }
        let mut quotient = self.arithmetic(Binary::Mul, dividend.into(), inverse, element);
        if !double {
            let error = self.fma([Negated(divisor), quotient, dividend.into()], element);
            quotient = self.fma([error, inverse, quotient], element);
        }
        let error = self.fma([Negated(divisor), quotient, dividend.into()], element);
        let vcc = Reg { first: VCC, ..was_scaled };
        self.b.emit(if vcc.len == 2 { S_MOV_B64 } else { S_MOV }, &[vcc.into(), was_scaled.into()]);
        let quotient = self.b.valu_wide(last_step, width, &[error, inverse, quotient]);
        self.b.valu_wide(fix_up, width, &[quotient, y, x])
    }

    fn function(&mut self, function: Unary, x: Operand, element: Element) -> Operand {
        match function {
            Unary::Relu => self.arithmetic(Binary::Max, x, Imm(0), element),
            Unary::Neg | Unary::Abs if element.is_integer() => {
                let negative = self.b.valu(V_SUB, &[Imm(0), x]);
                if function == Unary::Neg { negative } else { self.b.valu(V_MAX, &[x, negative]) }
            }
            Unary::Neg | Unary::Abs => {
                let (op, bits) =
                    if function == Unary::Neg { (V_XOR, SIGN) } else { (V_AND, MAGNITUDE) };
                let top = self.b.valu(op, &[bits, x.word(words(element) - 1)]);
                if element == Element::F64 { self.b.gather(&[x.word(0), top]).into() } else { top }
            }
            Unary::Exp2 => self.b.valu(V_EXP2, &[x]),
            Unary::Exp => {
                let power = self.b.valu(V_MUL_F32, &[float(LOG2_E), x]);
                self.b.valu(V_EXP2, &[power])
            }
            Unary::Log2 => self.of_subnormals(V_LOG2, x, V_ADD_F32, -32.0),
            Unary::Sqrt => self.of_subnormals(V_SQRT, x, V_MUL_F32, 1.0 / 65536.0),
            Unary::Rsqrt => self.of_subnormals(V_RSQ, x, V_MUL_F32, 65536.0),
            Unary::Sigmoid => self.logistic(x, float(-LOG2_E)),
            Unary::Silu => {
                let gate = self.logistic(x, float(-LOG2_E));
                self.b.valu(V_MUL_F32, &[x, gate])
            }
            Unary::Gelu => {
                // (1 + tanh(u)) / 2 is the logistic function of 2u.
                let linear = -2.0 * LOG2_E * std::f32::consts::FRAC_2_PI.sqrt();
                let square = self.b.valu(V_MUL_F32, &[x, x]);
                let slope =
                    self.b.valu(V_FMA_F32, &[square, float(linear * 0.044715), float(linear)]);
                let gate = self.logistic(x, slope);
                self.b.valu(V_MUL_F32, &[x, gate])
            }
            Unary::Tanh => self.tanh(x),
            _ => unreachable!("`!` takes a bool"),
        }
    }

    /// `1 / (1 + 2^(x · slope))`.
    fn logistic(&mut self, x: Operand, slope: Operand) -> Operand {
        let power = self.b.valu(V_MUL_F32, &[slope, x]);
        let exponential = self.b.valu(V_EXP2, &[power]);
        let sum = self.b.valu(V_ADD_F32, &[float(1.0), exponential]);
        self.b.valu(V_RCP, &[sum])
    }

    /// A transcendental that flushes subnormal inputs: those are scaled by 2^32, and the result corrected.
    fn of_subnormals(
        &mut self,
        op: opcode::Op,
        x: Operand,
        correct: opcode::Op,
        by: f32,
    ) -> Operand {
        let scaled = self.b.valu(V_MUL_F32, &[float(4_294_967_296.0), x]);
        let tiny = self.b.lanes_where(V_LT_F32, x, float(f32::MIN_POSITIVE));
        let input = self.b.select(tiny, scaled, x);
        let result = self.b.valu(op, &[input]);
        let corrected = self.b.valu(correct, &[float(by), result]);
        self.b.select(tiny, corrected, result)
    }

    fn tanh(&mut self, x: Operand) -> Operand {
        let gate = self.logistic(x, float(-2.0 * LOG2_E));
        let far = self.b.valu(V_FMA_F32, &[gate, float(2.0), float(-1.0)]);
        // That cancels near zero, where the Taylor series converges quickly.
        let square = self.b.valu(V_MUL_F32, &[x, x]);
        let horner = |sum, coefficient| self.b.valu(V_FMA_F32, &[sum, square, float(coefficient)]);
        let series = [-17.0 / 315.0, 2.0 / 15.0, -1.0 / 3.0, 1.0]
            .into_iter()
            .fold(float(62.0 / 2835.0), horner);
        let near = self.b.valu(V_MUL_F32, &[x, series]);
        let small = self.b.lanes_where(V_LT_F32, square, float(0.125));
        self.b.select(small, near, far)
    }
}
