//! A solution's parameters, as options.

use super::{LeftOut, Parameters, XFLOAT32, shown};
use crate::error::invalid;
use crate::{Error, Kernel, Result, Source, Target};
use serde_norway::Value;

/// How the names start of what TensileLite works out from the other parameters, or only records.
const DERIVED: &[&str] = &[
    "_",
    "Assigned",
    "CUCount",
    "CodeObject",
    "Enable",
    "Guarantee",
    "ISA",
    "Kernel",
    "LSC",
    "LSP",
    "LVC",
    "LVP",
    "LdsBytes",
    "LdsNum",
    "LdsOffset",
    "Loop",
    "MFMA_",
    "MIBlock",
    "MIInput",
    "MIOutput",
    "MIReg",
    "MIWaveTile",
    "MacroTileA",
    "MacroTileB",
    "MatrixInstB",
    "MatrixInstK",
    "MatrixInstM",
    "MatrixInstN",
    "NumElementsPerThread",
    "NumGlobal",
    "NumLoads",
    "NumThreads",
    "Packed",
    "ProblemType",
    "Solution",
    "SubGroup",
    "ThreadTile",
    "UnrollMajor",
    "Valid",
    "Workspace",
];

/// One option, and the parameters that it stands for.
struct Carried {
    parameters: Vec<&'static str>,
    option: String,
}

/// The options that a solution asks for, the most important first.
fn translate(solution: &Parameters) -> Result<Vec<Carried>> {
    let list = |name: &str, least: usize| -> Result<Option<Vec<u64>>> {
        let Some(value) = solution.0.get(name) else { return Ok(None) };
        let items = value.as_sequence().and_then(|items| items.iter().map(Value::as_u64).collect());
        match items {
            Some::<Vec<u64>>(items) if items.is_empty() => Ok(None),
            Some(items) if items.len() >= least => Ok(Some(items)),
            _ => invalid(format!("`{name}` must list {least} whole numbers, not {}", shown(value))),
        }
    };
    let number = |name| Ok::<_, Error>(solution.number(name)?.filter(|&n| n >= 0));
    let mut all = Vec::new();
    let mut add = |parameters: &[&'static str], option| {
        all.push(Carried { parameters: parameters.to_vec(), option })
    };

    let (Some(m), Some(n), Some(k)) =
        (number("MacroTile0")?, number("MacroTile1")?, number("DepthU")?)
    else {
        return invalid("a solution needs `MacroTile0`, `MacroTile1` and `DepthU`");
    };
    add(&["MacroTile0", "MacroTile1"], format!("tile(M = {m}, N = {n})"));
    add(&["DepthU"], format!("tile(K = {k})"));
    if let Some(waves) = list("MIWaveGroup", 2)? {
        add(&["MIWaveGroup"], format!("waves(M = {}, N = {})", waves[0], waves[1]));
    }
    if let Some(mma) = list("MatrixInstruction", 3)? {
        add(&["MatrixInstruction"], format!("mma = ({}, {}, {})", mma[0], mma[1], mma[2]));
    }
    if let Some(one) = number("1LDSBuffer")? {
        let single = one > 0 || number("PrefetchGlobalRead")? == Some(0);
        add(&["1LDSBuffer"], format!("lds_buffers = {}", if single { 1 } else { 2 }));
    }
    let numbers = [
        ("WavefrontSize", "wave_size", 1),
        ("GlobalSplitU", "split_k", 1),
        ("PrefetchGlobalRead", "prefetch_global", 0),
        ("PrefetchLocalRead", "prefetch_local", 0),
        ("WorkGroupMapping", "band", 1),
        ("VectorWidthA", "vector_width", 1),
    ];
    for (parameter, option, least) in numbers {
        if let Some(value) = number(parameter)?.filter(|&value| value >= least) {
            add(&[parameter], format!("{option} = {value}"));
        }
    }
    let movers = [
        ("DirectToLdsA", "a = direct_to_lds"),
        ("DirectToLdsB", "b = direct_to_lds"),
        ("DirectToVgprA", "a = direct_to_registers"),
        ("DirectToVgprB", "b = direct_to_registers"),
    ];
    for (parameter, entry) in movers.into_iter().filter(|mover| solution.is_set(mover.0)) {
        add(&[parameter], format!("load({entry})"));
    }
    Ok(all)
}

/// Compiles `source` with the solution's options, but for those that the compiler refuses.
pub(super) fn carry(
    source: &Source,
    problem: &Parameters,
    solution: &Parameters,
    left_out: &mut Vec<LeftOut>,
) -> Result<Kernel> {
    let mut source = match (problem.type_code("F32XdlMathOp")?, source.targets[0]) {
        (Some(XFLOAT32), Target::Gfx942) => source.with("precision = tf32")?,
        (Some(XFLOAT32), _) => source.with("precision = bf16x3")?,
        _ => source.clone(),
    };
    let wanted = translate(solution)?;
    let whole = wanted.iter().try_fold(source.clone(), |source, each| source.with(&each.option));
    let kernel = whole.and_then(|whole| whole.try_compile()).or_else(|_| {
        let mut kernel = source.compile()?;
        for Carried { parameters, option } in &wanted {
            match source.with(option).and_then(|more| more.try_compile()) {
                Ok(more) => (source, kernel) = (more.source().clone(), more),
                Err(error) => {
                    let refusal = match error {
                        Error::Source(error) => error.message,
                        other => other.to_string().replace('\n', " "),
                    };
                    left_out.extend(
                        parameters
                            .iter()
                            .map(|name| solution.left_out(name, Some(refusal.clone()))),
                    );
                }
            }
        }
        Ok::<_, Error>(kernel)
    })?;

    let has_no_counterpart = |name: &&str| {
        let translated = wanted.iter().any(|each| each.parameters.contains(name));
        let derived = DERIVED.iter().any(|start| name.starts_with(start))
            || name.ends_with("Metadata")
            || *name == "WorkGroup";
        let once = ["LocalSplitU", "InnerUnroll"].contains(name) && solution.0[*name] == 1;
        !translated && !derived && !once && solution.is_set(name)
    };
    let names = solution.0.keys().filter_map(Value::as_str).filter(has_no_counterpart);
    left_out.extend(names.map(|name| solution.left_out(name, None)));
    Ok(kernel)
}
