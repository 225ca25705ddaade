//! The passes, in order.

use crate::analysis::Facts;
use crate::error::{Blame, Error, Result, refuse};
use crate::ir::{Kernel, Loop, Statement};
use crate::machine::{Block, Function, Unit, opcode};
use crate::plan::{self, Choices, Plan, Request};
use crate::{
    Compiled, Group, LoopReport, OptionName, Options, Report, Target, allocate, emit, ir, pipeline,
    place, rewrite, schedule, select, synchronise, verify,
};

type Rewrite = fn(&mut Kernel);
type Placement = fn(&mut Kernel, &Plan);

const SELECTS: (&str, Rewrite) = ("selects", rewrite::branches_to_selects);

/// The passes that need no plan. The IR is simplified and verified after each.
const REWRITES: [(&str, Rewrite); 9] = [
    ("debug", rewrite::drop_debug),
    ("vector_dots", rewrite::dots_to_sums),
    ("scales", rewrite::simplify_scales),
    ("zero_points", rewrite::fuse_zero_points),
    ("unswitch", rewrite::unswitch),
    ("unswitch_nests", rewrite::unswitch_nests),
    SELECTS,
    ("idle_bounds", rewrite::drop_idle_bounds),
    ("accumulate", rewrite::accumulate),
];

/// Those that write a plan into the IR; likewise.
const PLACEMENTS: [(&str, Placement); 11] = [
    ("bounds", place::clamp_bounds),
    ("split", place::split_walks),
    ("exact", place::redo_if_not_finite),
    ("lagging_maxima", place::lag_maxima),
    ("partials", place::keep_in_parts),
    ("nests", place::flatten_nests),
    ("copies", place::copy_loops),
    ("masks", place::bound_masks),
    ("scaled_maxima", place::scale_maxima),
    ("grid", place::place_on_grid),
    ("positions", place::divide_positions),
];

/// The passes after which there is IR to print, in order.
pub fn ir_passes() -> impl Iterator<Item = &'static str> {
    let (rewrites, placements) = (REWRITES.map(|pass| pass.0), PLACEMENTS.map(|pass| pass.0));
    ["resolve", "simplify"]
        .into_iter()
        .chain(rewrites)
        .chain(["nibbles", "operands"])
        .chain(placements)
}

/// Hears of each pass as it starts, and again with the IR that it leaves, if it leaves any.
type Observer<'o> = &'o mut dyn FnMut(&'static str, Option<&Kernel>);

/// Compiles a well-typed kernel for one target.
///
/// Every option that is set is honoured, or else refused with a nearby value that works.
pub fn compile(kernel: &Kernel, options: &Options, target: Target) -> Result<Compiled> {
    let works = |other: &Options| try_compile(kernel, other, target).is_ok();
    try_compile(kernel, options, target)
        .map_err(|error| plan::suggest::with_remedy(error, kernel, options, works))
}

/// As [`compile`], but a refusal is quick and offers no remedy. For searches over many options.
pub fn try_compile(kernel: &Kernel, options: &Options, target: Target) -> Result<Compiled> {
    compile_observed(kernel, options, target, &mut |_| ())
}

/// As [`try_compile`], calling `starts` with the name of each pass as it starts. For profiling.
pub fn compile_observed(
    kernel: &Kernel,
    options: &Options,
    target: Target,
    starts: &mut dyn FnMut(&'static str),
) -> Result<Compiled> {
    run_passes(kernel, options, target, &mut |pass, left| {
        if left.is_none() {
            starts(pass)
        }
    })
}

/// The IR after one of [`ir_passes`], as text, for the plan that [`compile`] settles on or last tries.
pub fn dump_after(
    kernel: &Kernel,
    options: &Options,
    target: Target,
    pass: &str,
) -> Result<String> {
    let mut text = None;
    let compiled = run_passes(kernel, options, target, &mut |own, left| {
        text = left.filter(|_| own == pass).map(Kernel::to_string).or(text.take())
    });
    match text {
        Some(text) => Ok(text),
        None => {
            compiled?;
            let passes = ir_passes().collect::<Vec<_>>().join(", ");
            refuse(Blame::Compiler, format!("no pass is called `{pass}`; they are {passes}"))
        }
    }
}

/// Runs a pass on the IR, and tidies up after it.
fn run_pass(
    name: &'static str,
    kernel: &mut Kernel,
    observer: Observer,
    pass: impl FnOnce(&mut Kernel),
) -> Result<()> {
    observer(name, None);
    let before = (kernel.values.len(), kernel.body.clone());
    pass(kernel);
    if (kernel.values.len(), &kernel.body) != (before.0, &before.1) {
        *kernel = rewrite::simplify(kernel);
        checked(name, kernel)?;
    }
    observer(name, Some(kernel));
    Ok(())
}

fn checked(pass: &str, kernel: &Kernel) -> Result<()> {
    ir::verify::verify(kernel).or_else(|fault| {
        refuse(
            Blame::Compiler,
            format!(
                "internal error in kernel-dsl, please report it: after the pass `{pass}`, {fault}"
            ),
        )
    })
}

/// The one form that the kernel has however it is spelt, which the planner works on.
fn rewritten(
    passes: &[(&'static str, Rewrite)],
    kernel: &Kernel,
    options: &Options,
    observer: Observer,
) -> Result<Kernel> {
    observer("resolve", None);
    let resolved = crate::resolve(kernel, options)?;
    checked("resolve", &resolved)?;
    observer("resolve", Some(&resolved));
    observer("simplify", None);
    let mut kernel = rewrite::simplify(&resolved);
    checked("simplify", &kernel)?;
    observer("simplify", Some(&kernel));
    passes.iter().try_for_each(|&(name, pass)| run_pass(name, &mut kernel, observer, pass))?;
    Ok(kernel)
}

/// [`rewritten`], unobserved.
pub(crate) fn canonical(kernel: &Kernel, options: &Options) -> Result<Kernel> {
    rewritten(&REWRITES, kernel, options, &mut |_, _| ())
}

/// A rewritten kernel in the types that the target moves and multiplies, as the planner takes it.
pub(crate) fn with_target_types(
    mut kernel: Kernel,
    options: &Options,
    target: Target,
    observer: Observer,
) -> Result<Kernel> {
    rewrite::check_packed_stores(&kernel)?;
    run_pass("nibbles", &mut kernel, observer, rewrite::pack_nibbles)?;
    run_pass("operands", &mut kernel, observer, |kernel| {
        place::widen_operands(kernel, options, target)
    })?;
    Ok(kernel)
}

fn run_passes(
    kernel: &Kernel,
    options: &Options,
    target: Target,
    observer: Observer,
) -> Result<Compiled> {
    let refusal = match run_passes_with(&REWRITES, kernel, options, target, observer) {
        Err(error) if error.blame == Blame::Option(OptionName::Tile) => error,
        outcome => return outcome,
    };
    // A selection holds the results of both arms at once, so the branch may fit where it does not.
    let branches = |inner: &&Loop| {
        ir::contains(&inner.body, |statement| matches!(statement, Statement::If(_)))
    };
    if !kernel.loops().iter().any(branches) {
        return Err(refusal);
    }
    let passes: Vec<_> = REWRITES.into_iter().filter(|pass| pass.0 != SELECTS.0).collect();
    run_passes_with(&passes, kernel, options, target, observer).or(Err(refusal))
}

fn run_passes_with(
    rewrites: &[(&'static str, Rewrite)],
    kernel: &Kernel,
    options: &Options,
    target: Target,
    observer: Observer,
) -> Result<Compiled> {
    let (written, kernel) = (kernel, rewritten(rewrites, kernel, options, observer)?);
    let kernel = with_target_types(kernel, options, target, observer)?;
    observer("plan", None);
    let request = Request { facts: &Facts::new(&kernel), options, target };
    plan::check_request(request).map_err(|mut error| {
        if let Blame::Value(id) = &mut error.blame {
            *id = kernel[*id].origin;
        }
        error
    })?;
    let message = "no one matrix instruction size suits all of this kernel's dots".into();
    let mut refusal = Error { blame: Blame::Option(OptionName::Tile), message };
    let mut first_refused = None;
    for choices in plan::search::candidates(request) {
        match generate(request, choices.clone(), written, first_refused.as_ref(), observer) {
            Ok(compiled) => return Ok(compiled),
            // A schedule is written for the loop that the author saw, not for a lesser one. Nor is
            // a fault in the compiler hidden behind a slower kernel.
            Err(error) if matches!(error.blame, Blame::Group(_) | Blame::Compiler) => {
                return Err(error);
            }
            Err(error) => {
                first_refused.get_or_insert((choices, error.clone()));
                refusal = error
            }
        }
        observer("plan", None);
    }
    Err(refusal)
}

fn generate(
    request: Request,
    choices: Choices,
    written: &Kernel,
    refused: Option<&(Choices, Error)>,
    observer: Observer,
) -> Result<Compiled> {
    let first_plan = Plan::new(request, choices)?;
    let mut placed = request.facts.kernel.clone();
    for (name, pass) in PLACEMENTS {
        run_pass(name, &mut placed, observer, |kernel| pass(kernel, &first_plan))?;
    }
    let mut starts = |pass| observer(pass, None);
    starts("select");
    let facts = Facts::new(&placed);
    let (plan, workgroup) = (first_plan.for_placed(&facts)?, first_plan.workgroup());
    let select::Selected { mut code, mut abi, lds_bytes } = select::select(&plan)?;
    rewrite::count_nibbles(&mut abi, written, &placed);
    starts("pipeline");
    pipeline::pipeline(&plan, &mut code)?;
    let mut function = code.finish();
    starts("groups");
    let groups = order_groups(&plan, &mut function)?;
    starts("verify");
    let intended = verify::Dataflow::record(&mut function);
    starts("allocate");
    let usage = allocate::allocate(workgroup, &mut function, lds_bytes)?;
    starts("schedule");
    function.blocks.iter_mut().for_each(|block| schedule::schedule(workgroup, block));
    starts("synchronise");
    synchronise::synchronise(workgroup, &mut function);
    starts("verify");
    verify::verify(plan.chip, &intended, &function, usage)?;
    starts("emit");
    let main_loops = function.blocks.iter().filter(|block| block.is_main_loop());
    let report = Report {
        vgprs: usage.vgprs,
        agprs: usage.agprs,
        sgprs: usage.sgprs,
        lds_bytes,
        instructions: function
            .blocks
            .iter()
            .flat_map(|block| &block.insts)
            .map(|inst| inst.length())
            .sum(),
        loops: main_loops.zip(groups).map(|(block, groups)| describe(block, groups)).collect(),
        notes: crate::notes::notes(&first_plan, &facts, refused),
    };
    let options = first_plan.options();
    let kernel = request.facts.kernel;
    let summary = emit::Summary {
        target: request.target,
        name: &kernel.name,
        file: &kernel.file,
        options: &options.spelled(kernel).join(", "),
        abi: &abi,
        report: &report,
        usage,
    };
    let asm = emit::emit(&function, &summary)?;
    Ok(Compiled { target: request.target, asm, abi, options, report })
}

/// Applies the author's schedule to each main loop that has matrix instructions, or to all if none has.
fn order_groups(plan: &Plan, function: &mut Function) -> Result<Vec<Vec<(Group, u32)>>> {
    let multiplies = |block: &Block| block.insts.iter().any(|inst| inst.unit() == Unit::Matrix);
    let (any, slots) = (
        function.blocks.iter().any(|block| block.is_main_loop() && multiplies(block)),
        function.registers.slot_count(),
    );
    let order = |block: &mut Block| match &plan.request.options.schedule {
        Some(schedule) if multiplies(block) == any => {
            pipeline::groups::apply(schedule, &mut block.insts, slots, plan.chip.encoding)
        }
        _ => Ok(Vec::new()),
    };
    function.blocks.iter_mut().filter(|block| block.is_main_loop()).map(order).collect()
}

fn describe(trip: &Block, groups: Vec<(Group, u32)>) -> LoopReport {
    let mut report = LoopReport { groups, ..LoopReport::default() };
    for inst in &trip.insts {
        if let Some(product) = inst.matrix() {
            report.mfmas += 1;
            report.sub_iterations = report
                .sub_iterations
                .max(product.sub_iteration.map_or(0, |part| u32::from(part) + 1));
        } else if inst.op == opcode::SYNC {
            report.barriers.push(report.mfmas);
        } else if inst.unit().writes_lds() {
            report.local_writes =
                Some([report.local_writes.map_or(report.mfmas, |writes| writes[0]), report.mfmas]);
        }
    }
    report
}
