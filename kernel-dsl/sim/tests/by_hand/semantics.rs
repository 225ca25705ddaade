//! Each chip's numerics, and the ways in which people write assembly.

use crate::{buffer_after, simulate, source};
use kernel_dsl_sim::Arch::{self, Gfx90a, Gfx942, Gfx950, Gfx1250};
use kernel_dsl_sim::Options;

/// What `body` leaves in lane 0 of v8, given the bits of v2 and v3, and of v4 and v5.
fn result(arch: Arch, [a, b]: [u32; 2], body: &str) -> u32 {
    let inputs = format!(
        "v_mov_b32 v2, {a} | v_mov_b32 v3, {a} | v_mov_b32 v4, {b} | v_mov_b32 v5, {b} | v_mov_b32 v8, 0 | s_nop 1"
    );
    buffer_after(arch, &format!("{inputs} | {body} | s_nop 15 | global_store_dword v1, v8, s[4:5]"))
        [0]
}

#[test]
fn only_gfx90a_flushes_subnormal_factors() {
    let sum = |arch| {
        f32::from_bits(result(
            arch,
            [0x0200_0200, 0x3c00_3c00],
            "v_mfma_f32_16x16x16f16 v[8:11], v[2:3], v[4:5], 0",
        ))
    };
    assert_eq!([sum(Gfx90a), sum(Gfx942)], [0.0, 16.0 / 32768.0]);
}

#[test]
fn xf32_truncates() {
    let factors = [1.0 + 3.0 / 4096.0, 1.0].map(f32::to_bits);
    assert_eq!(
        f32::from_bits(result(
            Gfx942,
            factors,
            "v_mfma_f32_16x16x8_xf32 v[8:11], v[2:3], v[4:5], 0"
        )),
        8.0
    );
}

#[test]
fn fp8_has_each_chips_flavour() {
    let widen = |arch, byte: u32| {
        f32::from_bits(result(arch, [byte << 8, 0], "v_cvt_f32_fp8_sdwa v8, v2 src0_sel:BYTE_1"))
    };
    assert_eq!([widen(Gfx942, 0x40), widen(Gfx950, 0x40)], [1.0, 2.0]);
    assert!(widen(Gfx942, 0x80).is_nan() && widen(Gfx950, 0x80) == 0.0);
    let narrow = |arch| {
        result(arch, [-0.0, 466.0].map(f32::to_bits), "v_cvt_pk_fp8_f32 v8, v2, v4 op_sel:[0,0,1]")
    };
    assert_eq!([narrow(Gfx942), narrow(Gfx950)], [0x8000_0000, 0x7f80_0000]);
}

#[test]
fn conversions_round_as_they_say() {
    assert_eq!(
        result(Gfx950, [0x3f80_8000, 0x3f81_8000], "v_cvt_pk_bf16_f32 v8, v2, v4"),
        0x3f82_3f80
    );
    assert_eq!(
        result(Gfx942, [1.0009, -1e9].map(f32::to_bits), "v_cvt_pkrtz_f16_f32 v8, v2, v4"),
        0xfbff_3c00
    );
}

#[test]
fn the_mode_decides_whether_subnormals_survive() {
    let double = "v_add_f32 v8, v2, v2";
    assert_eq!(result(Gfx942, [3, 0], double), 6);
    assert_eq!(
        result(
            Gfx942,
            [3, 0],
            &format!("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 2), 0 | {double}")
        ),
        0
    );
}

#[test]
fn the_upper_bits_of_vgprs_go_by_operand() {
    assert_eq!(
        result(
            Gfx1250,
            [5, 0],
            "s_set_vgpr_msb 0x40 | v_mov_b32 v2, 30 | s_set_vgpr_msb 0x4004 | v_sub_nc_u32 v8, v2, v2 | s_set_vgpr_msb 0x400"
        ),
        -25i32 as u32
    );
}

#[test]
fn symbols_comments_and_spacing_change_nothing() {
    let body = ".set base, 2 | step = base * 3 /* six, | on two lines */ | V_ADD_U32 v[base+0], step-1, v0 // ; /* | \
                here: s_nop 0 ; label: | buffer_store_dword v[base:base],v1,s[4:4+3],0, offen, offset:2*base";
    let text = source(Gfx942, body);
    for text in [text.replace('\n', "\r\n"), format!("\u{feff}{}", text.replace(' ', " \t")), text]
    {
        assert_eq!(simulate(&text, 1, Options::default()).unwrap().1[..4], [0, 5, 6, 7]);
    }
}

#[test]
fn macros_and_computed_jumps_go_through_llvm_and_keep_their_lines() {
    let body = ".macro bump by | v_add_u32 v0, \\by, v0 | .endm | .rept 3 | bump 2 | .endr | s_getpc_b64 s[8:9] | from: | s_add_u32 s8, s8, far-from | \
                s_addc_u32 s9, s9, 0 | s_setpc_b64 s[8:9] | bump 50 | far: | global_store_dword v1, v0, s[4:5] | ds_read_b32 v2, v1 offset:1000";
    let text = source(Gfx942, body);
    let (found, buffer) = simulate(&text, 1, Options::default()).unwrap();
    assert_eq!(buffer[..2], [6, 7]);
    assert_eq!(
        text.lines().nth(found[0].lines[0].line as usize - 1),
        Some("ds_read_b32 v2, v1 offset:1000")
    );
}

#[test]
fn the_clock_moves_on_and_must_be_waited_for() {
    let body = "s_memrealtime s[8:9] | s_memtime s[10:11] | ? | s_sub_u32 s8, s10, s8 | v_mov_b32 v2, s8 | \
                global_store_dword v1, v2, s[4:5]";
    let (arch, wait) = (kernel_dsl_sim::Arch::Gfx942, "s_waitcnt lgkmcnt(0)");
    crate::assert_fixed_by(arch, 1, kernel_dsl_sim::FindingKind::MissingWait, body, ["", wait]);
    assert!((1..1 << 20).contains(&crate::buffer_after(arch, &body.replace('?', wait))[0]));
}

#[test]
fn a_scale_cannot_overflow_a_factor() {
    // Each of 128 products is 448 * 2^127 times 2^-9 * 2^-127, in e4m3.
    let factors: String = (8..24)
        .map(|index| {
            format!(
                "v_mov_b32 v{index}, {} | ",
                if index < 16 { "0x7e7e7e7e" } else { "0x01010101" }
            )
        })
        .collect();
    let body = factors
        + "v_mov_b32 v2, 254 | v_mov_b32 v3, 0 | s_nop 1 | \
           v_mfma_scale_f32_16x16x128_f8f6f4 v[4:7], v[8:15], v[16:23], 0, v2, v3 op_sel_hi:[0,0,0] | \
           s_nop 15 | global_store_dword v1, v4, s[4:5]";
    assert_eq!(f32::from_bits(crate::buffer_after(kernel_dsl_sim::Arch::Gfx950, &body)[0]), 112.0);
}
