//! Matrix products: operands to LDS, fragments to registers, and the order of the instructions.

use super::Selector;
use super::buffers::Streamed;
use super::lds::Staged;
use super::threads::View;
use super::values::{At, Form, Term};
use super::variables::Variable;
use crate::Mover;
use crate::analysis::Dot;
use crate::ir::{Op, Statement};
use crate::machine::opcode::MATRIX;
use crate::machine::{Detail, Inst, MatrixUse, Operand, Reg};
use crate::plan::{Cargo, Contraction, Route, Scaling, Transit};
use crate::target::Input;
use std::collections::BTreeMap;
use std::ops::Range;

/// One operand as the instructions want it.
pub(super) struct Side {
    /// The operand, or its high and low parts.
    pub terms: Vec<Term>,
    /// Its own dimension, then the contracted one.
    pub view: View,
    /// Registers by part, fragment and position along K.
    fragments: Vec<Option<Reg>>,
    /// Its scale, and the layout in which that is needed.
    pub scale: Option<(Term, View)>,
    /// What a scaled instruction takes, by fragment and step.
    pub scale_operands: BTreeMap<[u32; 2], (Reg, u8)>,
}

/// Some of A's fragments times some of B's, over one step of K.
struct Part {
    rows: Range<u32>,
    columns: Range<u32>,
    k_step: u32,
    /// Its place among the sets of parts whose reads are prefetched together.
    step: u32,
    sub_iteration: Option<u8>,
}

impl Part {
    /// The first of a lane's elements along K in each instruction.
    fn ks(&self, contraction: &Contraction) -> impl Iterator<Item = u32> + use<> {
        let step = contraction.step();
        (self.k_step * step..(self.k_step + 1) * step).step_by(contraction.each() as usize)
    }

    /// Each column and row. The side with more fragments changes slowest, so that its are free early.
    fn fragments(&self) -> impl Iterator<Item = (u32, u32)> {
        let mut sides = [self.columns.clone(), self.rows.clone()];
        let by_rows = sides[1].len() > sides[0].len();
        sides.rotate_left(by_rows.into());
        let [slow, fast] = sides;
        let pairs = slow.flat_map(move |slow| fast.clone().map(move |fast| (slow, fast)));
        pairs.map(move |(slow, fast)| if by_rows { (fast, slow) } else { (slow, fast) })
    }
}

/// A dot's result while its products are added.
struct Sums<'a> {
    dot: &'a Dot,
    result: &'a Variable,
    /// A's fragments.
    rows: u32,
    /// For each tuple of the result, whether it holds the sum so far.
    started: Vec<bool>,
}

/// The order in which a wave's products are made.
#[derive(Clone, Copy, PartialEq)]
enum Order {
    /// A step of K at a time.
    Steps,
    /// With one step in a trip, a fragment's registers are refilled as soon as its last product has
    /// issued. Quadrants end every fragment's use at least a quarter of a trip before its next.
    Quadrants,
    /// All of K for one row of fragments, then the next. Results are finished one by one, so each
    /// can take the registers that the previous trip's has just left.
    Rows,
    /// Step by step, and in each one fragment of the operand that has more, by all of the other's.
    Lines,
}

fn parts([rows, columns]: [u32; 2], steps: u32, order: Order) -> Vec<Part> {
    let part =
        |rows, columns, k_step, step| Part { rows, columns, k_step, step, sub_iteration: None };
    match order {
        Order::Steps => (0..steps).map(|step| part(0..rows, 0..columns, step, step)).collect(),
        Order::Rows => (0..rows * steps)
            .map(|step| part(step / steps..step / steps + 1, 0..columns, step % steps, step))
            .collect(),
        Order::Lines => {
            let lines = rows.max(columns);
            let line = |step: u32| match step % lines {
                row if rows >= columns => part(row..row + 1, 0..columns, step / lines, step),
                column => part(0..rows, column..column + 1, step / lines, step),
            };
            (0..lines * steps).map(line).collect()
        }
        Order::Quadrants => {
            let halves = |n: u32| {
                [0..n.div_ceil(2), n.div_ceil(2)..n].into_iter().filter(|half| !half.is_empty())
            };
            let quadrants = halves(columns).flat_map(|columns| {
                halves(rows).map(move |rows| part(rows, columns.clone(), 0, 0))
            });
            (0..)
                .zip(quadrants)
                .map(|(number, part)| Part { sub_iteration: Some(number), ..part })
                .collect()
        }
    }
}

impl<'a> Selector<'a> {
    pub(super) fn dot(&mut self, index: usize) {
        self.b.line = self.kernel[self.facts.dots[index].id].line;
        let result = self.variable(self.facts.dots[index].result);
        self.multiply(index, &result);
        self.bind(self.facts.dots[index].result, &result);
    }

    pub(super) fn side(&mut self, index: usize, side: usize, route: &Route) -> Side {
        let (dot, plan) = (&self.facts.dots[index], &self.plan.dots[index]);
        let value = dot.operands[side];
        let span = self.spans[dot.dim.0];
        let is_clean = matches!(span.valid, Operand::Imm(_))
            || span.skipped.is_none() && self.facts.is_zero_past(value, dot.dim);
        let term = Term { value, zeroed: (!is_clean).then_some(dot.dim), form: Form::Plain };
        let forms: &[Form] = match () {
            _ if self.plan.request.is_emulated(dot) => &[Form::High, Form::Low],
            _ if plan.mma.input == Input::Tf32 => &[Form::Tf32],
            _ => &[Form::Plain],
        };
        let dims = [dot.free[side], dot.dim];
        let view =
            self.threads.view(&dims, &[plan.operand[side].clone(), route.axes[side].clone()]);
        let count = forms.len() as u32 * self.threads.len(view[0]) * self.threads.len(view[1])
            / route.contraction.each();
        // A block that is all outside has no products, but its scale could be NaN.
        let scale = dot.scales[side].map(|value| {
            let may_be_outside = !matches!(span.valid, Operand::Imm(_))
                && self.kernel[value].dims.contains(&dot.dim);
            let term = Term { zeroed: may_be_outside.then_some(dot.dim), ..value.into() };
            (term, self.threads.view(&dims, &route.scale_axes[side]))
        });
        Side {
            terms: forms.iter().map(|&form| term.as_(form)).collect(),
            view,
            fragments: vec![None; count as usize],
            scale,
            scale_operands: BTreeMap::new(),
        }
    }

    fn fragment(
        &mut self,
        side: &mut Side,
        part: usize,
        [row, k]: [u32; 2],
        contraction: &Contraction,
    ) -> Reg {
        let ([rows, ks], count) =
            (side.view.map(|axis| self.threads.len(axis)), contraction.each());
        let slot = (((part as u32 * rows + row) * ks + k) / count) as usize;
        let (term, at) = (side.terms[part], At { view: side.view, index: [row, k] });
        let stays = self.level_of(term) < self.walks.len();
        *side.fragments[slot].get_or_insert_with(|| {
            self.outside(self.level_of(term), |this| {
                let mut reg = this.packed(term, at, count);
                // Only products read it, so it can leave the VGPRs to what VALU works on.
                if stays && this.plan.uses_agprs && !this.b.registers.tuple_of(reg).prefers_agprs {
                    let kept = this.b.registers.create(reg.width(), false, true);
                    this.b.copy(kept, std::mem::replace(&mut reg, kept).into());
                }
                // Other dots, and other copies of the loop, find it packed.
                if !this.facts.is_anchor(term.value) {
                    this.unpack(term, at, count, reg);
                }
                let width = reg.width() * contraction.mma.k_per_lane() / count;
                let word = |word| if word < reg.width() { reg.word(word).into() } else { 0.into() };
                if width == reg.width() {
                    reg
                } else {
                    this.b.gather(&Vec::from_iter((0..width).map(word)))
                }
            })
        })
    }

    fn multiply(&mut self, index: usize, result: &Variable) {
        let (dot, plan) = (&self.facts.dots[index], &self.plan.dots[index]);
        let route = self.plan.route(index);
        let mut sides = [0, 1].map(|side| self.side(index, side, route));
        // Earlier dots come first, so that their tiles have left LDS.
        for value in dot
            .operands
            .into_iter()
            .chain(dot.addend)
            .chain(dot.scales.into_iter().flatten())
            .flat_map(|value| self.facts.expression(value))
        {
            let is_collective = matches!(self.kernel[value].op, Op::ReducePer(..) | Op::Cumsum(..));
            if is_collective || self.facts.dot_for(value).is_some() {
                let view = self.home(&self.kernel[value].dims);
                self.element(value.into(), At { view, index: [0; 2] });
            }
        }
        let (top, sites) = (self.lds.top, self.sites.len());
        self.stage_operands(dot, route, &mut sides);

        let (b, a) = (plan.across, 1 - plan.across);
        let counts = [a, b].map(|side| self.threads.len(sides[side].view[0]));
        // Products that are stored go first, so that the others hide their stores.
        let is_store = |statement: &Statement| matches!(statement, Statement::Store(_));
        let gives_way = dot.only_accumulates
            && self.facts.loop_of(dot.result).is_some_and(|inner| inner.body.iter().any(is_store));
        let contraction = &route.contraction;
        let kept = [a, b].map(|side| self.untrimmed_len(sides[side].view[0]));
        let parts = parts(kept, contraction.steps(), self.order(dot, b, contraction));
        sides.rotate_left(a);
        let [mut a, mut b] = sides;
        let operands = [&a, &b].map(|side| self.element_type(side.terms[0]));
        let steps = parts[parts.len() - 1].step as u16 + 1;
        let mut sums =
            Sums { dot, result, rows: counts[0], started: vec![false; result.tuples.len()] };
        for part in parts {
            let detail = MatrixUse {
                mma: contraction.mma,
                operands,
                scale_bytes: [0; 2],
                level: dot.level,
                rank: dot.rank + u16::from(gives_way),
                step: part.step as u16,
                steps,
                sub_iteration: part.sub_iteration,
            };
            match contraction.scaling {
                Scaling::OfSums(_) => {
                    self.multiply_block(&mut sums, [&mut a, &mut b], contraction, &part, detail)
                }
                _ => self.multiply_step(&mut sums, [&mut a, &mut b], contraction, &part, detail),
            }
        }
        // The fragments that were trimmed off have only their addend.
        for (column, row) in (0..counts[1]).flat_map(|x| (0..counts[0]).map(move |y| (x, y))) {
            if let (sum, zero @ Operand::Imm(_)) = self.sum_and_addend(&mut sums, column, row) {
                self.b.copy(sum, zero);
            }
        }
        self.sites.truncate(sites);
        self.free_lds(top);
    }

    /// Adds a part's products straight to the result.
    fn multiply_step(
        &mut self,
        sums: &mut Sums,
        [a, b]: [&mut Side; 2],
        contraction: &Contraction,
        part: &Part,
        mut detail: MatrixUse,
    ) {
        // The small products go first.
        let products: &[[usize; 2]] =
            if a.terms.len() == 2 { &[[1, 0], [0, 1], [0, 0]] } else { &[[0, 0]] };
        for (k, terms) in
            part.ks(contraction).flat_map(|k| products.iter().map(move |terms| (k, terms)))
        {
            for (column, row) in part.fragments() {
                let x = self.fragment(a, terms[0], [row, k], contraction);
                let y = self.fragment(b, terms[1], [column, k], contraction);
                let (sum, addend) = self.sum_and_addend(sums, column, row);
                let mut operands = vec![sum.into(), x.into(), y.into(), addend];
                if contraction.scaling == Scaling::InInstruction {
                    let scales = [(&mut *a, row), (&mut *b, column)].map(|(side, own)| {
                        self.scale_operand(side, contraction, [own, part.k_step])
                    });
                    operands.extend(scales.map(|scale| Operand::Reg(scale.0)));
                    detail.scale_bytes = scales.map(|scale| scale.1);
                }
                self.b.push(Inst::new(MATRIX, &operands).with(Detail::Matrix(detail)));
            }
        }
    }

    /// Sums a block's products fragment by fragment, and adds each sum times its scales.
    fn multiply_block(
        &mut self,
        sums: &mut Sums,
        [a, b]: [&mut Side; 2],
        contraction: &Contraction,
        part: &Part,
        detail: MatrixUse,
    ) {
        let run = contraction.mma.rows_per_lane();
        for (column, row) in part.fragments() {
            let (block, mut addend) = (self.b.vgprs(run), 0.into());
            for k in part.ks(contraction) {
                let x = self.fragment(a, 0, [row, k], contraction);
                let y = self.fragment(b, 0, [column, k], contraction);
                self.b.push(
                    Inst::new(MATRIX, &[block.into(), x.into(), y.into(), addend])
                        .with(Detail::Matrix(detail)),
                );
                addend = block.into();
            }
            let factors = self.factors([a, b], contraction, [column, row * run], part.k_step);
            let (total, addend) = self.sum_and_addend(sums, column, row);
            self.add_scaled(total, addend, block, &factors, contraction.mma);
        }
    }

    fn order(&self, dot: &Dot, across: usize, contraction: &Contraction) -> Order {
        let Some(overlap) = self.steady.as_ref().map(|steady| self.plan.overlap(steady.is_main))
        else {
            return if matches!(contraction.scaling, Scaling::OfSums(_)) {
                Order::Lines
            } else {
                Order::Steps
            };
        };
        let runs_ahead =
            overlap.skew && self.facts.dots.iter().any(|later| later.level > dot.level);
        match () {
            _ if runs_ahead && self.facts.is_resident(dot, dot.operands[across]) => Order::Rows,
            _ if contraction.streams_fragments(self.plan.choices.lds_buffers) => Order::Lines,
            // Other dots run between this one's trips, so its fragments need not wait in registers.
            _ if self.plan.request.is_chained() => Order::Lines,
            _ if contraction.steps() == 1 && overlap.prefetch_local > 0 => Order::Quadrants,
            _ => Order::Steps,
        }
    }

    /// A fragment of the result, and what the next instruction on it adds to: itself, or at first
    /// zero. The dot's own addend is copied into it.
    fn sum_and_addend(&mut self, sums: &mut Sums, column: u32, row: u32) -> (Reg, Operand) {
        let number = (column * sums.rows + row) as usize;
        let (sum, at) = sums.result.tuples[number];
        if std::mem::replace(&mut sums.started[number], true) {
            return (sum, sum.into());
        }
        let words =
            sums.dot.addend.map_or(Vec::new(), |addend| self.words_of(addend, at, sums.result.run));
        if words.iter().all(|&word| word == 0.into()) {
            return (sum, 0.into());
        }
        self.fill(sum, &words, Detail::None);
        (sum, sum.into())
    }

    /// Sends to LDS what the route says, for the operands that are not in registers yet.
    fn stage_operands(&mut self, dot: &Dot, route: &'a Route, sides: &mut [Side; 2]) {
        let mut varying = Vec::new();
        for (side, transits) in sides.iter_mut().zip(&route.transits) {
            for transit in transits {
                let (terms, view) = match (transit.cargo, side.scale) {
                    (Cargo::Finished, _) => (side.terms.clone(), side.view),
                    (Cargo::Scale, Some((_, view))) => (vec![transit.value.into()], view),
                    _ => (vec![transit.value.into()], side.view),
                };
                let is_made = transit.cargo != Cargo::Scale
                    && self.recall(side.terms[0], At { view, index: [0; 2] }).is_some();
                let view = self.firsts_of(transit, dot, view);
                if is_made
                    || self.is_held(terms[0])
                    || self.recall(terms[0], At { view, index: [0; 2] }).is_some()
                {
                    continue;
                }
                if self.level_of(terms[0]) >= self.facts.level[dot.result.0] {
                    varying.push((transit, terms, view));
                    continue;
                }
                self.outside(self.level_of(terms[0]), |this| {
                    let (top, sites) = (this.lds.top, this.sites.len());
                    this.stage(dot, &[(transit, terms.clone(), view)]);
                    for (at, &term) in
                        this.elements(view).flat_map(|at| terms.iter().map(move |term| (at, term)))
                    {
                        this.element(term, at);
                    }
                    this.sites.truncate(sites);
                    this.free_lds(top);
                });
            }
        }
        // Outside a steady loop the operands share their two barriers.
        for batch in varying.chunks(if self.steady.is_some() { 1 } else { varying.len().max(1) }) {
            self.stage(dot, batch);
        }
    }

    /// A reader's layout, with only the first position of each of a transit's blocks.
    fn firsts_of(&mut self, transit: &Transit, dot: &Dot, reader: View) -> View {
        let mut blocks = transit.blocks;
        blocks.rotate_left(usize::from(transit.dims[0] == dot.dim));
        [0, 1].map(|side| {
            let firsts = (blocks[side] > 1)
                .then(|| self.threads.firsts(reader[side], blocks[side]))
                .flatten();
            firsts.map_or(reader[side], |firsts| firsts.axis)
        })
    }

    pub(super) fn stage(&mut self, dot: &Dot, batch: &[(&'a Transit, Vec<Term>, View)]) {
        let first = !self.lds.was_used();
        let mut pending = Vec::new();
        for (transit, terms, reader) in batch {
            let steady =
                self.steady.as_ref().filter(|_| self.facts.is_streamed(dot, transit.value));
            let buffers = steady.map(|steady| {
                self.plan
                    .overlap(steady.is_main)
                    .lds_buffers
                    .min(self.plan.choices.buffers(self.facts.is_sparse(transit.value)))
            });
            let is_same = |other: &&Streamed| {
                other.value == transit.value
                    && other.mover.is_dma()
                    && transit.mover.is_dma()
                    && other.site.layout == transit.layout
            };
            let shared = steady
                .and_then(|steady| steady.streams.iter().find(is_same))
                .map(|other| other.site.clone());
            let site = shared.clone().unwrap_or_else(|| {
                self.site(
                    transit.layout.clone(),
                    transit.blocks,
                    terms.len() as u32,
                    buffers.unwrap_or(1),
                )
            });
            if buffers.is_some() && shared.is_none() {
                self.steady().streams.push(Streamed {
                    value: transit.value,
                    mover: transit.mover,
                    site: site.clone(),
                });
            }
            let mut view = *reader;
            view.rotate_left(usize::from(transit.dims[0] == dot.dim));
            let entries = self.counted_in(transit.blocks, view);
            let vector = site.layout.vector(&self.threads.get(entries[1]).axis, 16);
            let transposing = transit
                .transposing
                .as_ref()
                .map(|(read, axes)| (*read, self.threads.view(&transit.dims, axes)));
            let writer = self.threads.view(
                &transit.dims,
                &[0, 1].map(|side| transit.writer[side].times(transit.blocks[side])),
            );
            // All the loads go out before the first wait.
            if transit.mover == Mover::Staged {
                for (load, _) in self.facts.tile_loads(transit.value) {
                    self.element(load.into(), At { view: writer, index: [0; 2] });
                }
            }
            let (terms, is_held) = (terms.clone(), false);
            let staged = Staged { site, terms, view, vector, transposing, is_held };
            match shared {
                Some(_) => self.sites.push(staged),
                None => pending.push((transit, writer, staged)),
            }
        }
        if pending.is_empty() {
            return;
        }
        self.acquire(&pending[0].2.site, first);
        for (transit, writer, staged) in &pending {
            match transit.mover {
                Mover::Staged => {
                    self.write_lds(&staged.site, &staged.terms, *writer, transit.write_bytes)
                }
                _ => self.copy_to_lds(transit, &staged.site),
            }
        }
        self.publish(&pending[0].2.site);
        self.sites.extend(pending.into_iter().map(|pending| pending.2));
    }
}
