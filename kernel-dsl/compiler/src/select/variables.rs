//! The registers of the values that loops carry and that branches merge.

use super::Selector;
use super::values::At;
use crate::ir::{Element, ValueId};
use crate::machine::opcode::COPY;
use crate::machine::{Detail, Inst, Operand, Reg};

/// A tile in registers that are written more than once.
pub(super) struct Variable {
    pub element: Element,
    /// Each tuple, and its first element.
    pub tuples: Vec<(Reg, At)>,
    /// Elements in a tuple: a fragment if the tile has a dot's shape, else one.
    pub run: u32,
}

impl Selector<'_> {
    /// Registers for a value of this one's type.
    pub(super) fn variable(&mut self, like: ValueId) -> Variable {
        let value = &self.kernel[like];
        let (mut view, mut run) = (self.home(&value.dims), 1);
        if let Some(partial) = self.facts.partial(like) {
            view = self.partial_view(partial);
        }
        if let Some(dot) = self.facts.dot_shaped(&value.dims).filter(|_| value.element.bytes() >= 4)
        {
            let (across, mma) =
                (self.facts.dots[dot].free[self.plan.dots[dot].across], self.plan.dots[dot].mma);
            view.rotate_left(usize::from(value.dims[1] == across));
            run = mma.rows_per_lane();
        }
        let (words, prefers_agprs) = (
            run * value.element.bytes().div_ceil(4),
            run > 1 && self.plan.prefers_agprs(&value.dims),
        );
        let firsts = self.elements(view).step_by(run as usize);
        let tuples =
            firsts.map(|at| (self.b.registers.create(words, false, prefers_agprs), at)).collect();
        Variable { element: value.element, tuples, run }
    }

    /// Makes a value stand for what a variable holds now.
    pub(super) fn bind(&mut self, value: ValueId, variable: &Variable) {
        self.anchor(value, variable.tuples[0].1.view);
        for &(reg, at) in &variable.tuples {
            self.unpack(value.into(), at, variable.run, reg);
        }
    }

    /// The words of a value's `run` elements from `at`, one element to a word.
    pub(super) fn words_of(&mut self, value: ValueId, at: At, run: u32) -> Vec<Operand> {
        let element = self.kernel[value].element;
        let mut words = Vec::new();
        for index in 0..run {
            let elem = self.element(value.into(), at.step(index));
            let bits = self.bits(elem, element);
            words.extend((0..element.bytes().div_ceil(4)).map(|word| bits.word(word)));
        }
        words
    }

    /// Copies words into a tuple, all at once if they are consecutive.
    pub(super) fn fill(&mut self, tuple: Reg, words: &[Operand], detail: Detail) {
        let copy =
            |to: Reg, from: Operand| Inst::new(COPY, &[to.into(), from]).with(detail.clone());
        match self.b.registers.consecutive(words) {
            Some(whole) if whole == tuple => {}
            Some(whole) => self.b.push(copy(tuple, whole.into())),
            None if !words[0].is_literal()
                && words
                    .iter()
                    .all(|&word| matches!(word, Operand::Imm(_)) && word == words[0]) =>
            {
                self.b.push(copy(tuple, words[0]))
            }
            _ => {
                for (word, &from) in (0..).zip(words) {
                    // An AGPR takes only a VGPR or an inline constant.
                    let indirect = self.b.registers.tuple_of(tuple).prefers_agprs
                        && (from.is_literal() || from.reg().is_some_and(|reg| reg.scalar));
                    let from = if indirect { self.b.in_vgpr(from).into() } else { from };
                    self.b.push(copy(tuple.word(word), from));
                }
            }
        }
    }

    pub(super) fn assign(&mut self, variable: &Variable, value: ValueId) {
        // Loads come in batches of rows, so going row by row keeps one batch in registers at a time.
        let mut tuples = variable.tuples.clone();
        let columns =
            self.facts.tile_loads(value).first().and_then(|load| self.facts.contiguous(load.1));
        tuples
            .sort_by_key(|(_, at)| at.index[usize::from(self.threads.dim(at.view[0]) == columns)]);
        for (tuple, at) in tuples {
            let words = self.words_of(value, at, variable.run);
            self.fill(tuple, &words, Detail::None);
        }
    }

    /// Assigns several variables at once, from values that may read any of them.
    pub(super) fn commit(&mut self, variables: &[Variable], values: &[ValueId]) {
        let held =
            variables.iter().flat_map(|variable| &variable.tuples).map(|tuple| tuple.0.slots());
        let held = held.reduce(|x, y| x.start.min(y.start)..x.end.max(y.end)).unwrap_or_default();
        let mut copies = Vec::new();
        for (variable, &value) in variables.iter().zip(values) {
            for &(tuple, at) in &variable.tuples {
                let mut words = self.words_of(value, at, variable.run);
                for (index, word) in (0..).zip(&mut words) {
                    if word.reg().is_some_and(|reg| {
                        held.contains(&(reg.first as usize)) && reg != tuple.word(index)
                    }) {
                        *word = self.b.duplicate(*word).into();
                    }
                }
                copies.push((tuple, words));
            }
        }
        for (tuple, words) in copies {
            self.fill(tuple, &words, Detail::Commit);
        }
    }
}
