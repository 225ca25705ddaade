//! The dependences that hardware does not interlock. The counts are those of LLVM 22's hazard pass.

use super::{InFlight, Insertions};
use crate::machine::opcode::{ATOMIC, PARTIAL, V_FMA_F64, V_READ_FIRST_LANE, V_SWAP_16, V_SWAP_32};
use crate::machine::{Block, Inst, M0, Reg, SGPR0, Unit, VCC};
use crate::target::{Chip, Hazards, Input};

fn touches(regs: &[Reg], reg: Reg) -> bool {
    let mut index = 0;
    while index < regs.len() && !regs[index].overlaps(reg) {
        index += 1;
    }
    index < regs.len()
}

/// How many instructions that count must come between two.
pub(crate) fn gap(chip: &Chip, first: &Inst, second: &Inst) -> u32 {
    match chip.hazards {
        Hazards::WaitStates { .. } if first.unit() == Unit::Matrix => {
            after_mfma(chip, first, second)
        }
        Hazards::WaitStates { late_forwarding, .. } => wait_states(late_forwarding, first, second),
        Hazards::ValuGaps { overlapping_wmma, transcendental_waits, .. } => {
            valu_gap(overlapping_wmma, transcendental_waits, first, second)
        }
    }
}

/// A bound on [`gap`] for any second instruction.
fn reach(chip: &Chip, first: &Inst) -> u32 {
    match (first.unit(), first.matrix(), chip.hazards) {
        (_, Some(product), Hazards::WaitStates { .. }) => {
            if product.mma.input == Input::F64 {
                19
            } else {
                product.mma.cycles / 4 + 4
            }
        }
        (Unit::Matrix, ..) => 9,
        (Unit::Trans, _, Hazards::ValuGaps { .. }) => 6,
        (.., Hazards::ValuGaps { .. }) => 0,
        (Unit::Valu | Unit::Trans, ..) => {
            if first.writes().iter().any(|reg| reg.scalar) {
                5
            } else {
                2
            }
        }
        (Unit::Store, ..) => 2,
        (Unit::Salu, ..) => u32::from(first.writes().first() == Some(&M0)),
        _ => 0,
    }
}

fn after_mfma(chip: &Chip, first: &Inst, second: &Inst) -> u32 {
    let (
        Hazards::WaitStates { after_mfma, before_accumulation, after_f64, late_forwarding },
        Some(product),
    ) = (chip.hazards, first.matrix())
    else {
        return 0;
    };
    let (result, passes) = (first.writes()[0], product.mma.cycles / 4);
    if !touches(second.regs(), result) {
        // This pair needs distance whatever its registers are.
        return if product.mma.input == Input::F64 && second.op == V_FMA_F64 { 2 } else { 0 };
    }
    let [any, accumulation] = match product.mma.input {
        Input::F64 if second.unit().is_valu() || second.unit() == Unit::Matrix => after_f64,
        Input::F64 => [after_f64[0].max(18), 0],
        Input::F32 if late_forwarding => [passes + 2, passes],
        _ => [passes + after_mfma, passes + before_accumulation],
    };
    match second.matrix() {
        Some(next) if !touches(&second.reads()[..2], result) => {
            let same = second.writes()[0] == result
                && (next.mma, next.operands) == (product.mma, product.operands);
            if same { 0 } else { accumulation }
        }
        _ => any,
    }
}

fn wait_states(late_forwarding: bool, first: &Inst, second: &Inst) -> u32 {
    let (late, unit) = (u32::from(late_forwarding), second.unit());
    let computes = unit.is_valu() || unit == Unit::Matrix;
    // A mask is read by the SALU instruction that sets EXEC.
    let reads = &second.reads()[..second.reads().len() - usize::from(second.mask().is_some())];
    match first.unit() {
        Unit::Salu => u32::from(unit == Unit::DirectToLds && touches(first.writes(), M0)),
        Unit::Store if computes => first.stored_data().map_or(0, |data| {
            if data.len > 2 && touches(second.writes(), data) { 1 + late } else { 0 }
        }),
        Unit::Valu | Unit::Trans => {
            let mut most = 0;
            for &result in first.writes() {
                most = most.max(match () {
                    _ if first.op.has(PARTIAL)
                        && unit.is_valu()
                        && touches(second.regs(), result) =>
                    {
                        late
                    }
                    _ if !touches(reads, result) => 0,
                    _ if result.scalar && unit.is_vector_memory() => 5,
                    _ if result.scalar => 2 * late * u32::from(computes),
                    _ if unit == Unit::Matrix
                        || second.op == V_SWAP_16
                        || second.op == V_SWAP_32 =>
                    {
                        2
                    }
                    _ if second.op == V_READ_FIRST_LANE
                        || first.unit() == Unit::Trans && unit == Unit::Valu =>
                    {
                        late
                    }
                    _ => 0,
                });
            }
            most
        }
        _ => 0,
    }
}

fn valu_gap(
    overlapping_wmma: bool,
    transcendental_waits: bool,
    first: &Inst,
    second: &Inst,
) -> u32 {
    if !second.unit().is_valu() && second.unit() != Unit::Matrix {
        return 0;
    }
    let overwrites_source = || first.reads().iter().any(|&source| touches(second.writes(), source));
    match first.matrix() {
        Some(product) => {
            let overlap = match product.mma.input {
                _ if !overlapping_wmma => 0,
                Input::F32 => 0,
                _ => product.mma.cycles / 2,
            };
            match second.unit() {
                Unit::Matrix => {
                    if touches(&second.reads()[..2], first.writes()[0]) {
                        overlap + 1
                    } else {
                        0
                    }
                }
                _ => {
                    if touches(second.regs(), first.writes()[0]) || overwrites_source() {
                        overlap
                    } else {
                        0
                    }
                }
            }
        }
        None if first.unit() != Unit::Trans => 0,
        None if transcendental_waits => 6 * u32::from(touches(second.reads(), first.writes()[0])),
        None => u32::from(
            overlapping_wmma && (touches(second.reads(), first.writes()[0]) || overwrites_source()),
        ),
    }
}

/// The recent instructions that may still need distance.
#[derive(Clone, Default)]
pub(super) struct Recent<'f> {
    /// Each with how many that count have come since.
    insts: Vec<(&'f Inst, u32)>,
    /// The sources of the run of memory instructions just before. A page fault replays the whole run.
    clause: Vec<Reg>,
    /// That run writes a register, so nothing that writes memory or LDS may join it.
    clause_has_result: bool,
    /// Sets of SGPRs: read by VALU at some time; and of those, rewritten by SALU and by VALU.
    sgprs: [u128; 3],
}

impl InFlight for Recent<'_> {
    fn merge(&mut self, other: &Self) -> bool {
        let before = (self.clause.len(), self.sgprs);
        let mut changed = other.clause_has_result && !self.clause_has_result;
        self.clause_has_result |= other.clause_has_result;
        for &(inst, age) in &other.insts {
            match self.insts.iter_mut().find(|known| std::ptr::eq(known.0, inst)) {
                Some(known) if known.1 <= age => continue,
                Some(known) => known.1 = age,
                None => self.insts.push((inst, age)),
            }
            changed = true;
        }
        self.clause.extend(
            other.clause.iter().filter(|reg| !self.clause.contains(reg)).collect::<Vec<_>>(),
        );
        self.sgprs = [0, 1, 2].map(|set| self.sgprs[set] | other.sgprs[set]);
        changed || before != (self.clause.len(), self.sgprs)
    }
}

fn sgpr_set(regs: &[Reg]) -> u128 {
    let named = regs.iter().filter(|reg| (SGPR0..VCC + 2).contains(&reg.first));
    named.fold(0, |set, reg| set | ((1 << reg.len) - 1) << (reg.first - SGPR0))
}

impl<'f> Recent<'f> {
    fn age(&mut self, chip: &Chip, by: u32) {
        self.insts.retain_mut(|(inst, age)| {
            *age += by;
            *age < reach(chip, inst)
        });
    }

    /// The `s_wait_alu` that an instruction needs on a chip that tracks SGPRs loosely.
    fn sgpr_wait(&mut self, inst: &Inst) -> Option<String> {
        let [tracked, by_salu, by_valu] = &mut self.sgprs;
        let (reads, writes, vector) =
            (sgpr_set(inst.reads()), sgpr_set(inst.writes()), inst.unit().is_valu());
        let mut fields = String::new();
        if reads & *by_salu != 0 && (vector || inst.unit() == Unit::Salu || inst.mask().is_some()) {
            (fields, *by_salu) = (" depctr_sa_sdst(0)".into(), 0);
        }
        if reads & *by_valu != 0 && vector {
            (fields, *by_valu) = (fields + " depctr_va_sdst(0)", 0);
        }
        if vector {
            // Hardware tracks them in pairs.
            const EVEN: u128 = u128::MAX / 3;
            *tracked |= ((reads | reads >> 1) & EVEN) * 3;
            *by_valu |= writes & *tracked;
        } else if inst.unit() == Unit::Salu {
            *by_salu |= writes & *tracked;
        }
        (!fields.is_empty()).then(|| format!("s_wait_alu{fields}"))
    }

    /// The wait state that ends a clause before an access that could not be replayed with it.
    fn clause_break(&mut self, inst: &Inst) -> u32 {
        if !matches!(inst.unit(), Unit::Load | Unit::ScalarLoad | Unit::Store | Unit::DirectToLds) {
            self.end_clause();
            return 0;
        }
        let stores = matches!(inst.unit(), Unit::Store | Unit::DirectToLds) || inst.op.has(ATOMIC);
        let clashes = stores && self.clause_has_result
            || inst.writes().iter().any(|&result| touches(&self.clause, result));
        if clashes {
            self.end_clause();
        }
        self.clause.extend(inst.reads());
        self.clause_has_result |= !inst.writes().is_empty();
        clashes.into()
    }

    fn end_clause(&mut self) {
        self.clause.clear();
        self.clause_has_result = false;
    }
}

pub(super) fn insertions<'f>(chip: &Chip, block: &'f Block, recent: &mut Recent<'f>) -> Insertions {
    let (mut insertions, mut lanes) = (Vec::new(), None);
    for (position, inst) in block.insts.iter().enumerate() {
        // A change of mask is a write of EXEC, which is a wait state too.
        if matches!(chip.hazards, Hazards::WaitStates { .. })
            && inst.unit() != Unit::Control
            && std::mem::replace(&mut lanes, inst.mask()) != lanes
        {
            recent.age(chip, 1);
            recent.end_clause();
        }
        let mut add = |text: String| insertions.push((position, Inst::control(text)));
        let mut missing = if chip.replays_clauses { recent.clause_break(inst) } else { 0 };
        let (mut after_transcendental, mut after_f64) = (false, false);
        for &(earlier, age) in recent.insts.iter().rev() {
            let mut needed = gap(chip, earlier, inst);
            // gfx90a forwards a VALU result to memory too early if an f64 MFMA comes between.
            if after_f64
                && earlier.unit().is_valu()
                && (inst.unit().is_vector_memory() || inst.unit().is_lds())
                && touches(inst.reads(), earlier.writes()[0])
            {
                needed = needed.max(2);
            }
            after_f64 |= matches!(chip.hazards, Hazards::WaitStates { late_forwarding: false, .. })
                && earlier.matrix().is_some_and(|product| product.mma.input == Input::F64);
            match chip.hazards {
                Hazards::ValuGaps { transcendental_waits: true, .. }
                    if earlier.unit() == Unit::Trans =>
                {
                    after_transcendental |= needed > age
                }
                _ => missing = missing.max(needed.saturating_sub(age)),
            }
        }
        let counts = match chip.hazards {
            Hazards::WaitStates { .. } => {
                (0..missing)
                    .step_by(8)
                    .for_each(|done| add(format!("s_nop {}", (missing - done).min(8) - 1)));
                1
            }
            Hazards::ValuGaps { sgpr_waits, .. } => {
                (0..missing).for_each(|_| add("v_nop".into()));
                if after_transcendental {
                    add("s_waitcnt_depctr 0xfff".into());
                    recent.insts.retain(|earlier| earlier.0.unit() != Unit::Trans);
                }
                sgpr_waits.then(|| recent.sgpr_wait(inst)).flatten().into_iter().for_each(add);
                u32::from(inst.unit().is_valu() || inst.unit() == Unit::Matrix)
            }
        };
        recent.age(chip, missing + counts);
        if reach(chip, inst) > 0 {
            recent.insts.push((inst, 0));
        }
    }
    insertions
}
