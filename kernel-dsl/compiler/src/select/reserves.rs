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
use crate::plan::reserved_trips;

impl Selector<'_> {
    /// How many trips' entries a load should fetch at once, if a lane's `bytes` are all of a trip's.
    pub(super) fn trips_to_fetch(&mut self, access: &Access, at: At, bytes: u32) -> u32 {
        let Some(dim) = self.steady().dim.filter(|&dim| self.threads.dim(at.view[1]) == Some(dim))
        else {
            return 1;
        };
        let has_rows = self.threads.dim(at.view[0]).is_some_and(|rows| access.block(rows) == 1);
        let row_bytes =
            self.tile(dim) / access.row_block(dim) * self.kernel[access.tensor].element.bytes();
        if has_rows && row_bytes == bytes { reserved_trips(self.b.chip, bytes) } else { 1 }
    }

    /// Takes a trip's `bytes` from a reserve for `trips` of them, which is refilled from `address`.
    pub(super) fn read_reserve(
        &mut self,
        data: Reg,
        bytes: u32,
        trips: u32,
        address: ([Operand; 2], u32),
    ) {
        let (([offset, pointer], immediate), words) = (address, (bytes * trips).div_ceil(4));
        let reserve = self.b.vgprs(words);
        self.invariant(|this| this.b.copy(reserve, Imm(0)));
        let (refill, is_due) = (
            Inst::new(global_load(bytes * trips), &[reserve.into(), offset, pointer]),
            self.refill_mask(trips),
        );
        self.b.push(
            refill
                .at(immediate)
                .updating_only(Some(is_due))
                .noted("global read, for several trips"),
        );
        for word in 0..data.width() {
            self.b.valu_into(V_MOV, &[data.word(word)], &[reserve.word(word).into()]);
        }
        for word in 0..words - bytes / 4 {
            let [own, next] =
                [word + bytes / 4, word + 1].map(|from| reserve.word(from.min(words - 1)).into());
            match bytes {
                4.. => self.b.valu_into(V_MOV, &[reserve.word(word)], &[own]),
                _ => self.b.valu_into(
                    V_ALIGN_BITS,
                    &[reserve.word(word)],
                    &[next, own, Imm(8 * bytes)],
                ),
            }
        }
    }

    /// All lanes on the trips on which a wave refills its reserves, and otherwise none. The last
    /// refill ends with the rows' last whole tile, so none reads past a row.
    fn refill_mask(&mut self, trips: u32) -> Reg {
        if let Some(known) = self.steady().refills.iter().find(|known| known.0 == trips) {
            return known.1;
        }
        let dim = self.steady().dim.expect("the loop walks the rows");
        let spare = self.spare_tiles(dim, trips);
        let [spare, period, left] = self.invariant(|this| {
            let wave = this.wave();
            let turn = this.b.rem(wave, trips);
            [spare, this.b.add(turn, Imm(1)), Imm(0)]
                .map(|first| Operand::Reg(this.b.duplicate(first)))
        });
        let (mask, next) = (self.b.lane_mask(), self.b.sgprs(1).into());
        self.b.emit(S_MIN, &[next, period, spare]);
        self.b.compare(Test(S_EQ, left, Imm(0)));
        self.b.emit(
            if mask.len == 2 { S_SELECT_B64 } else { S_SELECT },
            &[mask.into(), Operand::lanes(true), Imm(0)],
        );
        self.b.emit(S_SELECT, &[left, next, left]);
        self.b.emit(S_SUB, &[left, left, Imm(1)]);
        self.b.emit(S_SUB, &[spare, spare, Imm(1)]);
        self.b.emit(S_MOV, &[period, Imm(trips)]);
        self.steady().refills.push((trips, mask));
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
