//! The control flow around a pipelined trip: its fill, its loops and its drain.
//!
//! A loop with masks comes twice, with the same registers and times. The first leaves the masks
//! out, and the second takes over a full pipeline when they are needed.

use super::Selector;
use crate::machine::Operand::{self, Imm};
use crate::machine::opcode::{S_LT, S_NE, S_SUB};
use crate::machine::{BlockKind, Inst, Test};
use crate::pipeline::Pipelined;

/// How often a trip runs.
#[derive(Clone, Copy)]
pub(super) struct Passes {
    pub count: Operand,
    pub is_positive: bool,
    /// How many tiles come before the first that needs a mask.
    pub unmasked: Option<Operand>,
}

fn without_masks(insts: &[Inst]) -> Vec<Inst> {
    insts.iter().map(Inst::unmasked).collect()
}

impl Selector<'_> {
    pub(super) fn run_pipeline(&mut self, pipelined: Pipelined, passes: Passes, is_main: bool) {
        let title =
            if is_main { "steady loop" } else { "steady loop for what the first turns down" };
        let title = (title, is_main);
        let Pipelined { mut fill, trip, drain, period, mask_lead } = pipelined;
        let masked_fill =
            fill.split_off(fill.iter().position(Inst::is_masking).unwrap_or(fill.len()));
        self.b.extend(fill);
        let unmasked = passes.unmasked.map(|tiles| self.b.sub(tiles, Imm(mask_lead)));
        if let Some(unmasked) = unmasked.filter(|_| !masked_fill.is_empty()) {
            let fills = [without_masks(&masked_fill), masked_fill];
            self.b.branch(
                Test(S_LT, Imm(u32::MAX), unmasked),
                fills,
                "the first tile needs a mask",
            );
        }
        let count = self.b.sub(passes.count, Imm(drain.is_some().into()));
        match unmasked {
            Some(unmasked) => {
                let first = self.b.max(unmasked, Imm(0));
                let first = self.b.min(first, count);
                self.repeat_trip(without_masks(&trip), period, first, false, title);
                let rest = self.b.sub(count, first);
                self.repeat_trip(trip, period, rest, false, ("steady loop, with masks", false));
            }
            None => {
                self.repeat_trip(trip, period, count, passes.is_positive && drain.is_none(), title)
            }
        }
        if let Some(drain) = drain {
            self.if_positive(passes.count, passes.is_positive, drain, "the last tile");
        }
    }

    fn repeat_trip(
        &mut self,
        mut trip: Vec<Inst>,
        period: i32,
        count: Operand,
        is_positive: bool,
        (title, is_main): (&'static str, bool),
    ) {
        let left = self.b.duplicate(count).into();
        let control = [
            Inst::new(S_SUB, &[left, left, Imm(1)]).noted("trips left"),
            Inst::new(S_NE, &[left, Imm(0)]),
        ];
        trip.extend(control.map(|mut inst| {
            inst.time = period * 7 / 8;
            inst
        }));
        let repeated =
            self.scoped(|this| this.b.repeat(trip, title, BlockKind::Pipelined { is_main }));
        self.if_positive(count, is_positive, repeated, "");
    }

    fn if_positive(
        &mut self,
        count: Operand,
        is_known: bool,
        code: Vec<Inst>,
        title: &'static str,
    ) {
        if is_known {
            self.b.extend(code);
        } else {
            self.b.branch(Test(S_LT, Imm(0), count), [code, Vec::new()], title);
        }
    }
}
