//! Which tile a workgroup computes. The grid is one-dimensional; its order is kind to each die's L2.

use crate::abi::Formula;
use crate::ir::{Binary, Compare, DimId, Element, Kernel, Line, Op, Placed, Role, ValueId};
use crate::plan::{Band, Plan};

/// Scalar arithmetic on the workgroup's number.
pub(super) struct Grid<'a> {
    pub kernel: &'a mut Kernel,
    plan: &'a Plan<'a>,
    zero: ValueId,
}

/// A workgroup's share of the work.
#[derive(Clone, Copy)]
pub(super) struct Share {
    /// Its tile is one of those that are not split.
    pub is_whole: ValueId,
    /// The number of its output tile, and the same among those that are split.
    pub tile: ValueId,
    pub split_tile: ValueId,
    /// Which split it is, and of how many.
    pub index: ValueId,
    pub count: ValueId,
}

pub(crate) fn place_on_grid(kernel: &mut Kernel, plan: &Plan) {
    let mut grid = Grid::new(kernel, plan, Line::default());
    let mut number = grid.share().tile;
    let mut rest = plan.grid_dims();
    if let Some(band) = plan.band() {
        rest.retain(|dim| !band.rows.contains(dim) && *dim != band.columns);
        let down = band.rows.iter().fold(Formula::from(1), |count, &dim| count * plan.tiles(dim));
        let mut in_plane = number;
        if !rest.is_empty() {
            [number, in_plane] =
                grid.divide(number, "plane_tiles", down.clone() * plan.tiles(band.columns));
        }
        grid.place_in_band(in_plane, &band, down);
    }
    grid.place_in_order(number, &rest);
}

impl<'a> Grid<'a> {
    pub fn new(kernel: &'a mut Kernel, plan: &'a Plan<'a>, line: Line) -> Self {
        Self { zero: kernel.zero_at(line), kernel, plan }
    }

    /// A number that the host passes, unless it is a constant.
    pub fn argument(&mut self, name: &str, formula: Formula) -> ValueId {
        match formula {
            Formula::Number(number) => self.kernel.integer(number as i32, self.zero),
            _ => self.kernel.add(
                Op::Placed(Placed::Argument(name.into(), formula)),
                Element::I32,
                self.zero,
            ),
        }
    }

    /// The quotient and the remainder, by way of a reciprocal that the host computes.
    pub fn divide(&mut self, x: ValueId, name: &str, divisor: Formula) -> [ValueId; 2] {
        if let Formula::Number(divisor) = divisor {
            return [Binary::Div, Binary::Rem]
                .map(|how| self.kernel.binary_by(how, x, divisor as i32));
        }
        let reciprocal = Formula::from(u32::MAX) / divisor.clone().at_least(1);
        let (divisor, reciprocal) = (
            self.argument(name, divisor),
            self.argument(&format!("{name}_reciprocal"), reciprocal),
        );
        let kernel = &mut *self.kernel;
        // The estimate is at most one too low.
        let low = kernel.add(Op::Placed(Placed::MulHigh(x, reciprocal)), Element::I32, x);
        let whole = kernel.binary(Binary::Mul, low, divisor);
        let rest = kernel.binary(Binary::Sub, x, whole);
        let (high, less) =
            (kernel.binary_by(Binary::Add, low, 1), kernel.binary(Binary::Sub, rest, divisor));
        let is_right = kernel.add(Op::Placed(Placed::Below(rest, divisor)), Element::Bool, x);
        [kernel.select(is_right, low, high), kernel.select(is_right, rest, less)]
    }

    pub fn share(&mut self) -> Share {
        let (plan, zero) = (self.plan, self.zero);
        let id = self.kernel.add(Op::Placed(Placed::Workgroup), Element::I32, zero);
        let (total, whole) = (
            self.argument("workgroups", plan.workgroups()),
            self.argument("whole_tiles", plan.whole_tiles()),
        );
        let kernel = &mut *self.kernel;
        let is_whole = match kernel.constant(whole) {
            Some(_) => kernel.add(Op::Constant(0), Element::Bool, zero),
            None => kernel.compare(Compare::Lt, id, whole),
        };
        let [later, rest] = [id, total].map(|x| kernel.binary(Binary::Sub, x, whole));
        let (id, total) =
            (kernel.select(is_whole, id, later), kernel.select(is_whole, whole, rest));
        let number = self.run_number(id, total);
        let [index, split_tile] = match plan.request.splits() {
            1 => [zero, number],
            _ => self.divide(number, "split_tiles", plan.split_tiles()),
        };
        let (splits, kernel) = (self.argument("splits", plan.splits()), &mut *self.kernel);
        let (one, tile) = (kernel.integer(1, zero), kernel.binary(Binary::Add, whole, split_tile));
        let [tile, index, count] = [(number, tile), (zero, index), (one, splits)]
            .map(|(yes, no)| kernel.select(is_whole, yes, no));
        Share { is_whole, tile, split_tile, index, count }
    }

    /// Which share of the workgroup's walk a wave has.
    pub fn wave_split(&mut self) -> ValueId {
        match self.plan.choices.wave_splits {
            1 => self.zero,
            _ => self.kernel.add(Op::Placed(Placed::WaveSplit), Element::I32, self.zero),
        }
    }

    /// Workgroups are dealt to the dies in turn. This number gives each die one run of them.
    fn run_number(&mut self, id: ValueId, total: ValueId) -> ValueId {
        // Runs of uneven workgroups would leave some dies all the long ones.
        let dies = self.plan.chip.dies;
        if dies == 1 || self.plan.request.facts.uneven_dim().is_some() {
            return id;
        }
        let [[turn, die], [each, extra]] =
            [id, total].map(|x| self.divide_by_power_of_two(x, dies));
        let kernel = &mut *self.kernel;
        let (whole, longer) =
            (kernel.binary(Binary::Mul, die, each), kernel.binary(Binary::Min, die, extra));
        let first = kernel.binary(Binary::Add, whole, longer);
        kernel.binary(Binary::Add, first, turn)
    }

    fn divide_by_power_of_two(&mut self, x: ValueId, divisor: u32) -> [ValueId; 2] {
        [
            self.kernel.binary_by(Binary::Shr, x, divisor.ilog2()),
            self.kernel.binary_by(Binary::And, x, divisor - 1),
        ]
    }

    fn last_tile(&mut self, dim: DimId) -> ValueId {
        let extent = self.kernel.add(Op::Extent(dim), Element::I32, self.zero);
        let last = self.kernel.binary_by(Binary::Sub, extent, 1);
        let last = self.kernel.binary(Binary::Max, last, self.zero);
        self.kernel.binary_by(Binary::Div, last, self.plan.tile(dim))
    }

    /// Bands are walked column by column, so that neighbours in time share rows and columns.
    fn place_in_band(
        &mut self,
        number: ValueId,
        &Band { ref rows, columns, height }: &Band,
        down: Formula,
    ) {
        let across = self.plan.tiles(columns);
        let full_bands = (down.clone().at_least(1) - 1) / height;
        let [band, step] = self.divide(number, "band_tiles", across * height);
        let [last_column, last_row] =
            self.divide(step, "last_band_height", down - full_bands.clone() * height);
        let ([column, row], last_band) =
            (self.divide_by_power_of_two(step, height), self.argument("full_bands", full_bands));
        let kernel = &mut *self.kernel;
        let is_full = kernel.add(Op::Placed(Placed::Below(band, last_band)), Element::Bool, band);
        let (column, row) =
            (kernel.select(is_full, column, last_column), kernel.select(is_full, row, last_row));
        let top = kernel.binary_by(Binary::Mul, band, height);
        let row = kernel.binary(Binary::Add, top, row);
        self.place_in_order(row, rows);
        self.place(columns, column);
    }

    /// The first dimension changes fastest.
    fn place_in_order(&mut self, mut number: ValueId, dims: &[DimId]) {
        for (index, &dim) in dims.iter().enumerate() {
            let mut tile = number;
            if index + 1 < dims.len() {
                let name = format!("tiles_along_{}", self.kernel[dim].name);
                [number, tile] = self.divide(number, &name, self.plan.tiles(dim));
            }
            self.place(dim, tile);
        }
    }

    fn place(&mut self, dim: DimId, mut tile: ValueId) {
        // Where a loop's length grows with the position, the longest workgroups should start first.
        if self.kernel[dim].role == Role::Spread
            && self.plan.request.facts.growing_dim() == Some(dim)
        {
            let last = self.last_tile(dim);
            tile = self.kernel.binary(Binary::Sub, last, tile);
        }
        let size = self.argument("trimmed_tile", self.plan.tile_at_launch(dim));
        let start = self.kernel.binary(Binary::Mul, tile, size);
        self.kernel.starts.push((dim, start));
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{gemm_function, placed};

    #[test]
    fn each_dimension_of_the_grid_starts_at_a_value() {
        let text = placed("grid", "", &gemm_function("acc += dot::<K>(a, b);"));
        assert!(
            text.contains("M starts at")
                && text.contains("N starts at")
                && !text.contains("K starts at"),
            "{text}"
        );
        assert!(
            text.contains("workgroup") && text.contains("argument band_tiles_reciprocal"),
            "{text}"
        );
    }
}
