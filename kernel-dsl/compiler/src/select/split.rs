//! Split K. Each workgroup leaves its partial sums in a workspace and takes a ticket. The last one
//! to arrive adds them all in a fixed order and carries on; the others end. None ever waits for
//! another, so the kernel cannot hang, and the result does not depend on who was last.

use super::Selector;
use super::arguments::Key;
use super::grid::Divisor;
use super::variables::Variable;
use crate::analysis::contains;
use crate::ir::{Binary, DimId, Element, Statement};
use crate::machine::Operand::{self, Imm};
use crate::machine::opcode::{self, GLOBAL_COUNT_UP, S_ADD, S_LT, S_NE, S_SELECT, V_EQ};
use crate::machine::{BlockKind, Drain, Inst, Reg, Test, Unit};

/// Registers that the partial sums in flight may take.
const IN_FLIGHT: u32 = 96;
/// Reading more than this takes longer than a second round of tickets.
const ONE_ROUND_BYTES: u32 = 160 << 10;

#[derive(Clone, Copy)]
pub(super) struct Position {
    /// Which split this workgroup is.
    pub index: Operand,
    /// The number of its output tile.
    pub tile: Operand,
}

/// One round of adding up: `count` sums meet in groups of `size`.
#[derive(Clone, Copy)]
struct Round {
    tile: Operand,
    count: Operand,
    size: u32,
    /// Each sum lies in the workspace of the first split that is part of it; this many apart.
    spacing: u32,
    /// Among the tile's counters.
    first_counter: Operand,
}

/// Up to four words of a variable, and where a workgroup's workspace keeps them.
#[derive(Clone, Copy)]
struct Piece {
    reg: Reg,
    element: Element,
    offset: u32,
}

impl Selector<'_> {
    fn splits(&mut self) -> Operand {
        match self.plan.request.options.splits_at_launch {
            true => self.argument(Key::Divisor(Divisor::Splits)).into(),
            false => Imm(self.plan.request.splits()),
        }
    }

    /// The positions from which, and up to which, this workgroup walks.
    pub(super) fn share_of_walk(&mut self, dim: DimId, end: Operand) -> [Operand; 2] {
        let Some(Position { index, .. }) = self.split else { return [Imm(0), end] };
        let size = self.tile(dim);
        let rounded = self.b.add(end, Imm(size - 1));
        let tiles = self.b.div(rounded, size);
        let [each, extra] = match self.splits() {
            Imm(splits) => [self.b.div(tiles, splits), self.b.rem(tiles, splits)],
            _ => self.divide(tiles, Divisor::Splits),
        };
        let (next, b) = (self.b.add(index, Imm(1)), &mut self.b);
        [index, next].map(|split| {
            let (even, longer) = (b.mul(split, each), b.min(split, extra));
            let tile = b.add(even, longer);
            let position = b.mul(tile, Imm(size));
            b.min(position, end)
        })
    }

    /// On a path that skips the loop, all but the first split end at once.
    pub(super) fn leave_to_first_split(&mut self, arm: &[Statement], other: &[Statement]) {
        let loops = |body| contains(body, |statement| matches!(statement, Statement::Loop(_)));
        if let Some(Position { index, .. }) = self.split.filter(|_| loops(other) && !loops(arm)) {
            self.b.exit_if(Test(S_NE, index, Imm(0)), "the first split does the rest");
        }
    }

    fn pieces(&mut self, variables: &[Variable]) -> Vec<Piece> {
        let mut pieces = Vec::new();
        for variable in variables {
            for &(tuple, _) in &variable.tuples {
                for first in (0..tuple.width()).step_by(4) {
                    let reg = tuple.part(first, tuple.width().min(4));
                    pieces.push(Piece {
                        reg,
                        element: variable.element,
                        offset: pieces.len() as u32 * 16 * self.plan.threads(),
                    });
                }
            }
        }
        self.arguments.partial_bytes = pieces.len() as u32 * 16 * self.plan.threads();
        pieces
    }

    /// A descriptor for the partial sums of one of this tile's splits.
    fn partials(&mut self, tile: Operand, split: Operand, size: Operand) -> Reg {
        let splits = self.splits();
        let first = self.b.mul(tile, splits);
        let number = self.b.add(first, split);
        let (workspace, bytes) = (
            self.argument(Key::Partials),
            self.b.mul_wide(number, Imm(self.arguments.partial_bytes)),
        );
        let base = self.b.offset_pointer(workspace, bytes);
        self.descriptor(base, size)
    }

    fn access_partial(&mut self, op: opcode::Op, data: Reg, piece: Piece, descriptor: Reg) {
        let own = self.b.mul(self.threads.id, Imm(16));
        let offset = self.b.valu(opcode::V_ADD, &[Imm(piece.offset), own]);
        let access = self.buffer_access(op, Some(data), offset, descriptor);
        let access = if op.unit == Unit::Store {
            access.modified(self.b.chip.coherence.store)
        } else {
            access
        };
        self.b.push(access.noted("partial sums"));
    }

    pub(super) fn add_up_splits(&mut self, variables: &[Variable]) {
        let Some(Position { index, tile }) = self.split else { return };
        let (count, pieces) = (self.splits(), self.pieces(variables));
        // One workgroup reads only so fast, so many large sums meet in two rounds.
        let in_one_round = (ONE_ROUND_BYTES / self.arguments.partial_bytes.max(1)).max(8);
        let size = match count {
            Imm(splits) if splits <= in_one_round => splits,
            Imm(splits) => (splits - 1).isqrt() + 1,
            _ => in_one_round.min(self.plan.request.splits()),
        };
        let round = Round { tile, count, size, spacing: 1, first_counter: Imm(0) };
        self.if_several(count, |this| {
            let index = this.meet(round, index, &pieces);
            let most = this.plan.request.splits().div_ceil(size);
            if most > 1 {
                let rounded = this.b.add(count, Imm(size - 1));
                let count = this.b.div(rounded, size);
                let last = Round { tile, count, size: most, spacing: size, first_counter: count };
                this.if_several(count, |this| _ = this.meet(last, index, &pieces));
            }
        });
        self.b.forget();
    }

    fn if_several(&mut self, count: Operand, build: impl FnOnce(&mut Self)) {
        if matches!(count, Imm(_)) {
            return build(self);
        }
        let arm = self.scoped(build);
        self.b.branch(Test(S_NE, count, Imm(1)), [arm, Vec::new()], "one split has nothing to add");
    }

    /// Leaves this workgroup's sums with its group. Only the last of the group goes on, with their
    /// total and with the group's number.
    fn meet(&mut self, round: Round, index: Operand, pieces: &[Piece]) -> Operand {
        let coherence = self.b.chip.coherence;
        let slot = self.b.mul(index, Imm(round.spacing));
        let descriptor = self.partials(round.tile, slot, self.open_size());
        for &piece in pieces {
            self.access_partial(
                opcode::buffer_store(piece.reg.width() * 4),
                piece.reg,
                piece,
                descriptor,
            );
        }
        self.b.fence(coherence.release);
        self.b.sync(Drain::Memory, "the partial sums have left this workgroup");

        let (counters, splits, b) = (self.argument(Key::Tickets), self.splits(), &mut self.b);
        let group = if Imm(round.size) == round.count { Imm(0) } else { b.div(index, round.size) };
        let first = b.mul(group, Imm(round.size));
        let (left, own_counters) = (b.sub(round.count, first), b.mul(round.tile, splits));
        let (members, counter) = (b.min(left, Imm(round.size)), b.add(group, round.first_counter));
        let (last, counter) = (b.sub(members, Imm(1)), b.add(own_counters, counter));
        let (offset, ticket) = (b.mul(counter, Imm(4)), b.vgprs(1));
        // The counter wraps to zero on the last arrival, ready for the next launch.
        let operands =
            [ticket.into(), b.in_vgpr(offset).into(), b.in_vgpr(last).into(), counters.into()];
        let first_thread = Some(b.lanes_where(V_EQ, self.threads.id, Imm(0)));
        let count = Inst::new(GLOBAL_COUNT_UP, &operands).modified(coherence.returning_atomic);
        b.push(count.only_in(first_thread).noted("take a ticket"));
        let ticket = self.exchange(ticket.into(), first_thread, [Imm(0); 2]);
        let ticket = self.b.uniform(ticket.into());
        self.b.exit_if(Test(S_NE, ticket, last), "the last to arrive does the rest");
        self.b.fence(coherence.acquire);
        self.sum_partials(pieces, round, first, members);
        group
    }

    fn sum_partials(
        &mut self,
        pieces: &[Piece],
        round: Round,
        first_member: Operand,
        members: Operand,
    ) {
        let words: u32 = pieces.iter().map(|piece| piece.reg.width()).sum();
        let at_once =
            round.size.div_ceil(round.size.div_ceil((IN_FLIGHT / words.max(1)).clamp(1, 12)));
        pieces.iter().for_each(|piece| self.b.copy(piece.reg, Imm(0)));
        let next = self.b.duplicate(Imm(0));
        let body = self.scoped(|this| {
            let first = this.b.duplicate(next.into()).into();
            for step in 0..at_once {
                let (split, size) = (this.b.add(first, Imm(step)), this.b.sgprs(1));
                this.b.compare(Test(S_LT, split, members));
                this.b.emit(S_SELECT, &[size.into(), this.open_size(), Imm(0)]);
                let member = this.b.add(first_member, split);
                let slot = this.b.mul(member, Imm(round.spacing));
                let descriptor = this.partials(round.tile, slot, size.into());
                for &piece in pieces {
                    let (theirs, each) =
                        (this.b.vgprs(piece.reg.width()), piece.element.bytes() / 4);
                    this.access_partial(
                        opcode::buffer_load(theirs.width() * 4),
                        theirs,
                        piece,
                        descriptor,
                    );
                    for word in (0..theirs.width()).step_by(each as usize) {
                        let sum = this.arithmetic(
                            Binary::Add,
                            piece.reg.part(word, each).into(),
                            theirs.part(word, each).into(),
                            piece.element,
                        );
                        this.b.copy(piece.reg.part(word, each), sum);
                    }
                }
            }
            this.b.emit(S_ADD, &[next.into(), next.into(), Imm(at_once)]);
            this.b.compare(Test(S_LT, next.into(), members));
        });
        self.b.repeat(body, "add up the splits, in order", BlockKind::PlainLoop);
    }
}
