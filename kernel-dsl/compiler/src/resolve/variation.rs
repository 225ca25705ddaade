//! The dimensions along which each value differs, whatever their roles turn out to be.

use crate::ir::rebuild::dependences;
use crate::ir::{DimId, Kernel, Op, Over, Statement, ValueId, visit};
use std::collections::BTreeSet;

pub(super) type Dims = BTreeSet<DimId>;

pub(super) struct Variation {
    /// By value: the dimensions that it has, batch ones included.
    pub dims: Vec<Dims>,
    /// By value: the dimensions whose position can change it, through bounds and conditions too.
    pub depends: Vec<Dims>,
}

impl Variation {
    pub fn of(kernel: &Kernel) -> Self {
        let (sources, _) = dependences(kernel, false);
        let mut data: Vec<_> = kernel.values.iter().map(|value| value.op.operands()).collect();
        let mut stepped = Dims::new();
        visit(&kernel.body, &mut |statement, _| match statement {
            Statement::Loop(inner) => {
                if let Over::Each(dim) = inner.over {
                    stepped.insert(dim);
                }
                for (index, carried) in inner.carried.iter().enumerate() {
                    data[carried.current.0].extend([carried.initial, carried.next]);
                    data[carried.result.0].push(carried.current);
                    if let Some(merged) = inner.merge.as_ref().map(|merge| merge.variables[index]) {
                        data[merged.earlier.0].push(carried.current);
                        data[merged.later.0].push(carried.current);
                    }
                }
            }
            Statement::If(branch) => {
                branch.merges.iter().for_each(|merge| data[merge.result.0].extend(merge.arms));
            }
            _ => {}
        });
        let own_dims = |id: ValueId| -> Dims {
            let own = match &kernel[id].op {
                Op::Index(dim) => std::slice::from_ref(dim),
                Op::Full(_, named) => named,
                Op::Broadcast(_) => &kernel[id].dims,
                _ => &[],
            };
            own.iter().copied().filter(|dim| !stepped.contains(dim)).collect()
        };
        let positioned = |id: ValueId| kernel[id].op.positioned_dim().into_iter().collect();
        Self {
            dims: propagate(kernel, &data, own_dims, |id| kernel[id].op.removed_dim()),
            depends: propagate(kernel, &sources, positioned, |_| None),
        }
    }

    pub fn dims_of(&self, ids: &[ValueId]) -> Dims {
        ids.iter().flat_map(|id| &self.dims[id.0]).copied().collect()
    }

    pub fn depends_of(&self, ids: &[ValueId]) -> Dims {
        ids.iter().flat_map(|id| &self.depends[id.0]).copied().collect()
    }
}

/// The least sets in which each value has its own dimensions and its sources', less one removed.
fn propagate(
    kernel: &Kernel,
    sources: &[Vec<ValueId>],
    own: impl Fn(ValueId) -> Dims,
    removed: impl Fn(ValueId) -> Option<DimId>,
) -> Vec<Dims> {
    let mut sets: Vec<Dims> = kernel.value_ids().map(own).collect();
    let mut grew = true;
    while std::mem::take(&mut grew) {
        for id in kernel.value_ids() {
            let mut set = std::mem::take(&mut sets[id.0]);
            for &dim in sources[id.0].iter().flat_map(|source| &sets[source.0]) {
                grew |= Some(dim) != removed(id) && set.insert(dim);
            }
            sets[id.0] = set;
        }
    }
    sets
}
