//! Short blocks on physical registers, and the order that they are given.

use super::schedule;
use crate::Target;
use crate::machine::Operand::Imm;
use crate::machine::opcode::*;
use crate::machine::testing::*;
use crate::machine::{Builder, Detail, Drain, Inst};

const TARGET: Target = Target::Gfx942;

fn scheduled(write: impl FnOnce(&mut Builder)) -> Vec<String> {
    let mut function = function(TARGET, write);
    schedule(workgroup(TARGET), &mut function.blocks[0]);
    let mut lines = listing(TARGET, &function);
    assert_eq!(lines.pop().unwrap(), "s_endpgm");
    lines
}

fn access(b: &mut Builder, op: Op, data: u32) {
    b.emit(op, &[v(data, 1).into(), v(0, 1).into(), s(0, 4).into(), Imm(0)]);
}

#[test]
fn a_load_goes_ahead_of_work_that_can_hide_it() {
    let lines = scheduled(|b| {
        b.emit(V_MOV, &[v(2, 1).into(), Imm(1)]);
        access(b, BUFFER_LOAD_4, 1);
        b.emit(V_ADD, &[v(3, 1).into(), v(1, 1).into(), v(2, 1).into()]);
    });
    assert_eq!(lines, ["buffer_load_dword", "v_mov_b32", "v_add_u32"]);
}

#[test]
fn arithmetic_fills_the_gaps_between_products() {
    let lines = scheduled(|b| {
        (1..4).for_each(|sum| b.push(product(TARGET, v(4 * sum, 4), v(0, 2), v(2, 2))));
        (0..6).for_each(|to| b.emit(V_MOV, &[v(20 + to, 1).into(), Imm(1)]));
    });
    let products: Vec<usize> = (0..lines.len()).filter(|&at| lines[at] == "matrix").collect();
    assert_eq!(products, [0, 4, 8]);
}

#[test]
fn no_access_crosses_a_store_or_a_barrier() {
    let lines = scheduled(|b| {
        b.emit(V_MOV, &[v(2, 1).into(), Imm(1)]);
        access(b, BUFFER_STORE_4, 2);
        access(b, BUFFER_LOAD_4, 1);
        b.push(
            Inst::new(DS_WRITE_4, &[v(0, 1).into(), v(1, 1).into()])
                .with(Detail::Lds(region(0, 0, 1))),
        );
        b.sync(Drain::Lds, "");
        b.push(
            Inst::new(DS_READ_4, &[v(3, 1).into(), v(0, 1).into()])
                .with(Detail::Lds(region(0, 0, 1))),
        );
    });
    let expected =
        ["buffer_store_dword", "buffer_load_dword", "ds_write_b32", "sync", "ds_read_b32"];
    assert_eq!(lines[1..], expected);
}
