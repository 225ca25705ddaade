//! Hand-made and random functions. The verifier is the judge of whether values survive.

use super::{Usage, allocate};
use crate::error::Result;
use crate::machine::Operand::Imm;
use crate::machine::opcode::*;
use crate::machine::testing::*;
use crate::machine::{BlockKind, Builder, Function, Reg, Test};
use crate::verify::{Dataflow, verify};
use crate::{Target, schedule, synchronise};
use fastrand::Rng;

fn allocated(target: Target, write: impl FnOnce(&mut Builder)) -> Result<(Function, Usage)> {
    let mut function = function(target, write);
    let usage = allocate(workgroup(target), &mut function, 0)?;
    Ok((function, usage))
}

fn filled(b: &mut Builder, words: u32) -> Reg {
    let reg = b.vgprs(words);
    b.copy(reg, Imm(1));
    reg
}

/// Keeps a tuple of 1, 2 or 4 registers alive.
fn store(b: &mut Builder, data: Reg) {
    let (offset, descriptor) = (b.in_vgpr(Imm(0)), b.sgprs(4));
    b.copy(descriptor, Imm(0));
    b.emit(
        buffer_store(data.width() * 4),
        &[data.into(), offset.into(), descriptor.into(), Imm(0)],
    );
}

#[test]
fn dead_code_goes_and_a_gathered_tuple_needs_no_moves() {
    let target = Target::Gfx942;
    let (function, _) = allocated(target, |b| {
        let words = [1, 2, 3, 4].map(|n| b.valu(V_F32_FROM_I32, &[Imm(n)]));
        b.valu(V_MUL_F32, &words[..2]);
        let tuple = b.gather(&words);
        store(b, tuple);
    })
    .unwrap();
    let lines = listing(target, &function);
    let count = |name: &str| lines.iter().filter(|line| *line == name).count();
    // The one move makes the offset.
    assert_eq!(["v_cvt_f32_i32", "v_mul_f32", "v_mov_b32"].map(count), [4, 0, 1]);
}

#[test]
fn what_only_memory_touches_overflows_into_agprs() {
    let live = |target, tuples| {
        allocated(target, |b| {
            let all: Vec<Reg> = (0..tuples).map(|_| filled(b, 4)).collect();
            all.into_iter().for_each(|tuple| store(b, tuple));
        })
    };
    let usage = live(Target::Gfx942, 100).unwrap().1;
    assert!(usage.vgprs <= 256 && usage.vgprs + usage.agprs > 400, "{usage:?}");
    let refusal = live(Target::Gfx1100, 100).unwrap_err().message;
    assert!(refusal.contains("needs 401 registers") && refusal.contains("has 256"), "{refusal}");
}

/// Random arithmetic, copies, stores, branches and loops on some variables.
fn scramble(b: &mut Builder, random: &mut Rng, variables: &[Reg], depth: u32) {
    for _ in 0..random.usize(1..12) {
        let [x, y] = [(); 2].map(|()| variables[random.usize(..variables.len())]);
        let [p, q] = [x, y].map(|reg| reg.word(random.u32(..reg.width())));
        let mut nested = |b: &mut Builder| {
            b.open_scope();
            scramble(b, &mut random.fork(), variables, depth - 1);
            b.close_scope()
        };
        match (x.first + y.first + p.first) % if depth > 0 { 7 } else { 5 } {
            0 => store(b, x),
            1 if x.len == y.len => b.copy(x, y.into()),
            1 | 2 => {
                let old = b.duplicate(p.into());
                b.copy(p, q.into());
                b.copy(q, old.into());
            }
            3 | 4 => {
                let sum = b.valu(V_ADD, &[p.into(), q.into()]);
                b.copy(p, sum);
            }
            5 => {
                let arms = [nested(b), nested(b)];
                b.branch(Test(S_EQ, Imm(0), Imm(1)), arms, "");
            }
            _ => {
                let mut body = nested(b);
                body.push(crate::machine::Inst::new(S_EQ, &[Imm(0), Imm(1)]));
                b.repeat(body, "", BlockKind::PlainLoop);
            }
        }
    }
}

#[test]
fn random_functions_keep_their_values() {
    for seed in 0..120 {
        let (mut random, target) = (Rng::with_seed(seed), Target::ALL[seed as usize % 6]);
        let mut function = function(target, |b| {
            let variables: Vec<Reg> = (0..12).map(|_| filled(b, 1 << random.u32(..3))).collect();
            scramble(b, &mut random, &variables, 2);
            variables.into_iter().step_by(2).for_each(|variable| store(b, variable));
        });
        let (intended, workgroup) = (Dataflow::record(&mut function), workgroup(target));
        let usage = allocate(workgroup, &mut function, 0).unwrap();
        function.blocks.iter_mut().for_each(|block| schedule::schedule(workgroup, block));
        synchronise::synchronise(workgroup, &mut function);
        assert_eq!(verify(target.chip(), &intended, &function, usage), Ok(()), "seed {seed}");
    }
}
