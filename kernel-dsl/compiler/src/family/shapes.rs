//! The tiles that are worth considering, and what each would need of a CU.

use super::machine::{Machine, SIMDS};
use super::work::{Phase, Product, Work};
use crate::ir::{DimId, Op, ParamId, Role};
use crate::plan::search::Sketch;
use crate::plan::{TRIMMING_STEPS, trimming_step};
use crate::{Compiled, FallbackLoop, Mover, Options};
use std::collections::{BTreeMap, BTreeSet};

/// Sides of a matrix tile. A chain of products gets the odder ones only if `sizes` gives the extents.
const SIDES: [u64; 7] = [16, 32, 64, 96, 128, 192, 256];
const ODD_SIDES: [u64; 3] = [48, 160, 224];
/// Without matrices: tiles along rows, and across them.
const ALONG_ROWS: [u64; 9] = [16, 32, 64, 128, 256, 512, 1024, 2048, 4096];
const ACROSS_ROWS: [u64; 6] = [1, 4, 16, 64, 256, 512];
const ELEMENTS: std::ops::RangeInclusive<u64> = 512..=16384;
/// The most bytes of operands in one trip of a deepened tile, and in a row of the narrowest.
const TRIP_BYTES: u64 = 64 << 10;
const ROW_BYTES: u64 = 512;
/// The most elements of a result that each wave has all of, and the most bytes in one of its trips.
const LONE_ELEMENTS: u64 = 512;
const LONE_TRIP_BYTES: u64 = 16 << 10;
const LEAST_CHAIN_DEPTH: u64 = 16;
/// Tiles along the dimensions that are like a head of attention.
const HEADS: [u64; 3] = [64, 128, 256];
const MAX_TILE: u64 = 4096;
const WAVES_PER_SIMD: u64 = 8;

/// What the cost of a member depends on.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Shape {
    /// By dimension; 1 for those that have no tile.
    pub tile: Vec<u64>,
    pub waves: Vec<u64>,
    /// The waves that share a tile, and how many such sets share a workgroup's trips.
    pub wave_count: u64,
    pub wave_splits: u64,
    /// The rows of a matrix instruction. A larger one leaves more cycles for others to issue in.
    pub mma_size: u64,
    /// Workgroups that a CU holds.
    pub resident: u64,
    /// Trips whose loads are in flight.
    pub ahead: u64,
    /// Operands go from memory to LDS without passing through registers.
    pub copies: bool,
    /// A tile can be written to LDS only between the barriers that end the last one's reads and start its own.
    pub has_one_buffer: bool,
    /// Sums are in AGPRs, which other arithmetic cannot read.
    pub uses_agprs: bool,
    /// The tensors that never pass through LDS.
    pub direct: Vec<ParamId>,
    /// How many ways of overlapping work the planner gave up, to fit in the registers.
    pub shortcuts: u64,
    /// `None` if each launch chooses.
    pub splits: Option<u64>,
    pub trimming: Option<Trimming>,
    /// What the planner must be told besides the tile, as it would choose otherwise.
    pub pinned: Options,
}

/// The dimension along which a launch may trim the tile: by so many steps of this size, at most.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Trimming {
    pub dim: DimId,
    pub step: u64,
    pub steps: u64,
}

impl Shape {
    pub fn of(compiled: &Compiled, dims: usize, machine: &Machine) -> Self {
        let Compiled { options, report, abi, target, .. } = compiled;
        let (waves, registers) = (abi.block / target.wave_size(), report.vgprs + report.agprs);
        let sketch =
            Sketch { options: options.clone(), waves, registers, lds_bytes: report.lds_bytes };
        Self::sketched(&sketch, dims, machine)
    }

    pub fn sketched(sketch: &Sketch, dims: usize, machine: &Machine) -> Self {
        let (options, all_waves) = (&sketch.options, u64::from(sketch.waves));
        let wave_splits = options.split_waves.unwrap_or(1).into();
        let by_dim = |map: &BTreeMap<DimId, u32>| {
            (0..dims).map(|dim| map.get(&DimId(dim)).map_or(1, |&n| n.into())).collect()
        };
        let copies = options.load.values().any(|mover| mover.is_dma());
        let ahead = match options.prefetch_global {
            None | Some(0) => 0,
            Some(2) if copies => options.lds_buffers.unwrap_or(1).max(2) - 1,
            Some(_) => 1,
        };
        let direct = options.load.iter().filter(|load| *load.1 == Mover::DirectToRegisters);
        let shortcuts = [
            options.skew == Some(0),
            options.prefetch_local == Some(0),
            options.fallback_loop == Some(FallbackLoop::None),
        ];
        let mma_size = options.mma.map_or(16, |mma| mma[0]);
        let trimming = options.min_tile.first_key_value().map(|(&dim, &least)| {
            let tile = options.tile[&dim];
            let step = trimming_step(tile, least, options.waves[&dim] * mma_size);
            Trimming { dim, step: step.into(), steps: ((tile - least) / step).into() }
        });
        Self {
            tile: by_dim(&options.tile),
            waves: by_dim(&options.waves),
            wave_count: all_waves / wave_splits,
            wave_splits,
            mma_size: mma_size.into(),
            resident: resident(
                machine,
                all_waves,
                sketch.registers.into(),
                sketch.lds_bytes.into(),
            ),
            ahead: ahead.into(),
            copies,
            has_one_buffer: options.lds_buffers == Some(1),
            uses_agprs: needs_agprs(sketch.registers.into(), machine),
            shortcuts: shortcuts.into_iter().map(u64::from).sum(),
            direct: direct.map(|(&tensor, _)| tensor).collect(),
            splits: (!options.splits_at_launch).then_some(options.split_k.unwrap_or(1).into()),
            trimming,
            pinned: Options::default(),
        }
    }

    /// What the planner will probably make of another tile. It is far quicker than asking.
    fn guessed(&self, tile: Vec<u64>, work: &Work, machine: &Machine) -> Self {
        let waves = vec![1; tile.len()];
        let mut shape = Self { waves, tile, shortcuts: 0, trimming: None, ..self.clone() };
        if let Some(first) = work.products().next().filter(|_| self.wave_splits == 1) {
            let is_contracted = |dim: &DimId| work.products().any(|product| product.depth == *dim);
            for _ in 0..SIMDS.ilog2() {
                let side = |dim: &DimId| shape.tile[dim.0] / shape.waves[dim.0];
                let halvable = first
                    .free
                    .into_iter()
                    .filter(|dim| !is_contracted(dim) && side(dim).is_multiple_of(32));
                if let Some(dim) = halvable.max_by_key(side) {
                    shape.waves[dim.0] *= 2;
                }
            }
            shape.wave_count = if work.is_chained() { SIMDS } else { shape.waves.iter().product() };
        }
        if work
            .products()
            .flat_map(|product| product.free)
            .any(|dim| !(shape.tile[dim.0] / shape.waves[dim.0]).is_multiple_of(self.mma_size))
        {
            shape.mma_size = 16;
        }
        let is_thin = |product: &Product| product.free.iter().any(|dim| shape.tile[dim.0] <= 16);
        let skips_lds = work.multiplies() && !work.is_chained() && work.products().all(is_thin);
        let tensors = work.products().flat_map(|product| product.tensors).flatten();
        shape.direct = tensors.filter(|_| skips_lds).collect();
        let staged = shape.staged_bytes(work);
        let held = shape.variable_bytes(work)
            + match work.multiplies() {
                true if skips_lds => staged,
                true => 2 * staged,
                false => 12 * shape.largest_tile(work),
            };
        let registers = 32 + held / (4 * shape.wave_count * machine.lanes);
        let buffers = match machine.lds_bytes / staged.max(1) {
            room if self.copies && self.ahead > 0 => {
                room.clamp(2, if staged >= 20 << 10 { 3 } else { 4 })
            }
            room => 1 + u64::from(room >= 8),
        };
        let (copies, lds_bytes) = match skips_lds {
            true => (false, 0),
            false => (self.copies, buffers * staged),
        };
        shape.uses_agprs = needs_agprs(registers, machine);
        shape.has_one_buffer = buffers == 1;
        shape.ahead = self.ahead.min(1) * if copies { buffers - 1 } else { 1 };
        shape.resident =
            resident(machine, shape.wave_count * self.wave_splits, registers, lds_bytes);
        shape
    }

    /// A thin tile has too little for waves to share, so each may as well take all of it, on trips of its own.
    fn with_split_waves(&self, work: &Work) -> Option<Self> {
        let sides = work.grid.iter().filter(|&&dim| !work.is_head(dim)).map(|dim| self.tile[dim.0]);
        let staged = self.staged_bytes(work);
        let most = if work.is_chained() { SIDES[0] } else { LONE_ELEMENTS };
        (sides.product::<u64>() <= most && staged <= LONE_TRIP_BYTES).then(|| Self {
            waves: vec![1; self.tile.len()],
            wave_count: 1,
            wave_splits: SIMDS,
            resident: if work.is_chained() { 1 } else { 2 },
            pinned: Options { split_waves: Some(SIMDS as u32), ..Options::default() },
            ..self.clone()
        })
    }

    /// More buffers hide a long walk's latency, but a second workgroup also hides a short walk's ends.
    fn with_two_buffers(&self, work: &Work, machine: &Machine) -> Option<Self> {
        let has_room = 4 * self.staged_bytes(work) <= machine.lds_bytes;
        (self.copies && self.ahead > 1 && self.resident == 1 && has_room).then(|| {
            let pinned = Options { lds_buffers: Some(2), ..Options::default() };
            Self { ahead: 1, resident: 2, pinned, ..self.clone() }
        })
    }

    /// Whether both hide memory's latency in the same ways: by loading ahead, and with other workgroups.
    pub fn runs_like(&self, other: &Self) -> bool {
        (self.ahead == 0, self.resident == 1) == (other.ahead == 0, other.resident == 1)
    }

    /// The options that ask the planner for it.
    pub fn options(&self, work: &Work) -> Options {
        let tiled = work.kernel.dim_ids().filter(|&dim| work.kernel[dim].role.is_tiled());
        let tile = tiled.map(|dim| (dim, self.tile[dim.0] as u32)).collect();
        let least = self.most_trimmed();
        let min_tile = self.trimming.map(|Trimming { dim, .. }| (dim, least.tile[dim.0] as u32));
        let (min_tile, splits_at_launch) = (min_tile.into_iter().collect(), self.splits.is_none());
        Options { tile, min_tile, splits_at_launch, ..self.pinned.clone() }
    }

    /// The same, with a tile that launches may trim along a dimension. Below half, another shape does better.
    pub fn trimmable(self, &dim: &DimId) -> Self {
        let (tile, unit) = (self.tile[dim.0], self.waves[dim.0] * self.mma_size);
        let step = (tile / 8).next_multiple_of(unit);
        let steps = (tile / step / 2).min(TRIMMING_STEPS.into());
        Self { trimming: (steps > 0).then_some(Trimming { dim, step, steps }), ..self }
    }

    pub fn most_trimmed(&self) -> Self {
        let mut least = self.clone();
        if let Some(Trimming { dim, step, steps }) = self.trimming {
            least.tile[dim.0] -= step * steps;
        }
        least
    }

    /// The positions along a dimension that a workgroup takes at a time.
    pub fn stride(&self, dim: DimId, work: &Work) -> u64 {
        self.tile[dim.0] * if work.kernel[dim].role == Role::Walked { self.wave_splits } else { 1 }
    }

    pub fn volume(&self, dims: &[DimId]) -> u64 {
        dims.iter().map(|dim| self.tile[dim.0]).product()
    }

    /// How many waves compute each element of a product's result. Waves that differ only along another
    /// dimension divide it too, unless a later product contracts the dimension that they would divide.
    pub fn repeats(&self, free: [DimId; 2], work: &Work) -> u64 {
        let spare = self.wave_count / free.iter().map(|dim| self.waves[dim.0]).product::<u64>();
        let is_divisible = |dim: &DimId| {
            self.waves[dim.0] == 1
                && work.products().all(|later| !later.is_chained || later.depth != *dim)
        };
        let fragments =
            free.into_iter().filter(is_divisible).map(|dim| self.tile[dim.0] / 16).max();
        (spare / fragments.unwrap_or(1).max(1)).max(1)
    }

    /// The bytes of the variables that pass from trip to trip.
    pub fn variable_bytes(&self, work: &Work) -> u64 {
        let bytes = |phase: &Phase| {
            phase.variables.iter().map(|(dims, bits)| self.volume(dims) * bits / 8).sum()
        };
        work.phases.iter().map(bytes).max().unwrap_or(0)
    }

    /// The bytes that a trip puts in LDS. One tile may serve several products.
    fn staged_bytes(&self, work: &Work) -> u64 {
        let operands = work.products().flat_map(|product| {
            [0, 1].map(|side| {
                let (free, depth) = (product.free[side], product.depth);
                (product.tensors[side], [free.min(depth), free.max(depth)], product.lds_bits[side])
            })
        });
        let tiles: BTreeSet<_> = operands.collect();
        tiles.iter().map(|(_, dims, bits)| self.volume(dims) * bits / 8).sum()
    }

    fn largest_tile(&self, work: &Work) -> u64 {
        work.kernel.values.iter().map(|value| self.volume(&value.dims)).max().unwrap_or(1)
    }
}

fn resident(machine: &Machine, waves: u64, registers: u64, lds_bytes: u64) -> u64 {
    let per_simd = (machine.registers / registers.max(1).next_multiple_of(8)).min(WAVES_PER_SIMD);
    (per_simd * SIMDS / waves.max(1)).min(machine.lds_bytes / lds_bytes.max(1)).max(1)
}

/// Every shape that keeps the author's options and the `significant` tiles. `large` is the planner's own.
pub(super) fn candidates(
    work: &Work,
    options: &Options,
    significant: &BTreeSet<DimId>,
    large: &Shape,
    machine: &Machine,
) -> Vec<Shape> {
    let kernel = work.kernel;
    let is_open = |dim: &DimId| {
        kernel[*dim].role.is_tiled()
            && !options.tile.contains_key(dim)
            && !significant.contains(dim)
    };
    // The last three keep the product small in kernels with many dimensions.
    let is_varied = |dim: &DimId| {
        is_open(dim)
            && (!work.multiplies() || kernel[*dim].role == Role::Spread && !work.is_head(*dim))
    };
    let mut tiles = vec![large.tile.clone()];
    for dim in kernel.dim_ids().rev().filter(is_varied).take(if work.multiplies() { 2 } else { 3 })
    {
        let sides = sides(work, options, dim, large.tile[dim.0]);
        let with = |tile: &Vec<u64>, side| [&tile[..dim.0], &[side], &tile[dim.0 + 1..]].concat();
        tiles = tiles.iter().flat_map(|tile| sides.iter().map(|&side| with(tile, side))).collect();
    }
    let shape = |tile| large.guessed(tile, work, machine);
    if !work.multiplies() {
        let shapes = tiles.into_iter().map(shape);
        let fits = |shape: &Shape| {
            shape.tile == large.tile || ELEMENTS.contains(&shape.largest_tile(work))
        };
        return shapes.filter(fits).collect();
    }
    let open = || kernel.dim_ids().filter(is_open);
    let with_heads = |tile: &Vec<u64>, usual: u64| {
        let mut tile = tile.clone();
        for dim in open().filter(|&dim| work.is_head(dim)) {
            let wanted = options.sizes.get(&dim).map_or(usual, |sizes| *sizes.end());
            tile[dim.0] = wanted.clamp(1, MAX_TILE).next_multiple_of(32);
        }
        tile
    };
    let heads = given_head(work, options).map_or(HEADS, |head| [head; 3]);
    let tiles: BTreeSet<Vec<u64>> =
        tiles.iter().flat_map(|tile| heads.map(|usual| with_heads(tile, usual))).collect();
    let walked: Vec<DimId> = open().filter(|&dim| kernel[dim].role == Role::Walked).collect();
    let shapes = tiles.into_iter().flat_map(|tile| depths(tile, &walked, work, &shape));
    // The planner gives a chain a smaller tile than would fit, for the sake of its pipeline.
    let most = large.variable_bytes(work) * if work.is_chained() { 4 } else { 3 } / 2;
    let quarter_of_registers = machine.registers * machine.lanes * SIMDS;
    let room = most.max(quarter_of_registers);
    let shapes = shapes.filter(|shape| shape.variable_bytes(work) <= room);
    let with_variations = |shape: Shape| {
        let lone = shape
            .with_split_waves(work)
            .filter(|_| options.waves.is_empty() && options.split_waves.is_none());
        let roomy = shape.with_two_buffers(work, machine).filter(|_| options.lds_buffers.is_none());
        [Some(shape), lone, roomy]
    };
    shapes.flat_map(with_variations).flatten().collect()
}

fn needs_agprs(registers: u64, machine: &Machine) -> bool {
    registers > 256 && machine.target.chip().agprs > 0
}

/// If the author gives one head's tile, the others are probably as large, but for a rotary part.
pub(super) fn given_head(work: &Work, options: &Options) -> Option<u64> {
    let heads = options.tile.iter().filter(|(dim, _)| work.is_head(**dim));
    heads.map(|(_, &tile)| 1 << tile.max(1).ilog2()).max()
}

fn sides(work: &Work, options: &Options, dim: DimId, usual: u64) -> Vec<u64> {
    let mut sides = match work.products().any(|product| product.free.contains(&dim)) {
        true if options.sizes.is_empty() && work.is_chained() => SIDES.to_vec(),
        true => [&SIDES[..], &ODD_SIDES].concat(),
        false if work.multiplies() => Vec::new(),
        false if work.is_row(dim) => ALONG_ROWS.to_vec(),
        false => ACROSS_ROWS.to_vec(),
    };
    let blocks = work.kernel.values.iter().filter_map(|value| match value.op {
        Op::ReducePer(_, along, block, _) if along == dim => Some(block),
        _ => None,
    });
    let instruction = options.mma.map_or(if work.multiplies() { 16 } else { 1 }, |mma| mma[0]);
    for unit in blocks.chain([instruction * options.waves.get(&dim).unwrap_or(&1)]) {
        sides.retain(|side| side.is_multiple_of(unit.into()));
    }
    sides.retain(|&side| side >= options.min_tile.get(&dim).copied().unwrap_or(0).into());
    // Other tiles would have to gather a `Per`'s entries.
    for per in work
        .kernel
        .dims
        .iter()
        .filter_map(|other| other.per)
        .filter(|per| per.of == dim && per.block.is_power_of_two())
    {
        sides.retain(|side| side.is_power_of_two() || side.is_multiple_of(per.block.into()));
    }
    sides.extend((!sides.contains(&usual)).then_some(usual));
    sides
}

/// A thin tile keeps memory busy only if it is deep, but a shallow one leaves room for more
/// workgroups. This gives each depth that fits.
fn depths(
    mut tile: Vec<u64>,
    walked: &[DimId],
    work: &Work,
    shape: &impl Fn(Vec<u64>) -> Shape,
) -> Vec<Shape> {
    // Only a chain's walk runs across rows, which can be halved without cutting cache lines.
    if work.is_chained() {
        walked.iter().for_each(|dim| tile[dim.0] = tile[dim.0].min(LEAST_CHAIN_DEPTH));
    }
    let mut shapes = vec![shape(tile.clone())];
    while !walked.is_empty() && shapes.len() < 4 {
        walked.iter().for_each(|dim| tile[dim.0] *= 2);
        let deeper = shape(tile.clone());
        let streamed = work.products().filter(|product| walked.contains(&product.depth));
        let row_bits =
            streamed.flat_map(|product| product.lds_bits.map(|bits| bits * tile[product.depth.0]));
        let narrowest = row_bits.filter(|&bits| bits > 0).min();
        if deeper.staged_bytes(work) > TRIP_BYTES || narrowest > Some(8 * ROW_BYTES) {
            break;
        }
        shapes.push(deeper);
    }
    shapes
}
