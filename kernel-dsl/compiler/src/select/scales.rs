//! A dot's scales: as operands of its instructions, or as factors of each block's sums.

use super::Selector;
use super::dot::Side;
use super::values::At;
use crate::ir::Element;
use crate::machine::Operand::{self, Imm};
use crate::machine::Reg;
use crate::machine::opcode::{V_F32_FROM_I32, V_FMA_F32, V_MUL_F32};
use crate::plan::Contraction;
use crate::target::{Input, Mma};

/// Four `e8m0` ones.
const NEUTRAL: Operand = Imm(0x7f7f_7f7f);

impl Selector<'_> {
    /// The register, and the byte of it, that scale a fragment in the instruction for one step.
    pub(super) fn scale_operand(
        &mut self,
        side: &mut Side,
        contraction: &Contraction,
        [row, step]: [u32; 2],
    ) -> (Reg, u8) {
        let mma = contraction.mma;
        let count =
            if mma.k / Mma::SCALED_BLOCK == mma.k_groups { 1 } else { mma.k / Mma::SCALED_BLOCK };
        if let Some(&known) = side.scale_operands.get(&[row, step]) {
            return known;
        }
        let bytes = side.scale.map(|(term, view)| {
            let first = At { view, index: [row, step * count] };
            let elems: Vec<_> =
                (0..count).map(|index| self.element(term, first.step(index))).collect();
            self.packed_bits(&elems, Element::E8M0)
        });
        let (word, first) = bytes.map_or((NEUTRAL, 0), |bytes| (bytes.word, bytes.first));
        *side.scale_operands.entry([row, step]).or_insert((self.b.in_vgpr(word), first as u8 / 8))
    }

    /// The factor for each element of a fragment of the result, whose first is at `[column, row]`.
    pub(super) fn factors(
        &mut self,
        [a, b]: [&Side; 2],
        contraction: &Contraction,
        [column, row]: [u32; 2],
        step: u32,
    ) -> Vec<Operand> {
        let mut of = |side: &Side, index: u32| {
            let (term, view) = side.scale?;
            Some(self.word(term, At { view, index: [index, step] }))
        };
        let across = of(b, column);
        let along: Vec<_> =
            (row..row + contraction.mma.rows_per_lane()).map(|index| of(a, index)).collect();
        let product = |own: Option<Operand>| match (own, across) {
            (Some(x), Some(y)) => self.b.remembered(V_MUL_F32, &[x, y]).into(),
            (x, y) => x.or(y).expect("one operand has a scale"),
        };
        along.into_iter().map(product).collect()
    }

    /// `total = addend + sums * factors`, where the addend is 0 or `total` itself.
    pub(super) fn add_scaled(
        &mut self,
        total: Reg,
        addend: Operand,
        sums: Reg,
        factors: &[Operand],
        mma: &Mma,
    ) {
        for (word, &factor) in (0..).zip(factors) {
            let mut sum = sums.word(word).into();
            if mma.input == Input::I8 {
                sum = self.b.valu(V_F32_FROM_I32, &[sum]);
            }
            self.b.valu_into(V_FMA_F32, &[total.word(word)], &[sum, factor, addend.word(word)]);
        }
    }
}
