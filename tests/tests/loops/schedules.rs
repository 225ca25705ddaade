//! Scheduling groups.

use crate::{assert_right, k_contiguous, report};
use fastrand::Rng;
use kernel_dsl::{Kernel, Result, Target};
use kernel_dsl_tests::example;

fn scheduled(schedule: &str) -> Result<Kernel> {
    let shape =
        "tile(M = 64, N = 64, K = 64), waves(M = 2, N = 2), mma = (16, 16, 16), lds_buffers = 2";
    k_contiguous(&format!("target = gfx942, {shape}, schedule = {schedule}"), "bf16").compile()
}

/// A letter for each instruction of the steady loop that starts with one of the prefixes.
fn letters(kernel: &Kernel, classes: &[(&str, char)]) -> String {
    let asm = &kernel.compiled(kernel.source().targets[0]).unwrap().asm;
    let trip = asm.split_once("; ---- steady loop\n").unwrap().1.split_once("s_cbranch").unwrap().0;
    let letter = |line: &str| {
        classes.iter().find(|class| line.trim().starts_with(class.0)).map(|class| class.1)
    };
    trip.lines().filter_map(letter).collect()
}

const MFMA: (&str, char) = ("v_mfma", 'M');

#[test]
fn the_assembly_has_the_order_asked_for() {
    let kernel =
        scheduled("[repeat(2, [mfma(3), ds_read(2)]), sync(1, [mfma(10), vmem_read(2), mfma(2)])]")
            .unwrap();
    assert!(letters(&kernel, &[MFMA, ("ds_read", 'R')]).starts_with("MMMRRMMMRR"));
    assert!(letters(&kernel, &[MFMA, ("buffer_load", 'G')]).starts_with("MMMMMMMMMMGGMM"));
    assert!(report(&kernel).groups.iter().all(|(group, achieved)| group.size == *achieved));
    assert_eq!(report(&kernel).groups.len(), 7);
}

#[test]
fn an_impossible_order_names_its_dependence() {
    let error = scheduled("[vmem_read(4), ds_write(4)]").err().unwrap().to_string();
    let expected = [
        "group 1, `ds_write(4)`",
        "`ds_write_b64` of line",
        "`buffer_load_dwordx4`",
        "overwrites a register",
    ];
    assert!(expected.iter().all(|part| error.contains(part)), "{error}");
}

#[test]
fn mfma_exp_alternates_transcendentals_with_products() {
    for target in [Target::Gfx942, Target::Gfx950] {
        let source = example("attention", "attention").on(target);
        let kernel = source.with("schedule = mfma_exp_simple").unwrap().compile().unwrap();
        assert!(letters(&kernel, &[MFMA, ("v_exp", 'E')]).contains(&"EM".repeat(8)));
        let kernel = source.with("schedule = mfma_exp").unwrap().compile().unwrap();
        assert!(!letters(&kernel, &[MFMA, ("v_exp", 'E')]).contains("EEEE"));
        assert_right(&kernel, "H=1,M=40,N=400,D=128,E=128");
    }
}

#[test]
fn no_schedule_changes_a_result_or_loses_a_wait() {
    let classes =
        ["mfma", "mfma", "ds_read", "ds_write", "vmem_read", "valu", "salu", "ds | vmem", "alu"];
    let (mut random, mut met) = (Rng::with_seed(3), 0);
    for _ in 0..60 {
        let mut sequence = || {
            let group =
                |_| format!("{}({})", classes[random.usize(..classes.len())], random.u8(1..3));
            (0..4).map(group).collect::<Vec<_>>().join(", ")
        };
        match scheduled(&format!("[{}, sync(1, [{}])]", sequence(), sequence())) {
            Ok(kernel) => {
                assert_right(&kernel, "M=64,N=64,K=330");
                met += 1;
            }
            Err(error) => assert!(error.to_string().contains("group "), "{error}"),
        }
    }
    assert!(met >= 20, "only {met} schedules could be met");
}
