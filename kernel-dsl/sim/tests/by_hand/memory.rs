//! Bounds, range checks and undefined values.

use crate::{assert_fixed_by, buffer_after};
use kernel_dsl_sim::Arch::{self, Gfx942, Gfx950, Gfx1100, Gfx1201, Gfx1250};
use kernel_dsl_sim::FindingKind::{
    DisputedBehaviour, OutOfBounds, UndeclaredRegister, UndefinedValue,
};

#[test]
fn one_byte_too_far_is_out_of_bounds() {
    for body in [
        "global_load_dword v2, v1, s[4:5] offset:?",
        "global_store_dword v1, v0, s[4:5] offset:?",
        "ds_read_b32 v2, v1 offset:?",
    ] {
        assert_fixed_by(Gfx942, 1, OutOfBounds, body, ["769", "768"]);
    }
    assert_fixed_by(
        Gfx942,
        1,
        OutOfBounds,
        "global_load_ubyte v2, v1, s[4:5] offset:?",
        ["-1", "0"],
    );
    assert_fixed_by(Gfx942, 1, OutOfBounds, "s_load_dwordx2 s[8:9], s[4:5], ?", ["1020", "1016"]);
    assert_fixed_by(
        Gfx942,
        1,
        OutOfBounds,
        "s_mov_b32 s6, ? | buffer_load_dword v2, v1, s[4:7], 0 offen offset:1000",
        ["2048", "1024"],
    );
    // The buffer straddles a multiple of 4 GiB.
    assert_fixed_by(
        Gfx942,
        1,
        OutOfBounds,
        "s_add_u32 s4, s4, 600 | ? | s_load_dword s8, s[4:5], 0",
        ["", "s_addc_u32 s5, s5, 0"],
    );
}

#[test]
fn registers_must_be_declared() {
    assert_fixed_by(Gfx942, 1, UndeclaredRegister, "v_mov_b32 ?, 0", ["v96", "v95"]);
    let beside_agprs = "v_accvgpr_write_b32 a0, 0 | v_mov_b32 ?, 0";
    assert_fixed_by(Gfx942, 1, UndeclaredRegister, beside_agprs, ["v64", "v63"]);
    buffer_after(Gfx1100, "s_mov_b32 s40, 0");
    assert_fixed_by(Gfx942, 1, UndeclaredRegister, "v_accvgpr_write_b32 ?, 0", ["a32", "a31"]);
    assert_fixed_by(Gfx942, 1, UndeclaredRegister, "s_mov_b32 ?, 0", ["s32", "s31"]);
    assert_fixed_by(
        Gfx1250,
        1,
        UndeclaredRegister,
        "s_set_vgpr_msb ? | v_mov_b32 v0, 0",
        ["0x80", "0x40"],
    );
}

#[test]
fn a_buffer_is_clipped_dword_by_dword() {
    for arch in Arch::ALL {
        let (zero, wait) = if arch.is_gfx12() {
            ("null", "s_wait_loadcnt 0")
        } else {
            ("0", "s_waitcnt vmcnt(0)")
        };
        let body = format!(
            "buffer_load_dwordx2 v[2:3], v1, s[4:7], {zero} offen offset:1016 | {wait} | buffer_store_dword v3, v1, s[4:7], {zero} offen | buffer_store_dword v2, v1, s[4:7], {zero} offen offset:1016"
        );
        let buffer = buffer_after(arch, &body);
        assert_eq!((&buffer[..3], &buffer[253..]), (&[255, 0, 0][..], &[253, 254, 255][..]));
    }
}

#[test]
fn disputed_readings_are_reported() {
    let scalar_offset = "s_movk_i32 s8, ? | buffer_load_dword v2, v1, s[4:7], s8 offen";
    assert_fixed_by(Gfx942, 1, DisputedBehaviour, scalar_offset, ["772", "768"]);
    for arch in [kernel_dsl_sim::Arch::Gfx950, Gfx1250] {
        buffer_after(arch, &scalar_offset.replace('?', "1000"));
    }
    assert_fixed_by(
        Gfx942,
        1,
        DisputedBehaviour,
        "buffer_load_dword v2, v1, s[4:7], 0 offen offset:?",
        ["2", "4"],
    );
    assert_fixed_by(
        Gfx942,
        1,
        DisputedBehaviour,
        "s_mov_b32 s6, ? | buffer_load_dword v2, v1, s[4:7], 0 offen",
        ["6", "8"],
    );
    assert_fixed_by(
        Gfx942,
        1,
        DisputedBehaviour,
        "v_mov_b32 v2, ? | buffer_load_dword v2, v2, s[4:7], 0 offen offset:8",
        ["-4", "0x80000000"],
    );
    let factors: String =
        (8..16).map(|register| format!("v_and_b32 v{register}, ?, v0 | ")).collect();
    assert_fixed_by(
        Gfx1100,
        1,
        DisputedBehaviour,
        &(factors + "v_wmma_f32_16x16x16_f16 v[16:23], v[8:15], v[8:15], 0"),
        ["31", "15"],
    );
}

#[test]
fn undefined_values_matter_only_where_they_arrive() {
    let store = "s_nop 1 | global_store_dword v1, v2, s[4:5]";
    #[rustfmt::skip]
    let cases = [
        ("v_add_f32 v2, ?, v0", ["v9", "v1"]),
        ("v_mul_f32 v2, 0, ?", ["v9", "v1"]),
        ("v_sub_u32 v2, v9, ?", ["v10", "v9"]),
        ("v_cmp_gt_u32 vcc, ?, v0 | s_nop 1 | v_cndmask_b32 v2, v9, v0, vcc", ["63", "64"]),
        ("v_cmp_eq_u32 vcc, 5, ? | s_nop 1 | v_cndmask_b32 v2, v1, v0, vcc", ["v9", "v0"]),
        ("s_mov_b32 s8, ? | v_perm_b32 v2, v9, v0, s8", ["0x04020100", "0x0c020100"]),
        ("v_fma_mixlo_f16 v2, v0, v0, v0 | ?", ["", "v_fma_mixhi_f16 v2, v0, v0, v0"]),
        ("? v1, v0 | ds_read_b32 v2, v1 | s_waitcnt lgkmcnt(0)", ["ds_write_b16", "ds_write_b32"]),
        ("ds_write_b32 v1, ? | ds_read_b32 v2, v1 | s_waitcnt lgkmcnt(0)", ["v9", "v0"]),
        ("v_writelane_b32 v9, 1, 3 | s_nop 0 | v_readlane_b32 s8, v9, ? | s_nop 1 | v_mov_b32 v2, s8", ["4", "3"]),
        ("s_load_dword s8, s[0:1], ? | s_waitcnt lgkmcnt(0) | v_mov_b32 v2, s8", ["8", "4"]),
        ("s_mov_b64 exec, 3 | v_mov_b32 v2, 0 | s_mov_b64 exec, ?", ["7", "2"]),
        // Only row 0 of A is defined, and so only the first result of the first 16 lanes.
        ("s_mov_b32 exec_lo, 0x10001 | s_mov_b32 exec_hi, 0x10001 | v_mov_b32 v9, 0 | s_mov_b64 exec, -1 | s_nop 1 | \
          v_mfma_f32_16x16x4f32 v[2:5], v9, v0, 0 | s_nop 9 | s_mov_b64 exec, ?", ["0x1ffff", "0xffff"]),
    ];
    for (body, choices) in cases {
        assert_fixed_by(Gfx942, 1, UndefinedValue, &format!("{body} | {store}"), choices);
    }
    assert_fixed_by(
        Gfx942,
        1,
        UndefinedValue,
        "buffer_store_dword v9, v1, s[4:7], 0 offen offset:?",
        ["1020", "1024"],
    );
    assert_fixed_by(Gfx942, 1, UndefinedValue, "ds_read_b32 v2, ?", ["v9", "v1"]);
    assert_fixed_by(
        Gfx942,
        1,
        UndefinedValue,
        "s_cmp_eq_u32 ?, 5 | s_cbranch_scc1 next | next:",
        ["s20", "s6"],
    );
    assert_fixed_by(Gfx942, 1, UndefinedValue, "v_cmpx_eq_u32 vcc, 5, ?", ["v9", "v0"]);
}

#[test]
fn d16_loads_clear_the_other_half_where_there_is_ecc() {
    let body = |wait| {
        format!(
            "v_mov_b32 v2, 9 | global_load_short_d16_hi v2, v1, s[4:5] | {wait} | global_store_dword v1, v2, s[4:5]"
        )
    };
    assert_eq!(buffer_after(Gfx942, &body("s_waitcnt vmcnt(0)"))[3], 3 << 16);
    assert_eq!(buffer_after(Gfx1201, &body("s_wait_loadcnt 0"))[3], 3 << 16 | 9);
}

#[test]
fn direct_loads_fill_lds_by_lane() {
    let body = "v_mul_u32_u24 v2, 64, v0 | s_mov_b64 exec, 0x1ffff | s_mov_b32 m0, 32 | s_nop 0 | buffer_load_dwordx4 v2, s[4:7], 0 offen offset:16 lds | \
                s_waitcnt vmcnt(0) | s_mov_b64 exec, -1 | ds_read_b32 v3, v1 offset:64 | s_waitcnt lgkmcnt(0) | global_store_dword v1, v3, s[4:5]";
    let buffer = buffer_after(Gfx950, body);
    assert_eq!(
        (&buffer[..5], &buffer[59..65]),
        (&[20, 21, 22, 23, 36][..], &[247, 0, 0, 0, 0, 64][..])
    );
}

#[test]
fn the_tensor_data_mover_pads_and_clips() {
    // A tile of 3 rows of 4 dwords, of which 2 rows of 3 are in the tensor, with a dword of padding after each row.
    let group_1 = [0x0052_0000, 3 << 16, 2 << 16, 4 << 16, 3, 10, 0, 0];
    let descriptor: String = (12..)
        .zip(group_1)
        .map(|(register, word)| format!("s_mov_b32 s{register}, {word} | "))
        .collect();
    let body = format!(
        "{descriptor} v_mov_b32 v2, 99 | ds_store_b32 v1, v2 | s_wait_dscnt 0 | s_mov_b32 s8, 1 | s_mov_b32 s9, 0 | s_add_u32 s10, s4, 4 | \
         s_or_b32 s11, s5, 0x80000000 | tensor_load_to_lds s[8:11], s[12:19] | ? | ds_load_b32 v2, v1 | s_wait_dscnt 0 | global_store_b32 v1, v2, s[4:5]"
    );
    assert_eq!(
        buffer_after(Gfx1250, &body.replace('?', "s_wait_tensorcnt 0"))[..16],
        [1, 2, 3, 0, 99, 11, 12, 13, 0, 99, 0, 0, 0, 0, 99, 99]
    );
    assert_fixed_by(
        Gfx1250,
        1,
        kernel_dsl_sim::FindingKind::MissingWait,
        &body,
        ["s_wait_tensorcnt 1", "s_wait_tensorcnt 0"],
    );
}
