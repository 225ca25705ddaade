//! Refuses a set of choices that do not divide each other, or that are far too large.

use super::estimate::Needs;
use super::route::TDM_BYTES;
use super::{Choices, Request};
use crate::OptionName;
use crate::error::{Blame, Result, refuse};
use crate::ir::ParamId;
use crate::target::Mma;

/// Bounds on one copy of the body, which keep branches in range and compilation quick.
const MAX_MFMAS: u32 = 4096;
const MAX_ELEMENTS: u32 = 1024;

/// Checks that the choices fit together, and returns each dot's instruction.
pub(super) fn check_choices(request: Request, choices: &Choices) -> Result<Vec<&'static Mma>> {
    let (kernel, size) = (request.facts.kernel, choices.mma_size);
    for dot in &request.facts.dots {
        for dim in dot.free {
            let (tile, waves) = (choices.tile[dim.0], choices.waves[dim.0]);
            if !tile.is_multiple_of(waves * size) {
                let given = request.options.tile.contains_key(&dim);
                let message = format!(
                    "a tile of {tile} along `{}` is not a multiple of {}, which is {waves} wave{} of {size}x{size} instructions",
                    kernel[dim].name,
                    waves * size,
                    if waves == 1 { "" } else { "s" }
                );
                return refuse(
                    Blame::Dim(if given { OptionName::Tile } else { OptionName::Waves }, dim),
                    message,
                );
            }
        }
    }
    for dim in request.dims() {
        let tile = choices.tile[dim.0];
        if let Some((block, what)) =
            request.whole_blocks(dim).find(|block| !tile.is_multiple_of(block.0))
        {
            let message = format!(
                "a tile of {tile} along `{}` is not a multiple of {block}, {what}",
                kernel[dim].name
            );
            return refuse(Blame::Dim(OptionName::Tile, dim), message);
        }
    }
    super::trimming::check_choices(request, choices)?;
    let instructions = instructions(request, choices)?;
    if let Some(width) = request.options.vector_width {
        let Some((dim, _, dot)) = request.stored_dim() else {
            return refuse(
                Blame::Option(OptionName::VectorWidth),
                "`vector_width` needs an output whose rows come from a dot; leave it out",
            );
        };
        let (fragments, name) = (request.fragments_along(choices, dot, dim), &kernel[dim].name);
        if !fragments.is_multiple_of(width) {
            let message = format!(
                "`vector_width = {width}` does not divide a wave's {fragments} instruction tiles along `{name}`"
            );
            return refuse(Blame::Option(OptionName::VectorWidth), message);
        }
    }
    let depths = request
        .facts
        .dots
        .iter()
        .zip(&instructions)
        .map(|(dot, mma)| choices.tile[dot.dim.0] / mma.k);
    if let Some(depth) = depths.max().filter(|&depth| choices.prefetch_local > depth) {
        let message = format!(
            "`prefetch_local = {}` would read past the next tile, which is {depth} matrix instruction{} deep",
            choices.prefetch_local,
            if depth == 1 { "" } else { "s" }
        );
        return refuse(Blame::Option(OptionName::PrefetchLocal), message);
    }
    for (&tensor, &mover) in request.options.load.iter().chain(&request.options.store) {
        if let Some(dim) = request.facts.contiguous(tensor)
            && mover.is_dma()
            && !request.has_copyable_rows(tensor, &choices.tile)
        {
            let (name, bytes) = (&kernel[tensor].name, request.row_bytes(tensor, &choices.tile));
            let message = format!(
                "`{mover}` moves rows of a multiple of 16 bytes, below 32 KiB, and those of `{name}` have {bytes}"
            );
            return refuse(Blame::Dim(OptionName::Tile, dim), message);
        }
    }
    Ok(instructions)
}

pub(super) fn instructions(request: Request, choices: &Choices) -> Result<Vec<&'static Mma>> {
    let (kernel, size) = (request.facts.kernel, choices.mma_size);
    let mut instructions = Vec::new();
    for dot in &request.facts.dots {
        let tile = choices.tile[dot.dim.0];
        let Some(mma) = request.instruction(dot, size, tile) else {
            let depth = request
                .instructions(dot)
                .filter(|mma| mma.size == size)
                .map(|mma| mma.k)
                .min()
                .unwrap_or(0);
            let message = format!(
                "a tile of {tile} along `{}` is not a multiple of {depth}, the K of the matrix instruction",
                kernel[dot.dim].name
            );
            return refuse(Blame::Dim(OptionName::Tile, dot.dim), message);
        };
        instructions.push(mma);
    }
    Ok(instructions)
}

/// Refuses at once what is far too large to be worth compiling.
pub(super) fn check_size(request: Request, choices: &Choices, needs: &Needs) -> Result<()> {
    let chip = request.target.chip();
    let budget = chip.register_budget(choices.all_waves());
    if needs.accumulators >= budget {
        let message = format!(
            "the accumulators alone need {} registers in each lane, and {}",
            needs.accumulators,
            request.target.register_limit(choices.all_waves())
        );
        return refuse(Blame::Option(OptionName::Tile), message);
    }
    if needs.lds_bytes > chip.lds_bytes {
        return request.too_much_lds(choices, needs.lds_bytes);
    }
    if needs.mfmas > MAX_MFMAS {
        return refuse(
            Blame::Option(OptionName::Tile),
            format!(
                "one trip needs {} matrix instructions in each wave, and the limit is {MAX_MFMAS}",
                needs.mfmas
            ),
        );
    }
    if needs.elements > MAX_ELEMENTS {
        return refuse(
            Blame::Option(OptionName::Tile),
            format!(
                "a tile has {} elements in each lane, and the limit is {MAX_ELEMENTS}",
                needs.elements
            ),
        );
    }
    Ok(())
}

impl Request<'_> {
    /// The size of a row of a tensor's tile.
    pub(super) fn row_bytes(&self, tensor: ParamId, tile: &[u32]) -> u32 {
        let (kernel, param) = (self.facts.kernel, &self.facts.kernel[tensor]);
        let block = param.dims.last().and_then(|&dim| kernel[dim].per).map_or(1, |per| per.block);
        self.facts.contiguous(tensor).map_or(1, |dim| tile[dim.0].div_ceil(block))
            * param.element.bytes()
    }

    /// Whether those rows suit the movers that bypass registers.
    pub(super) fn has_copyable_rows(&self, tensor: ParamId, tile: &[u32]) -> bool {
        let bytes = self.row_bytes(tensor, tile);
        bytes.is_multiple_of(16) && bytes < TDM_BYTES
    }

    pub fn too_much_lds<T>(&self, choices: &Choices, bytes: u32) -> Result<T> {
        let (target, buffers, has) =
            (self.target, choices.lds_buffers, self.target.chip().lds_bytes);
        let for_buffers = self.options.lds_buffers > Some(1) && bytes / buffers <= has;
        let with = if buffers > 1 { format!(" in {buffers} buffers") } else { String::new() };
        let message = format!("the tiles need {bytes} bytes of LDS{with}, and {target} has {has}");
        refuse(
            Blame::Option(if for_buffers { OptionName::LdsBuffers } else { OptionName::Tile }),
            message,
        )
    }
}
