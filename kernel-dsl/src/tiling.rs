//! Finds the dimensions whose tile size is part of what a kernel computes.
//!
//! A sum of each tile's maximum depends on the tile, and an online softmax does not. No rule on the
//! syntax tells all such kernels apart, so the interpreter runs a small problem with two tiles.

use crate::check::Seeded;
use crate::interpret::distance;
use crate::ir::{self, DimId, Element, Role};
use crate::{Device, Expected, Inputs, Kernel, Options, Problem, Result, Source, Target};
use kernel_dsl_compiler::{Variant, significant_tiles};
use std::collections::BTreeSet;

/// The extent of the dimensions that are not under test.
const SMALL_EXTENT: usize = 20;
/// The extents under test span a few tiles of this size, or of the kernel's own along a walk.
const SMALL_TILE: u32 = 32;
/// How far two tilings may differ beyond their bounds, which assume one order of the tiles.
const SLACK: f64 = 1e-4;

impl Source {
    /// The dimensions whose tile may matter, by the compiler's cautious rule or by trial.
    pub(crate) fn significant_tiles(&self) -> BTreeSet<DimId> {
        let one = Options { variants: vec![Variant::default()], ..self.options.common() };
        let kernel = self.on(self.targets[0]).with_options(one).try_compile();
        let tried = kernel.and_then(|kernel| kernel.tiles_that_matter(self.targets[0]));
        significant_tiles(&self.kernel).into_iter().chain(tried.unwrap_or_default()).collect()
    }
}

impl Kernel {
    /// The names of the dimensions whose tile changes the result by more than rounding, although
    /// the attribute leaves that tile to the compiler.
    pub fn open_tiles_that_matter(&self, target: Target) -> Result<Vec<&str>> {
        let source = self.source();
        let mut dims = self.tiles_that_matter(target)?;
        dims.retain(|dim| !source.options.tile.contains_key(dim));
        Ok(dims.into_iter().map(|dim| &*source.kernel[dim].name).collect())
    }

    /// Its source without `variants`, and with each tile fixed that may change the result.
    pub(crate) fn with_fixed_result(&self, target: Target) -> Result<Source> {
        let (source, mut tile) =
            (self.source().on(target), self.compiled(target)?.options.tile.clone());
        let significant = source.significant_tiles();
        tile.retain(|dim, _| significant.contains(dim));
        let options = Options { variants: Vec::new(), ..source.options.clone() };
        Ok(source.with_options(Options { tile, ..Options::default() }.overlaid(&options)))
    }

    fn tiles_that_matter(&self, target: Target) -> Result<Vec<DimId>> {
        let (exact, mut found) = (without_narrow_floats(&self.source().kernel), Vec::new());
        for dim in
            exact.dim_ids().filter(|&dim| matches!(exact[dim].role, Role::Spread | Role::Walked))
        {
            if self.tile_matters(&exact, target, dim)? {
                found.push(dim);
            }
        }
        Ok(found)
    }

    fn tile_matters(&self, exact: &ir::Kernel, target: Target, dim: DimId) -> Result<bool> {
        let mut options = Options { precision: None, ..self.compiled(target)?.options.clone() };
        let is_walked = exact[dim].role == Role::Walked;
        let own =
            if is_walked { options.tile[&dim] } else { options.tile[&dim].clamp(2, SMALL_TILE) };
        let long = 4 * own.max(SMALL_TILE) as usize + SMALL_EXTENT;
        let extents = exact.dim_ids().filter(|&each| exact[each].per.is_none()).map(|each| {
            let extent = match exact[each].role {
                _ if each == dim => long,
                Role::Batch | Role::Stepped => 2,
                Role::Whole => SMALL_EXTENT.min(options.tile[&each] as usize),
                // A mask may compare this dimension with the one under test.
                Role::Walked if !is_walked => long,
                Role::Bound => long,
                _ => SMALL_EXTENT,
            };
            (&*exact[each].name, extent)
        });
        let (device, problem) = (Device::simulator(target), Problem::from_iter(extents));
        let seeded = Seeded::new(self, &device, &problem, &Inputs::default())?;
        let arguments = seeded.arguments();
        let call = self.bind(&device, &arguments)?;
        let mut with_tile = |tile: u32| {
            options.tile.insert(dim, tile);
            call.interpret_as(exact, &options, &arguments)
        };
        // One tile for the whole extent is a multiple of any block that the kernel's own tile is.
        let (cut, whole) =
            (with_tile(own.next_multiple_of(block(exact, dim)))?, with_tile(own * long as u32)?);
        Ok(cut.iter().zip(&whole).any(|(cut, whole)| differ(cut, whole)))
    }
}

/// The longest block that is reduced along a dimension.
fn block(kernel: &ir::Kernel, dim: DimId) -> u32 {
    let blocks = kernel.values.iter().filter_map(|value| match value.op {
        ir::Op::ReducePer(_, along, block, _) if along == dim => Some(block),
        _ => None,
    });
    blocks.max().unwrap_or(1)
}

/// Softmax weights are rounded relative to the maximum so far, so their rounding varies with the tile.
fn without_narrow_floats(kernel: &ir::Kernel) -> ir::Kernel {
    let mut exact = kernel.clone();
    let is_narrow =
        |element: Element| element.is_fp8() || matches!(element, Element::F16 | Element::Bf16);
    if kernel.values.iter().all(|value| !matches!(value.op, ir::Op::Reinterpret(_))) {
        exact
            .values
            .iter_mut()
            .filter(|value| is_narrow(value.element))
            .for_each(|value| value.element = Element::F32);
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
