//! Gives each loop that can be pipelined its copies, which take the tiles in turn:
//!
//! 1. a plain loop, for a first tile that `from` cuts;
//! 2. the main pipelined loop, for whole tiles of aligned tensors;
//! 3. a fallback pipelined loop, for the whole tiles that the main one turned down;
//! 4. a plain loop that is right for any tile.

use super::{masks, replace_loops, scaled_maxima};
use crate::Mover;
use crate::analysis::{Facts, obstacle};
use crate::ir::{Binary, Compare, Kernel, Loop, LoopForm, Op, Pipelining, Statement};
use crate::plan::Plan;

pub(crate) fn copy_loops(kernel: &mut Kernel, plan: &Plan) {
    let before = kernel.clone();
    let facts = Facts::new(&before);
    replace_loops(kernel, &mut |kernel, mut rest| {
        if !plan.choices.pipelines || rest.is_main() || obstacle(&facts, &rest).is_some() {
            return vec![Statement::Loop(rest)];
        }
        let (mut copies, [from, until]) = (Vec::new(), rest.bounds());
        let has_fallback =
            plan.choices.second_loop.is_some() && may_turn_tiles_down(&facts, plan, &rest);
        let mut restarts_in = None;
        if let (LoopForm::Cut, Some(dim)) = (std::mem::take(&mut rest.form), rest.dim()) {
            let rounded = kernel.binary_by(Binary::Add, from, plan.tile(dim) - 1);
            let tiles = kernel.binary_by(Binary::Div, rounded, plan.tile(dim));
            let whole = kernel.binary_by(Binary::Mul, tiles, plan.tile(dim));
            let until = Some(kernel.binary(Binary::Min, whole, until));
            copies.push(Loop { form: LoopForm::Peeled, until, ..peel(kernel, &mut rest) });
            rest.from = Some(whole);
            restarts_in =
                Some(dim).filter(|_| !scaled_maxima::find(kernel, &rest, true).is_empty());
        }
        for is_main in [true, false].into_iter().filter(|&is_main| is_main || has_fallback) {
            let stop = kernel.joined_like(until);
            let form = LoopForm::Pipelined(Pipelining {
                is_main,
                unmasked_from: None,
                unmasked_until: None,
                stop,
            });
            let mut copy = Loop { form, ..peel(kernel, &mut rest) };
            if let (Some(dim), [from, _], false) = (restarts_in, rest.bounds(), is_main) {
                let (offset, zero) =
                    (kernel.binary_by(Binary::Rem, from, plan.tile(dim)), kernel.number(0.0, from));
                let is_aligned = kernel.compare(Compare::Eq, offset, zero);
                copy.until = Some(kernel.select(is_aligned, until, from));
            }
            copies.push(copy);
            rest.from = Some(stop);
        }
        // If the main loop gives up, the walk starts again from its very first position.
        if restarts_in.is_some() {
            rest.form = LoopForm::Cut;
        }
        copies.into_iter().chain([rest]).map(Statement::Loop).collect()
    });
}

/// A copy of a loop, whose results the loop itself then starts from.
fn peel(kernel: &mut Kernel, rest: &mut Loop) -> Loop {
    let copy = kernel.copy_of_loop(rest);
    rest.carried
        .iter_mut()
        .zip(&copy.carried)
        .for_each(|(later, earlier)| later.initial = earlier.result);
    copy
}

/// Whether the main loop may leave many whole tiles, for their alignment or because a guard fails.
fn may_turn_tiles_down(facts: &Facts, plan: &Plan, inner: &Loop) -> bool {
    let kernel = facts.kernel;
    let is_picky = |statement: &Statement| match *statement {
        Statement::Store(_) => true,
        Statement::Let(id) if let Op::Load(tensor, _) = kernel[id].op => {
            match plan.choices.movers[tensor.0] {
                _ if !facts.access(id).is_window() => true,
                Mover::Tdm => false,
                mover => mover == Mover::AsyncCopy || kernel[tensor].element.bytes() < 4,
            }
        }
        _ => false,
    };
    inner.body.iter().any(is_picky)
        || !masks::find(kernel, inner).is_empty()
        || !scaled_maxima::find(kernel, inner, true).is_empty()
}

#[cfg(test)]
mod tests {
    use crate::testing::{gemm_function, placed};

    fn forms(function: &str) -> Vec<String> {
        let text = placed("copies", "", function);
        let heads = text.lines().filter(|line| line.trim_start().starts_with("for "));
        heads.map(|line| line.split(", ").nth(1).unwrap_or("plain").into()).collect()
    }

    #[test]
    fn a_loop_gets_only_the_copies_that_can_run() {
        let function = gemm_function("acc += dot::<K>(a, b);");
        assert_eq!(forms(&function), ["main", "fallback", "plain"]);
        assert_eq!(forms(&function.replace("f16", "f32")), ["main", "plain"]);
        assert_eq!(
            forms(&function.replace("tiles()", "tiles().from(i)")),
            ["peeled", "main", "fallback", "plain"]
        );
        assert_eq!(
            forms(&gemm_function("if K::tile_start() != i { o.store(dot::<K>(a, b)); }")),
            ["plain"]
        );
    }
}
