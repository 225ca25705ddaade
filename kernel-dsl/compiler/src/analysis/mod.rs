//! Facts about a kernel's IR that hold for every target and every choice of options.

mod dots;
mod outputs;
mod partials;
mod runs;

use crate::error::{Blame, Result, refuse};
use crate::ir::{DimId, Element, Kernel, Loop, Op, ParamId, Role, Statement, ValueId};
pub(crate) use dots::Dot;
pub(crate) use partials::Partial;
pub(crate) use runs::constant_run;

pub(crate) struct Facts<'k> {
    pub kernel: &'k Kernel,
    /// How many live values and statements read each value.
    pub uses: Vec<u32>,
    /// How many of its enclosing loops each value varies with.
    pub level: Vec<usize>,
    /// The highest level of a value that this one is, or is computed from, and that exists in one
    /// layout only: a dot, a reduction, a variable or a pinned load. Others can be made in any.
    pub anchor_level: Vec<Option<usize>>,
    /// Loads of outputs, which must happen where they are written.
    pub pinned: Vec<bool>,
    /// The value's NaNs have nothing in their low 16 bits, so rounding to bf16 cannot carry out of them.
    pub short_nans: Vec<bool>,
    /// The dots that a matrix instruction can do.
    pub dots: Vec<Dot>,
    pub partials: Vec<Partial>,
    pub loops: Vec<&'k Loop>,
    pub stores: Vec<(ParamId, ValueId)>,
    /// Some store comes before a loop, or inside one.
    pub stores_before_loops_end: bool,
    /// The loops around each value's definition, outermost first.
    nest: Vec<Vec<&'k Loop>>,
}

/// Calls `visit` on every statement, with the loops around it.
fn walk<'k>(
    body: &'k [Statement],
    nest: &mut Vec<&'k Loop>,
    visit: &mut impl FnMut(&'k Statement, &[&'k Loop]),
) {
    for statement in body {
        visit(statement, nest);
        match statement {
            Statement::Loop(inner) => {
                nest.push(inner);
                walk(&inner.body, nest, visit);
                nest.pop();
            }
            Statement::If(branch) => branch.arms.iter().for_each(|arm| walk(arm, nest, visit)),
            _ => {}
        }
    }
}

/// Whether any statement in a body, at any depth, passes the test.
pub(crate) fn contains(body: &[Statement], test: impl Fn(&Statement) -> bool) -> bool {
    let mut found = false;
    walk(body, &mut Vec::new(), &mut |statement, _| found |= test(statement));
    found
}

fn reads(statement: &Statement) -> Vec<ValueId> {
    statement.reads()
}

/// Whether a loop's body is one basic block without stores, so that its trips can overlap.
pub(crate) fn is_straight(walk: &Loop) -> bool {
    walk.body.iter().all(|statement| matches!(statement, Statement::Let(_)))
}

impl<'k> Facts<'k> {
    pub fn new(kernel: &'k Kernel) -> Result<Self> {
        let count = kernel.values.len();
        let mut facts = Self {
            kernel,
            uses: vec![0; count],
            level: vec![0; count],
            anchor_level: vec![None; count],
            pinned: vec![false; count],
            short_nans: vec![true; count],
            dots: Vec::new(),
            partials: Vec::new(),
            loops: Vec::new(),
            stores: Vec::new(),
            stores_before_loops_end: false,
            nest: vec![Vec::new(); count],
        };
        let mut joins = Vec::new();
        walk(&kernel.body, &mut Vec::new(), &mut |statement, nest| {
            facts.record(statement, nest, &mut joins)
        });
        for id in (0..count).rev() {
            if facts.uses[id] > 0 {
                kernel.values[id]
                    .op
                    .operands()
                    .iter()
                    .for_each(|operand| facts.uses[operand.0] += 1);
            }
        }
        facts.check_supported()?;
        facts.pinned = outputs::pinned_loads(&facts);
        facts.find_levels();
        facts.find_short_nans(&joins);
        facts.dots = dots::find(&facts);
        facts.mark_accumulations();
        facts.partials = partials::find(&facts);
        Ok(facts)
    }

    fn record(
        &mut self,
        statement: &'k Statement,
        nest: &[&'k Loop],
        joins: &mut Vec<(ValueId, [ValueId; 2])>,
    ) {
        reads(statement).iter().for_each(|value| self.uses[value.0] += 1);
        self.stores_before_loops_end |= match statement {
            Statement::Store(_) => !nest.is_empty(),
            Statement::Loop(_) => !self.stores.is_empty(),
            _ => false,
        };
        match statement {
            Statement::Let(value) => self.nest[value.0] = nest.to_vec(),
            Statement::Store(store) => self.stores.push((store.tensor, store.value)),
            Statement::Debug { .. } => {}
            Statement::Loop(inner) => {
                self.loops.push(inner);
                for carried in &inner.carried {
                    self.nest[carried.result.0] = nest.to_vec();
                    self.nest[carried.current.0] = [nest, &[inner]].concat();
                    joins.extend(
                        [carried.current, carried.result]
                            .map(|id| (id, [carried.initial, carried.next])),
                    );
                }
            }
            Statement::If(branch) => {
                for merge in &branch.merges {
                    self.nest[merge.result.0] = nest.to_vec();
                    joins.push((merge.result, merge.arms));
                }
            }
        }
    }

    pub fn live(&self) -> impl Iterator<Item = ValueId> + use<'_, 'k> {
        (0..self.uses.len()).filter(|&id| self.uses[id] > 0).map(ValueId)
    }

    fn check_supported(&self) -> Result<()> {
        let kernel = self.kernel;
        let is_plain = |tensor: ParamId, at: &[ValueId]| {
            at.iter()
                .zip(&kernel[tensor].dims)
                .all(|(&index, &dim)| kernel[index].op == Op::Index(dim))
        };
        let mut supported = self.live().all(|id| match &kernel[id].op {
            Op::Load(tensor, at) => is_plain(*tensor, at),
            Op::Scaled(..) | Op::ReducePer(..) | Op::Cumsum(..) => false,
            _ => true,
        });
        supported &=
            kernel.stores().iter().all(|store| !store.adds && is_plain(store.tensor, &store.at));
        supported &= self
            .loops
            .iter()
            .all(|walk| matches!(walk.over, crate::ir::Over::Tiles(_)) && walk.from.is_none());
        if supported {
            Ok(())
        } else {
            refuse(Blame::Option("target"), "the back end cannot select this construct yet")
        }
    }

    /// The innermost loop that a value varies with.
    pub fn loop_of(&self, id: ValueId) -> Option<&'k Loop> {
        self.level[id.0].checked_sub(1).map(|depth| self.nest[id.0][depth])
    }

    pub fn is_anchor(&self, id: ValueId) -> bool {
        self.pinned[id.0] || matches!(self.kernel[id].op, Op::Dot(..) | Op::Reduce(..) | Op::Joined)
    }

    /// Whether a loop's trips can overlap.
    pub fn can_pipeline(&self, walk: &Loop) -> bool {
        is_straight(walk)
            && !contains(
                &walk.body,
                |statement| matches!(statement, Statement::Let(id) if self.pinned[id.0]),
            )
    }

    fn find_levels(&mut self) {
        for (index, value) in self.kernel.values.iter().enumerate() {
            let nest = &self.nest[index];
            let of_dim = |dim: &DimId| {
                nest.iter().position(|walk| walk.dim() == Some(*dim)).map_or(0, |depth| depth + 1)
            };
            let own = match &value.op {
                _ if self.pinned[index] => nest.len(),
                Op::Joined => nest.len(),
                Op::TileStart(dim) | Op::TileEnd(dim) | Op::Extent(dim) => of_dim(dim),
                _ => value.dims.iter().map(of_dim).max().unwrap_or(0),
            };
            let operands = value.op.operands();
            self.level[index] =
                operands.iter().map(|operand| self.level[operand.0]).fold(own, usize::max);
            self.anchor_level[index] = match self.is_anchor(ValueId(index)) {
                true => Some(self.level[index]),
                false => operands.iter().filter_map(|operand| self.anchor_level[operand.0]).max(),
            };
        }
    }

    /// Hardware passes a NaN operand on or makes the default NaN, so long ones come only from memory.
    fn find_short_nans(&mut self, joins: &[(ValueId, [ValueId; 2])]) {
        loop {
            let before = self.short_nans.clone();
            for (index, value) in self.kernel.values.iter().enumerate() {
                let can_be_long =
                    matches!(value.element, Element::F16 | Element::F32 | Element::F64);
                self.short_nans[index] &= match &value.op {
                    _ if !can_be_long => true,
                    Op::Load(_, _) | Op::Reinterpret(_) => false,
                    // An f32 argument's NaN is replaced on entry.
                    Op::Scalar(_) => value.element == Element::F32,
                    Op::Cast(from) if self.kernel[*from].element == Element::F64 => false,
                    op => op.operands().iter().all(|operand| self.short_nans[operand.0]),
                };
            }
            for (joined, [x, y]) in joins {
                self.short_nans[joined.0] &= self.short_nans[x.0] && self.short_nans[y.0];
            }
            if before == self.short_nans {
                return;
            }
        }
    }

    /// Whether loading a value leaves zeros past the extent of `dim`, with no mask.
    pub fn is_zero_past(&self, id: ValueId, dim: DimId) -> bool {
        match self.kernel[id].op {
            Op::Load(_, _) => self.kernel[id].dims.contains(&dim),
            Op::Cast(from)
                if self.kernel[from].element != Element::E8M0
                    && self.kernel[id].element != Element::E8M0 =>
            {
                self.is_zero_past(from, dim)
            }
            _ => false,
        }
    }

    /// The values that `root` is computed from element by element, itself and anchors included.
    pub fn expression(&self, root: ValueId) -> Vec<ValueId> {
        let mut found = vec![root];
        let mut next = 0;
        while let Some(&id) = found.get(next) {
            for operand in self.kernel[id].op.operands() {
                if !self.is_anchor(id)
                    && !matches!(self.kernel[id].op, Op::Load(..))
                    && !found.contains(&operand)
                {
                    found.push(operand);
                }
            }
            next += 1;
        }
        found
    }

    /// The loads in an expression that have all of its dimensions.
    pub fn tile_loads(&self, root: ValueId) -> Vec<(ValueId, ParamId)> {
        let load = |id: ValueId| match self.kernel[id].op {
            Op::Load(tensor, _)
                if !self.pinned[id.0] && self.kernel[id].dims == self.kernel[root].dims =>
            {
                Some((id, tensor))
            }
            _ => None,
        };
        self.expression(root).into_iter().filter_map(load).collect()
    }

    /// A spread dimension on whose position the length of a loop depends.
    pub fn uneven_dim(&self) -> Option<DimId> {
        let mut bounds = self
            .loops
            .iter()
            .filter_map(|walk| walk.until)
            .flat_map(|until| self.expression(until));
        bounds.find_map(|id| match self.kernel[id].op {
            Op::TileStart(dim) | Op::TileEnd(dim) if self.kernel[dim].role == Role::Spread => {
                Some(dim)
            }
            _ => None,
        })
    }

    /// The dimension along which a tensor's neighbours are adjacent in memory.
    pub fn contiguous(&self, tensor: ParamId) -> Option<DimId> {
        self.kernel[tensor].dims.last().copied()
    }
}
