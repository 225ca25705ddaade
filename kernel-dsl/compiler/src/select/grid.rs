//! Which tile a workgroup computes. The grid is one-dimensional; the order is kind to each die's L2.

use super::arguments::Key;
use super::{Selector, Span, split};
use crate::abi::Formula;
use crate::ir::{DimId, Role};
use crate::machine::opcode::S_BELOW;
use crate::machine::{Operand, Test};
use crate::plan::Plan;

/// A number that the code divides by. The host passes it with its reciprocal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Divisor {
    /// Tiles along a dimension.
    Tiles(DimId),
    /// Tiles in the plane of the two banded dimensions.
    Plane,
    /// Tiles in a band of full height.
    Band,
    /// The height of the last band.
    LastHeight,
    /// Workgroups in one split of K.
    Split,
    /// The splits, if each launch chooses their number.
    Splits,
}

pub(super) fn some_output_lacks(plan: &Plan, dim: DimId) -> bool {
    let facts = plan.request.facts;
    facts.stores.iter().any(|store| !facts.kernel[store.0].dims.contains(&dim))
}

fn tiles(plan: &Plan, dim: DimId) -> Formula {
    let count = (Formula::Extent(dim) + (plan.tile(dim) - 1)) / plan.tile(dim);
    if some_output_lacks(plan, dim) { count.at_least(1) } else { count }
}

/// The dimensions that are spread over workgroups, fastest first.
fn grid_dims(plan: &Plan) -> Vec<DimId> {
    let kernel = plan.request.facts.kernel;
    let of =
        |role| (0..kernel.dims.len()).rev().map(DimId).filter(move |&dim| kernel[dim].role == role);
    of(Role::Spread).chain(of(Role::Batch)).collect()
}

fn output_tiles(plan: &Plan) -> Formula {
    grid_dims(plan).into_iter().fold(1.into(), |product: Formula, dim| product * tiles(plan, dim))
}

pub(super) fn workgroups(plan: &Plan) -> Formula {
    output_tiles(plan) * splits(plan)
}

fn splits(plan: &Plan) -> Formula {
    if plan.request.options.splits_at_launch {
        Formula::Splits
    } else {
        plan.request.splits().into()
    }
}

/// The workgroups that leave partial sums: all of them, or none if there is one split.
pub(super) fn partial_sums(plan: &Plan) -> Formula {
    workgroups(plan) * (splits(plan) - 1).at_most(1)
}

fn unbanded(plan: &Plan) -> Vec<DimId> {
    grid_dims(plan)
        .into_iter()
        .filter(|dim| plan.band().is_none_or(|band| !band.0.contains(dim)))
        .collect()
}

pub(super) fn divisors(plan: &Plan) -> Vec<(Divisor, String, Formula)> {
    let (kernel, rest) = (plan.request.facts.kernel, unbanded(plan));
    let mut divisors = Vec::new();
    if plan.request.splits() > 1 {
        divisors.push((Divisor::Split, "output_tiles".into(), output_tiles(plan)));
    }
    if plan.request.options.splits_at_launch {
        divisors.push((Divisor::Splits, "splits".into(), Formula::Splits));
    }
    if let Some(([rows, columns], height)) = plan.band() {
        let (down, across) = (tiles(plan, rows), tiles(plan, columns));
        if !rest.is_empty() {
            divisors.push((Divisor::Plane, "plane_tiles".into(), down.clone() * across.clone()));
        }
        let full_bands = (down.clone().at_least(1) - 1) / height;
        divisors.push((Divisor::Band, "band_tiles".into(), across * height));
        divisors.push((Divisor::LastHeight, "last_band_height".into(), down - full_bands * height));
    }
    for &dim in rest.iter().rev().skip(1) {
        divisors.push((
            Divisor::Tiles(dim),
            format!("tiles_along_{}", kernel[dim].name),
            tiles(plan, dim),
        ));
    }
    divisors
}

impl Selector<'_> {
    pub(super) fn divide(&mut self, x: Operand, divisor: Divisor) -> [Operand; 2] {
        let (value, reciprocal) =
            (self.argument(Key::Divisor(divisor)), self.argument(Key::Reciprocal(divisor)));
        self.b.divide(x, value.into(), reciprocal.into())
    }

    /// Workgroups are dealt to the dies in turn. This number gives each die one run of them.
    fn run_number(&mut self) -> Operand {
        let (id, dies) = (self.arguments.workgroup, self.plan.chip.dies);
        // Runs of uneven workgroups would leave some dies all the long ones.
        if dies == 1 || self.facts.uneven_dim().is_some() {
            return id;
        }
        let (total, b) = (self.argument(Key::Workgroups).into(), &mut self.b);
        let (die, turn) = (b.rem(id, dies), b.div(id, dies));
        let (each, extra) = (b.div(total, dies), b.rem(total, dies));
        let (whole, longer) = (b.mul(die, each), b.min(die, extra));
        let first = b.add(whole, longer);
        b.add(first, turn)
    }

    /// Finds this workgroup's span along every dimension that no loop walks.
    pub(super) fn find_position(&mut self) {
        let plan = self.plan;
        let mut number = self.run_number();
        if plan.request.splits() > 1 {
            let [index, tile] = self.divide(number, Divisor::Split);
            self.split = Some(split::Position { index, tile });
            number = tile;
        }
        let rest = unbanded(plan);
        if let Some((dims, height)) = plan.band() {
            let mut in_plane = number;
            if !rest.is_empty() {
                [number, in_plane] = self.divide(number, Divisor::Plane);
            }
            self.place_in_band(in_plane, dims, height);
        }
        for (index, &dim) in rest.iter().enumerate() {
            let mut tile = number;
            if index + 1 < rest.len() {
                [number, tile] = self.divide(number, Divisor::Tiles(dim));
            }
            self.place(dim, tile);
        }
        for dim in plan.request.dims().filter(|&dim| self.kernel[dim].role == Role::Whole) {
            self.spans[dim.0] = Span { start: 0.into(), valid: self.extent(dim) };
        }
    }

    fn last_tile(&mut self, dim: DimId) -> Operand {
        let extent = self.extent(dim);
        let last = self.b.sub(extent, 1.into());
        let last = self.b.max(last, 0.into());
        self.b.div(last, self.tile(dim))
    }

    /// Bands are walked column by column, so that neighbours in time share rows and columns.
    fn place_in_band(&mut self, number: Operand, [rows, columns]: [DimId; 2], height: u32) {
        let [band, step] = self.divide(number, Divisor::Band);
        let [last_column, last_row] = self.divide(step, Divisor::LastHeight);
        let (last_tile, b) = (self.last_tile(rows), &mut self.b);
        let (column, row, last_band) =
            (b.div(step, height), b.rem(step, height), b.div(last_tile, height));
        let full = Test(S_BELOW, band, last_band);
        let (column, row, top) = (
            b.choose(full, column, last_column),
            b.choose(full, row, last_row),
            b.mul(band, height.into()),
        );
        let row = b.add(top, row);
        self.place(rows, row);
        self.place(columns, column);
    }

    fn place(&mut self, dim: DimId, mut tile: Operand) {
        if self.kernel[dim].role == Role::Batch {
            self.spans[dim.0].start = tile;
            return;
        }
        // Where a loop's length grows with the position, the longest workgroups should start first.
        if self.facts.uneven_dim() == Some(dim) {
            let last = self.last_tile(dim);
            tile = self.b.sub(last, tile);
        }
        let (size, extent) = (self.tile(dim), self.extent(dim));
        let start = self.b.mul(tile, size.into());
        let left = self.b.sub(extent, start);
        self.spans[dim.0] = Span { start, valid: self.b.min(left, size.into()) };
    }
}
