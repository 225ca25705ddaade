//! Matrix products: operands to LDS, fragments to registers, and the order of the instructions.

use super::Selector;
use super::lds::Staged;
use super::threads::View;
use super::values::{At, Form, Term};
use super::variables::Variable;
use crate::Mover;
use crate::analysis::Dot;
use crate::ir::Statement;
use crate::machine::opcode::MATRIX;
use crate::machine::{Detail, Inst, MatrixUse, Operand, Reg};
use crate::plan::{Route, Transit};
use std::ops::Range;

/// One operand as the instructions want it.
struct Side {
    /// The operand, or its high and low parts.
    terms: Vec<Term>,
    /// Its own dimension, then the contracted one.
    view: View,
    /// Registers by part, fragment and position along K.
    fragments: Vec<Option<Reg>>,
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
}

fn parts([rows, columns]: [u32; 2], steps: u32, order: Order) -> Vec<Part> {
    let part =
        |rows, columns, k_step, step| Part { rows, columns, k_step, step, sub_iteration: None };
    match order {
        Order::Steps => (0..steps).map(|step| part(0..rows, 0..columns, step, step)).collect(),
        Order::Rows => (0..rows * steps)
            .map(|step| part(step / steps..step / steps + 1, 0..columns, step % steps, step))
            .collect(),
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
        let result = self.variable(self.facts.dots[index].result);
        self.multiply(index, &result);
        self.bind(self.facts.dots[index].result, &result);
    }

    fn side(&mut self, index: usize, side: usize, route: &Route) -> Side {
        let (dot, plan) = (&self.facts.dots[index], &self.plan.dots[index]);
        let value = dot.operands[side];
        let span = self.spans[dot.dim.0];
        let is_clean = matches!(span.valid, Operand::Imm(_))
            || span.skipped.is_none() && self.facts.is_zero_past(value, dot.dim);
        let term = Term { value, zeroed: (!is_clean).then_some(dot.dim), form: Form::Plain };
        let forms: &[Form] = match () {
            _ if self.plan.request.is_emulated(dot) => &[Form::High, Form::Low],
            _ if route.rounds_to_tf32() => &[Form::Tf32],
            _ => &[Form::Plain],
        };
        let view = self.threads.view(
            &[dot.free[side], dot.dim],
            &[plan.operand[side].clone(), route.contraction.clone()],
        );
        let count = forms.len() as u32 * self.threads.len(view[0]) * self.threads.len(view[1])
            / route.mma.k_per_lane();
        Side {
            terms: forms.iter().map(|&form| term.as_(form)).collect(),
            view,
            fragments: vec![None; count as usize],
        }
    }

    fn fragment(&mut self, side: &mut Side, part: usize, row: u32, k: u32, count: u32) -> Reg {
        let [rows, ks] = side.view.map(|axis| self.threads.len(axis));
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
                reg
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
            .flat_map(|value| self.facts.expression(value))
        {
            if self.facts.dot_for(value).is_some() && self.kernel[value].dims.len() == 2 {
                let view = self.home(&self.kernel[value].dims);
                self.element(value.into(), At { view, index: [0; 2] });
            }
        }
        let (top, sites) = (self.lds.top, self.sites.len());
        self.stage_operands(dot, route, &mut sides);

        let (b, a) = (plan.across, 1 - plan.across);
        let counts = [a, b].map(|side| self.threads.len(sides[side].view[0]));
        let (each, step_elements) = (route.mma.k_per_lane(), route.step_elements());
        let steps = route.contraction.len() / step_elements;
        let parts = parts(counts, steps, self.order(dot, b, steps));
        // The small products go first.
        let products: &[[usize; 2]] =
            if sides[0].terms.len() == 2 { &[[1, 0], [0, 1], [0, 0]] } else { &[[0, 0]] };
        let operands = [a, b].map(|side| self.element_type(sides[side].terms[0]));
        let (mma, steps) = (route.mma, parts[parts.len() - 1].step as u16 + 1);
        // Products that are stored go first, so that the others hide their stores.
        let is_store = |statement: &Statement| matches!(statement, Statement::Store(_));
        let gives_way = dot.only_accumulates
            && self.facts.loop_of(dot.result).is_some_and(|inner| inner.body.iter().any(is_store));
        let mut started = vec![false; result.tuples.len()];
        for Part { rows, columns, k_step, step, sub_iteration } in parts {
            let detail = MatrixUse {
                mma,
                operands,
                level: dot.level,
                rank: dot.rank + u16::from(gives_way),
                step: step as u16,
                steps,
                sub_iteration,
            };
            let ks = (k_step * step_elements..(k_step + 1) * step_elements).step_by(each as usize);
            for (k, terms) in ks.flat_map(|k| products.iter().map(move |terms| (k, terms))) {
                for (column, row) in
                    columns.clone().flat_map(|column| rows.clone().map(move |row| (column, row)))
                {
                    let x = self.fragment(&mut sides[a], terms[0], row, k, each);
                    let y = self.fragment(&mut sides[b], terms[1], column, k, each);
                    let number = (column * counts[0] + row) as usize;
                    let sum = result.tuples[number].0;
                    let addend = if std::mem::replace(&mut started[number], true) {
                        sum.into()
                    } else {
                        self.first_addend(dot, result, number)
                    };
                    let product = Inst::new(MATRIX, &[sum.into(), x.into(), y.into(), addend]);
                    self.b.push(
                        product.with(Detail::Matrix(detail)).modified(mma.modifiers(operands)),
                    );
                }
            }
        }
        self.sites.truncate(sites);
        self.free_lds(top);
    }

    fn order(&self, dot: &Dot, across: usize, steps: u32) -> Order {
        let Some(overlap) =
            self.steady.as_ref().map(|steady| self.plan.choices.overlap(steady.is_main))
        else {
            return Order::Steps;
        };
        let runs_ahead =
            overlap.skew && self.facts.dots.iter().any(|later| later.level > dot.level);
        match () {
            _ if runs_ahead && self.facts.is_resident(dot, dot.operands[across]) => Order::Rows,
            _ if steps == 1 && overlap.prefetch_local > 0 => Order::Quadrants,
            _ => Order::Steps,
        }
    }

    /// What the first instruction on a fragment adds to: zero, or the fragment, set to the addend.
    fn first_addend(&mut self, dot: &Dot, result: &Variable, fragment: usize) -> Operand {
        let (sum, at) = result.tuples[fragment];
        let words = dot.addend.map_or(Vec::new(), |addend| self.words_of(addend, at, result.run));
        if words.iter().all(|&word| word == 0.into()) {
            return 0.into();
        }
        self.fill(sum, &words, Detail::None);
        sum.into()
    }

    /// Sends to LDS what the route says, for the operands that are not in registers yet.
    fn stage_operands(&mut self, dot: &Dot, route: &'a Route, sides: &mut [Side; 2]) {
        let mut varying = Vec::new();
        for (side, transits) in sides.iter_mut().zip(&route.transits) {
            for transit in transits {
                let terms =
                    if transit.finished { side.terms.clone() } else { vec![transit.value.into()] };
                let first = At { view: side.view, index: [0; 2] };
                if self.recall(terms[0], first).is_some()
                    || self.recall(side.terms[0], first).is_some()
                {
                    continue;
                }
                if self.level_of(terms[0]) >= self.facts.level[dot.result.0] {
                    varying.push((transit, terms, side.view));
                    continue;
                }
                self.outside(self.level_of(terms[0]), |this| {
                    let (top, sites) = (this.lds.top, this.sites.len());
                    this.stage(dot, &[(transit, terms.clone(), side.view)]);
                    for (at, &term) in this
                        .elements(side.view)
                        .flat_map(|at| terms.iter().map(move |term| (at, term)))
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

    fn stage(&mut self, dot: &Dot, batch: &[(&'a Transit, Vec<Term>, View)]) {
        let first = !self.lds.was_used();
        let mut pending = Vec::new();
        for (transit, terms, reader) in batch {
            let streamed = self.steady.is_some() && self.facts.is_streamed(dot, transit.value);
            let site = self.site(
                transit.layout.clone(),
                terms.len() as u32,
                if streamed { self.plan.choices.lds_buffers } else { 1 },
            );
            if streamed {
                self.add_stream(&site, transit.mover);
            }
            let mut view = *reader;
            view.rotate_left(usize::from(transit.dims[0] == dot.dim));
            let vector = site.layout.vector(&self.threads.get(view[1]).axis, 16);
            let transposing = transit
                .transposing
                .as_ref()
                .map(|(read, axes)| (*read, self.threads.view(&transit.dims, axes)));
            let writer = self.threads.view(&transit.dims, &transit.writer);
            // All the loads go out before the first wait.
            if transit.mover == Mover::Staged {
                for (load, _) in self.facts.tile_loads(transit.value) {
                    self.element(load.into(), At { view: writer, index: [0; 2] });
                }
            }
            pending.push((
                transit,
                writer,
                Staged { site, terms: terms.clone(), view, vector, transposing },
            ));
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
