//! Decides how each dimension is covered. The language's manual gives the rule in words.

use super::variation::{Dims, Variation};
use crate::OptionName;
use crate::Options;
use crate::error::{Blame, Result, refuse};
use crate::ir::rebuild::controls;
use crate::ir::{
    Binary, DimId, Kernel, Op, Over, Reduce, Role, Statement, Store, Unary, ValueId, visit,
};

pub(super) fn decide(
    kernel: &Kernel,
    options: &Options,
    live: &[bool],
    variation: &Variation,
) -> Result<Vec<Role>> {
    let values = kernel.value_ids().filter(|id| live[id.0]).collect();
    let body = Body { kernel, values, stores: kernel.stores(), variation };
    let mut roles: Vec<Option<Role>> = Vec::new();
    for dim in kernel.dim_ids() {
        roles.push(body.looped(dim)?.or_else(|| body.outside_grid(dim)));
    }
    body.choose_spread(options, &mut roles);
    Ok(roles.into_iter().map(|role| role.unwrap_or(Role::Batch)).collect())
}

struct Body<'k> {
    kernel: &'k Kernel,
    /// The live ones.
    values: Vec<ValueId>,
    stores: Vec<&'k Store>,
    variation: &'k Variation,
}

impl Body<'_> {
    fn has(&self, id: ValueId, dim: DimId) -> bool {
        self.variation.dims[id.0].contains(&dim)
    }

    fn any_op(&self, test: impl Fn(&Op) -> bool) -> bool {
        self.values.iter().any(|&id| test(&self.kernel[id].op))
    }

    fn looped(&self, dim: DimId) -> Result<Option<Role>> {
        let loops = self.kernel.loops();
        let has_loop = |over| loops.iter().any(|inner| inner.over == over);
        Ok(match (has_loop(Over::Tiles(dim)), has_loop(Over::Each(dim))) {
            (true, true) => {
                let name = &self.kernel[dim].name;
                let message = format!(
                    "`{name}` has a loop over `tiles()` and one over `each()`; use one kind"
                );
                return refuse(Blame::Dim(OptionName::Tile, dim), message);
            }
            (true, false) => Some(Role::Walked),
            (false, true) => Some(Role::Stepped),
            (false, false) => None,
        })
    }

    /// The role of a dimension with no loop, unless workgroups can differ along it.
    fn outside_grid(&self, dim: DimId) -> Option<Role> {
        let is_used = self.values.iter().any(|&id| self.has(id, dim))
            || self.any_op(|op| op.positioned_dim() == Some(dim));
        if !is_used {
            return Some(Role::Bound);
        }
        let mut shares = Vec::new();
        for &id in &self.values {
            match self.kernel[id].op {
                Op::Cumsum(along, _) if along == dim => return Some(Role::Whole),
                ref op if op.removed_dim() == Some(dim) => match self.shared_to(id, dim) {
                    Some(stores) => shares.extend(stores),
                    None => return Some(Role::Whole),
                },
                _ => {}
            }
        }
        let along = |store: &&Store| self.variation.depends_of(&store.at).contains(&dim);
        let is_shared = |store: &&Store| shares.contains(&store.value);
        // With no output along it, any other sum would be added once for each tile.
        let is_covered = self.stores.iter().any(along)
            || !shares.is_empty() && self.stores.iter().filter(|store| store.adds).all(is_shared);
        // Workgroups that differ only along it would race to update an output that lacks it.
        let races = self.stores.iter().filter(|store| !along(store)).any(|store| {
            self.any_op(|op| matches!(op, Op::Load(tensor, _) if *tensor == store.tensor))
        });
        (!is_covered || races).then_some(Role::Whole)
    }

    /// If a dot or a sum is at most scaled and then only added to outputs: the values so added.
    fn shared_to(&self, sum: ValueId, dim: DimId) -> Option<Vec<ValueId>> {
        let kernel = self.kernel;
        let (Op::Dot(..) | Op::Reduce(Reduce::Sum, ..)) = kernel[sum].op else { return None };
        let is_factor = |id: ValueId| !self.variation.depends[id.0].contains(&dim);
        let mut shares = vec![sum];
        for &id in self.values.iter().filter(|&&id| id > sum) {
            if !kernel[id].op.operands().iter().any(|operand| shares.contains(operand)) {
                continue;
            }
            let is_float = !kernel[id].element.is_integer();
            let is_linear = match kernel[id].op {
                Op::Broadcast(_) | Op::Unary(Unary::Neg, _) => !self.has(id, dim),
                Op::Cast(x) => is_float && !kernel[x].element.is_integer(),
                Op::Binary(Binary::Mul, x, y) => is_factor(x) || is_factor(y),
                Op::Binary(Binary::Div, _, y) => is_float && is_factor(y),
                _ => false,
            };
            is_linear.then(|| shares.push(id))?;
        }
        let mut is_only_added = true;
        visit(&kernel.body, &mut |statement, _| {
            let uses_share = statement.reads().iter().any(|id| shares.contains(id));
            is_only_added &= match statement {
                Statement::Store(store) if uses_share && store.adds => {
                    store.at.iter().all(|&index| is_factor(index))
                }
                Statement::Debug { .. } => true,
                _ => !uses_share,
            };
        });
        is_only_added.then_some(shares)
    }

    /// Of the grid's dimensions, spreads those that tiles have room for. The rest stay `None`.
    fn choose_spread(&self, options: &Options, roles: &mut [Option<Role>]) {
        let (kernel, mut named, mut batches) = (self.kernel, Dims::new(), self.scalar_dims());
        let mut has_full = false;
        for &id in &self.values {
            if let Op::Full(_, dims) = &kernel[id].op {
                has_full = true;
                named.extend(dims.iter().rev().take(2));
                batches.extend(dims.iter().rev().skip(2));
            }
        }
        for dim in kernel.dim_ids().filter(|dim| roles[dim.0].is_none()).collect::<Vec<_>>() {
            let is_tiled = options.tile.get(&dim).is_some_and(|&tile| tile > 1);
            let is_blocked =
                self.any_op(|op| matches!(op, Op::ReducePer(_, along, ..) if *along == dim));
            let is_shared = self.any_op(|op| op.removed_dim() == Some(dim));
            if is_tiled
                || is_blocked
                || is_shared
                || named.contains(&dim) && !batches.contains(&dim)
            {
                roles[dim.0] = Some(Role::Spread);
            }
        }
        if has_full {
            batches.extend(self.left_out_dims(options));
        }
        let last_first = self.stores.iter().flat_map(|store| store.at.iter().rev());
        for &dim in last_first.flat_map(|index| self.variation.dims[index.0].iter().rev()) {
            let is_tiled = |other: &&DimId| roles[other.0].is_some_and(Role::is_tiled);
            let has_room =
                |dims: &Dims| !dims.contains(&dim) || dims.iter().filter(is_tiled).count() < 2;
            if roles[dim.0].is_none()
                && !batches.contains(&dim)
                && self.values.iter().all(|id| has_room(&self.variation.dims[id.0]))
                && self.stores.iter().all(|store| has_room(&self.variation.dims_of(&store.at)))
            {
                roles[dim.0] = Some(Role::Spread);
            }
        }
    }

    /// The dimensions of what must be a scalar.
    fn scalar_dims(&self) -> Dims {
        let mut dims = Dims::new();
        visit(&self.kernel.body, &mut |statement, _| {
            let is_live = |id: &ValueId| self.values.contains(id);
            let scalars: Vec<ValueId> = controls(statement).into_iter().filter(is_live).collect();
            dims.extend(self.variation.dims_of(&scalars));
        });
        dims
    }

    /// In a kernel that names its accumulators' shapes: the dimensions that it treats one at a time.
    fn left_out_dims(&self, options: &Options) -> Dims {
        let mut dims: Dims = options.tile.keys().copied().collect();
        for &id in &self.values {
            match self.kernel[id].op {
                Op::TileStart(dim) | Op::TileEnd(dim) => _ = dims.insert(dim),
                Op::Dot(..) => dims.extend(&self.variation.dims[id.0]),
                _ => {}
            }
        }
        for carried in self.kernel.loops().into_iter().flat_map(|inner| &inner.carried) {
            if !self.variation.dims[carried.initial.0].is_empty() {
                let [now, before] =
                    [carried.current, carried.initial].map(|id| &self.variation.dims[id.0]);
                dims.extend(now.difference(before));
            }
        }
        dims
    }
}
