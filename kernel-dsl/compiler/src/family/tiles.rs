//! Finds the dimensions whose tile may be part of what a kernel computes, so that every member
//! keeps it. `check` tests the same by running the kernel, and tells the author.

use crate::ir::{self, Binary, Carried, DimId, Kernel, Loop, Op, Over, Reduce, Role, ValueId};
use std::collections::BTreeSet;

/// The values that `roots` are computed from within one trip, themselves included.
fn sources(kernel: &Kernel, roots: impl IntoIterator<Item = ValueId>) -> BTreeSet<ValueId> {
    let (mut found, mut pending) = (BTreeSet::new(), Vec::from_iter(roots));
    while let Some(id) = pending.pop() {
        if found.insert(id) {
            pending.extend(kernel[id].op.operands());
        }
    }
    found
}

/// The dimensions of a resolved kernel whose tile may change its result by more than rounding.
pub fn significant_tiles(kernel: &Kernel) -> BTreeSet<DimId> {
    let (mut data, mut steering) = (Vec::new(), Vec::new());
    ir::visit(&kernel.body, &mut |statement, _| {
        let steers = match statement {
            ir::Statement::Loop(walk) => walk.from.into_iter().chain(walk.until).collect(),
            ir::Statement::If(branch) => vec![branch.condition],
            _ => Vec::new(),
        };
        data.extend(statement.reads().into_iter().filter(|id| !steers.contains(id)));
        steering.extend(steers);
    });
    let (data, steering) = (sources(kernel, data), sources(kernel, steering));
    let tile_of = |id: &ValueId| match kernel[*id].op {
        Op::TileStart(dim) | Op::TileEnd(dim) | Op::Cumsum(dim, _) => Some(dim),
        _ => None,
    };
    // Skipping whole tiles changes nothing where a mask also goes by the position.
    let comparisons = data.iter().copied().filter(|&id| matches!(kernel[id].op, Op::Compare(..)));
    let compared = sources(kernel, comparisons);
    let is_masked = |dim: &DimId| compared.iter().any(|&id| kernel[id].op == Op::Index(*dim));
    let unmasked = steering.iter().filter_map(tile_of).filter(|dim| !is_masked(dim));
    let walks = kernel.loops().into_iter().filter_map(|walk| match walk.over {
        Over::Tiles(dim) => (!is_free(kernel, walk, dim)).then_some(dim),
        _ => None,
    });
    let dims = data.iter().filter_map(tile_of).chain(unmasked).chain(walks);
    dims.filter(|&dim| kernel[dim].role != Role::Whole).collect()
}

/// Whether a walk gives the same result, but for rounding, however it is cut into tiles.
fn is_free(kernel: &Kernel, walk: &Loop, dim: DimId) -> bool {
    let reduces = |id: &ValueId| kernel[*id].op.removed_dim() == Some(dim);
    let mut stored = Vec::new();
    ir::visit(&walk.body, &mut |statement, _| {
        if let ir::Statement::Store(store) = statement
            && !store.adds
        {
            stored.push(store.value);
        }
    });
    let is_variable = |id: &ValueId| walk.carried.iter().any(|carried| carried.current == *id);
    if sources(kernel, stored).iter().any(|id| reduces(id) || is_variable(id)) {
        return false;
    }
    // With a running extreme it is an online softmax or an argmax, which rescales or replaces.
    let is_extreme = |carried: &Carried| {
        sources(kernel, [carried.next]).iter().any(|&id| match kernel[id].op {
            Op::Binary(Binary::Max | Binary::Min, x, y) | Op::Compare(_, x, y) => {
                let is_tiles = |id: ValueId| {
                    matches!(kernel[id].op, Op::Reduce(Reduce::Max | Reduce::Min, ..))
                        && reduces(&id)
                };
                [x, y].contains(&carried.current) && (is_tiles(x) || is_tiles(y))
            }
            _ => false,
        })
    };
    let sums = Sums { kernel, walk, dim };
    walk.merge.is_some()
        || walk.carried.iter().any(is_extreme)
        || walk.carried.iter().all(|carried| sums.extends(carried.next, carried.current))
}

/// Recognises variables that only add up terms, one for each position of a walk.
struct Sums<'a> {
    kernel: &'a Kernel,
    walk: &'a Loop,
    dim: DimId,
}

impl Sums<'_> {
    fn extends(&self, next: ValueId, current: ValueId) -> bool {
        match self.kernel[next].op {
            _ if next == current => true,
            Op::Binary(Binary::Add, x, y) if self.is_linear(x) => self.extends(y, current),
            Op::Binary(Binary::Add | Binary::Sub, x, y) => {
                self.is_linear(y) && self.extends(x, current)
            }
            Op::Joined => self
                .arms(next)
                .is_some_and(|arms| arms.iter().all(|&arm| self.extends(arm, current))),
            _ => false,
        }
    }

    fn arms(&self, result: ValueId) -> Option<[ValueId; 2]> {
        let mut found = None;
        ir::visit(&self.walk.body, &mut |statement, _| {
            if let ir::Statement::If(branch) = statement {
                found = found.or(branch
                    .merges
                    .iter()
                    .find(|merge| merge.result == result)
                    .map(|merge| merge.arms));
            }
        });
        found
    }

    fn is_linear(&self, id: ValueId) -> bool {
        let kernel = self.kernel;
        let varies = |id: &ValueId| {
            kernel[*id].op.removed_dim() == Some(self.dim)
                || self.walk.carried.iter().any(|carried| carried.current == *id)
        };
        let is_factor = |id: ValueId| !sources(kernel, [id]).iter().any(varies);
        match kernel[id].op {
            Op::Dot(dim, x, y) if dim == self.dim => is_factor(x) && is_factor(y),
            Op::Reduce(Reduce::Sum, dim, x) if dim == self.dim => is_factor(x),
            Op::Binary(Binary::Add | Binary::Sub, x, y) => self.is_linear(x) && self.is_linear(y),
            Op::Binary(Binary::Mul, x, y) if is_factor(x) => self.is_linear(y),
            Op::Binary(Binary::Mul | Binary::Div, x, y) => is_factor(y) && self.is_linear(x),
            Op::Cast(x)
            | Op::Broadcast(x)
            | Op::Unary(ir::Unary::Neg, x)
            | Op::Reduce(Reduce::Sum, _, x) => self.is_linear(x),
            _ => false,
        }
    }
}
