//! The size of the grid, and the limits on a launch, as formulas for the host.

use super::Plan;
use crate::Mover;
use crate::abi::{Formula, Limit, MAX_EXTENT};
use crate::analysis::{Access, Kind, Position};
use crate::ir::{DimId, Op, ParamId, Role};

/// A tile's offsets stay below this, which is also the offset that makes a buffer access do nothing.
pub(crate) const OUT_OF_RANGE: u32 = 0xffff_0000;

impl Plan<'_> {
    /// The access as this plan's tiles see it: a `Per` is regular only if they are whole blocks.
    pub fn placed_access(&self, access: &Access) -> Access {
        let mut access = access.clone();
        for position in &mut access.positions {
            if matches!(position.kind, Kind::Own { dim, block } if !self.tile(dim).is_multiple_of(block))
            {
                position.kind = Kind::Gathered;
            }
        }
        access
    }

    fn some_output_lacks(&self, dim: DimId) -> bool {
        self.request.facts.stores.iter().any(|(store, _)| store.repeats.contains(&dim))
    }

    pub fn tiles(&self, dim: DimId) -> Formula {
        let size = self.tile_at_launch(dim);
        let count = (Formula::Extent(dim) + (size.clone() - 1)) / size;
        if self.some_output_lacks(dim) { count.at_least(1) } else { count }
    }

    /// The dimensions that are spread over workgroups, fastest first.
    pub fn grid_dims(&self) -> Vec<DimId> {
        let kernel = self.request.facts.kernel;
        let of = |role| kernel.dim_ids().rev().filter(move |&dim| kernel[dim].role == role);
        of(Role::Spread).chain(of(Role::Batch)).collect()
    }

    pub fn output_tiles(&self) -> Formula {
        self.grid_dims()
            .into_iter()
            .fold(1.into(), |product: Formula, dim| product * self.tiles(dim))
    }

    pub fn splits(&self) -> Formula {
        if self.request.options.splits_at_launch {
            Formula::Splits
        } else {
            self.request.splits().into()
        }
    }

    /// The first output tiles may have one workgroup each even so.
    pub fn whole_tiles(&self) -> Formula {
        if self.request.options.splits_at_launch { Formula::WholeTiles } else { 0.into() }
    }

    pub fn split_tiles(&self) -> Formula {
        self.output_tiles() - self.whole_tiles()
    }

    pub fn workgroups(&self) -> Formula {
        self.split_tiles() * self.splits() + self.whole_tiles()
    }

    /// The workgroups that are launched, among which those are dealt out.
    pub fn grid(&self) -> Formula {
        self.request.options.workgroups.into_iter().fold(self.workgroups(), Formula::at_most)
    }

    /// The workgroups that leave partial results.
    pub fn partial_results(&self) -> Formula {
        self.split_tiles() * self.splits() * (self.splits() - 1).at_most(1)
    }

    /// The bytes that a lane's offset from its tile's base may reach: by the kernel's own positions,
    /// and if asked, by those that it gathers.
    pub fn span(&self, access: &Access, with_gathered: bool) -> Formula {
        let param = &self.request.facts.kernel[access.tensor];
        let reach = |position: &Position| {
            let extent = Formula::Extent(position.along);
            let is_last = param.dims.last() == Some(&position.along);
            let count = match position.kind {
                Kind::Own { dim, block } if is_last || self.tile(dim) <= block => {
                    self.tile(dim).div_ceil(block).into()
                }
                Kind::Own { dim, block } => extent.at_most(self.tile(dim).div_ceil(block)),
                Kind::Run { .. } | Kind::Gathered if with_gathered => extent,
                _ => 1.into(),
            };
            match count.at_least(1) - 1 {
                steps if is_last => steps + 1,
                Formula::Number(0) => 0.into(),
                steps => steps * Formula::Stride(access.tensor, position.along),
            }
        };
        access.positions.iter().map(reach).fold(Formula::from(0), |x, y| x + y)
            * param.element.bytes()
    }

    pub fn limits(&self) -> Vec<Limit> {
        let (facts, kernel) = (self.request.facts, self.request.facts.kernel);
        let mut limits = Vec::new();
        let mut limit = |what: String, value, max: u64, advice: &str| {
            limits.push(Limit { what, value, max, advice: advice.into() })
        };
        for dim in kernel.dim_ids() {
            let has =
                |own: &DimId| *own == dim || kernel[*own].per.is_some_and(|per| per.of == dim);
            let Some(tensor) = kernel.params.iter().find(|param| param.dims.iter().any(has)) else {
                continue;
            };
            let (name, extent) = (&kernel[dim].name, Formula::Extent(dim));
            let what = format!("the extent of `{name}` in `{}`", tensor.name);
            match kernel[dim].role {
                Role::Whole => {
                    let advice = format!("it must fit in one tile; raise `tile({name} = ..)`");
                    limit(what, extent, self.tile(dim).into(), &advice)
                }
                _ => limit(what, extent, MAX_EXTENT, "positions are `i32`"),
            }
            if kernel[dim].role == Role::Batch && self.some_output_lacks(dim) {
                limit(
                    format!("the shortfall from one batch along `{name}` in `{}`", tensor.name),
                    Formula::from(1) - Formula::Extent(dim).at_most(1),
                    0,
                    "an output without that dimension is computed from the first batch",
                );
            }
        }
        let mut spans: Vec<(ParamId, Formula)> = Vec::new();
        for access in facts.accesses() {
            let span = (access.tensor, self.span(access, false));
            if !matches!(span.1, Formula::Number(_)) && !spans.contains(&span) {
                spans.push(span);
            }
        }
        spans.sort_by_key(|span| span.0);
        for (id, span) in spans {
            let param = &kernel[id];
            let is_loaded = facts
                .live()
                .any(|value| matches!(kernel[value].op, Op::Load(tensor, _) if tensor == id));
            let is_unchecked =
                is_loaded || self.request.options.store.get(&id) == Some(&Mover::AsyncCopy);
            let max = OUT_OF_RANGE >> u32::from(is_unchecked && self.chip.signed_global_offsets);
            limit(
                format!("the span in bytes of one tile of `{}`", param.name),
                span,
                (max - 16).into(),
                "offsets within a tile have 32 bits; use a smaller tile or a smaller stride",
            );
        }
        limit(
            "the number of workgroups".into(),
            self.workgroups(),
            (u32::MAX / self.all_threads()).into(),
            "a grid has fewer than 2^32 work-items; launch it in parts",
        );
        limits
    }
}
