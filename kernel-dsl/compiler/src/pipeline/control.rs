//! The control flow around a pipelined trip: its fill, its loops and its drain.
//!
//! A loop with masks comes with and without them, with the same registers and times, so that one
//! can take over a full pipeline from the other.

use super::Pipelined;
use crate::machine::Operand::{self, Imm};
use crate::machine::opcode::{S_EQ, S_LT, S_NE, S_SUB};
use crate::machine::{BlockKind, Builder, Inst, Test, Trip};

const MASKED: &str = "steady loop, with masks";

fn without_masks(insts: &[Inst]) -> Vec<Inst> {
    insts.iter().filter_map(Inst::unmasked).collect()
}

pub(super) fn run(b: &mut Builder, pipelined: Pipelined, passes: &Trip) {
    let Pipelined { mut fill, trip, drain, period, mask_lead } = pipelined;
    let title =
        if passes.is_main { "steady loop" } else { "steady loop for what the first turns down" };
    let masked_fill = fill.split_off(fill.iter().position(Inst::is_masking).unwrap_or(fill.len()));
    b.extend(fill);
    let count = b.sub(passes.count, Imm(drain.is_some().into()));
    let repeat = |b: &mut Builder, trip, count, is_positive, title| {
        let kind = BlockKind::Pipelined { is_main: passes.is_main && title != MASKED };
        repeat(b, trip, period, count, (title, kind), is_positive)
    };
    if let Some([first, end]) = passes.unmasked {
        let end = b.sub(end, Imm(mask_lead));
        if !masked_fill.is_empty() {
            let clear = if first == Imm(0) {
                end
            } else {
                b.choose(Test(S_EQ, first, Imm(0)), end, Imm(u32::MAX))
            };
            let fills = [without_masks(&masked_fill), masked_fill];
            b.branch(Test(S_LT, Imm(u32::MAX), clear), fills, "the first tile needs a mask");
        }
        let end = b.max(end, first);
        let end = b.min(end, count);
        let mut between = end;
        if first != Imm(0) {
            let first = b.min(first, count);
            repeat(b, trip.clone(), first, false, MASKED);
            between = b.sub(end, first);
        }
        repeat(b, without_masks(&trip), between, false, title);
        let rest = b.sub(count, end);
        repeat(b, trip, rest, false, MASKED);
    } else {
        repeat(b, trip, count, passes.is_positive && drain.is_none(), title);
    }
    if let Some(drain) = drain {
        if_positive(b, passes.count, passes.is_positive, drain, "the last tile");
    }
}

fn repeat(
    b: &mut Builder,
    mut trip: Vec<Inst>,
    period: i32,
    count: Operand,
    (title, kind): (&'static str, BlockKind),
    is_positive: bool,
) {
    let left = b.duplicate(count).into();
    for mut inst in [
        Inst::new(S_SUB, &[left, left, Imm(1)]).noted("trips left"),
        Inst::new(S_NE, &[left, Imm(0)]),
    ] {
        (inst.time, inst.line) = (period * 7 / 8, b.line);
        trip.push(inst);
    }
    b.open_scope();
    b.repeat(trip, title, kind);
    let repeated = b.close_scope();
    if_positive(b, count, is_positive, repeated, "");
}

fn if_positive(
    b: &mut Builder,
    count: Operand,
    is_known: bool,
    code: Vec<Inst>,
    title: &'static str,
) {
    if is_known {
        b.extend(code);
    } else {
        b.branch(Test(S_LT, Imm(0), count), [code, Vec::new()], title);
    }
}
