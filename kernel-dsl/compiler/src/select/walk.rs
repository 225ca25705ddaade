//! Loops, and the plain ones among them, whose trips run one at a time.

use super::values::{At, Elem};
use super::{Selector, Span, Walk};
use crate::ir::{Loop, LoopForm, Meeting, Over, ValueId};
use crate::machine::Operand::{self, Imm};
use crate::machine::opcode::{S_ADD, S_LT};
use crate::machine::{BlockKind, Test};

impl Selector<'_> {
    pub(super) fn walk(&mut self, inner: &Loop, bounds: [Operand; 2]) {
        self.b.line = inner.line;
        let (lds_top, wave_results) = (self.lds.top, self.lds.wave_results);
        match inner.form {
            LoopForm::Splits(Meeting::Waves) => self.meet_waves(inner),
            LoopForm::Splits(Meeting::Workgroups { slot, counter, members }) => {
                self.meet_workgroups(inner, slot, [counter, members])
            }
            _ => {}
        }
        let walk = Walk { dim: inner.dim(), outside: self.b.depth(), lds_top: self.lds.top };
        match inner.form {
            LoopForm::Pipelined(form) => {
                let stop = self.steady_loops(inner, form, bounds, walk);
                self.bind_scalar(form.stop, stop);
            }
            _ => {
                self.initialise(inner);
                self.plain_loop(inner, bounds, walk);
            }
        }
        (self.lds.top, self.lds.wave_results) = (lds_top, wave_results);
        for carried in &inner.carried {
            let variable = self.variable_of(carried.result);
            self.bind(carried.result, &variable);
        }
    }

    pub(super) fn initialise(&mut self, inner: &Loop) {
        for carried in &inner.carried {
            self.b.line = self.kernel[carried.initial].line;
            self.assign(carried.result, carried.initial);
        }
        self.b.line = inner.line;
    }

    /// The positions that one trip takes.
    pub(super) fn step(&self, inner: &Loop) -> u32 {
        inner.dim().map_or(1, |dim| self.tile(dim))
    }

    pub(super) fn bind_scalar(&mut self, id: ValueId, value: Operand) {
        self.anchor(id, At::SCALAR.view);
        self.remember(id.into(), At::SCALAR, Elem::Word(value));
    }

    /// Selects one trip into the open scope.
    pub(super) fn trip(&mut self, inner: &Loop, walk: Walk) {
        self.walks.push(walk);
        for carried in &inner.carried {
            let variable = self.variable_of(carried.current);
            self.bind(carried.current, &variable);
        }
        self.statements(&inner.body);
        self.b.line = inner.line;
        self.commit(&inner.carried);
        self.walks.pop();
        self.lds.top = walk.lds_top;
    }

    fn plain_loop(&mut self, inner: &Loop, [from, until]: [Operand; 2], walk: Walk) {
        let (size, is_cut) =
            (self.step(inner), matches!(inner.form, LoopForm::Cut | LoopForm::Peeled));
        let all = self.scoped(|this| {
            let before = if is_cut { this.b.rem(from, size) } else { Imm(0) };
            let first = this.b.sub(from, before);
            let position = this.b.duplicate(first).into();
            let body = this.scoped(|this| {
                let start = this.b.duplicate(position).into();
                match inner.over {
                    Over::Range(counter) => this.bind_scalar(counter, start),
                    Over::Each(dim) => this.spans[dim.0] = Span::new(start, Imm(1)),
                    Over::Tiles(dim) => {
                        let left = this.b.sub(until, start);
                        let skipped = is_cut.then(|| {
                            let first = this.b.max(from, start);
                            this.b.sub(first, start)
                        });
                        this.spans[dim.0] =
                            Span { start, valid: this.b.min(left, Imm(size)), skipped };
                    }
                }
                this.trip(inner, walk);
                this.b.emit(S_ADD, &[position, position, Imm(size)]);
                this.b.compare(Test(S_LT, position, until));
            });
            let title = match (inner.form, inner.over) {
                (LoopForm::Splits(_), _) => "merge the splits, in order",
                (_, Over::Tiles(_)) => "tiles at an edge, one at a time",
                _ => "one trip at a time",
            };
            this.b.repeat(body, title, BlockKind::PlainLoop);
        });
        self.b.branch(Test(S_LT, from, until), [all, Vec::new()], "");
        inner.dim().into_iter().for_each(|dim| self.spans[dim.0].skipped = None);
    }
}
