//! Scales that are fetched for several trips at once.
//!
//! One trip's scales are a few bytes of each row, yet each row costs a cache line, as much as the
//! operand's own row does. So a lane keeps a reserve of the next trips' entries, and refills it when
//! it is used up. Waves refill on different trips, which keeps the traffic even.

use super::Selector;
use super::values::At;
use crate::analysis::Access;
use crate::ir::DimId;
use crate::machine::Operand::{self, Imm};
use crate::machine::opcode::*;
use crate::machine::{Inst, Reg, Test};
use crate::plan::Reserve;

impl Selector<'_> {
    /// The reserve for a load, which has one only if a lane's `bytes` are all of a trip's.
    pub(super) fn reserve_for(&mut self, access: &Access, at: At, bytes: u32) -> Reserve {
        let Some(dim) = self.steady().dim.filter(|&dim| self.threads.dim(at.view[1]) == Some(dim))
        else {
            return Reserve::NONE;
        };
        let has_rows = self.threads.dim(at.view[0]).is_some_and(|rows| access.block(rows) == 1);
        let row_bytes =
            self.tile(dim) / access.row_block(dim) * self.kernel[access.tensor].element.bytes();
        match has_rows && row_bytes == bytes {
            true => Reserve::new(self.b.chip, bytes, self.plan.reserve_loads),
            false => Reserve::NONE,
        }
    }

    /// Takes a trip's `bytes` from a reserve, which is refilled from `address`.
    pub(super) fn read_reserve(
        &mut self,
        data: Reg,
        bytes: u32,
        reserve: Reserve,
        address: ([Operand; 2], u32),
    ) {
        let (([offset, pointer], immediate), each) = (address, bytes * reserve.trips_in_load);
        let mut words: Vec<Reg> = Vec::new();
        for (index, is_due) in (0..).zip(self.refill_masks(reserve)) {
            let part = self.b.vgprs(each.div_ceil(4));
            self.invariant(|this| this.b.copy(part, Imm(0)));
            self.b.push(
                Inst::new(global_load(each), &[part.into(), offset, pointer])
                    .at(immediate + index * each)
                    .updating_only(Some(is_due))
                    .noted("global read, for several trips"),
            );
            words.extend((0..part.width()).map(|word| part.word(word)));
        }
        for (word, &from) in (0..data.width()).zip(&words) {
            self.b.valu_into(V_MOV, &[data.word(word)], &[from.into()]);
        }
        let taken = bytes as usize / 4;
        for (index, &word) in words[..words.len() - taken].iter().enumerate() {
            let [own, next] =
                [index + taken, index + 1].map(|from| words[from.min(words.len() - 1)].into());
            match bytes {
                4.. => self.b.valu_into(V_MOV, &[word], &[own]),
                _ => self.b.valu_into(V_ALIGN_BITS, &[word], &[next, own, Imm(8 * bytes)]),
            }
        }
    }

    /// For each load: all lanes on the trips on which a wave makes it, and otherwise none. In the last
    /// refill the first load ends with the rows' last whole tile, and no other ever reads past that.
    fn refill_masks(&mut self, reserve: Reserve) -> Vec<Reg> {
        if let Some(known) = self.steady().refills.iter().find(|known| known.0 == reserve) {
            return known.1.clone();
        }
        let dim = self.steady().dim.expect("the loop walks the rows");
        let spare = self.spare_tiles(dim, reserve.trips_in_load);
        let [spare, period, left] = self.invariant(|this| {
            let wave = this.wave();
            let apart = (reserve.trips() / this.plan.choices.wave_count).max(1);
            let turn = this.b.mul(wave, Imm(apart));
            let turn = this.b.rem(turn, reserve.trips());
            [spare, this.b.add(turn, Imm(1)), Imm(0)]
                .map(|first| Operand::Reg(this.b.duplicate(first)))
        });
        let next = self.b.sgprs(1).into();
        self.b.emit(S_MIN, &[next, period, spare]);
        self.b.compare(Test(S_EQ, left, Imm(0)));
        let mut masks = vec![self.mask_if_set(Operand::lanes(true))];
        self.b.emit(S_SELECT, &[left, next, left]);
        for load in 1..reserve.loads {
            self.b.compare(Test(S_LT, Imm(load * reserve.trips_in_load - 1), spare));
            masks.push(self.mask_if_set(masks[0].into()));
        }
        self.b.emit(S_SUB, &[left, left, Imm(1)]);
        self.b.emit(S_SUB, &[spare, spare, Imm(1)]);
        self.b.emit(S_MOV, &[period, Imm(reserve.trips())]);
        self.steady().refills.push((reserve, masks.clone()));
        masks
    }

    /// These lanes if SCC is set, and otherwise none.
    fn mask_if_set(&mut self, lanes: Operand) -> Reg {
        let mask = self.b.lane_mask();
        let select = if mask.len == 2 { S_SELECT_B64 } else { S_SELECT };
        self.b.emit(select, &[mask.into(), lanes, Imm(0)]);
        mask
    }

    /// The whole tiles that follow the first `trips`. The loop needs at least those first ones.
    fn spare_tiles(&mut self, dim: DimId, trips: u32) -> Operand {
        let (spare, is_short) = self.at_gate(|this| {
            let (start, extent) = (this.start(dim), this.extent(dim));
            let tiles = this.tiles_between(start, extent, this.tile(dim));
            let spare = this.b.sub(tiles, Imm(trips));
            (spare, this.b.shr(spare, 31))
        });
        self.require_zero(is_short);
        spare
    }
}
