//! Short sequences on physical registers, and exactly what is added to them.

use super::synchronise;
use crate::Target;
use crate::machine::Operand::Imm;
use crate::machine::opcode::*;
use crate::machine::testing::*;
use crate::machine::{BlockKind, Builder, Detail, Drain, Inst, Test};

/// The finished code, without its `s_endpgm`.
fn synchronised(target: Target, write: impl FnOnce(&mut Builder)) -> Vec<String> {
    let mut function = function(target, write);
    synchronise(workgroup(target), &mut function);
    let mut lines = listing(target, &function);
    lines.pop();
    lines
}

fn load(b: &mut Builder, to: u32) {
    b.emit(BUFFER_LOAD_4, &[v(to, 1).into(), v(0, 1).into(), s(0, 4).into(), Imm(0)]);
}

fn mov(b: &mut Builder, to: u32, from: u32) {
    b.emit(V_MOV, &[v(to, 1).into(), v(from, 1).into()]);
}

fn only(lines: &[String], prefix: &str) -> Vec<String> {
    lines.iter().filter(|line| line.starts_with(prefix)).cloned().collect()
}

#[test]
fn a_use_waits_for_its_own_load_and_no_later_one() {
    for (target, wait) in
        [(Target::Gfx942, "s_waitcnt vmcnt(2)"), (Target::Gfx1201, "s_wait_loadcnt 2")]
    {
        let lines = synchronised(target, |b| {
            (1..5).for_each(|to| load(b, to));
            mov(b, 9, 2);
            mov(b, 10, 1);
        });
        assert_eq!(lines[4..], [wait, "v_mov_b32", "v_mov_b32"]);
    }
}

#[test]
fn a_run_of_uses_shares_one_wait() {
    let lines = synchronised(Target::Gfx942, |b| {
        (1..5).for_each(|to| load(b, to));
        (1..4).for_each(|from| mov(b, 9, from));
    });
    assert_eq!(only(&lines, "s_wait"), ["s_waitcnt vmcnt(1)"]);
}

#[test]
fn a_wait_suits_the_path_with_the_fewest_later_loads() {
    let lines = synchronised(Target::Gfx942, |b| {
        load(b, 1);
        let arms = [3, 1].map(|count| {
            b.open_scope();
            (0..count).for_each(|index| load(b, 2 + index));
            b.close_scope()
        });
        b.branch(Test(S_EQ, s(4, 1).into(), Imm(0)), arms, "");
        mov(b, 9, 1);
    });
    assert_eq!(only(&lines, "s_wait"), ["s_waitcnt vmcnt(1)"]);
}

#[test]
fn a_loop_waits_for_the_load_of_its_last_iteration() {
    let lines = synchronised(Target::Gfx1100, |b| {
        b.open_scope();
        mov(b, 9, 1);
        load(b, 1);
        let body = b.close_scope();
        b.repeat(body, "", BlockKind::PlainLoop);
    });
    assert_eq!(lines[..2], ["s_waitcnt vmcnt(0)", "v_mov_b32"]);
}

#[test]
fn at_most_eleven_tensor_copies_are_in_flight() {
    let lines = synchronised(Target::Gfx1250, |b| {
        let copy = Inst::new(TENSOR_LOAD, &[s(0, 4).into(), s(8, 8).into()]);
        (0..12).for_each(|_| b.push(copy.clone().with(Detail::Lds(region(0, 0, 1)))));
        b.sync(Drain::Lds, "");
    });
    assert_eq!(
        lines[11..],
        ["s_wait_tensorcnt 10", "tensor_load_to_lds", "s_wait_tensorcnt 0", "sync"]
    );
}

#[test]
fn a_source_is_kept_until_its_access_cannot_be_replayed() {
    let lines = synchronised(Target::Gfx1250, |b| {
        load(b, 1);
        mov(b, 0, 9);
    });
    assert_eq!(lines[1..], ["s_wait_xcnt 0", "v_mov_b32"]);
}

#[test]
fn other_work_counts_towards_the_distance_from_a_product() {
    let target = Target::Gfx942;
    for (between, no_op) in [(0, "s_nop 6"), (4, "s_nop 2")] {
        let lines = synchronised(target, |b| {
            b.push(product(target, v(4, 4), v(0, 2), v(2, 2)));
            (0..between).for_each(|_| mov(b, 10, 11));
            mov(b, 9, 5);
        });
        assert_eq!(only(&lines, "s_nop"), [no_op]);
    }
}

#[test]
fn a_load_to_lds_does_not_join_a_clause_that_has_results() {
    let lines = synchronised(Target::Gfx950, |b| {
        load(b, 1);
        (0..2).for_each(|_| b.emit(LOAD_TO_LDS_4, &[v(0, 1).into(), s(0, 4).into(), Imm(0)]));
    });
    assert_eq!(lines[1..], ["s_nop 0", "buffer_load_dword", "buffer_load_dword"]);
}

#[test]
fn high_bits_change_only_when_needed_and_end_as_zero() {
    let lines = synchronised(Target::Gfx1250, |b| {
        mov(b, 256, 1);
        mov(b, 257, 2);
        mov(b, 3, 600);
    });
    let modes = ["s_set_vgpr_msb 0x40", "s_set_vgpr_msb 0x4002", "s_set_vgpr_msb 0x200"];
    assert_eq!(only(&lines, "s_set"), modes);
}
