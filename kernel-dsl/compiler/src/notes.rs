//! Tells the author where a kernel is slower than it could be, and why.

use crate::analysis::{Facts, obstacle};
use crate::ir::{Element, Line, Loop, Op, Placed, Statement, ValueId, contains};
use crate::plan::{Choices, Plan};
use crate::report::Note;
use crate::{Error, place};

/// `refused` is the planner's first choice, if that did not work.
pub(crate) fn notes(plan: &Plan, placed: &Facts, refused: Option<&(Choices, Error)>) -> Vec<Note> {
    let (facts, mut notes) = (plan.request.facts, Vec::new());
    let mut note = |line: Line, text: String| {
        let note = Note { line: line.own, text };
        notes.extend((!notes.contains(&note)).then_some(note))
    };
    let waits = |statement: &Statement| matches!(*statement, Statement::Let(id) if matches!(facts.kernel[id].op, Op::Load(..) | Op::Dot(..)));
    for inner in facts.loops.iter().filter(|inner| contains(&inner.body, waits)) {
        let is_innermost =
            !contains(&inner.body, |statement| matches!(statement, Statement::Loop(_)));
        if let Some(why) = obstacle(facts, inner).filter(|_| is_innermost) {
            note(inner.line, format!("this loop is not pipelined, because {why}"));
        }
    }
    for inner in placed.loops.iter().filter(|inner| inner.is_main()) {
        for select in inner.definitions().into_iter().filter(|&id| is_mask(placed, inner, id)) {
            let why = match place::is_boundable(placed.kernel, inner, select) {
                true => "there are no registers for a copy of the loop without it",
                false => {
                    "its condition is not made of `<`, `<=`, `>` and `>=` on sums of positions"
                }
            };
            note(
                placed.kernel[select].line,
                format!("this mask stays in every trip, because {why}"),
            );
        }
    }
    if let Some((first, why)) = refused {
        let line =
            facts.loops.last().map_or(
                facts.stores.first().map_or(Line::default(), |store| store.0.line),
                |inner| inner.line,
            );
        let (taken, kernel) = (&plan.choices, facts.kernel);
        let tiled = kernel.dim_ids().filter(|&dim| kernel[dim].role.is_tiled());
        let tile: Vec<String> =
            tiled.map(|dim| format!("{} = {}", kernel[dim].name, first.tile[dim.0])).collect();
        let what = match () {
            _ if first.tile != taken.tile => {
                format!("the tile fell back from `tile({})`", tile.join(", "))
            }
            _ if first.prefetch_global > 0 && taken.prefetch_global == 0 => {
                "this loop is not pipelined".into()
            }
            _ => "this loop has a lesser pipeline than was planned".into(),
        };
        note(line, format!("{what}, because {why}"));
    }
    notes
}

/// Whether a value is a selection in a whole tile by the loop's position, which no tile is spared.
fn is_mask(facts: &Facts, inner: &Loop, id: ValueId) -> bool {
    let (kernel, Op::Select(condition, ..)) = (facts.kernel, &facts.kernel[id].op) else {
        return false;
    };
    let parts = facts.expression(*condition);
    kernel[id].dims.len() == 2
        && kernel[id].element != Element::I32
        && !matches!(kernel[*condition].op, Op::Placed(Placed::Mask(..)))
        && parts
            .iter()
            .any(|&part| inner.dim().is_some_and(|dim| kernel[part].op == Op::Index(dim)))
        && !parts.iter().any(|&part| facts.is_anchor(part))
}

#[cfg(test)]
mod tests {
    use crate::testing::{ATTENTION, TARGET, gemm_function, parse};

    fn notes(options: &str, function: &str) -> Vec<String> {
        let (kernel, options) = parse(options, function);
        let report = crate::compile(&kernel, &options, TARGET).unwrap().report;
        let line = |number: u32| function.lines().nth(number as usize - 1).unwrap().trim();
        report.notes.iter().map(|note| format!("{}: {}", line(note.line), note.text)).collect()
    }

    #[test]
    fn a_loop_that_is_not_pipelined_says_why() {
        let small = "tile(M = 32, N = 32)";
        assert!(notes(small, &gemm_function("acc += dot::<K>(a, b);")).is_empty());
        let [note] =
            &notes(small, &gemm_function("acc += dot::<K>(a, b) + o.load(); o.store(acc);"))[..]
        else {
            panic!()
        };
        assert!(
            note.starts_with("for k in") && note.contains("not pipelined, because it loads"),
            "{note}"
        );
    }

    #[test]
    fn a_mask_that_stays_says_why() {
        let with = |condition: &str| {
            let mask = format!("scores = select({condition}, scores, f32::NEG_INFINITY);");
            notes("tile(M = 64, N = 32, D = 32, E = 32)", &ATTENTION.replace("// mask", &mask))
        };
        assert!(with("index::<N>() <= index::<M>()").is_empty());
        let [note] = &with("index::<N>() != index::<M>()")[..] else { panic!() };
        assert!(note.starts_with("scores = select") && note.contains("mask stays"), "{note}");
    }
}
