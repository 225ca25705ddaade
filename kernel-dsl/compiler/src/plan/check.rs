//! Refuses the requests that no choice of the planner could honour.

use super::Request;
use crate::analysis::obstacle;
use crate::error::{Blame, Result, refuse};
use crate::ir::{Element, Op, ParamId, ParamKind, Role, Statement, Unary, contains, visit};
use crate::target::Input;
use crate::{
    ANY_K, FallbackLoop, MAX_GROUPS, MainLoop, Mover, OptionName, Precision, Preset, Schedule,
    Target,
};

const MAX_TILE: u32 = 4096;
pub(super) const MAX_THREADS: u32 = 1024;
pub(crate) const MAX_SPLITS: u32 = 256;
pub(super) const MAX_GRID: u32 = 1 << 20;

/// "gfx942 and gfx950", for the targets that pass a test.
fn targets_with(test: impl Fn(Target) -> bool) -> String {
    let names: Vec<&str> =
        Target::ALL.iter().filter(|&&target| test(target)).map(|target| target.name()).collect();
    match names.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => names.concat(),
    }
}

fn multiplies(target: Target, input: Input) -> bool {
    target.matrix_instructions().iter().any(|mma| mma.input == input)
}

/// Checks what does not depend on the planner's choices.
pub(crate) fn check_request(request: Request) -> Result<()> {
    check_types(request)?;
    check_instructions(request)?;
    check_ranges(request)?;
    check_loop_options(request)?;
    super::trimming::check_request(request)?;
    for (&tensor, &mover) in &request.options.load {
        check_load(request, tensor, mover)?;
    }
    for (&tensor, &mover) in &request.options.store {
        check_store(request, tensor, mover)?;
    }
    check_split(request)
}

fn check_types(Request { facts, target, .. }: Request) -> Result<()> {
    let lacking = |element: Element| {
        let instead = match target.chip().fp8 {
            [e4m3, e5m2] => format!("its 8-bit floats are `{e4m3}` and `{e5m2}`"),
            _ => "it has no 8-bit floats".into(),
        };
        format!(
            "{target} lacks `{element}`, which is on {}; {instead}",
            targets_with(|other| other.has_element(element))
        )
    };
    if let Some(index) =
        facts.kernel.params.iter().position(|param| !target.has_element(param.element))
    {
        return refuse(Blame::Param(ParamId(index)), lacking(facts.kernel.params[index].element));
    }
    for (store, _) in facts.stores.iter().filter(|store| store.0.adds) {
        let element = facts.kernel[store.tensor].element;
        let adds = |target: Target| target.chip().atomic_adds.contains(&element);
        if !adds(target) {
            let message = format!(
                "{target} cannot add `{element}` atomically, as {} can; add to an `f32` tensor",
                targets_with(adds)
            );
            return refuse(Blame::Param(store.tensor), message);
        }
    }
    for id in facts.live() {
        let value = &facts.kernel[id];
        match value.op {
            _ if !target.has_element(value.element) => {
                return refuse(Blame::Value(id), lacking(value.element));
            }
            Op::Unary(function, _)
                if value.element == Element::F64
                    && !matches!(function, Unary::Neg | Unary::Abs | Unary::Relu) =>
            {
                let name = format!("{function:?}").to_lowercase();
                return refuse(
                    Blame::Value(id),
                    format!("no instruction gives `{name}` to f64's accuracy; cast to `f32` first"),
                );
            }
            Op::Dot(_, x, _)
                if facts.kernel[x].element == Element::I32
                    && facts.dots.iter().any(|dot| dot.id == id) =>
            {
                return refuse(
                    Blame::Value(id),
                    "no matrix instruction multiplies `i32`; cast the operands to `i8` or to a float",
                );
            }
            _ => {}
        }
    }
    Ok(())
}

fn check_instructions(request: Request) -> Result<()> {
    let Request { facts, options, target } = request;
    if let Some(precision) = options.precision {
        let uses_f32 =
            facts.dots.iter().any(|dot| facts.kernel[dot.operands[0]].element == Element::F32);
        let has = |target| {
            multiplies(target, if precision == Precision::Tf32 { Input::Tf32 } else { Input::F32 })
        };
        if !uses_f32 && precision != Precision::F32 {
            return refuse(
                Blame::Option(OptionName::Precision),
                format!(
                    "`{precision}` is a way to multiply `f32` matrices, and no dot here has them; leave it out"
                ),
            );
        }
        if uses_f32 && !has(target) {
            let instead = if multiplies(target, Input::F32) {
                "`precision = bf16x3` works"
            } else {
                "cast the operands to `bf16`"
            };
            return refuse(
                Blame::Option(OptionName::Precision),
                format!(
                    "{target} lacks `{precision}`, which is on {}; {instead}",
                    targets_with(has)
                ),
            );
        }
    }
    if options.mma.is_some() && facts.dots.is_empty() {
        return refuse(
            Blame::Option(OptionName::Mma),
            "this kernel has no product of two matrices; leave `mma` out",
        );
    }
    for dot in &facts.dots {
        let input = request.input(dot);
        if !multiplies(target, input) {
            let others = targets_with(|other| multiplies(other, input));
            return refuse(
                Blame::Value(dot.id),
                format!("{target} has no matrix instruction for `{input}`; those are on {others}"),
            );
        }
        if let (Some([m, n, k]), None) = (options.mma, request.instructions(dot).next()) {
            let any_shape = crate::Options { mma: None, ..options.clone() };
            let shapes = Request { options: &any_shape, ..request }.instructions(dot);
            let shapes: Vec<String> =
                shapes.map(|mma| format!("({0}, {0}, {1})", mma.size, mma.k)).collect();
            let k = if k == ANY_K { String::new() } else { format!("x{k}") };
            return refuse(
                Blame::Option(OptionName::Mma),
                format!(
                    "{target} has no {m}x{n}{k} instruction for `{input}`; it has {}",
                    shapes.join(", ")
                ),
            );
        }
        let stores_inside = |walk: &&crate::ir::Loop| {
            contains(&walk.body, |statement| matches!(statement, Statement::Store(_)))
        };
        if request.is_emulated(dot)
            && facts.level[dot.result.0] > 0
            && facts.loops.iter().any(stores_inside)
        {
            return refuse(
                Blame::Option(OptionName::Precision),
                "`bf16x3` may have to run a loop again, so no loop can store; store after the loop",
            );
        }
    }
    Ok(())
}

fn check_ranges(request: Request) -> Result<()> {
    let Request { facts, options, target } = request;
    for (&dim, &size) in
        options.tile.iter().filter(|tile| facts.kernel[*tile.0].role != Role::Bound)
    {
        let name = &facts.kernel[dim].name;
        if facts.kernel[dim].role == Role::Batch && size != 1 {
            return refuse(
                Blame::Dim(OptionName::Tile, dim),
                format!("`{name}` is a batch dimension, so its tile is 1, not {size}"),
            );
        }
        if !(1..=MAX_TILE).contains(&size) {
            return refuse(
                Blame::Dim(OptionName::Tile, dim),
                format!("a tile has 1 to {MAX_TILE} elements along `{name}`, not {size}"),
            );
        }
    }
    let most = MAX_THREADS / target.wave_size();
    for (&dim, &count) in &options.waves {
        let name = &facts.kernel[dim].name;
        if !(1..=most).contains(&count) {
            return refuse(
                Blame::Dim(OptionName::Waves, dim),
                format!(
                    "a workgroup on {target} has 1 to {most} waves, not {count} along `{name}`"
                ),
            );
        }
        if count > 1 && facts.dots.is_empty() {
            return refuse(
                Blame::Option(OptionName::Waves),
                "`waves` divides the result of a product of two matrices, and this kernel has none; leave it out",
            );
        }
        if count > 1 && !request.is_result_dim(dim) {
            let message = format!(
                "waves share the dimensions of a dot's result, and `{name}` is not one; to share a contraction, use `split_k` or `split_waves`"
            );
            return refuse(Blame::Dim(OptionName::Waves, dim), message);
        }
    }
    let count = options.waves.values().fold(1u32, |product, &count| product.saturating_mul(count));
    if count > most {
        return refuse(
            Blame::Option(OptionName::Waves),
            format!("a workgroup on {target} has at most {most} waves, and these make {count}"),
        );
    }
    if count > 1 && request.wave_splits() > 1 {
        return refuse(
            Blame::Option(OptionName::SplitWaves),
            "`split_waves` gives each wave the whole tile, and `waves` divides it among them; leave one out",
        );
    }
    if let Some(size) = options.wave_size.filter(|&size| size != target.wave_size()) {
        let own = target.wave_size();
        return refuse(
            Blame::Option(OptionName::WaveSize),
            format!("kernels for {target} have waves of {own} lanes, not {size}"),
        );
    }
    for (name, value, range, powers) in [
        (OptionName::PrefetchGlobal, options.prefetch_global, 0..=2, false),
        (OptionName::PrefetchLocal, options.prefetch_local, 0..=64, false),
        (OptionName::LdsBuffers, options.lds_buffers, 1..=4, false),
        (OptionName::ReadAhead, options.read_ahead, 0..=8, false),
        (OptionName::Skew, options.skew, 0..=1, false),
        (OptionName::SplitK, options.split_k, 1..=MAX_SPLITS, false),
        (OptionName::SplitWaves, options.split_waves, 1..=most, false),
        (OptionName::Workgroups, options.workgroups, 1..=MAX_GRID, false),
        (OptionName::VectorWidth, options.vector_width, 1..=16, true),
        (OptionName::Band, options.band, 1..=1024, true),
    ] {
        if let Some(value) =
            value.filter(|value| !range.contains(value) || powers && !value.is_power_of_two())
        {
            let kind = if powers { "a power of two " } else { "" };
            return refuse(
                Blame::Option(name),
                format!("`{name}` is {kind}from {} to {}, not {value}", range.start(), range.end()),
            );
        }
    }
    if options.band.is_some_and(|band| band > 1) && request.banded_dims().is_none() {
        return refuse(
            Blame::Option(OptionName::Band),
            "`band` orders the tiles of an output that is spread over two dimensions, and this kernel has none",
        );
    }
    Ok(())
}

fn check_loop_options(request: Request) -> Result<()> {
    let options = request.options;
    if let Some(Schedule::Groups(groups)) = &options.schedule
        && groups.len() > MAX_GROUPS
    {
        return refuse(
            Blame::Option(OptionName::Schedule),
            format!("a schedule has at most {MAX_GROUPS} groups, not {}", groups.len()),
        );
    }
    if options.skew > Some(0) && (!request.is_chained() || options.prefetch_global == Some(0)) {
        return refuse(
            Blame::Option(OptionName::Skew),
            "`skew` runs a dot a trip ahead of those that need its result, so it needs such dots, and a `prefetch_global` above 0",
        );
    }
    match request.loop_option() {
        Some(name) if options.main_loop == Some(MainLoop::None) => refuse(
            Blame::Option(name),
            format!("`{name}` shapes a pipelined loop, and `main_loop = none` leaves none"),
        ),
        Some(name) if !request.has_steady_loop() => {
            let innermost =
                request.facts.loops.last().and_then(|inner| obstacle(request.facts, inner));
            let why = innermost.map_or("has no loop".into(), |why| format!("has none: {why}"));
            refuse(
                Blame::Option(name),
                format!("`{name}` shapes a pipelined loop, and this kernel {why}"),
            )
        }
        _ => Ok(()),
    }
}

impl Request<'_> {
    /// An option that is set, and that only a pipelined loop can honour.
    pub(super) fn loop_option(&self) -> Option<OptionName> {
        let options = self.options;
        let asked = [
            (OptionName::PrefetchGlobal, options.prefetch_global > Some(0)),
            (OptionName::PrefetchLocal, options.prefetch_local > Some(0)),
            (OptionName::LdsBuffers, options.lds_buffers > Some(1)),
            (OptionName::ReadAhead, options.read_ahead > Some(0)),
            (OptionName::Skew, options.skew > Some(0)),
            (OptionName::MainLoop, options.main_loop.is_some_and(|tiles| tiles != MainLoop::None)),
            (
                OptionName::FallbackLoop,
                options.fallback_loop.is_some_and(|how| how != FallbackLoop::None),
            ),
            (
                OptionName::Schedule,
                options.schedule.iter().any(|schedule| *schedule != Schedule::Preset(Preset::Auto)),
            ),
        ];
        asked.into_iter().find(|option| option.1).map(|option| option.0)
    }
}

fn check_mover(request: Request, option: OptionName, tensor: ParamId, mover: Mover) -> Result<()> {
    let (kernel, target) = (request.facts.kernel, request.target);
    let blame = Blame::Tensor(option, tensor);
    if !target.has_mover(mover) {
        let others = targets_with(|other| other.has_mover(mover));
        return refuse(
            blame,
            format!(
                "{target} lacks `{mover}`, which is only on {others}; `staged` works everywhere"
            ),
        );
    }
    let facts = request.facts;
    let mut loads =
        facts.live().filter(|&id| matches!(kernel[id].op, Op::Load(own, _) if own == tensor));
    let mut stores = facts.stores.iter().filter(|store| store.0.tensor == tensor);
    let has_rows = match option {
        OptionName::Load => loads.all(|load| facts.is_copyable(load, mover != Mover::DirectToLds)),
        _ => stores.all(|(store, access)| {
            let dims = &kernel[store.value].dims;
            let is_box = dims.iter().all(|&dim| access.own(dim).is_some_and(|own| own.1 == 1));
            let has_rows = access.run(kernel).is_some_and(|run| dims.contains(&run.0));
            dims.len() == 2 && is_box && has_rows && access.is_plain() && !store.adds
        }),
    };
    if mover.is_dma() && !has_rows {
        let name = &kernel[tensor].name;
        return refuse(
            blame,
            format!(
                "`{mover}` moves two-dimensional tiles with contiguous rows, and those of `{name}` are not; use `staged`"
            ),
        );
    }
    Ok(())
}

fn check_load(request: Request, tensor: ParamId, mover: Mover) -> Result<()> {
    check_mover(request, OptionName::Load, tensor, mover)?;
    let (facts, name) = (request.facts, &request.facts.kernel[tensor].name);
    let blame = Blame::Tensor(OptionName::Load, tensor);
    let feeds_dot = facts.dots.iter().any(|dot| {
        dot.loads.iter().chain(&dot.sparse_loads).flatten().any(|load| load.1 == tensor)
    });
    match mover {
        Mover::DirectToRegisters => Ok(()),
        _ if !feeds_dot => refuse(
            blame,
            format!(
                "only a dot's operands pass through LDS, and `{name}` is not one; leave it out"
            ),
        ),
        Mover::DirectToLds | Mover::AsyncCopy if !request.streamed_tensors().contains(&tensor) => {
            refuse(
                blame,
                format!(
                    "`{mover}` needs a tensor that a pipelined loop loads on every trip, and `{name}` is not one; use `staged`"
                ),
            )
        }
        Mover::HeldInLds if !request.holdable_tensors().contains(&tensor) => refuse(
            blame,
            format!(
                "`{mover}` needs a 16-bit tensor that is loaded before every loop, and that only dots in a loop use, as it is; `{name}` is not one"
            ),
        ),
        Mover::DirectToLds if request.options.lds_buffers == Some(1) => {
            let message = format!(
                "`direct_to_lds` loads of `{name}` land at any time, so one LDS buffer leaves them no room to overlap"
            );
            refuse(Blame::Option(OptionName::LdsBuffers), message)
        }
        _ => Ok(()),
    }
}

fn check_store(request: Request, tensor: ParamId, mover: Mover) -> Result<()> {
    let param = &request.facts.kernel[tensor];
    if param.kind != ParamKind::Output {
        return refuse(
            Blame::Tensor(OptionName::Store, tensor),
            format!("`{}` is not an output", param.name),
        );
    }
    if matches!(mover, Mover::DirectToLds | Mover::DirectToRegisters | Mover::HeldInLds) {
        return refuse(
            Blame::Tensor(OptionName::Store, tensor),
            format!("`{mover}` is a way to load; stores are `staged`, `async_copy` or `tdm`"),
        );
    }
    check_mover(request, OptionName::Store, tensor, mover)
}

fn check_split(request: Request) -> Result<()> {
    let facts = request.facts;
    let option = match (request.splits(), request.wave_splits()) {
        (1, 1) => return Ok(()),
        (1, _) => OptionName::SplitWaves,
        _ => OptionName::SplitK,
    };
    let refused = |why: &str| refuse(Blame::Option(option), format!("`{option}` {why}"));
    let [walk] = facts.loops[..] else { return refused("needs a kernel with exactly one loop") };
    if walk.merge.is_none()
        && walk.carried.iter().any(|carried| facts.combination(carried).is_none())
    {
        return refused(
            "merges partial results, so each variable of the loop must be a sum of 32 or 64 bits, a maximum or a minimum; or say how with `merge`",
        );
    }
    if walk.dim().is_none() {
        return refused("needs a loop along a dimension");
    }
    let (mut is_after, mut fault) = (false, None);
    visit(&facts.kernel.body, &mut |statement, around| match statement {
        // The first split might skip the loop and store, while another has yet to look.
        Statement::Loop(_) if !around.is_empty() && facts.pinned.contains(&true) => {
            fault = Some("cannot have its loop under an `if` in a kernel that loads what it stores")
        }
        Statement::Loop(_) => is_after = true,
        Statement::Store(_)
            if !is_after || around.iter().any(|outer| matches!(outer, Statement::Loop(_))) =>
        {
            fault = fault.or(Some("needs every store to come after the loop"))
        }
        _ => {}
    });
    fault.map_or(Ok(()), refused)
}
