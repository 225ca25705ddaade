//! `bf16x3` turns an infinity into NaN. A tile in which that may have happened is redone in f32.

use super::Selector;
use super::variables::Variable;
use crate::error::Result;
use crate::ir::Element;
use crate::machine::Operand::Imm;
use crate::machine::Test;
use crate::machine::opcode::{V_FMA_F32, V_NE, V_NE_F32};
use crate::plan::Variant;

impl Selector<'_> {
    /// Builds `run`, which sets `results`, and builds it again with exact products for when any
    /// lane of the workgroup has seen a value that is not finite.
    pub(super) fn or_exactly(
        &mut self,
        results: &[Variable],
        run: impl Fn(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let flag = self.b.vgprs(1);
        self.b.copy(flag, Imm(0));
        let outer =
            (self.suspect.replace(flag), std::mem::replace(&mut self.variant, Variant::Anywhere));
        // In a scope, so that nothing it loads is kept for the second run.
        self.b.open_scope();
        run(self)?;
        results.iter().for_each(|result| self.watch_for_infinities(result));
        let emulated = self.b.close_scope();
        self.b.extend(emulated);

        let suspicious = self.b.lanes_where(V_NE_F32, flag.into(), flag.into());
        let test = self.in_any_wave(self.any_lane(suspicious));
        (self.suspect, self.variant) = (None, Variant::Exact);
        self.b.open_scope();
        run(self)?;
        let exact = self.b.close_scope();
        self.b.branch(test, [exact, Vec::new()], "a result is not finite: again, in f32");
        (self.suspect, self.variant) = outer;
        Ok(())
    }

    /// Zero times anything that is not finite is NaN.
    pub(super) fn watch_for_infinities(&mut self, variable: &Variable) {
        let Some(flag) =
            self.suspect.filter(|_| variable.element == Element::F32 && variable.run > 1)
        else {
            return;
        };
        for word in variable
            .tuples
            .iter()
            .flat_map(|&(tuple, _)| (0..tuple.width()).map(move |word| tuple.word(word)))
        {
            self.b.valu_into(V_FMA_F32, &[flag], &[word.into(), Imm(0), flag.into()]);
        }
    }

    pub(super) fn in_any_wave(&mut self, test: Test) -> Test {
        let waves = self.plan.choices.wave_count;
        if waves == 1 {
            return test;
        }
        let vote = self.b.choose(test, Imm(1), Imm(0));
        let slots = [self.wave(), self.b.rem(self.threads.id, waves)];
        let votes = self.exchange(vote, None, slots);
        let ayes = self.b.lanes_where(V_NE, votes.into(), Imm(0));
        self.any_lane(ayes)
    }
}
