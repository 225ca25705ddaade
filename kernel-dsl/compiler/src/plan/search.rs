//! Fills in the options that the author left out, best guess first.

use super::check::MAX_THREADS;
use super::estimate::{MARGIN, Needs, needs};
use super::fit::check_choices;
use super::movers::{prefer_copies, prefer_registers, route_scales};
use super::{Choices, Plan, Request};
use crate::analysis::{Access, Dot, gcd};
use crate::ir::{DimId, ParamId, Role};
use crate::layout::blocked::LINE_BYTES;
use crate::target::{Chip, Mma};
use crate::{FallbackLoop, MainLoop, Mover, Options};
use std::collections::BTreeSet;

/// How much is given up in order to fit.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Effort {
    Full,
    /// No dot runs ahead, and fragments are read just in time.
    Lean,
    /// No second loop either, and no fragments are read ahead.
    Shallow,
    /// Trips do not overlap.
    Serial,
    /// Loops have only their plain copy.
    Plain,
}

/// The most sets of choices that are offered at one level of effort.
const TRIES: usize = 4;
/// Fewer cycles than this in a trip do not hide a copy from memory.
const SHORT_TRIP: u32 = 1536;
/// Fewer cycles than this in a step do not hide an LDS read.
const SHORT_STEP: u32 = 96;

/// How far the estimate of registers can be too high, in sixty-fourths.
const DOUBT: u32 = 6;

/// A kernel's options and resources: as compiled, or as estimated before that.
pub(crate) struct Sketch {
    pub options: Options,
    pub waves: u32,
    pub registers: u32,
    pub lds_bytes: u32,
}

/// Sets of choices to try in turn. The last one is the least demanding, so its error is the one
/// to report.
pub(crate) fn candidates(request: Request<'_>) -> impl Iterator<Item = Choices> + '_ {
    let efforts = [Effort::Full, Effort::Lean, Effort::Shallow, Effort::Serial];
    let tiles = output_tiles(request);
    let smallest = tiles[tiles.len() - 1].clone();
    let best_with = |efforts: &[Effort]| {
        let pairs =
            tiles.iter().flat_map(|tile| efforts.iter().map(|&effort| (tile.clone(), effort)));
        let best = move |(tile, effort): (Vec<u32>, Effort)| {
            ranked(request, &tile, effort, true).into_iter().take(2)
        };
        Vec::from_iter(pairs).into_iter().flat_map(best).take(2 * TRIES)
    };
    // The estimate misses some of what a deep tile needs, such as scalar registers for its masks.
    let shallower = tiles.clone().into_iter().filter_map(move |tile| {
        let mut all = ranked(request, &tile, Effort::Full, true).into_iter();
        let best = all.next()?;
        all.find(|other| other.tile < best.tile)
    });
    let first = if request.is_chained() { best_for_chain(request, &tiles) } else { Vec::new() };
    // A smaller tile is better than a loop that does not overlap its loads.
    let promising = (first.into_iter().chain(best_with(&efforts[..2])))
        .chain(shallower.take(TRIES))
        .chain(best_with(&efforts[2..]));
    // Options that shape a pipelined loop are honoured or refused.
    let last_resort = request.loop_option().is_none()
        && request.has_steady_loop()
        && request.options.load.is_empty();
    let desperate = efforts
        .into_iter()
        .chain(last_resort.then_some(Effort::Plain))
        .flat_map(move |effort| ranked(request, &smallest, effort, false).into_iter().take(1));
    let mut offered = Vec::new();
    promising
        .flat_map(move |choices| with_lesser_side_loops(request, choices))
        .chain(desperate)
        .filter(move |choices| {
            let fresh = !offered.contains(choices);
            offered.push(choices.clone());
            fresh
        })
}

/// A chain of dots gains more from a full pipeline and from a second wave on each SIMD than from a large
/// tile. So the two largest tiles that may fit compete on their cost.
fn best_for_chain(request: Request, tiles: &[Vec<u32>]) -> Vec<Choices> {
    let kernel = request.facts.kernel;
    let keeps_whole_dims = |tile: &&Vec<u32>| {
        request.dims().all(|dim| kernel[dim].role != Role::Whole || tile[dim.0] == tiles[0][dim.0])
    };
    // What only a later dot spreads over is probably as wide as what an earlier one takes whole, as heads are.
    let wholes = request.dims().filter(|&dim| kernel[dim].role == Role::Whole);
    let head = wholes.map(|dim| tiles[0][dim.0]).max().unwrap_or(u32::MAX);
    let is_open_head =
        |&dim: &DimId| request.facts.is_head(dim) && !request.options.tile.contains_key(&dim);
    let has_likely_heads =
        |tile: &&Vec<u32>| request.dims().filter(is_open_head).all(|dim| tile[dim.0] <= head);
    let best = |tile: &Vec<u32>| {
        // Where there is no other tile to turn to, the allocator gets the benefit of the doubt.
        let choices = ranked(request, tile, Effort::Full, tiles.len() > 1).into_iter().next()?;
        Some((needs_if_plausible(request, &choices)?.cost, choices))
    };
    let mut found: Vec<_> = tiles
        .iter()
        .filter(keeps_whole_dims)
        .filter(has_likely_heads)
        .filter_map(best)
        .take(2)
        .collect();
    found.sort_by(|x, y| x.0.total_cmp(&y.0));
    found.into_iter().map(|found| found.1).collect()
}

/// What would be tried first for a request whose tile is given, unless it is clearly too large.
pub(crate) fn sketch(request: Request) -> Option<Sketch> {
    let tile = &output_tiles(request)[0];
    let mut efforts = [Effort::Full, Effort::Lean, Effort::Shallow].into_iter();
    let fitting = efforts.find_map(|effort| ranked(request, tile, effort, true).into_iter().next());
    let choices =
        fitting.or_else(|| ranked(request, tile, Effort::Full, false).into_iter().next())?;
    let needs = needs_if_plausible(request, &choices)?;
    Some(Sketch {
        waves: choices.all_waves(),
        registers: needs.registers + MARGIN,
        lds_bytes: needs.lds_bytes,
        options: Plan::new(request, choices).ok()?.options(),
    })
}

fn needs_if_plausible(request: Request, choices: &Choices) -> Option<Needs> {
    let needs = needs(request, choices, &check_choices(request, choices).ok()?);
    (excess(request.target.chip(), choices, &needs) <= DOUBT).then_some(needs)
}

/// The loops beside the steady one may be all that does not fit: one stages what the steady one
/// copies, and one has masks.
fn with_lesser_side_loops(request: Request, choices: Choices) -> Vec<Choices> {
    let stages_more =
        choices.second_loop > Some(0) && choices.movers.iter().any(|mover| mover.is_dma());
    let mut all = vec![choices];
    if stages_more && request.options.fallback_loop.is_none() {
        all.push(Choices { second_loop: Some(0), ..all[0].clone() });
    }
    if request.has_masks() && request.options.main_loop.is_none() {
        all.push(Choices { keeps_masks: false, ..all[all.len() - 1].clone() });
    }
    all
}

/// Every combination of the values listed for each position.
fn combinations(lists: impl Iterator<Item = Vec<u32>>) -> Vec<Vec<u32>> {
    let extend = |prefixes: Vec<Vec<u32>>, list: Vec<u32>| {
        prefixes
            .iter()
            .flat_map(|prefix| list.iter().map(move |&value| [&prefix[..], &[value]].concat()))
            .collect()
    };
    lists.fold(vec![Vec::new()], extend)
}

/// The tile sizes to try along a dimension, preferred first.
fn sizes(request: Request, dim: DimId, defaults: &[u32]) -> Vec<u32> {
    if let Some(&size) = request.options.tile.get(&dim) {
        return vec![size];
    }
    let waves = request.options.waves.get(&dim).copied().unwrap_or(1);
    let unit = if request.is_result_dim(dim) {
        waves * request.options.mma.map_or(16, |mma| mma[0])
    } else {
        1
    };
    let depth = request
        .facts
        .dots
        .iter()
        .filter(|dot| dot.dim == dim)
        .filter_map(|dot| request.instructions(dot).map(|mma| mma.k).min());
    let blocks = request.whole_blocks(dim).map(|block| block.0);
    let unit = depth.chain(blocks).fold(unit, |unit, k| (unit / gcd(unit, k)).saturating_mul(k));
    let mut sizes: Vec<u32> = defaults.iter().map(|size| (size / unit).max(1) * unit).collect();
    sizes.dedup();
    sizes
}

/// The sizes to try along a dimension that no dot has. Without dots, a tile is long in the one direction
/// that memory runs in, if there is one.
fn plain_sizes(request: Request, dim: DimId) -> &'static [u32] {
    let (facts, kernel) = (request.facts, request.facts.kernel);
    let tiled = |dim: &DimId| kernel[*dim].role.is_tiled();
    let rank = |access: &Access| kernel[access.tensor].dims.iter().filter(|dim| tiled(dim)).count();
    let highest = facts.accesses().map(rank).max().unwrap_or(0);
    let runs = facts
        .accesses()
        .filter(|access| rank(access) == highest)
        .filter_map(|access| access.run(kernel));
    let rows: BTreeSet<DimId> = runs.map(|run| run.0).filter(tiled).collect();
    let is_open =
        |row: DimId| kernel[row].role != Role::Whole && !request.options.tile.contains_key(&row);
    match rows.first().filter(|&&row| rows.len() == 1 && is_open(row) && facts.dots.is_empty()) {
        Some(&row) if row == dim && request.dims().filter(tiled).count() == 1 => &[2048, 256, 64],
        Some(&row) if row == dim => &[256, 64, 16],
        // A lane takes a whole block, so more rows are needed to give all lanes one.
        Some(&row) if request.whole_blocks(row).any(|block| block.0 >= 32) => &[32, 16, 4, 1],
        Some(_) => &[16, 4, 1],
        None => &[64, 16, 4, 1],
    }
}

/// Tiles along all but the walked dimensions, largest first.
fn output_tiles(request: Request) -> Vec<Vec<u32>> {
    let kernel = request.facts.kernel;
    let mut varied = 0;
    let defaults = |dim: DimId| {
        let sizes = match kernel[dim].role {
            Role::Batch | Role::Walked | Role::Stepped | Role::Bound => vec![1],
            Role::Whole => sizes(request, dim, &[128, 64, 32]),
            Role::Spread if request.is_result_dim(dim) => {
                // Sums that are scaled must be in VGPRs, where 256x256 of them may not fit. Atomics
                // cost the same for any tile, so the largest that fits is worth finding.
                let has_blocks =
                    kernel.dims.iter().any(|other| other.per.is_some_and(|per| per.of == dim));
                let scales_sums = request.facts.dots.iter().any(|dot| request.scales_sums(dot));
                match !has_blocks && scales_sums || request.facts.added_in_loops().next().is_some()
                {
                    true => sizes(request, dim, &[256, 192, 128, 64, 32, 16]),
                    false => sizes(request, dim, &[256, 128, 64, 32, 16]),
                }
            }
            Role::Spread => sizes(request, dim, plain_sizes(request, dim)),
        };
        // Keep the product small in kernels with many dimensions.
        varied += usize::from(sizes.len() > 1);
        if varied > 4 { vec![sizes[sizes.len() / 2]] } else { sizes }
    };
    let mut tiles = combinations(request.dims().map(defaults));
    tiles.sort_by_cached_key(|tile| {
        let of = |role| {
            request
                .dims()
                .filter(move |&dim| kernel[dim].role == role)
                .map(|dim| u64::from(tile[dim.0]))
        };
        // A smaller tile along a whole dimension turns launches away, so that comes last.
        (
            std::cmp::Reverse((
                of(Role::Whole).sum::<u64>(),
                of(Role::Spread).fold(1, u64::saturating_mul),
            )),
            of(Role::Spread).sum::<u64>(),
        )
    });
    tiles
}

fn wave_grids(request: Request, tile: &[u32]) -> Vec<Vec<u32>> {
    let (facts, options) = (request.facts, request.options);
    let mut varied = 0;
    let counts = |dim: DimId| match options.waves.get(&dim) {
        Some(&count) => vec![count],
        None if !request.is_result_dim(dim)
            || request.wave_splits() > 1
            || facts.kernel[dim].role != Role::Spread
                && facts.dots.iter().any(|dot| dot.folded == Some(dim)) =>
        {
            vec![1]
        }
        None => {
            varied += 1;
            [1, 2, 4, 8, 3, 6, 5, 7]
                .into_iter()
                .filter(|&count| {
                    count == 1 || varied <= 3 && tile[dim.0].is_multiple_of(16 * count)
                })
                .collect()
        }
    };
    let given: u32 = options.waves.values().product();
    let most = given.max(8).min(MAX_THREADS / request.target.wave_size());
    let mut grids = combinations(request.dims().map(counts));
    grids.retain(|grid| grid.iter().product::<u32>() <= most);
    grids
}

/// The choices for one output tile, cheapest first. `must_fit` leaves out those estimated not to.
fn ranked(request: Request, output_tile: &[u32], effort: Effort, must_fit: bool) -> Vec<Choices> {
    let (facts, chip) = (request.facts, request.target.chip());
    let mut varied = 0;
    let depths = |dim: DimId| {
        if facts.kernel[dim].role != Role::Walked {
            return vec![output_tile[dim.0]];
        }
        if facts.dots.is_empty() {
            let all = sizes(request, dim, plain_sizes(request, dim));
            return vec![all[if must_fit { 0 } else { all.len() - 1 }]];
        }
        // At least a cache line of the narrowest type that is contracted along it.
        let bits = |dot: &Dot| match (0..2).any(|side| facts.is_packed(dot, side)) {
            true => 4,
            false => facts.kernel[dot.operands[0]].element.bits(),
        };
        let line = 8 * LINE_BYTES
            / facts.dots.iter().filter(|dot| dot.dim == dim).map(bits).min().unwrap_or(16);
        varied += 1;
        sizes(
            request,
            dim,
            &[2 * line, line, line / 2, line / 4][if varied > 2 { 2..3 } else { 0..4 }],
        )
    };
    let offered = |size: &u32| {
        facts.dots.iter().all(|dot| request.instructions(dot).any(|mma| mma.size == *size))
    };
    let mma_sizes: Vec<u32> = [16, 32]
        .into_iter()
        .filter(offered)
        .take(if facts.dots.is_empty() { 1 } else { 2 })
        .collect();
    let mut found: Vec<(f32, Choices)> = Vec::new();
    let (mut invalid, holdable) = (None, tensor_to_hold(request));
    for tile in combinations(request.dims().map(depths)) {
        for waves in wave_grids(request, &tile) {
            for &mma_size in &mma_sizes {
                let mut choices = basic(request, &tile, &waves, mma_size, effort);
                let Ok(instructions) = check_choices(request, &choices) else {
                    invalid.get_or_insert(choices);
                    continue;
                };
                let needs = buffer(request, &mut choices, &instructions, effort);
                let excess = excess(chip, &choices, &needs);
                let held = holdable.filter(|_| excess > 0);
                let (choices, needs, excess) = held
                    .and_then(|tensor| holding(request, tensor, &choices, &instructions))
                    .unwrap_or((choices, needs, excess));
                if excess == 0 && !cuts_scaled_sums(request, &tile) || !must_fit {
                    // As a last resort, take the choices that need least.
                    let frugal = effort > Effort::Full && !must_fit;
                    let cost = if frugal {
                        needs.registers as f32 / chip.register_budget(choices.all_waves()) as f32
                    } else {
                        needs.cost * short_rows(request, &tile) * idle_simds(request, &choices)
                    };
                    found.push((cost + 1e3 * excess as f32, choices));
                }
            }
        }
    }
    found.sort_by(|x, y| x.0.total_cmp(&y.0));
    found.into_iter().map(|found| found.1).chain(invalid.filter(|_| !must_fit)).collect()
}

/// Atomics cost the same for any tile, so a larger one is worth reading an operand from LDS again and
/// again, if that makes it fit.
fn tensor_to_hold(request: Request) -> Option<ParamId> {
    request.facts.added_in_loops().next()?;
    request.holdable_tensors().first().copied().filter(|id| !request.options.load.contains_key(id))
}

/// The choices with a tensor held in LDS, their needs, and no excess, if they may fit. The allocator
/// gets the benefit of the doubt.
fn holding(
    request: Request,
    tensor: ParamId,
    choices: &Choices,
    instructions: &[&'static Mma],
) -> Option<(Choices, Needs, u32)> {
    let mut choices = choices.clone();
    choices.movers[tensor.0] = Mover::HeldInLds;
    let needs = needs(request, &choices, instructions);
    let chip = request.target.chip();
    (needs.lds_bytes <= chip.lds_bytes && excess(chip, &choices, &needs) <= DOUBT)
        .then_some((choices, needs, 0))
}

/// Whether a tile of the planner's own makes sums be scaled more often than their blocks ask for.
fn cuts_scaled_sums(request: Request, tile: &[u32]) -> bool {
    let is_cut = |dot: &Dot| {
        tile[dot.dim.0] < dot.block.min(128) && !request.options.tile.contains_key(&dot.dim)
    };
    request.facts.dots.iter().any(|dot| request.scales_sums(dot) && is_cut(dot))
}

/// The price of tiles whose rows are shorter than a cache line, or so long that few K fill them.
fn short_rows(request: Request, tile: &[u32]) -> f32 {
    let facts = request.facts;
    let price = |tensor: ParamId| {
        let dim = facts.contiguous(tensor).filter(|&dim| facts.kernel[dim].role == Role::Walked);
        match dim.map_or(LINE_BYTES, |_| request.row_bytes(tensor, tile)) {
            0..LINE_BYTES => 1.08,
            LINE_BYTES => 1.0,
            _ => 1.02,
        }
    };
    facts
        .dots
        .iter()
        .flat_map(|dot| dot.loads.iter().flatten())
        .map(|load| price(load.1))
        .fold(1.0, f32::max)
}

/// The price of a workgroup that leaves SIMDs without a wave. A walk is split when there are too few
/// workgroups for others to fill them.
fn idle_simds(request: Request, choices: &Choices) -> f32 {
    let idle = Chip::SIMDS.saturating_sub(choices.all_waves());
    if request.splits() > 1 { 1.0 + 0.1 * idle as f32 } else { 1.0 }
}

/// By how much the estimate overflows registers and LDS, in sixty-fourths.
fn excess(chip: &Chip, choices: &Choices, needs: &Needs) -> u32 {
    // Registers past 256 that are not AGPRs cost a mode switch on most instructions.
    let budget = chip.register_budget(choices.all_waves()).min(256 + chip.agprs);
    let over = |used: u32, limit: u32| (used.saturating_sub(limit) * 64).div_ceil(limit);
    over(needs.registers + MARGIN / 2, budget)
        + over(needs.vgprs + 3 * MARGIN, 256)
        + over(needs.lds_bytes, chip.lds_bytes) * 4
}

fn basic(request: Request, tile: &[u32], waves: &[u32], mma_size: u32, effort: Effort) -> Choices {
    let (facts, options) = (request.facts, request.options);
    let mover = |tensor| options.load.get(&ParamId(tensor)).copied().unwrap_or(Mover::Staged);
    let main_loop = options.main_loop.unwrap_or(match effort {
        Effort::Full | Effort::Lean => MainLoop::Masked,
        Effort::Shallow | Effort::Serial => MainLoop::Unmasked,
        Effort::Plain => MainLoop::None,
    });
    let steady = request.has_steady_loop() && main_loop != MainLoop::None;
    let overlaps = steady && (effort < Effort::Serial || options.skew > Some(0));
    let prefetch_global = options.prefetch_global.unwrap_or(if overlaps { 2 } else { 0 });
    let usual_skew = effort == Effort::Full && request.is_chained() && prefetch_global > 0;
    let second_loop = match options.fallback_loop {
        None => (effort < Effort::Shallow && steady).then_some(prefetch_global),
        Some(FallbackLoop::Prefetched) => Some(prefetch_global),
        Some(FallbackLoop::Serial) => Some(0),
        Some(FallbackLoop::None) => None,
    };
    Choices {
        tile: tile.to_vec(),
        waves: waves.to_vec(),
        wave_count: match request.wave_splits() {
            1 if facts.dots.is_empty() => Chip::SIMDS,
            _ => waves.iter().product(),
        },
        wave_splits: request.wave_splits(),
        mma_size,
        movers: (0..facts.kernel.params.len()).map(mover).collect(),
        prefetch_global,
        prefetch_local: options
            .prefetch_local
            .unwrap_or((effort < Effort::Shallow && steady).into()),
        lds_buffers: options.lds_buffers.unwrap_or(1),
        read_ahead: options.read_ahead.unwrap_or(0),
        skew: options.skew.map_or(usual_skew, |trips| trips > 0),
        keeps_masks: main_loop == MainLoop::Masked,
        second_loop,
        pipelines: main_loop != MainLoop::None,
    }
}

/// Chooses movers, LDS buffers and how far ahead to read.
fn buffer(
    request: Request,
    choices: &mut Choices,
    instructions: &[&'static Mma],
    effort: Effort,
) -> Needs {
    let (facts, options, chip) = (request.facts, request.options, request.target.chip());
    prefer_registers(request, choices);
    route_scales(request, choices, instructions);
    // Copies can share a tile between two dots, and may fit in two buffers where staging would not.
    let mut copying = choices.clone();
    prefer_copies(request, &mut copying);
    let shares_tiles = request.shares_tiles(&copying)
        && choices.prefetch_global > 0
        && options.lds_buffers != Some(1);
    if shares_tiles {
        *choices = copying;
    }
    let one_buffer =
        |own: &Choices| needs(request, &Choices { lds_buffers: 1, ..own.clone() }, instructions);
    let single = one_buffer(choices);
    let (double, waves) =
        (Needs { lds_bytes: single.lds_bytes * 2, ..single }, choices.all_waves());
    let occupancy = |needs: &Needs| needs.waves_per_simd(chip, waves).min(2);
    if options.lds_buffers.is_none() {
        let room = choices.prefetch_global > 0 && single.lds_bytes * 2 <= chip.lds_bytes;
        let copies = chip.copy_engines || chip.direct_to_lds_bytes == 16;
        let required = choices.movers.contains(&Mover::DirectToLds);
        choices.lds_buffers =
            if required || room && (copies || occupancy(&double) == occupancy(&single)) {
                2
            } else {
                1
            };
    }
    if choices.lds_buffers > 1 {
        prefer_copies(request, choices);
    }
    // A copy needs its buffer for as long as memory takes, which may be more than a short trip.
    // K is split when there are too few workgroups to share a CU.
    let alone = double.resident(chip, waves) == 1 || request.splits() > 1;
    let copies_deep = choices.prefetch_global == 2 && choices.movers.contains(&Mover::DirectToLds);
    if options.lds_buffers.is_none() && copies_deep && alone {
        let wanted = 1 + SHORT_TRIP.div_ceil(single.matrix_cycles.max(1));
        let fit = chip.lds_bytes / one_buffer(choices).lds_bytes.max(1);
        // A fourth buffer is not worth a second workgroup's room.
        let most = if fit / 2 == 3 { 3 } else { 4 };
        choices.lds_buffers = wanted.min(fit).clamp(2, most);
    }
    // A shared tile is read for two trips if its first dot runs ahead.
    if shares_tiles && choices.skew {
        if options.lds_buffers.is_none() {
            let room = chip.lds_bytes / single.lds_bytes.max(1);
            choices.lds_buffers = (choices.lds_buffers + 1).min(room).clamp(2, 4);
        }
        choices.skew = choices.lds_buffers >= 3;
    }
    let (mut steps, mut streams) = (1, false);
    for (dot, mma) in facts.dots.iter().zip(instructions) {
        let contraction = request.contraction(dot, mma, choices.tile[dot.dim.0]);
        let (per_lane, step) = (contraction.per_lane(), contraction.step());
        let fragments: u32 = request.fragments(choices, dot).iter().product();
        let short =
            fragments * step / mma.k_per_lane() * mma.cycles < SHORT_STEP && per_lane / step > 2;
        if short && options.prefetch_local.is_none() && choices.prefetch_local > 0 {
            choices.prefetch_local = 2;
        }
        steps = steps.max(per_lane / step);
        streams |= contraction.streams_fragments(choices.lds_buffers);
    }
    if options.read_ahead.is_some() {
        return needs(request, choices, instructions);
    }
    // Finishing a tile's reads early frees its buffer early. Dots in a chain take turns anyway.
    let chained = request.is_chained();
    let frees_buffer =
        choices.lds_buffers == 1 || choices.movers.iter().any(|mover| mover.is_dma());
    let wanted = if effort == Effort::Full
        && frees_buffer
        && !chained
        && !streams
        && choices.prefetch_local > 0
    {
        steps.max(2) - 1
    } else {
        0
    };
    let plain = needs(request, choices, instructions);
    for ahead in (1..=wanted.min(8)).rev() {
        choices.read_ahead = ahead;
        let needs = needs(request, choices, instructions);
        // A second wave covers for late reads, so it is not worth the last registers.
        let is_tight =
            choices.rounds() > 1 && needs.registers + MARGIN > chip.register_budget(waves);
        if is_tight {
            continue;
        }
        if ahead <= choices.prefetch_local
            || excess(chip, choices, &needs) == 0 && occupancy(&needs) == occupancy(&plain)
        {
            return needs;
        }
    }
    choices.read_ahead = 0;
    plain
}
