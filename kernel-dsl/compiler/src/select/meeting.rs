//! Where the splits of a walk meet: waves in LDS, and workgroups in a workspace, by tickets.

use super::Selector;
use super::arguments::Key;
use super::lds::MAX_IMMEDIATE;
use super::values::At;
use crate::ir::{Loop, Op, Placed, ValueId};
use crate::machine::Operand::{self, Imm};
use crate::machine::opcode::{self, GLOBAL_COUNT_UP, S_LT, S_NE, V_EQ};
use crate::machine::{Detail, Drain, Inst, Reg, Region, Test};

/// Pieces that are loaded together.
const BATCH: usize = 16;

/// Elements that fill up to four words, and where a split's slot keeps them.
struct Piece {
    elements: Vec<At>,
    /// Their first position along a trimmed dimension.
    row: u32,
    offset: u32,
}

/// Where another split's results lie.
#[derive(Clone, Copy)]
enum Place {
    Lds(Region),
    /// A descriptor for its slot.
    Workspace(Reg),
}

impl Selector<'_> {
    fn words_per_element(&self, id: ValueId) -> u32 {
        self.kernel[id].element.bytes().div_ceil(4)
    }

    /// The results that the splits of a loop leave, each with its pieces, and the bytes of a slot.
    fn pieces(&mut self, meeting: &Loop) -> (Vec<(ValueId, Vec<Piece>)>, u32) {
        let mut results: Vec<(ValueId, Vec<Piece>)> = Vec::new();
        for id in meeting.definitions() {
            let Op::Placed(Placed::Partial(own, _)) = self.kernel[id].op else { continue };
            if results.iter().any(|result| result.0 == own) {
                continue;
            }
            let view = self.variable_layout(own).0;
            let (all, mut pieces) = (self.elements(view).collect::<Vec<_>>(), Vec::new());
            let mut left = &all[..];
            while !left.is_empty() {
                let count = 1 << left.len().min(4 / self.words_per_element(own) as usize).ilog2();
                let elements = left[..count].to_vec();
                let row = elements.iter().map(|&at| self.trimmed_position(at)).min().unwrap_or(0);
                pieces.push(Piece { elements, row, offset: 0 });
                left = &left[count..];
            }
            results.push((own, pieces));
        }
        let mut all: Vec<&mut Piece> = results.iter_mut().flat_map(|each| &mut each.1).collect();
        all.sort_by_key(|piece| piece.row);
        let (each, count) = (16 * self.plan.threads(), all.len() as u32);
        (0..).zip(all).for_each(|(index, piece)| piece.offset = index * each);
        (results, count * each)
    }

    /// The size for a slot's descriptor. It drops the pieces that a trimmed tile lacks.
    fn slot_size(&mut self, results: &[(ValueId, Vec<Piece>)]) -> Operand {
        let Some((dim, sizes)) = self.plan.trimmed_sizes() else { return self.open_size() };
        let tile = self.tile_at_launch(dim);
        sizes.into_iter().fold(self.open_size(), |larger, size| {
            let pieces = results.iter().flat_map(|each| &each.1);
            let lacked = pieces.filter(|piece| piece.row >= size).map(|piece| piece.offset);
            let end = lacked.min().map_or(larger, |end| Imm(end >> self.b.chip.buffer.size_shift));
            self.b.choose(Test(S_LT, Imm(size), tile), larger, end)
        })
    }

    fn piece_data(&mut self, own: ValueId, piece: &Piece) -> Reg {
        let words: Vec<Operand> =
            piece.elements.iter().flat_map(|&at| self.words_of(own, at, 1)).collect();
        self.b.gather(&words)
    }

    /// Where in LDS a lane has its part of a piece in a wave's slot: a register and an immediate.
    fn piece_in_lds(&mut self, region: Region, slot: Operand, piece: &Piece) -> (Operand, u32) {
        let (own, bytes) = (
            self.b.mul(self.threads.id, Imm(16)),
            region.buffer_bytes / self.plan.choices.wave_splits,
        );
        let (slot, immediate) = (self.b.mul(slot, Imm(bytes)), piece.offset % MAX_IMMEDIATE);
        let start = self.b.add(slot, Imm(region.base + piece.offset - immediate));
        (self.b.add(own, start), immediate)
    }

    /// Leaves each wave's results in LDS. Only the first wave goes on.
    pub(super) fn meet_waves(&mut self, inner: &Loop) {
        let (results, bytes) = self.pieces(inner);
        if self.lds.was_used() {
            self.b.sync_all(Drain::Lds, "LDS is free");
        }
        let region = self.lds.share(bytes * self.plan.choices.wave_splits);
        for (own, pieces) in &results {
            for piece in pieces {
                let data = self.piece_data(*own, piece);
                let (address, immediate) = self.piece_in_lds(region, self.threads.split, piece);
                let write = Inst::new(opcode::ds_write(data.width() * 4), &[address, data.into()]);
                self.b.push(write.at(immediate).with(Detail::Lds(region)).noted("partial results"));
            }
        }
        self.b.sync_all(Drain::Lds, "every wave has left its results");
        self.b.exit_if(Test(S_NE, self.threads.split, Imm(0)), "the first wave does the rest");
    }

    /// A descriptor for one split's results.
    fn workspace(&mut self, slot: Operand, size: Operand) -> Reg {
        let (first, bytes) = (
            self.argument(Key::Partials),
            self.b.mul_wide(slot, Imm(self.arguments.partial_bytes)),
        );
        let base = self.b.offset_pointer(first, bytes);
        self.descriptor(base, size)
    }

    fn piece_access(&mut self, op: opcode::Op, data: Reg, piece: &Piece, descriptor: Reg) -> Inst {
        let own = self.b.mul(self.threads.id, Imm(16));
        let offset = self.b.valu(opcode::V_ADD, &[Imm(piece.offset), own]);
        self.buffer_access(op, Some(data), offset, descriptor).noted("partial results")
    }

    /// Leaves this workgroup's results with its group. Only the last of the group goes on.
    pub(super) fn meet_workgroups(&mut self, inner: &Loop, slot: ValueId, group: [ValueId; 2]) {
        let (coherence, (results, bytes)) = (self.b.chip.coherence, self.pieces(inner));
        self.arguments.partial_bytes = bytes;
        let slot = self.scalar_integer(slot);
        let size = self.slot_size(&results);
        let descriptor = self.workspace(slot, size);
        for (own, pieces) in &results {
            for piece in pieces {
                let data = self.piece_data(*own, piece);
                let store = self.piece_access(
                    opcode::buffer_store(data.width() * 4),
                    data,
                    piece,
                    descriptor,
                );
                self.b.push(store.modified(coherence.store));
            }
        }
        self.b.fence(coherence.release);
        self.b.sync(Drain::Memory, "the partial results have left this workgroup");

        let [counter, members] = group.map(|id| self.scalar_integer(id));
        let (counters, b) = (self.argument(Key::Tickets), &mut self.b);
        let (last, offset, ticket) = (b.sub(members, Imm(1)), b.mul(counter, Imm(4)), b.vgprs(1));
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
    }

    /// Sends off the loads of several splits before any is waited for.
    pub(super) fn load_first_partials(&mut self, id: ValueId) {
        let view = self.variable_layout(id).0;
        self.element(id.into(), At { view, index: [0; 2] });
    }

    /// Loads the batch of another split's results that holds an element.
    pub(super) fn load_partials(&mut self, id: ValueId, at: At) {
        let (&Op::Placed(Placed::Partial(own, slot)), Some(meeting)) =
            (&self.kernel[id].op, self.facts.loop_of(id))
        else {
            unreachable!("a partial result is in a loop over splits")
        };
        let ((results, _), slot) = (self.pieces(meeting), self.scalar_integer(slot));
        let place = match self.lds.wave_results {
            Some(region) => Place::Lds(region),
            None => {
                let size = self.slot_size(&results);
                let size = self.b.choose(Test(S_LT, slot, Imm(0)), Imm(0), size);
                Place::Workspace(self.workspace(slot, size))
            }
        };
        let words = self.words_per_element(id);
        let batches = results
            .iter()
            .filter(|result| result.0 == own)
            .flat_map(|result| result.1.chunks(BATCH));
        let holds = |piece: &Piece| piece.elements.iter().any(|&own| self.restrict(id, own) == at);
        for piece in batches.into_iter().find(|batch| batch.iter().any(holds)).unwrap_or_default() {
            let data = self.b.vgprs(piece.elements.len() as u32 * words);
            let load = match place {
                Place::Lds(region) => {
                    let (address, immediate) = self.piece_in_lds(region, slot, piece);
                    let read =
                        Inst::new(opcode::ds_read(data.width() * 4), &[data.into(), address]);
                    read.at(immediate).with(Detail::Lds(region)).noted("partial results")
                }
                Place::Workspace(descriptor) => self.piece_access(
                    opcode::buffer_load(data.width() * 4),
                    data,
                    piece,
                    descriptor,
                ),
            };
            self.b.push(load);
            for (index, &at) in (0..).zip(&piece.elements) {
                self.unpack(id.into(), at, 1, data.part(index * words, words));
            }
        }
    }
}
