//! Every choice, made once: instructions, layouts, movers and the depth of the pipeline.

mod check;
mod estimate;
mod fit;
mod launch;
mod layouts;
mod movers;
mod route;
mod scaling;
pub(crate) mod search;
pub(crate) mod suggest;
mod trimming;
mod waves;

use crate::analysis::{Dot, Facts};
use crate::error::Result;
use crate::ir::{DimId, Element, Op, ParamId, Placed, Role, ValueId};
use crate::layout::Axis;
use crate::target::{Chip, Input, Mma, Workgroup};
use crate::{ANY_K, FallbackLoop, MainLoop, Mover, Options, Precision, Target};
pub(crate) use check::{MAX_SPLITS, check_request};
pub(crate) use launch::OUT_OF_RANGE;
pub(crate) use route::{Cargo, Route, Transit};
pub(crate) use scaling::{Contraction, Reserve, Scaling};
use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
pub(crate) use trimming::{TRIMMING_STEPS, trimming_step};

/// What the author asked for.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub facts: &'a Facts<'a>,
    pub options: &'a Options,
    pub target: Target,
}

/// A value for everything that the author could have left out, and for what has no option.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Choices {
    /// By dimension.
    pub tile: Vec<u32>,
    pub waves: Vec<u32>,
    /// The waves that share a tile. If that is one, a workgroup may have several, which share its walk.
    pub wave_count: u32,
    pub wave_splits: u32,
    /// The M and N of every matrix instruction.
    pub mma_size: u32,
    /// By parameter.
    pub movers: Vec<Mover>,
    pub prefetch_global: u32,
    pub prefetch_local: u32,
    pub lds_buffers: u32,
    /// Steps of fragments that have registers, so that a tile's reads can finish early.
    pub read_ahead: u32,
    /// A dot runs a trip ahead of the dots that need its result.
    pub skew: bool,
    /// The steady loop goes on into the tiles that need a mask.
    pub keeps_masks: bool,
    /// The `prefetch_global` of a second loop, for whole tiles that the steady loop turns down.
    pub second_loop: Option<u32>,
    /// Loops get pipelined copies.
    pub pipelines: bool,
}

/// How the trips of one pipelined loop overlap. Most fields are those of [`Choices`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Overlap {
    pub lds_buffers: u32,
    pub prefetch_global: u32,
    pub prefetch_local: u32,
    pub read_ahead: u32,
    pub skew: bool,
    pub is_fallback: bool,
}

impl Choices {
    /// The buffers of a tile in LDS. Scales are small, and with two they need no barrier of their own.
    pub fn buffers(&self, is_sparse: bool) -> u32 {
        self.lds_buffers.max(1 + u32::from(is_sparse && self.prefetch_global > 0))
    }

    /// Whether an operand stays in LDS all through its dot's loop.
    pub fn holds(&self, facts: &Facts, dot: &Dot, side: usize) -> bool {
        let operand = &facts.kernel[dot.operands[side]].op;
        matches!(operand, Op::Load(tensor, _) if self.movers[tensor.0] == Mover::HeldInLds)
    }

    pub fn all_waves(&self) -> u32 {
        self.wave_count * self.wave_splits
    }

    /// The most waves that one workgroup has on a SIMD.
    pub fn rounds(&self) -> u32 {
        self.all_waves().div_ceil(Chip::SIMDS)
    }
}

/// Tiles are visited in bands of rows, column by column.
pub(crate) struct Band {
    /// The dimensions that together number the rows, fastest first.
    pub rows: Vec<DimId>,
    pub columns: DimId,
    pub height: u32,
}

/// How one dot is computed.
pub(crate) struct DotPlan {
    pub mma: &'static Mma,
    /// The operand whose own dimension lies across lanes in the result; it is the instruction's B.
    pub across: usize,
    /// The result's axis along each operand's own dimension.
    pub result: [Axis; 2],
    /// Each operand's axis along its own dimension.
    pub operand: [Axis; 2],
    route: OnceCell<Route>,
}

pub(crate) struct Plan<'a> {
    pub request: Request<'a>,
    pub chip: &'static Chip,
    pub choices: Choices,
    pub dots: Vec<DotPlan>,
    pub vector_width: Option<u32>,
    /// Accumulators do not fit in VGPRs beside everything else.
    pub uses_agprs: bool,
    /// Estimated. If it is 1, nothing hides a wave's stalls.
    pub waves_per_simd: u32,
    /// Registers that can be spent without costing occupancy, even if the estimate is low.
    pub spare_registers: u32,
    /// The most loads in a [`Reserve`].
    pub reserve_loads: u32,
    /// The tensors that no loop streams, and that the author gave a mover even so.
    routed_residents: Vec<ParamId>,
    /// LDS that each dot can spend without costing occupancy.
    spare_lds: u32,
    /// The copies of a dot mostly have the same route, which takes a search to find.
    known_routes: RefCell<Vec<(route::Key, Route)>>,
}

impl<'a> Request<'a> {
    /// The same request for a later form of the kernel.
    pub fn with<'b>(&self, facts: &'b Facts<'b>) -> Request<'b>
    where
        'a: 'b,
    {
        Request { facts, ..*self }
    }

    fn is_exact(&self, dot: &Dot) -> bool {
        matches!(self.facts.kernel[dot.operands[0]].op, Op::Placed(Placed::Exact(_)))
    }

    fn precision(&self, dot: &Dot) -> Precision {
        self.options.precision.filter(|_| !self.is_exact(dot)).unwrap_or(Precision::F32)
    }

    /// What a dot's matrix instruction must multiply.
    fn input(&self, dot: &Dot) -> Input {
        match (self.facts.kernel[dot.operands[0]].element, self.precision(dot)) {
            (Element::F64, _) => Input::F64,
            (Element::F32, Precision::F32) => Input::F32,
            (Element::F32, Precision::Tf32) => Input::Tf32,
            (Element::F32, Precision::Bf16x3) | (Element::Bf16, _) => Input::Bf16,
            (Element::F16, _) => Input::F16,
            (Element::I8, _) => Input::I8,
            _ => Input::Fp8,
        }
    }

    pub fn is_emulated(&self, dot: &Dot) -> bool {
        self.facts.kernel[dot.operands[0]].element == Element::F32
            && self.precision(dot) == Precision::Bf16x3
    }

    /// The instructions that a dot may use, deepest first.
    fn instructions(&self, dot: &Dot) -> impl Iterator<Item = &'static Mma> + use<> {
        let (input, shape) = (self.input(dot), self.options.mma.filter(|_| !self.is_exact(dot)));
        let is_wide =
            dot.operands.iter().all(|&operand| self.facts.kernel[operand].element.bits() > 4);
        let unscaled = self
            .target
            .matrix_instructions()
            .iter()
            .filter(move |mma| is_wide && mma.input == input);
        let all = self.scaled_instructions(dot).into_iter().chain(unscaled);
        all.filter(move |mma| shape.is_none_or(|shape| mma.has_shape(shape)))
    }

    /// The deepest that divides the tile and stays within a block of scales, or else the shallowest.
    fn instruction(&self, dot: &Dot, size: u32, k_tile: u32) -> Option<&'static Mma> {
        let fitting = || {
            self.instructions(dot).filter(|mma| mma.size == size && k_tile.is_multiple_of(mma.k))
        };
        let block = Self::shared_block(dot, k_tile).unwrap_or(k_tile);
        fitting().find(|mma| mma.is_scaled() || mma.k <= block).or_else(|| fitting().last())
    }

    fn is_result_dim(&self, dim: DimId) -> bool {
        self.facts.dots.iter().any(|dot| dot.free.contains(&dim))
    }

    /// Whether one dot's result feeds another within a trip.
    pub fn is_chained(&self) -> bool {
        self.facts.dots.iter().any(|dot| dot.level > 0)
    }

    /// Whether a loop has bounds, near which its tiles may need masks.
    fn has_masks(&self) -> bool {
        self.facts.loops.iter().any(|walk| walk.until.or(walk.from).is_some())
    }

    fn has_steady_loop(&self) -> bool {
        self.facts.has_pipeline()
    }

    pub fn dims(&self) -> impl Iterator<Item = DimId> + use<> {
        (0..self.facts.kernel.dims.len()).map(DimId)
    }

    /// The waves of a workgroup that share its walk.
    pub fn wave_splits(&self) -> u32 {
        self.options.split_waves.unwrap_or(1)
    }

    /// The most workgroups that share a walk.
    pub fn splits(&self) -> u32 {
        if self.options.splits_at_launch { MAX_SPLITS } else { self.options.split_k.unwrap_or(1) }
    }
}

impl<'a> Plan<'a> {
    pub fn new(request: Request<'a>, choices: Choices) -> Result<Self> {
        let chip = request.target.chip();
        let instructions = fit::check_choices(request, &choices)?;
        let needs = estimate::needs(request, &choices, &instructions);
        fit::check_size(request, &choices, &needs)?;
        let budget = chip.register_budget(choices.all_waves());
        let streamed = request.streamed_tensors();
        let mut plan = Self {
            routed_residents: request
                .options
                .load
                .keys()
                .copied()
                .filter(|tensor| !streamed.contains(tensor))
                .collect(),
            request,
            chip,
            dots: Vec::new(),
            vector_width: None,
            uses_agprs: chip.agprs > 0
                && budget > chip.vgprs
                && needs.registers + estimate::MARGIN > chip.vgprs,
            waves_per_simd: needs.waves_per_simd(chip, choices.all_waves()),
            spare_lds: needs.spare_lds(chip, choices.all_waves())
                / instructions.len().max(1) as u32,
            known_routes: RefCell::default(),
            spare_registers: needs.spare_registers(chip, choices.all_waves()),
            reserve_loads: needs.reserve_loads(chip, choices.all_waves()),
            choices,
        };
        plan.lay_out_dots(&instructions);
        Ok(plan)
    }

    /// The same plan for the kernel once it is placed, which has several copies of each dot.
    pub fn for_placed<'b>(&self, facts: &'b Facts<'b>) -> Result<Plan<'b>>
    where
        'a: 'b,
    {
        let request = self.request.with(facts);
        let instructions = fit::instructions(request, &self.choices)?;
        let (choices, known_routes) = (self.choices.clone(), RefCell::default());
        let mut plan = Plan {
            request,
            choices,
            dots: Vec::new(),
            known_routes,
            routed_residents: self.routed_residents.clone(),
            ..*self
        };
        plan.lay_out_dots(&instructions);
        Ok(plan)
    }

    pub fn tile(&self, dim: DimId) -> u32 {
        self.choices.tile[dim.0]
    }

    pub fn workgroup(&self) -> Workgroup {
        Workgroup {
            target: self.request.target,
            waves: self.choices.all_waves(),
            waves_per_simd: self.waves_per_simd,
        }
    }

    /// The second loop must stage what the main one copies, so it spends no registers on the rest,
    /// and has one buffer if it needs two tiles where the main one shares one.
    pub fn overlap(&self, main: bool) -> Overlap {
        let choices = &self.choices;
        Overlap {
            lds_buffers: if !main && self.request.shares_tiles(choices) {
                1
            } else {
                choices.lds_buffers
            },
            prefetch_global: choices
                .second_loop
                .filter(|_| !main)
                .unwrap_or(choices.prefetch_global),
            prefetch_local: choices.prefetch_local,
            read_ahead: if main || choices.lds_buffers == 1 { choices.read_ahead } else { 0 },
            is_fallback: !main,
            skew: main && choices.skew && choices.prefetch_global > 0,
        }
    }

    /// The threads that share a tile.
    pub fn threads(&self) -> u32 {
        self.choices.wave_count * self.chip.lanes
    }

    pub fn all_threads(&self) -> u32 {
        self.choices.all_waves() * self.chip.lanes
    }

    pub fn band(&self) -> Option<Band> {
        let (rows, columns) = self.request.banded_dims()?;
        let usual = match self.request.facts.kernel[rows[0]].role {
            // Enough batches to even out the long and the short workgroups; few enough to share in L2.
            Role::Batch => 4 * self.chip.dies,
            // Workgroups that run together on a die should cover a square, to share the most panels.
            _ => (16 * self.tile(columns) / self.tile(rows[0]))
                .isqrt()
                .clamp(1, 32)
                .next_power_of_two(),
        };
        Some(Band { rows, columns, height: self.request.options.band.unwrap_or(usual) })
    }

    /// The options that would reproduce this plan.
    pub fn options(&self) -> Options {
        let (request, choices) = (self.request, &self.choices);
        let mut options = request.options.clone();
        for dim in request.dims().filter(|&dim| request.facts.kernel[dim].role.is_tiled()) {
            options.tile.insert(dim, self.tile(dim));
            if request.is_result_dim(dim) {
                options.waves.insert(dim, choices.waves[dim.0]);
            }
        }
        if let Some(first) = self.dots.first().map(|dot| dot.mma) {
            let is_shared = self.dots.iter().all(|dot| dot.mma.k == first.k);
            options.mma = Some([first.size, first.size, if is_shared { first.k } else { ANY_K }]);
        }
        if request.has_steady_loop() {
            options.prefetch_global = Some(choices.prefetch_global);
            options.prefetch_local = Some(choices.prefetch_local);
            options.lds_buffers = Some(choices.lds_buffers);
            options.read_ahead = (!self.dots.is_empty()).then_some(choices.read_ahead);
            options.skew = request.is_chained().then_some(choices.skew.into());
            options.main_loop = match (choices.pipelines, choices.keeps_masks) {
                (false, _) => Some(MainLoop::None),
                (_, true) => request.has_masks().then_some(MainLoop::Masked),
                (_, false) => Some(MainLoop::Unmasked),
            };
            options.fallback_loop = Some(match choices.second_loop {
                None => FallbackLoop::None,
                Some(0) => FallbackLoop::Serial,
                Some(_) => FallbackLoop::Prefetched,
            });
        }
        options.load.extend(
            request.streamed_tensors().into_iter().map(|tensor| (tensor, choices.movers[tensor.0])),
        );
        let held = (0..).map(ParamId).zip(choices.movers.iter().copied());
        options.load.extend(held.filter(|held| held.1 == Mover::HeldInLds));
        options.vector_width = self.vector_width;
        options.band = self.band().map(|band| band.height);
        options
    }
}

impl Request<'_> {
    fn banded_dims(&self) -> Option<(Vec<DimId>, DimId)> {
        let (facts, kernel) = (self.facts, self.facts.kernel);
        let mut batches: Vec<DimId> =
            kernel.dim_ids().rev().filter(|&dim| kernel[dim].role == Role::Batch).collect();
        if let Some(uneven) = facts.uneven_dim().filter(|_| !batches.is_empty()) {
            // Dies take turns along the fastest. Batches that walk the same tiles should share a die.
            let walked = |dim: DimId| {
                let mut loads = facts.dots.iter().flat_map(|dot| dot.loads.iter().flatten());
                loads.any(|&(load, _)| {
                    facts.level[load.0] > 0 && facts.access(load).own(dim).is_some()
                })
            };
            batches.sort_by_key(|&dim| !walked(dim));
            return Some((batches, uneven));
        }
        self.facts.stores.iter().find_map(|(store, _)| {
            let mut spread: Vec<DimId> = Vec::new();
            for &dim in store.at.iter().flat_map(|&index| &kernel[index].dims) {
                if kernel[dim].role == Role::Spread && !spread.contains(&dim) {
                    spread.push(dim);
                }
            }
            <[DimId; 2]>::try_from(spread).ok().map(|[rows, columns]| (vec![rows], columns))
        })
    }

    /// Whether a tile is copied to LDS once, and read from there along both of its dimensions.
    fn shares_tiles(&self, choices: &Choices) -> bool {
        let loads = || {
            self.facts
                .dots
                .iter()
                .flat_map(|dot| dot.loads.iter().flatten().map(move |load| (dot, load)))
        };
        let is_copied = |&(dot, &(load, tensor)): &(&Dot, &(ValueId, ParamId))| {
            choices.movers[tensor.0].is_dma() && self.facts.is_streamed(dot, load)
        };
        loads()
            .filter(is_copied)
            .any(|(dot, load)| loads().any(|other| other.1 == load && other.0.dim != dot.dim))
    }

    /// The tensors that [`Mover::HeldInLds`] can move, those with fewest dots first.
    fn holdable_tensors(&self) -> Vec<ParamId> {
        let (facts, kernel) = (self.facts, self.facts.kernel);
        let takes = |dot: &&Dot, load: ValueId| {
            dot.operands.contains(&load) && facts.is_resident(dot, load) && dot.scales == [None; 2]
        };
        let mut uses: BTreeMap<ParamId, Option<u32>> = BTreeMap::new();
        for id in facts.live() {
            let Op::Load(tensor, _) = kernel[id].op else { continue };
            let dots = facts.dots.iter().filter(|dot| takes(dot, id)).count() as u32;
            let suits = dots == facts.uses[id.0]
                && facts.anchor_level[id.0].is_none()
                && (facts.level[id.0], kernel[id].element.bits()) == (0, 16)
                && !facts.is_sparse(id);
            let total = uses.entry(tensor).or_insert(Some(0));
            *total = total.filter(|_| suits).map(|total| total + dots);
        }
        let mut tensors: Vec<ParamId> =
            uses.keys().copied().filter(|id| uses[id].is_some()).collect();
        tensors.sort_by_key(|id| uses[id]);
        tensors
    }

    /// The tensors whose tiles reach a dot on every trip of a steady loop.
    fn streamed_tensors(&self) -> Vec<ParamId> {
        let mut tensors = Vec::new();
        for dot in &self.facts.dots {
            for &(load, tensor) in dot.loads.iter().chain(&dot.sparse_loads).flatten() {
                if self.facts.is_streamed(dot, load) && !tensors.contains(&tensor) {
                    tensors.push(tensor);
                }
            }
        }
        tensors
    }
}
