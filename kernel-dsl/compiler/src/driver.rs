//! The passes, in order.

use crate::analysis::Facts;
use crate::error::{Blame, Error, Result};
use crate::ir::Kernel;
use crate::machine::{Block, Function, Unit};
use crate::plan::{self, Choices, Plan, Request};
use crate::{
    Compiled, Group, LoopReport, Options, Report, Target, allocate, emit, pipeline, schedule,
    select, synchronise, verify,
};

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
    starts("plan");
    let mut kernel = crate::resolve(kernel, options)?;
    crate::ir::visit_mut(&mut kernel.body, &mut |statement| {
        if let crate::ir::Statement::Debug { value, .. } = *statement {
            *statement = crate::ir::Statement::Let(value);
        }
    });
    for value in &mut kernel.values {
        if let crate::ir::Op::Full(x, _) = value.op {
            value.op = crate::ir::Op::Broadcast(x);
        }
    }
    let kernel = crate::ir::rebuild::without_dead_code(&kernel);
    assert_eq!(crate::ir::verify::verify(&kernel), Ok(()));
    compile_resolved(&kernel, options, target, starts).map_err(|mut error| {
        if let Blame::Value(id) = &mut error.blame {
            *id = kernel[*id].origin;
        }
        error
    })
}

fn compile_resolved(
    kernel: &Kernel,
    options: &Options,
    target: Target,
    starts: &mut dyn FnMut(&'static str),
) -> Result<Compiled> {
    let request = Request { facts: &Facts::new(kernel)?, options, target };
    plan::check_request(request)?;
    let message = "no one matrix instruction size suits all of this kernel's dots".into();
    let mut refusal = Error { blame: Blame::Option("tile"), message };
    for choices in plan::search::candidates(request) {
        match generate(request, choices, starts) {
            Ok(compiled) => return Ok(compiled),
            // A schedule is written for the loop that the author saw, not for a lesser one.
            Err(error) if matches!(error.blame, Blame::Group(_)) => return Err(error),
            // Nor is a fault in the compiler hidden behind a slower kernel.
            Err(error) if error.blame == Blame::Option("target") => return Err(error),
            Err(error) => refusal = error,
        }
        starts("plan");
    }
    Err(refusal)
}

fn generate(
    request: Request,
    choices: Choices,
    starts: &mut dyn FnMut(&'static str),
) -> Result<Compiled> {
    let plan = Plan::new(request, choices)?;
    let workgroup = plan.workgroup();
    starts("lower");
    let select::Lowered { mut function, abi, lds_bytes } = select::lower(&plan)?;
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
    };
    let options = plan.options();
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
        } else if inst.unit() == Unit::Sync {
            report.barriers.push(report.mfmas);
        } else if inst.unit().writes_lds() {
            report.local_writes =
                Some([report.local_writes.map_or(report.mfmas, |writes| writes[0]), report.mfmas]);
        }
    }
    report
}
