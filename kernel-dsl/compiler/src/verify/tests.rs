//! Right code passes, and each way of spoiling it is refused.

use super::{Dataflow, verify};
use crate::machine::Operand::Imm;
use crate::machine::opcode::*;
use crate::machine::testing::*;
use crate::machine::{Builder, Detail, Drain, Function, Inst, Test, Unit, VGPR0};
use crate::{Target, allocate, schedule, synchronise};

const TARGETS: [Target; 3] = [Target::Gfx90a, Target::Gfx950, Target::Gfx1250];

/// Runs the passes, lets `spoil` change their work, and gives the verifier's complaint.
fn complaint(
    target: Target,
    mut function: Function,
    spoil: impl FnOnce(&mut Function),
) -> Option<String> {
    let intended = Dataflow::record(&mut function);
    let usage = allocate::allocate(workgroup(target), &mut function, 4096).unwrap();
    function.blocks.iter_mut().for_each(|block| schedule::schedule(workgroup(target), block));
    synchronise::synchronise(workgroup(target), &mut function);
    spoil(&mut function);
    verify(target.chip(), &intended, &function, usage).err().map(|error| error.message)
}

#[track_caller]
fn assert_says(complaint: Option<String>, words: &str) {
    assert!(complaint.as_ref().is_some_and(|text| text.contains(words)), "{complaint:?}");
}

fn insts(function: &mut Function) -> impl Iterator<Item = &mut Inst> {
    function.blocks.iter_mut().flat_map(|block| &mut block.insts)
}

fn text(inst: &Inst) -> &str {
    if let Detail::Text(text) = &inst.detail { text } else { "" }
}

#[test]
fn what_the_passes_make_is_accepted() {
    for target in TARGETS {
        assert_eq!(complaint(target, double_buffered_sum(target, true), |_| ()), None);
    }
}

#[test]
fn a_copy_that_stays_in_the_buffer_being_read_is_refused() {
    for target in TARGETS {
        let complaint = complaint(target, double_buffered_sum(target, false), |_| ());
        assert_says(complaint, "reads LDS bytes 2048..3072, which line 0 writes with no wait");
    }
}

#[test]
fn every_wait_is_missed() {
    for target in TARGETS {
        let mut waits = 0;
        complaint(target, double_buffered_sum(target, true), |function| {
            waits = insts(function).filter(|inst| text(inst).starts_with("s_wait")).count();
        });
        assert!(waits >= 4);
        for index in 0..waits {
            let complaint = complaint(target, double_buffered_sum(target, true), |function| {
                let mut waits = insts(function).filter(|inst| text(inst).starts_with("s_wait"));
                *waits.nth(index).unwrap() = Inst::control("s_nop 0".into());
            });
            assert!(complaint.is_some(), "{target}, wait {index}");
        }
    }
}

#[test]
fn a_wait_that_leaves_one_access_too_many_is_refused() {
    let target = Target::Gfx950;
    for (counter, problem) in
        [("vmcnt", "no wait and barrier"), ("lgkmcnt", "may not have written")]
    {
        let complaint = complaint(target, double_buffered_sum(target, true), |function| {
            for inst in function.blocks[1].insts.iter_mut().filter(|inst| !text(inst).is_empty()) {
                let weaker = text(inst).replace(&format!("{counter}(0)"), &format!("{counter}(1)"));
                *inst = Inst::control(weaker);
            }
        });
        assert_says(complaint, problem);
    }
}

/// Writes one region, and on one arm of a branch waits and has a barrier, before it reads another.
fn reuse(b: &mut Builder, second_base: u32, on_both_arms: bool) {
    let (thread, read) = (b.input(VGPR0, 1, false), b.vgprs(1));
    let write = Inst::new(DS_WRITE_4, &[thread.into(), thread.into()]);
    b.push(write.with(Detail::Lds(region(0, 0, 1))));
    let arms = [true, on_both_arms].map(|has_barrier| {
        b.open_scope();
        if has_barrier {
            b.sync(Drain::Lds, "");
        }
        b.close_scope()
    });
    b.branch(Test(S_EQ, Imm(0), Imm(1)), arms, "");
    let inst = Inst::new(DS_READ_4, &[read.into(), thread.into()]);
    b.push(inst.with(Detail::Lds(region(1, second_base, 1))));
}

#[test]
fn a_barrier_is_needed_on_every_path_if_the_bytes_overlap() {
    let target = Target::Gfx1100;
    let try_with =
        |base, both| complaint(target, function(target, |b| reuse(b, base, both)), |_| ());
    assert_says(try_with(1020, false), "with no wait and barrier");
    assert_eq!(try_with(1020, true), None);
    assert_eq!(try_with(1024, false), None);
}

#[test]
fn any_other_register_for_an_operand_is_refused() {
    let target = Target::Gfx950;
    let mut tried = 0;
    for (index, operand) in (0..40).flat_map(|index| (0..4).map(move |operand| (index, operand))) {
        let mut is_changed = false;
        let complaint = complaint(target, double_buffered_sum(target, true), |function| {
            let Some(inst) = insts(function).nth(index) else { return };
            let writes = inst.writes().len();
            if let Some(reg) = inst.regs_mut().get_mut(writes + operand) {
                (reg.first, is_changed) = (reg.first ^ 1, true);
            }
        });
        assert_eq!(complaint.is_some(), is_changed, "operand {operand} of instruction {index}");
        tried += u32::from(is_changed);
    }
    assert!(tried > 20);
}

#[test]
fn a_result_that_lands_on_a_value_for_the_next_iteration_is_refused() {
    let target = Target::Gfx950;
    let complaint = complaint(target, double_buffered_sum(target, true), |function| {
        let body = &mut function.blocks[1].insts;
        let offset = body.iter().find(|inst| inst.unit().is_dma()).unwrap().reads()[0];
        body.insert(body.len() - 1, Inst::new(V_MOV, &[offset.into(), Imm(7)]));
    });
    assert_says(complaint, "may hold another value");
}

#[test]
fn a_lost_store_and_an_unset_register_are_refused() {
    let target = Target::Gfx950;
    let without_store = complaint(target, double_buffered_sum(target, true), |function| {
        function.blocks[2].insts.retain(|inst| inst.unit() != Unit::Store);
    });
    assert_says(without_store, "has lost an instruction");
    let unset = function(target, |b| {
        let (data, memory) = (b.vgprs(1), b.sgprs(4));
        b.copy(memory, Imm(0));
        b.emit(BUFFER_STORE_4, &[data.into(), data.into(), memory.into(), Imm(0)]);
    });
    assert_says(complaint(target, unset, |_| ()), "may not have been set");
}

#[test]
fn high_bits_in_the_wrong_field_are_refused() {
    let target = Target::Gfx1250;
    let store = || {
        function(target, |b| {
            let (offset, address) = (b.input(VGPR0, 1, false), b.input(VGPR0 + 300, 1, false));
            let base = b.input(s(0, 2).first, 2, true);
            let copy = Inst::new(ASYNC_STORE, &[offset.into(), address.into(), base.into()]);
            b.push(copy.with(Detail::Lds(region(0, 0, 1))));
        })
    };
    assert_eq!(complaint(target, store(), |_| ()), None);
    let as_destination = complaint(target, store(), |function| {
        let mode = insts(function).find(|inst| text(inst) == "s_set_vgpr_msb 0x4").unwrap();
        *mode = Inst::control("s_set_vgpr_msb 0x40".into());
    });
    assert_says(as_destination, "names v44 where v300 is meant");
}

#[test]
fn a_scalar_instruction_with_two_literals_is_refused() {
    let target = Target::Gfx942;
    let add = |second| {
        function(target, |b| {
            let sum = b.sgprs(1);
            b.emit(S_ADD, &[sum.into(), Imm(1000), Imm(second)]);
            let (data, memory) = (b.in_vgpr(sum.into()), b.input(s(0, 4).first, 4, true));
            b.emit(BUFFER_STORE_4, &[data.into(), data.into(), memory.into(), Imm(0)]);
        })
    };
    assert_eq!(complaint(target, add(7), |_| ()), None);
    assert_says(complaint(target, add(2000), |_| ()), "two literals");
}
