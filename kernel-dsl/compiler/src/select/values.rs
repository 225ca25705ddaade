//! The demand-driven core: one element of one value, in the layout asked for, computed once.

use super::arguments::Key;
use super::threads::{UNIT, View};
use super::{Selector, Span};
use crate::analysis::{Facts, gcd};
use crate::ir::{DimId, Element, Op, Placed, ValueId};
use crate::layout::power_of_two_in;
use crate::machine::opcode::{S_BELOW, V_BELOW, V_LT, V_NE};
use crate::machine::{Operand, Reg, ScopeId, Test};

/// One element of a lane.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Elem {
    /// A value of 32 or 64 bits, or a `bool` as 0 or 1.
    Word(Operand),
    /// A narrower value that starts at this byte of a word.
    Field(Operand, u32),
    /// A 4-bit value in the high half of this byte of a word.
    HighNibble(Operand, u32),
    /// An f32 that has yet to be rounded to the narrower type, which is cheaper in pairs.
    Unrounded { value: Operand, short_nan: bool },
    /// A `bool` as a bit for each lane.
    Mask(Operand),
}

/// Which element of a lane, in which layout.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct At {
    pub view: View,
    pub index: [u32; 2],
}

impl At {
    pub const SCALAR: Self = Self { view: [UNIT; 2], index: [0; 2] };

    /// The element that lies `count` further along the second axis.
    pub fn step(self, count: u32) -> Self {
        Self { view: self.view, index: [self.index[0], self.index[1] + count] }
    }
}

/// A value, or something that is derived from it element by element.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Term {
    pub value: ValueId,
    /// Zeros replace what lies past the extent of this dimension.
    pub zeroed: Option<DimId>,
    pub form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Form {
    Plain,
    /// In the type that arithmetic is done in.
    Widened,
    /// What a division by it multiplies by.
    Reciprocal,
    Tf32,
    /// The two bf16 parts of an f32.
    High,
    Low,
}

impl From<ValueId> for Term {
    fn from(value: ValueId) -> Self {
        Self { value, zeroed: None, form: Form::Plain }
    }
}

impl Term {
    pub fn as_(self, form: Form) -> Self {
        Self { form, ..self }
    }
}

struct Tile {
    term: Term,
    view: View,
    columns: u32,
    elements: Vec<Option<(Elem, ScopeId)>>,
}

/// What has been computed, by value.
pub(super) struct Memo {
    tiles: Vec<Vec<Tile>>,
    /// The layout in which each variable, and each anchor that has been computed, exists.
    native: Vec<Option<View>>,
    /// By value: whether it has runs along any dimension.
    has_runs: Vec<bool>,
}

impl Memo {
    pub fn new(Facts { kernel, runs, .. }: &Facts) -> Self {
        Self {
            tiles: kernel.value_ids().map(|_| Vec::new()).collect(),
            native: vec![None; kernel.values.len()],
            has_runs: kernel.value_ids().map(|id| runs.iter().any(|runs| runs[id.0] > 1)).collect(),
        }
    }

    fn find(&self, term: Term, view: View) -> Option<usize> {
        let (tiles, mut index) = (&self.tiles[term.value.0], 0);
        while index < tiles.len() {
            if tiles[index].view == view && tiles[index].term == term {
                return Some(index);
            }
            index += 1;
        }
        None
    }
}

impl Selector<'_> {
    /// The same element of a value that may lack some of the dimensions, axes in the value's order.
    pub(super) fn restrict(&self, value: ValueId, at: At) -> At {
        let (dims, mut own) = (&self.kernel[value].dims, At::SCALAR);
        let mut side = 0;
        while side < dims.len() {
            let from = usize::from(self.threads.dim(at.view[0]) != Some(dims[side]));
            (own.view[side], own.index[side]) = (at.view[from], at.index[from]);
            side += 1;
        }
        own
    }

    pub(super) fn recall(&self, term: Term, at: At) -> Option<Elem> {
        let at = self.restrict(term.value, at);
        let tile = &self.memo.tiles[term.value.0][self.memo.find(term, at.view)?];
        let (elem, scope) = tile.elements[(at.index[0] * tile.columns + at.index[1]) as usize]?;
        self.b.is_open(scope).then_some(elem)
    }

    pub(super) fn remember(&mut self, term: Term, at: At, elem: Elem) {
        let at = self.restrict(term.value, at);
        let found = self.memo.find(term, at.view);
        let tiles = &mut self.memo.tiles[term.value.0];
        let index = found.unwrap_or_else(|| {
            let [rows, columns] = at.view.map(|axis| self.threads.len(axis));
            tiles.push(Tile {
                term,
                view: at.view,
                columns,
                elements: vec![None; (rows * columns) as usize],
            });
            tiles.len() - 1
        });
        let tile = &mut tiles[index];
        // Lane masks are too scarce to keep, so only the latest is.
        if let Elem::Mask(_) = elem {
            tile.elements.fill(None);
        }
        tile.elements[(at.index[0] * tile.columns + at.index[1]) as usize] =
            Some((elem, self.b.scope()));
    }

    /// Declares the layout in which an anchor's elements are about to be remembered.
    pub(super) fn anchor(&mut self, value: ValueId, view: View) {
        self.memo.native[value.0] = Some(self.restrict(value, At { view, index: [0; 2] }).view);
    }

    /// Lets go of whatever can be computed again, so that it holds no registers meanwhile.
    pub(super) fn release(&mut self) {
        self.arguments.release();
        self.release_all_but(|_| false);
    }

    /// The same between the copies of a loop, which share the operands that stay in registers.
    pub(super) fn release_between_copies(&mut self) {
        let facts = self.facts;
        let is_operand = |id| {
            facts.dots.iter().any(|dot| dot.operands.contains(&id) && facts.is_resident(dot, id))
        };
        self.arguments.release();
        self.release_all_but(|id| {
            is_operand(id)
                || matches!(facts.kernel[id].op, Op::Load(..)) && facts.kernel[id].dims.is_empty()
        });
    }

    fn release_all_but(&mut self, is_kept: impl Fn(ValueId) -> bool) {
        self.b.forget();
        for (id, tiles) in self.memo.tiles.iter_mut().enumerate() {
            // What is hoisted out of a loop that goes on holds its registers all through it anyway.
            if tiles.is_empty()
                || self.facts.level[id] < self.walks.len()
                || is_kept(ValueId(id))
                || self.early.contains(&ValueId(id))
            {
                continue;
            }
            let (id, value) = (ValueId(id), &self.kernel.values[id]);
            // Loading it again would cost a trip to memory, to spare one scalar register.
            let is_dear = matches!(value.op, Op::Load(..))
                && value.dims.is_empty()
                && value.element == Element::I32;
            let is_anchored = self.facts.is_anchor(id) || self.facts.dot_for(id).is_some();
            let native = self.memo.native[id.0];
            tiles.retain(|tile| {
                tile.term == id.into() && (is_dear || is_anchored && Some(tile.view) == native)
            });
        }
    }

    /// Every element of a layout, the second axis fastest.
    pub(super) fn elements(&self, view: View) -> impl Iterator<Item = At> + use<> {
        let [rows, columns] = view.map(|axis| self.threads.len(axis));
        (0..rows * columns).map(move |index| At { view, index: [index / columns, index % columns] })
    }

    pub(super) fn element_type(&self, term: Term) -> Element {
        match term.form {
            Form::Plain | Form::Tf32 => self.kernel[term.value].element,
            Form::Widened => self.kernel[term.value].element.widened(),
            Form::Reciprocal => Element::F64,
            Form::High | Form::Low => Element::Bf16,
        }
    }

    pub(super) fn element(&mut self, term: Term, mut at: At) -> Elem {
        if self.memo.has_runs[term.value.0] && term.zeroed.is_none() {
            at = self.at_first_of_run(term.value, at);
        }
        if let Some(elem) = self.recall(term, at) {
            return elem;
        }
        let (id, value) = (term.value, &self.kernel[term.value]);
        let costs_nothing = matches!(value.op, Op::Broadcast(_)) || value.element == Element::Bool;
        if self.level_of(term) < self.walks.len() && !costs_nothing {
            return self.outside(self.level_of(term), |this| this.element(term, at));
        }
        let at = self.restrict(id, at);
        let line = std::mem::replace(&mut self.b.line, value.line);
        let elem = self.read_staged(term, at).unwrap_or_else(|| self.derive(term, at));
        self.b.line = line;
        self.remember(term, at, elem);
        elem
    }

    /// How many of the loops around it a term varies with.
    pub(super) fn level_of(&self, term: Term) -> usize {
        if self.is_held(term) {
            return self.walks.len();
        }
        let masked =
            term.zeroed.and_then(|dim| self.walks.iter().position(|walk| walk.dim == Some(dim)));
        self.facts.level[term.value.0].max(masked.map_or(0, |depth| depth + 1))
    }

    /// The length, a power of two, of aligned blocks of a tile on which a value is constant.
    pub(super) fn constant_run(&self, id: ValueId, dim: DimId) -> u32 {
        match self.facts.runs[dim.0][id.0] {
            0 | 1 => 1,
            run => power_of_two_in(gcd(run, self.tile(dim))),
        }
    }

    /// The lane's first element that is known to have the same value.
    pub(super) fn first_of_run(&self, id: ValueId, mut at: At) -> At {
        for side in 0..2 {
            let Some(dim) = self.threads.dim(at.view[side]) else { continue };
            let run = self.constant_run(id, dim);
            if run > 1 {
                let axis = self.threads.get(at.view[side]);
                // Unless adding the thread's part can carry into the number of the run.
                let number =
                    |part: u32| (part & axis.thread_bits & (run - 1) == 0).then_some(part / run);
                let own = number(self.threads.part(at, side));
                let first =
                    axis.parts.iter().position(|&part| own.is_some() && number(part) == own);
                at.index[side] = first.map_or(at.index[side], |first| first as u32);
            }
        }
        at
    }

    fn derive(&mut self, term: Term, at: At) -> Elem {
        let (id, element) = (term.value, self.kernel[term.value].element);
        match (term.form, term.zeroed, &self.kernel[id].op) {
            (_, None, _) if self.first_of_run(id, at) != at => {
                self.element(term, self.first_of_run(id, at))
            }
            (_, None, Op::Broadcast(from)) => self.element(Term { value: *from, ..term }, at),
            (Form::Plain, None, _) => self.compute(id, at),
            (Form::Plain, Some(dim), _) => {
                let elem = self.element(id.into(), at);
                match self.lanes_inside(dim, at) {
                    Some(inside) => self.select(inside.into(), elem, self.zero(element), element),
                    None => elem,
                }
            }
            (Form::Widened, ..) => {
                let elem = self.element(term.as_(Form::Plain), at);
                Elem::Word(self.widen(elem, element))
            }
            (Form::Reciprocal, ..) => Elem::Word(self.reciprocal(id, at)),
            (Form::Tf32 | Form::High | Form::Low, ..) => self.split_f32(term, at),
        }
    }

    /// An element, ready for arithmetic.
    pub(super) fn number(&mut self, value: ValueId, at: At) -> Operand {
        self.word(value.into(), at)
    }

    /// An `i32` scalar, in a scalar register.
    pub(super) fn scalar_integer(&mut self, value: ValueId) -> Operand {
        let number = self.number(value, At::SCALAR);
        self.b.uniform(number)
    }

    pub(super) fn word(&mut self, term: Term, at: At) -> Operand {
        let narrow = self.kernel[term.value].element.bytes() < 4;
        match self.element(if narrow { term.as_(Form::Widened) } else { term }, at) {
            Elem::Word(word) => self.b.valu_readable(word),
            _ => unreachable!("wide numbers are words"),
        }
    }

    pub(super) fn mask(&mut self, value: ValueId, at: At) -> Operand {
        match self.element(value.into(), at) {
            Elem::Word(word) => self.b.lanes_where(V_NE, word, 0.into()).into(),
            Elem::Mask(mask) => mask,
            _ => unreachable!("a bool is a word or a mask"),
        }
    }

    /// The lanes whose element lies within the extent of `dim`, unless all are known to.
    pub(super) fn lanes_inside(&mut self, dim: DimId, at: At) -> Option<Reg> {
        let side = usize::from(self.threads.dim(at.view[0]) != Some(dim));
        let (known, Span { valid, skipped, .. }) =
            (self.threads.get(at.view[side]), self.spans[dim.0]);
        let constant = self.threads.part(at, side);
        if matches!(valid, Operand::Imm(valid) if constant + known.max_thread_part < valid) {
            return None;
        }
        let thread = self.invariant(|this| this.thread_part(at.view[side]));
        if let Some(skipped) = skipped {
            // In a layout of firsts an element stands for its block, which counts if any of it does.
            let strides = known.axis.digits.iter().fold(0, |bits, digit| bits | digit.stride);
            let skipped = if strides % 2 == 1 {
                skipped
            } else {
                self.b.and(skipped, Operand::Imm(strides | strides.wrapping_neg()))
            };
            let (first, count) = (self.b.sub(thread, skipped), self.b.sub(valid, skipped));
            let own = self.b.valu(crate::machine::opcode::V_ADD, &[constant.into(), first]);
            return Some(self.b.lanes_where(V_BELOW, own, count));
        }
        let room = self.b.sub(valid, thread);
        Some(self.b.lanes_where(V_LT, constant.into(), room))
    }

    fn compute(&mut self, id: ValueId, at: At) -> Elem {
        let value = &self.kernel[id];
        if self.facts.is_anchor(id) || self.facts.dot_for(id).is_some() {
            return self.anchored(id, at);
        }
        if let Some(home) = self.converted_late(id, at) {
            self.convert(id, home, at.view);
            return self.recall(id.into(), at).expect("it was just converted");
        }
        match value.op {
            Op::Constant(bits) => self.constant(f64::from_bits(bits), value.element),
            Op::Scalar(param) => self.scalar(param),
            Op::Index(dim) => {
                let part = self.threads.part(at, 0);
                let first = self.first_position(dim, at);
                Elem::Word(self.b.add(first, part.into()))
            }
            Op::Extent(dim) => Elem::Word(self.extent(dim)),
            Op::TileStart(dim) => Elem::Word(self.start(dim)),
            Op::TileEnd(dim) => {
                let start = self.start(dim);
                Elem::Word(self.b.add(start, self.spans[dim.0].valid))
            }
            Op::Load(..) => match self.load(id, at) {
                // So that the addresses and bounds that follow from it are scalar work.
                Elem::Word(word) if value.dims.is_empty() && value.element == Element::I32 => {
                    Elem::Word(self.b.uniform(word))
                }
                elem => elem,
            },
            Op::Placed(Placed::Nibble(byte, position)) => self.nibble(byte, position, at),
            Op::Placed(Placed::Pair(dim, x)) => self.pair(dim, x, at),
            Op::Placed(Placed::Workgroup) => Elem::Word(self.arguments.workgroup),
            Op::Placed(Placed::WaveSplit) => Elem::Word(self.threads.split),
            Op::Placed(Placed::Argument(..)) => Elem::Word(self.argument(Key::Value(id)).into()),
            Op::Placed(Placed::Offset(_)) => Elem::Word(self.offset(at, u32::MAX)),
            Op::Placed(Placed::Exact(x) | Placed::Mask(_, x)) => self.element(x.into(), at),
            Op::Placed(Placed::Split(how, parts, whole)) => self.part_of(how, parts, whole, at),
            _ => self.elementwise(id, at),
        }
    }

    /// A vector made of several anchors of its trip is computed where they are, so that only the
    /// result changes layout. This gives that layout, if another is wanted.
    fn converted_late(&mut self, id: ValueId, at: At) -> Option<View> {
        let (facts, value) = (self.facts, &self.kernel[id]);
        let is_of_trip =
            facts.level[id.0] > 0 && facts.anchor_level[id.0] == Some(facts.level[id.0]);
        (is_of_trip
            && value.dims.len() == 1
            && value.element.bytes() == 4
            && value.element != Element::Bool)
            .then_some(())?;
        let home = Some(self.home(&value.dims)).filter(|&home| home != at.view)?;
        let anchors: Vec<ValueId> =
            facts.expression(id).into_iter().filter(|&id| facts.is_anchor(id)).collect();
        (anchors.len() > 1 && anchors.iter().all(|id| facts.parts[id.0].is_none())).then_some(home)
    }

    /// An element's position within its tile, right in these low bits at least.
    pub(super) fn offset(&mut self, at: At, bits: u32) -> Operand {
        let thread = self.invariant(|this| this.thread_part(at.view[0]));
        self.b.add(thread, (self.threads.part(at, 0) & bits).into())
    }

    /// The position along a dimension of a lane's first element.
    pub(super) fn first_position(&mut self, dim: DimId, at: At) -> Operand {
        let (start, thread) =
            (self.start(dim), self.invariant(|this| this.thread_part(at.view[0])));
        self.b.add(start, thread)
    }

    fn scalar(&mut self, param: crate::ir::ParamId) -> Elem {
        let bits = self.argument(Key::Param(param)).into();
        match self.kernel[param].element {
            Element::F32 => {
                let magnitude = self.b.and(bits, 0x7fff_ffff.into());
                Elem::Word(self.b.choose(
                    Test(S_BELOW, 0x7f80_0000.into(), magnitude),
                    super::formats::NAN,
                    bits,
                ))
            }
            element if element.bytes() < 4 => Elem::Field(bits, 0),
            _ => Elem::Word(bits),
        }
    }

    /// An element of a value that is made whole, in one layout, and converted if another is wanted.
    fn anchored(&mut self, id: ValueId, at: At) -> Elem {
        let is_there = |this: &Self| {
            this.memo.native[id.0]
                .is_some_and(|view| this.recall(id.into(), At { view, index: [0; 2] }).is_some())
        };
        match self.kernel[id].op {
            Op::Placed(Placed::Partial(..)) => {
                let view = self.variable_layout(id).0;
                self.anchor(id, view);
                if self.memo.native[id.0] == Some(at.view) {
                    self.load_partials(id, at);
                }
            }
            _ if is_there(self) => {}
            _ if let Some(dot) = self.facts.dot_for(id) => self.dot(dot),
            Op::Placed(Placed::Join(how, parts, x)) => self.join_parts(id, how, parts, x),
            Op::ReducePer(how, dim, block, x) => self.reduce_per(id, how, dim, block, x),
            Op::Cumsum(dim, x) => self.cumsum(id, dim, x),
            Op::Placed(Placed::Watch(..)) => self.watch(id),
            Op::Placed(Placed::Rescale(variable, factor)) => self.rescale(id, variable, factor),
            _ => self.reduce(id),
        }
        match self.memo.native[id.0] {
            Some(native) if native != at.view => self.convert(id, native, at.view),
            _ => {}
        }
        self.recall(id.into(), at).expect("an anchor is made whole")
    }
}
