//! The passes, in order.

use crate::analysis::Facts;
use crate::error::{Blame, Error, Result};
use crate::ir::Kernel;
use crate::machine::{Block, Function, Unit};
use crate::plan::{self, Choices, Plan, Request};
use crate::target::Chip;
use crate::{
    Compiled, Group, LoopReport, Options, Report, Target, allocate, emit, lower, pipeline,
    schedule, synchronise,
};

/// Compiles a well-typed kernel for one target.
///
/// Every option that is set is honoured, or else refused with a nearby value that works.
pub fn compile(kernel: &Kernel, options: &Options, target: Target) -> Result<Compiled> {
    let facts = Facts::new(kernel)?;
    let attempt = |options: &Options| first_that_fits(Request { facts: &facts, options, target });
    attempt(options).map_err(|error| {
        plan::suggest::with_remedy(error, kernel, options, |other| attempt(other).is_ok())
    })
}

/// As [`compile`], but a refusal is quick and offers no remedy. For searches over many options.
pub fn try_compile(kernel: &Kernel, options: &Options, target: Target) -> Result<Compiled> {
    first_that_fits(Request { facts: &Facts::new(kernel)?, options, target })
}

fn first_that_fits(request: Request) -> Result<Compiled> {
    plan::check_request(request)?;
    let mut refusal = Error {
        blame: Blame::Option("tile"),
        message: "no one matrix instruction size suits all of this kernel's dots".into(),
    };
    for choices in plan::search::candidates(request) {
        let dbg = format!("{choices:?}"); //DEBUG
        match generate(request, choices).inspect_err(|e| {
            if std::env::var("KD").is_ok() {
                eprintln!("{dbg}: {e}")
            }
        }) {
            Ok(compiled) => return Ok(compiled),
            // A schedule is written for the loop that the author saw, not for a lesser one.
            Err(error) if matches!(error.blame, Blame::Group(_)) => return Err(error),
            Err(error) => refusal = error,
        }
    }
    Err(refusal)
}

fn generate(request: Request, choices: Choices) -> Result<Compiled> {
    let plan = Plan::new(request, choices)?;
    let lower::Lowered { mut function, abi, lds_bytes } = lower::lower(&plan)?;
    let groups = order_groups(&plan, &mut function)?;
    let usage = allocate::allocate(&plan, &mut function, lds_bytes)?;
    for block in &mut function.blocks {
        schedule::schedule(plan.chip, block);
        if block.steady && plan.choices.wave_count > Chip::SIMDS && block.is_arithmetic_heavy() {
            schedule::keep_waves_abreast(block);
        }
    }
    synchronise::synchronise(&plan, &mut function);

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
    let asm = emit::emit(
        &plan,
        &function,
        &emit::Summary { abi: &abi, options: &options, report: &report, usage },
    )?;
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
