//! Finds the dimensions whose tile size is part of what a kernel computes.
//!
//! A sum of each tile's maximum depends on the tile, and an online softmax does not. No rule on the
//! syntax tells all such kernels apart, so the interpreter runs a small problem with several tiles.

use crate::check::Seeded;
use crate::interpret::distance;
use crate::ir::{self, DimId, Element, Role};
use crate::{Device, Expected, Inputs, Kernel, Problem, Result, Target};

/// The extent of the dimensions that are not under test. It spans a few tiles of `SMALL_TILE`.
const SMALL_EXTENT: usize = 40;
const SMALL_TILE: u32 = 16;
/// How far two tilings may differ beyond their bounds, which assume one order of the tiles.
const SLACK: f64 = 1e-4;

impl Kernel {
    /// The names of the dimensions whose tile changes the result by more than rounding, although
    /// the attribute leaves that tile to the compiler. `problem` gives the scalars.
    pub fn open_tiles_that_matter(&self, target: Target, problem: &Problem) -> Result<Vec<&str>> {
        let source = self.source();
        let mut dims = self.tiles_that_matter(target, problem)?;
        dims.retain(|dim| !source.options.tile.contains_key(dim));
        Ok(dims.into_iter().map(|dim| &*source.kernel[dim].name).collect())
    }

    pub(crate) fn tiles_that_matter(
        &self,
        target: Target,
        problem: &Problem,
    ) -> Result<Vec<DimId>> {
        let ir = &self.source().kernel;
        let tiled = |dim: &DimId| matches!(ir[*dim].role, Role::Spread | Role::Walked);
        let (exact, mut found) = (without_narrow_floats(ir), Vec::new());
        for dim in (0..ir.dims.len()).map(DimId).filter(tiled) {
            if self.tile_matters(&exact, target, problem, dim)? {
                found.push(dim);
            }
        }
        Ok(found)
    }

    fn tile_matters(
        &self,
        exact: &ir::Kernel,
        target: Target,
        problem: &Problem,
        dim: DimId,
    ) -> Result<bool> {
        let mut options = self.compiled(target)?.options.clone();
        let Some(&tile) = options.tile.get(&dim) else { return Ok(false) };
        let mut small = problem.clone();
        for (index, (each, extent)) in exact.dims.iter().zip(problem.extents(exact)?).enumerate() {
            let extent = match each.role {
                _ if each.per.is_some() => continue,
                _ if DimId(index) == dim => 2 * tile as usize + SMALL_EXTENT,
                Role::Batch => extent.clamp(1, 2),
                Role::Whole => extent,
                // A mask may compare this dimension with the one under test.
                Role::Walked if exact[dim].role == Role::Spread => 2 * tile as usize + SMALL_EXTENT,
                _ => SMALL_EXTENT,
            };
            small = small.with(&each.name, extent as f64);
        }
        let small = small.with_default_scalars(exact)?;
        let device = Device::simulator(target);
        let seeded = Seeded::new(self, &device, &small, &Inputs::default())?;
        let arguments = seeded.arguments();
        let call = self.bind(&device, &arguments)?;
        options.precision = None;
        let usual = call.interpret_as(exact, &options, &arguments)?;
        for other in [2 * tile, (tile / 2).max(SMALL_TILE)] {
            options.tile.insert(dim, other);
            let outputs = call.interpret_as(exact, &options, &arguments)?;
            if usual.iter().zip(&outputs).any(|(usual, other)| differ(usual, other)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Softmax weights are rounded relative to the maximum so far, so their rounding varies with the tile.
fn without_narrow_floats(kernel: &ir::Kernel) -> ir::Kernel {
    let mut exact = kernel.clone();
    for value in exact.values.iter_mut().filter(|value| value.element.format().is_some()) {
        if value.element != Element::F64 {
            value.element = Element::F32;
        }
    }
    exact
}

fn differ(x: &Expected, y: &Expected) -> bool {
    (0..x.values.len()).any(|at| {
        let size = x.values[at].abs().min(y.values[at].abs());
        let slack = if size.is_finite() { SLACK * size } else { 0.0 };
        distance(x.values[at], y.values[at]) > x.tolerances[at] + y.tolerances[at] + slack
    })
}
