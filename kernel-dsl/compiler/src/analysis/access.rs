//! How the positions of a load or a store vary over its tile, which decides how it is addressed.

use super::{Affine, Division, Facts};
use crate::ir::{Binary, DimId, Kernel, Op, ParamId, Placed, ValueId};

#[derive(Clone, Debug)]
pub(crate) struct Access {
    pub tensor: ParamId,
    /// One for each of the tensor's dimensions, the contiguous one last.
    pub positions: Vec<Position>,
}

#[derive(Clone, Debug)]
pub(crate) struct Position {
    /// The tensor's dimension.
    pub along: DimId,
    pub value: ValueId,
    pub kind: Kind,
}

impl Position {
    /// The scalar at which its tile starts, if the loop's own count does not say.
    pub fn start(&self, kernel: &Kernel) -> Option<ValueId> {
        if let Op::Placed(Placed::Position(_, start)) = kernel[self.value].op {
            Some(start)
        } else {
            None
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Kind {
    /// The kernel's own position along a dimension, divided by a power of two for a `Per`. It is in
    /// range wherever the tile is.
    Own {
        dim: DimId,
        block: u32,
    },
    /// Any other that the whole tile shares.
    Scalar,
    /// A sum of scalars, and of a term that counts up along `dim` in aligned runs of this length.
    /// With no length, that term is the position itself.
    Run {
        dim: DimId,
        length: Option<u32>,
        shift: Affine,
    },
    Gathered,
}

impl Kind {
    fn of(kernel: &Kernel, along: DimId, id: ValueId) -> Self {
        let is_block = |x: ValueId, by: u32| {
            kernel[along].per.filter(|per| per.block == by && kernel[x].op == Op::Index(per.of))
        };
        match Division::of(kernel, id) {
            _ if matches!(kernel[id].op, Op::Index(dim) | Op::Placed(Placed::Position(dim, _)) if dim == along) =>
            {
                return Self::Own { dim: along, block: 1 };
            }
            _ if kernel[id].dims.is_empty() => return Self::Scalar,
            Some(Division::Quotient(x, block))
                if block.is_power_of_two()
                    && let Some(per) = is_block(x, block) =>
            {
                return Self::Own { dim: per.of, block };
            }
            _ => {}
        }
        Self::run(kernel, id).unwrap_or(Self::Gathered)
    }

    fn run(kernel: &Kernel, id: ValueId) -> Option<Self> {
        let mut shift = Affine::of(kernel, id);
        let mut tiles = shift.terms.keys().copied().filter(|&term| !kernel[term].dims.is_empty());
        let (Some(term), None) = (tiles.next(), tiles.next()) else { return None };
        shift.terms.remove(&term).filter(|&factor| factor == 1)?;
        let counts =
            |x: ValueId| matches!(kernel[x].op, Op::Index(_) | Op::Placed(Placed::Offset(_)));
        let length = match (&kernel[term].op, Division::of(kernel, term)) {
            (Op::Index(_), _) => None,
            _ if counts(term) => Some(1 << 30),
            (_, Some(Division::Remainder(x, by))) if counts(x) => Some(1 << by.trailing_zeros()),
            (&Op::Binary(Binary::Xor, x, y), _) if counts(x) => {
                Some(1 << (kernel.constant(y)? as i32).trailing_zeros().min(30))
            }
            _ => return None,
        };
        Some(Self::Run { dim: kernel[term].dims[0], length, shift })
    }
}

impl Access {
    pub fn new(kernel: &Kernel, tensor: ParamId, at: &[ValueId]) -> Self {
        let position = |(&along, &value): (&DimId, &ValueId)| {
            let value = if let Op::Broadcast(x) = kernel[value].op { x } else { value };
            Position { along, value, kind: Kind::of(kernel, along, value) }
        };
        Self { tensor, positions: kernel[tensor].dims.iter().zip(at).map(position).collect() }
    }

    /// Whether its tile is a box in the tensor, whose place is one scalar address.
    pub fn is_window(&self) -> bool {
        self.positions
            .iter()
            .all(|position| matches!(position.kind, Kind::Own { .. } | Kind::Scalar))
    }

    /// Whether each position is the kernel's own.
    pub fn is_plain(&self) -> bool {
        self.positions.iter().all(|position| matches!(position.kind, Kind::Own { .. }))
    }

    /// The position that is the kernel's own along a dimension, and its block.
    pub fn own(&self, along: DimId) -> Option<(&Position, u32)> {
        self.positions.iter().find_map(|position| match position.kind {
            Kind::Own { dim, block } if dim == along => Some((position, block)),
            _ => None,
        })
    }

    /// How many positions along a dimension of the tile share each of the tensor's entries.
    pub fn block(&self, dim: DimId) -> u32 {
        self.own(dim).map_or(1, |own| own.1)
    }

    /// The same if that dimension lies along the tensor's rows, and otherwise 1.
    pub fn row_block(&self, along: DimId) -> u32 {
        match self.positions.last().map(|last| &last.kind) {
            Some(&Kind::Own { dim, block }) if dim == along => block,
            _ => 1,
        }
    }

    /// Whether its tile repeats each entry, more than a byte of 4-bit values does.
    pub fn is_sparse(&self, kernel: &Kernel) -> bool {
        self.positions.iter().any(|position| {
            let dims = &kernel[position.value].dims;
            kernel[position.along].per.is_some_and(|per| per.block > 2 && dims.contains(&per.of))
        })
    }

    /// The dimension along which neighbours in the tile are neighbours in memory, and for how long.
    pub fn run(&self, kernel: &Kernel) -> Option<(DimId, u32)> {
        let (last, others) = self.positions.split_last()?;
        let (dim, length) = match last.kind {
            Kind::Own { dim, .. } => (dim, None),
            Kind::Run { dim, length, .. } => (dim, length),
            _ => return None,
        };
        let is_alone = others.iter().all(|other| !kernel[other.value].dims.contains(&dim));
        is_alone.then_some((dim, length.unwrap_or(1 << 30)))
    }
}

pub(super) fn contiguous_dims(facts: &Facts) -> Vec<Option<DimId>> {
    let of_tensor = |index: usize| {
        let mut accesses = facts.accesses().filter(|access| access.tensor == ParamId(index));
        let run = accesses.find_map(|access| access.run(facts.kernel));
        run.map(|run| run.0).or(facts.kernel.params[index].dims.last().copied())
    };
    (0..facts.kernel.params.len()).map(of_tensor).collect()
}

impl Facts<'_> {
    pub fn access(&self, load: ValueId) -> &Access {
        self.loads[load.0].as_ref().expect("it is a load")
    }

    /// Whether a value is a load with an entry for each block.
    pub fn is_sparse(&self, id: ValueId) -> bool {
        self.loads[id.0].as_ref().is_some_and(|access| access.is_sparse(self.kernel))
    }

    /// Those of the live loads, then those of the stores.
    pub fn accesses(&self) -> impl Iterator<Item = &Access> {
        let loads = self.live().filter_map(|id| self.loads[id.0].as_ref());
        loads.chain(self.stores.iter().map(|store| &store.1))
    }

    /// The dimension of a tensor's tiles along which neighbours are adjacent in memory.
    pub fn contiguous(&self, tensor: ParamId) -> Option<DimId> {
        self.contiguous[tensor.0]
    }

    /// Whether a tile can go to LDS without passing through registers: it has rows that are
    /// contiguous, and that any lane can find. `as_box` asks for rows at one stride.
    pub fn is_copyable(&self, load: ValueId, as_box: bool) -> bool {
        let access = self.access(load);
        let varies = |id: ValueId| self.level[id.0] >= self.level[load.0].max(1);
        let Some(&last) = self.kernel[access.tensor].dims.last() else { return false };
        let suits = |position: &Position| match position.kind {
            Kind::Own { dim, block } => block == access.row_block(dim),
            Kind::Scalar => !as_box || !varies(position.value),
            Kind::Run { ref shift, .. }
                if shift.terms.keys().any(|&term| varies(term)) && position.along == last =>
            {
                false
            }
            _ => !as_box && self.anchor_level[position.value.0].is_none(),
        };
        let dims = &self.kernel[load].dims;
        let has_rows = access.run(self.kernel).is_some_and(|(dim, length)| {
            length >= 16 && dims.contains(&dim) && self.contiguous(access.tensor) == Some(dim)
        });
        dims.len() == 2 && has_rows && access.positions.iter().all(suits)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rewrite::simplify;
    use crate::testing::elementwise;

    fn kind(position: &str) -> String {
        let kernel = simplify(&elementwise(&format!("p.at::<N>({position}).load() + y")));
        let facts = Facts::new(&kernel);
        let access = facts.accesses().find(|access| access.tensor == ParamId(0)).unwrap();
        match &access.positions[1].kind {
            Kind::Run { length, .. } => format!("run {length:?}"),
            kind => format!("{kind:?}").split(' ').next().unwrap().to_lowercase(),
        }
    }

    #[test]
    fn positions_are_told_apart_by_how_they_vary() {
        for (position, expected) in [
            ("index::<N>() + 3 - 3", "own"),
            ("i * 2", "scalar"),
            ("i - (1 - index::<N>())", "run None"),
            ("index::<N>() % 48 + i", "run Some(16)"),
            ("index::<N>() ^ 64", "run Some(64)"),
            ("index::<N>() * 2", "gathered"),
            ("index::<N>() + index::<M>()", "gathered"),
        ] {
            assert_eq!(kind(position), expected, "{position}");
        }
    }
}
