//! What an author may ask for. Whatever is left out, the planner chooses.

use crate::ir::{DimId, Kernel, ParamId};
use crate::named::named_enum;
use crate::target::Mma;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

/// The arguments of `#[gemm_kernel]`, other than `target`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Options {
    /// `tile(M = 256)`: a workgroup's tile.
    pub tile: BTreeMap<DimId, u32>,
    /// `min_tile(M = 160)`: each launch may trim the tile along one dimension, down to this.
    pub min_tile: BTreeMap<DimId, u32>,
    /// `waves(M = 2)`: how many waves share the tile along a dimension.
    pub waves: BTreeMap<DimId, u32>,
    /// `mma = (16, 16, 16)`: the matrix instruction's M, N and K, or [`ANY_K`].
    pub mma: Option<[u32; 3]>,
    /// Tiles fetched ahead of the one being multiplied, 0 to 2.
    pub prefetch_global: Option<u32>,
    /// K steps of fragments read ahead from LDS.
    pub prefetch_local: Option<u32>,
    /// Copies of each tile in LDS.
    pub lds_buffers: Option<u32>,
    /// K steps of fragments that have registers, so that a tile's reads from LDS can end early.
    pub read_ahead: Option<u32>,
    /// Trips by which a dot runs ahead of the dots that need its result, 0 or 1.
    pub skew: Option<u32>,
    /// The tiles that a loop's main, pipelined copy takes.
    pub main_loop: Option<MainLoop>,
    /// How a loop takes the whole tiles that its main copy turns down.
    pub fallback_loop: Option<FallbackLoop>,
    /// How `f32` inputs are multiplied.
    pub precision: Option<Precision>,
    /// `load(a = staged)`: how an input reaches its dot.
    pub load: BTreeMap<ParamId, Mover>,
    /// `store(d = tdm)`: how an output reaches memory.
    pub store: BTreeMap<ParamId, Mover>,
    /// The interleaving of the steady loop.
    pub schedule: Option<Schedule>,
    /// Instruction tiles interleaved along the output's rows, so that a lane's stores are wider.
    pub vector_width: Option<u32>,
    /// Lanes in a wave.
    pub wave_size: Option<u32>,
    /// Workgroups that share the walk over one output tile's K.
    pub split_k: Option<u32>,
    /// Waves that each take a share of a workgroup's walk, with the whole tile to themselves.
    pub split_waves: Option<u32>,
    /// The most workgroups in a launch. If there are more tiles, each takes several.
    pub workgroups: Option<u32>,
    /// The height, in tiles, of the bands in which workgroups cover the output; a power of two.
    pub band: Option<u32>,
    /// `split_k = auto`: each launch says how many workgroups share the walk.
    pub splits_at_launch: bool,
    /// `sizes(M = 1..=8192, K = 4096)`: the problems that the family is chosen for.
    pub sizes: Sizes,
    /// `variants(M <= 16 => (..), _ => ())`: a family written out. The first that matches is used.
    pub variants: Vec<Variant>,
    /// `invariant(M)`: dimensions whose extent does not change the bits of any element.
    pub invariant: BTreeSet<DimId>,
}

/// The `_` of `mma = (16, 16, _)`: each dot takes the deepest instruction that suits it.
pub const ANY_K: u32 = u32::MAX;

named_enum! {
    /// An argument of `#[gemm_kernel]`.
    OptionName {
        Target = "target",
        Tile = "tile",
        MinTile = "min_tile",
        Waves = "waves",
        Mma = "mma",
        PrefetchGlobal = "prefetch_global",
        PrefetchLocal = "prefetch_local",
        LdsBuffers = "lds_buffers",
        ReadAhead = "read_ahead",
        Skew = "skew",
        MainLoop = "main_loop",
        FallbackLoop = "fallback_loop",
        Precision = "precision",
        Load = "load",
        Store = "store",
        Schedule = "schedule",
        VectorWidth = "vector_width",
        WaveSize = "wave_size",
        SplitK = "split_k",
        SplitWaves = "split_waves",
        Workgroups = "workgroups",
        Band = "band",
        Sizes = "sizes",
        Variants = "variants",
        Invariant = "invariant",
    }
}

/// A range of extents for each of some dimensions.
pub type Sizes = BTreeMap<DimId, RangeInclusive<u64>>;

/// One arm of `variants(..)`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Variant {
    /// The problems that it is for. A range with no upper bound ends at `u64::MAX`.
    pub when: Sizes,
    /// What it adds to the attribute's other options.
    pub options: Options,
}

impl Variant {
    /// As an author would write it.
    pub fn spelled(&self, kernel: &Kernel) -> String {
        format!("{} => ({})", self.condition(kernel), self.options.spelled(kernel).join(", "))
    }

    /// The left side of the arm, such as `M <= 16 && K >= 4096`.
    pub fn condition(&self, kernel: &Kernel) -> String {
        let bounds = self.when.iter().map(|(&dim, range)| {
            match (&kernel[dim].name, *range.start(), *range.end()) {
                (name, low, high) if low == high => format!("{name} == {low}"),
                (name, low, u64::MAX) => format!("{name} >= {low}"),
                (name, 0, high) => format!("{name} <= {high}"),
                (name, low, high) => format!("{name} >= {low} && {name} <= {high}"),
            }
        });
        bounds.reduce(|all, next| format!("{all} && {next}")).unwrap_or("_".into())
    }
}

named_enum! {
    /// How `f32` inputs are multiplied.
    Precision {
        /// Exactly.
        F32 = "f32",
        /// Rounded to 10 bits of fraction.
        Tf32 = "tf32",
        /// As hi·hi + hi·lo + lo·hi, in bf16.
        Bf16x3 = "bf16x3",
    }
}

named_enum! {
    /// The tiles that a loop's main, pipelined copy takes.
    MainLoop {
        /// All whole tiles, those that need a mask too.
        Masked = "masked",
        /// Those that need no mask.
        Unmasked = "unmasked",
        /// None: the loop has only its plain copy.
        None = "none",
    }
}

named_enum! {
    /// How a loop takes the whole tiles that its main copy turns down, as those of misaligned tensors.
    FallbackLoop {
        /// In a second copy, which prefetches as the main one does.
        Prefetched = "prefetched",
        /// In a second copy, whose trips do not overlap.
        Serial = "serial",
        /// In the plain copy.
        None = "none",
    }
}

named_enum! {
    /// How a tensor moves.
    Mover {
        /// Through registers: loads go on to LDS, stores go straight out.
        Staged = "staged",
        /// From memory to LDS without touching registers.
        DirectToLds = "direct_to_lds",
        /// From memory to the matrix instruction's registers, skipping LDS.
        DirectToRegisters = "direct_to_registers",
        /// For an operand that a loop does not change: to LDS once, and from there on every trip.
        HeldInLds = "held_in_lds",
        /// By per-lane asynchronous copies to or from LDS.
        AsyncCopy = "async_copy",
        /// By the Tensor Data Mover.
        Tdm = "tdm",
    }
}

/// The interleaving of the steady loop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Schedule {
    /// `schedule = mfma_exp`.
    Preset(Preset),
    /// `schedule = [ds_read(2), repeat(8, [mfma(2), valu | salu(1)]), sync(1, [..])]`, with the
    /// repetitions written out.
    Groups(Vec<Group>),
}

named_enum! {
    /// A ready-made interleaving. All but `auto` follow one of LLVM's `iglp_opt` strategies.
    Preset {
        /// Whatever the machine model finds best.
        Auto = "auto",
        /// `iglp_opt(0)`.
        SmallGemm = "small_gemm",
        /// `iglp_opt(1)`.
        SmallGemmSingleWave = "small_gemm_single_wave",
        /// `iglp_opt(2)`.
        MfmaExp = "mfma_exp",
        /// `iglp_opt(3)`.
        MfmaExpSimple = "mfma_exp_simple",
    }
}

/// Some instructions that come after those of the earlier groups with the same `sync`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Group {
    /// The classes that may join.
    pub classes: Vec<Class>,
    /// How many instructions it takes.
    pub size: u32,
    /// The sequence that it belongs to.
    pub sync: u32,
}

/// The most groups that a schedule may list, repetitions included.
pub const MAX_GROUPS: usize = 4096;

named_enum! {
    /// A class of instructions, as in the masks of LLVM's `sched_group_barrier`.
    Class {
        /// `valu`, `salu`, `mfma` or `trans`.
        Alu = "alu",
        /// Vector arithmetic other than `mfma` and `trans`.
        Valu = "valu",
        Salu = "salu",
        /// MFMA or WMMA.
        Mfma = "mfma",
        Vmem = "vmem",
        VmemRead = "vmem_read",
        VmemWrite = "vmem_write",
        Ds = "ds",
        DsRead = "ds_read",
        DsWrite = "ds_write",
        /// Transcendentals.
        Trans = "trans",
        /// Copies between memory and LDS.
        LdsDma = "lds_dma",
    }
}

impl Options {
    /// These options, with whatever `top` sets taken from that. Lists are merged entry by entry,
    /// but for `variants`.
    pub fn overlaid(&self, top: &Self) -> Self {
        let (base, top) = (self.clone(), top.clone());
        Self {
            tile: base.tile.into_iter().chain(top.tile).collect(),
            min_tile: base.min_tile.into_iter().chain(top.min_tile).collect(),
            waves: base.waves.into_iter().chain(top.waves).collect(),
            load: base.load.into_iter().chain(top.load).collect(),
            store: base.store.into_iter().chain(top.store).collect(),
            mma: top.mma.or(base.mma),
            prefetch_global: top.prefetch_global.or(base.prefetch_global),
            prefetch_local: top.prefetch_local.or(base.prefetch_local),
            lds_buffers: top.lds_buffers.or(base.lds_buffers),
            read_ahead: top.read_ahead.or(base.read_ahead),
            skew: top.skew.or(base.skew),
            main_loop: top.main_loop.or(base.main_loop),
            fallback_loop: top.fallback_loop.or(base.fallback_loop),
            precision: top.precision.or(base.precision),
            schedule: top.schedule.or(base.schedule),
            vector_width: top.vector_width.or(base.vector_width),
            wave_size: top.wave_size.or(base.wave_size),
            split_k: top.split_k.or(base.split_k.filter(|_| !top.splits_at_launch)),
            splits_at_launch: top.splits_at_launch
                || base.splits_at_launch && top.split_k.is_none(),
            split_waves: top.split_waves.or(base.split_waves),
            workgroups: top.workgroups.or(base.workgroups),
            band: top.band.or(base.band),
            sizes: base.sizes.into_iter().chain(top.sizes).collect(),
            variants: if top.variants.is_empty() { base.variants } else { top.variants },
            invariant: base.invariant.into_iter().chain(top.invariant).collect(),
        }
    }

    /// The options that every member of the family has, without those that describe the family.
    pub fn common(&self) -> Self {
        let (sizes, variants, invariant) = Default::default();
        Self { sizes, variants, invariant, ..self.clone() }
    }

    /// Each option that is set, as an author would write it.
    pub fn spelled(&self, kernel: &Kernel) -> Vec<String> {
        fn list(option: &str, items: impl Iterator<Item = String>) -> Option<String> {
            let items: Vec<String> = items.collect();
            (!items.is_empty()).then(|| format!("{option}({})", items.join(", ")))
        }
        let by_dim = |option, map: &BTreeMap<DimId, u32>| {
            list(option, map.iter().map(|(&dim, n)| format!("{} = {n}", kernel[dim].name)))
        };
        let by_tensor = |option, map: &BTreeMap<ParamId, Mover>| {
            list(
                option,
                map.iter().map(|(&tensor, how)| format!("{} = {how}", kernel[tensor].name)),
            )
        };
        let number = |option, value: Option<u32>| value.map(|n| format!("{option} = {n}"));
        let size =
            |(&dim, range): (&DimId, &RangeInclusive<u64>)| match range.start() == range.end() {
                true => format!("{} = {}", kernel[dim].name, range.start()),
                false => format!("{} = {range:?}", kernel[dim].name),
            };
        [
            by_dim("tile", &self.tile),
            by_dim("min_tile", &self.min_tile),
            by_dim("waves", &self.waves),
            self.mma.map(|[m, n, k]| match k {
                ANY_K => format!("mma = ({m}, {n}, _)"),
                _ => format!("mma = ({m}, {n}, {k})"),
            }),
            self.precision.map(|precision| format!("precision = {precision}")),
            number("prefetch_global", self.prefetch_global),
            number("prefetch_local", self.prefetch_local),
            number("lds_buffers", self.lds_buffers),
            number("read_ahead", self.read_ahead),
            number("skew", self.skew),
            self.main_loop.map(|tiles| format!("main_loop = {tiles}")),
            self.fallback_loop.map(|how| format!("fallback_loop = {how}")),
            by_tensor("load", &self.load),
            by_tensor("store", &self.store),
            number("vector_width", self.vector_width),
            number("wave_size", self.wave_size),
            number("split_k", self.split_k),
            self.splits_at_launch.then(|| "split_k = auto".into()),
            number("split_waves", self.split_waves),
            number("workgroups", self.workgroups),
            number("band", self.band),
            self.schedule.as_ref().map(|schedule| format!("schedule = {schedule}")),
            list("sizes", self.sizes.iter().map(size)),
            list("invariant", self.invariant.iter().map(|&dim| kernel[dim].name.clone())),
            list("variants", self.variants.iter().map(|arm| arm.spelled(kernel))),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}

impl Mma {
    /// Whether it is what the option `mma` asks for.
    pub(crate) fn has_shape(&self, [m, n, k]: [u32; 3]) -> bool {
        [m, n] == [self.size; 2] && [self.k, ANY_K].contains(&k)
    }
}

impl std::fmt::Display for Group {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let classes: Vec<&str> = self.classes.iter().map(|class| class.name()).collect();
        write!(f, "{}({})", classes.join(" | "), self.size)
    }
}

impl std::fmt::Display for Schedule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let groups = match self {
            Self::Preset(preset) => return preset.fmt(f),
            Self::Groups(groups) => groups,
        };
        let runs = groups.chunk_by(|a, b| a.sync == b.sync).map(|run| {
            let listed = run.iter().map(Group::to_string).collect::<Vec<_>>().join(", ");
            match run[0].sync {
                0 => listed,
                sync => format!("sync({sync}, [{listed}])"),
            }
        });
        write!(f, "[{}]", runs.collect::<Vec<_>>().join(", "))
    }
}
