//! The model of RDNA against the figures of hardware traces, on one wave's loops.

use kernel_dsl_sim::timing::{self, Chip};
use kernel_dsl_sim::{Arch, Launch, Program};

/// The cycles that each copy of `body` adds to a loop, with so many waves on each SIMD.
fn cycles(arch: Arch, waves: u32, body: &str) -> f64 {
    let trip = |copies: usize| {
        let text = format!(
            "k:\ns_movk_i32 s4, 100\nv_lshlrev_b32 v1, 2, v0\ntop:\n{}s_sub_u32 s4, s4, 1\n\
             s_cmp_lg_u32 s4, 0\ns_cbranch_scc1 top\ns_endpgm\n.amdhsa_kernel k\n\
             .amdhsa_group_segment_fixed_size 4096\n.amdhsa_next_free_vgpr 64\n\
             .amdhsa_next_free_sgpr 8\n.end_amdhsa_kernel",
            (body.replace(" | ", "\n") + "\n").repeat(copies)
        );
        let program = Program::parse_for(&text, "", arch).unwrap();
        let launch =
            Launch { grid: [1; 3], block: [128 * waves, 1, 1], dynamic_lds: 0, kernarg: vec![] };
        let timing = timing::model(&program, &launch, &[], &Chip::of(arch).unwrap()).unwrap();
        timing.steady.unwrap().cycles_per_trip
    };
    (trip(48) - trip(16)) / 32.0
}

#[test]
fn instructions_take_what_the_traces_show() {
    let wmma = "v_wmma_f32_16x16x16_f16 v[24:31], ?, ?, v[24:31]";
    for (arch, factor, product, wait, barrier) in [
        (Arch::Gfx1100, "v[8:15]", 32.0, "s_waitcnt lgkmcnt(0)", "s_barrier"),
        (
            Arch::Gfx1201,
            "v[8:11]",
            16.0,
            "s_wait_dscnt 0",
            "s_barrier_signal -1 | s_barrier_wait -1",
        ),
    ] {
        let wmma = wmma.replace('?', factor);
        for (waves, body, wanted) in [
            (1, "v_add_f32 v2, v3, v4", 1.0),
            (1, "v_add_f32 v2, v2, v4", 5.0),
            (5, "v_add_f32 v2, v2, v4", 5.0),
            (1, "v_exp_f32 v2, v3", 4.0),
            (1, "v_exp_f32 v2, v3 | v_add_f32 v5, v3, v4 | v_add_f32 v6, v3, v4", 4.0),
            (1, &format!("ds_load_b32 v2, v1 | {wait}"), 34.0),
            (1, barrier, 21.0),
            (1, &wmma, product),
            (2, &format!("{wmma} | v_add_f32 v2, v3, v4"), 2.0 * (product + 1.0)),
        ] {
            let got = cycles(arch, waves, body);
            assert!((got / wanted - 1.0).abs() < 0.08, "{arch}, {waves} of `{body}`: {got}");
        }
    }
}
