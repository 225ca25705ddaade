//! Comparisons, the logic of lane masks, and selection by them.

use super::Selector;
use super::math::comparison;
use super::values::{At, Elem, Term};
use crate::ir::{Binary, Compare, DimId, Element, Op, Unary, ValueId};
use crate::machine::Operand::{self, Imm};
use crate::machine::Unmasked;
use crate::machine::opcode::*;

/// Constants below this need no register in a comparison.
const INLINE: u32 = 64;

impl Selector<'_> {
    /// The lanes in which a comparison or a logical operation holds.
    pub(super) fn truth(&mut self, id: ValueId, at: At) -> Operand {
        if let Some(holds) = self.known_condition(id) {
            return Operand::lanes(holds);
        }
        let mask = match self.kernel[id].op {
            Op::Compare(how, x, y) => self.compare(how, [x, y], at),
            Op::Unary(Unary::Not, x) => {
                let mask = self.mask(x, at);
                self.b.combine_masks([S_XOR, S_XOR_B64], mask, Operand::lanes(true)).into()
            }
            Op::Binary(how, x, y) => self.logic(how, [x, y], at),
            _ => unreachable!("no other operation gives a bool"),
        };
        if let Some(holds) = self.unmasked_value(id) {
            self.b.unmasked_as(Unmasked::Lanes(holds));
        }
        mask
    }

    fn logic(&mut self, how: Binary, terms: [ValueId; 2], at: At) -> Operand {
        let neutral = Some(how == Binary::And);
        if let Some(side) = (0..2).find(|&side| self.known_condition(terms[side]) == neutral) {
            return self.mask(terms[1 - side], at);
        }
        let [x, y] = terms.map(|term| self.mask(term, at));
        let forms = match how {
            Binary::And => [S_AND, S_AND_B64],
            Binary::Or => [S_OR, S_OR_B64],
            _ => [S_XOR, S_XOR_B64],
        };
        let mask = self.b.combine_masks(forms, x, y);
        if let Some(side) = (0..2).find(|&side| self.unmasked_value(terms[side]) == neutral) {
            self.b.unmasked_as(Unmasked::Operand(2 - side));
        }
        mask.into()
    }

    /// The first arm where a `bool` holds, else the second.
    pub(super) fn choose(&mut self, condition: ValueId, arms: [Term; 2], at: At) -> Elem {
        if let Some(holds) = self.known_condition(condition) {
            return self.element(arms[usize::from(!holds)], at);
        }
        // The mask comes last, so that it is not held while the arms are computed.
        let [yes, no] = arms.map(|arm| self.element(arm, at));
        let (mask, element) = (self.mask(condition, at), self.kernel[arms[0].value].element);
        let chosen = self.select(mask, yes, no, element);
        if let Some(holds) = self.unmasked_value(condition).filter(|_| element.bytes() < 8) {
            self.b.unmasked_as(Unmasked::Operand(1 + usize::from(holds)));
        }
        chosen
    }

    fn compare(&mut self, how: Compare, [x, y]: [ValueId; 2], at: At) -> Operand {
        let element = self.kernel[x].element;
        let mut sides = self.sides([x, y], at);
        sides.rotate_left(usize::from(matches!(how, Compare::Gt | Compare::Ge)));
        self.b.lanes_where(comparison(how, element), sides[0], sides[1]).into()
    }

    /// Two operands that compare as two values do.
    fn sides(&mut self, values: [ValueId; 2], at: At) -> [Operand; 2] {
        // Of two positions, the one that changes faster. If a loop walks it, it changes fastest.
        let position = |side: usize| match self.kernel[values[side]].op {
            Op::Index(dim)
                if self.kernel[values[side]].dims == [dim]
                    && !self.kernel[values[1 - side]].dims.contains(&dim) =>
            {
                Some((
                    self.facts.level[values[side].0],
                    self.threads.len(self.restrict(values[side], at).view[0]),
                    side,
                    dim,
                ))
            }
            _ => None,
        };
        if let Some((.., side, dim)) = (0..2).filter_map(position).max() {
            let mut sides =
                self.against_position(dim, self.restrict(values[side], at), values[1 - side], at);
            sides.rotate_left(side);
            return sides;
        }
        values.map(|value| match self.kernel[value].element {
            Element::Bool => {
                let elem = self.element(value.into(), at);
                self.widen(elem, Element::Bool)
            }
            _ => self.number(value, at),
        })
    }

    /// A position and a bound, less all that neighbouring positions in a lane share.
    fn against_position(&mut self, dim: DimId, own: At, bound: ValueId, at: At) -> [Operand; 2] {
        let part = self.threads.part(own, 0);
        let mut room = self.number(bound, at);
        // No position is negative, so this changes no result, and keeps the difference in range.
        if !matches!(self.kernel[bound].op, Op::Index(_)) {
            room = self.b.max(room, Imm(u32::MAX));
        }
        let first = self.first_position(dim, own);
        let room = self.b.sub(room, first);
        [Imm(part % INLINE), self.b.sub(room, Imm(part - part % INLINE))]
    }
}
