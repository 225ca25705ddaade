//! Bad input gets an error that names the cause, and never a panic.

use crate::{simulate, source};
use kernel_dsl_sim::Arch::{self, Gfx942, Gfx950, Gfx1201, Gfx1250};
use kernel_dsl_sim::capture::{Buffer, Expect};
use kernel_dsl_sim::formats::Dtype;
use kernel_dsl_sim::{Capture, Launch, Options, Program};
use std::fs;

#[test]
fn a_bad_instruction_is_named_with_its_line() {
    #[rustfmt::skip]
    let cases = [
        (Gfx942, "v_frobnicate_b32 v0, what", "unknown instruction `v_frobnicate_b32`"),
        (Gfx942, "v_cvt_pk_bf16_f32 v0, v0, v0", "for gfx942"),
        (Gfx950, "v_mfma_f32_16x16x8_xf32 v[8:11], v[2:3], v[4:5], 0", "for gfx950"),
        (Gfx1250, "v_wmma_f32_16x16x16_f16 v[8:15], v[2:5], v[2:5], 0", "for gfx1250"),
        (Gfx1201, "s_barrier", "for gfx1201"),
        (Gfx942, "v_add_u32 v0, v1", "operand 3 is missing"),
        (Gfx942, "v_mov_b32 v0, v1, v2", "takes 2 operands"),
        (Gfx942, "v_mov_b32 v256, 0", "no registers"),
        (Gfx942, "v_add_f32 v0, a0, v0", "cannot read AGPRs"),
        (Gfx942, "ds_read_b64 v[3:4], v1", "aligned"),
        (Gfx942, "ds_read_b64 v2, v1", "2 registers wide"),
        (Gfx942, "buffer_load_dword v2, v1, s[4:7], 0 offen offset:4096", "from 0 to 4095"),
        (Gfx942, "buffer_load_dwordx4 v1, s[4:7], 0 offen lds", "cannot load 16 bytes"),
        (Gfx942, "ds_read_b32 v2, v1 gds", "`gds`"),
        (Gfx942, "s_waitcnt lgkmcnt(16)", "from 0 to 15"),
        (Gfx942, "s_branch nowhere", "no label `nowhere`"),
        (Gfx942, "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 2), 3", "rounding"),
    ];
    for (arch, body, cause) in cases {
        let message = simulate(&source(arch, body), 1, Options::default()).unwrap_err().to_string();
        assert!(
            message.starts_with("line 12: ") && message.contains(cause) && message.contains(body),
            "{message}"
        );
    }
}

#[test]
fn lenient_parsing_keeps_what_it_does_not_know() {
    let program =
        Program::parse_lenient("v_frobnicate v[2:3], v5 ; why\ns_endpgm", "", Some(Gfx942))
            .unwrap();
    let unknown = &program.instructions[0];
    assert_eq!(
        [&unknown.writes[0].to_string(), &unknown.reads[0].to_string(), &unknown.comment],
        ["v[2:3]", "v5", "why"]
    );
}

/// Swaps words and characters of valid instructions at random, and runs whatever still parses.
#[test]
fn damaged_assembly_never_panics() {
    let samples = "v_mfma_f32_32x32x8_f16 a[0:15], v[2:3], v[4:5], 1.0 cbsz:0 blgp:1 | v_mfma_f32_4x4x4_16b_f16 v[8:11], v[2:3], v[4:5], v[8:11] cbsz:2 abid:1 | \
        v_wmma_f16_16x16x16_f16 v[8:11], v[2:5], v[2:5], v[8:11] | v_wmma_f32_16x16x32_f16 v[8:15], v[2:9], v[2:9], 0 | v_mfma_f64_4x4x4f64 v[2:3], v[2:3], v[2:3], 0 | \
        v_pk_fma_f32 v[2:3], v[4:5], s[4:5], 2.0 op_sel:[1,0,0] neg_hi:[0,1,0] | v_fma_mixhi_f16 v2, -v0, |v1|, 0.5 op_sel_hi:[1,1,0] clamp | \
        v_add_co_u32_sdwa v2, vcc, sext(v0), v1 dst_sel:BYTE_3 src0_sel:WORD_1 | v_mov_b32_dpp v2, v0 quad_perm:[0,1,2,3] row_mask:0xf bound_ctrl:1 | \
        v_dual_mov_b32 v2, v0 :: v_dual_fmac_f32 v3, v1, v0 | v_cmpx_class_f64 exec, v[0:1], 3 | v_readlane_b32 s8, v0, m0 | v_permlanex16_b32 v2, v0, s4, -1 | \
        ds_read2st64_b64 v[2:5], v1 offset0:1 offset1:255 | ds_read_b64_tr_b8 v[2:3], v1 | ds_swizzle_b32 v2, v0 offset:swizzle(SWAP,16) | ds_cmpst_rtn_b64 v[2:3], v1, v[0:1], v[0:1] | \
        buffer_atomic_cmpswap_x2 v[0:3], v[0:1], s[4:7], s6 idxen offen glc | global_load_lds_dword v1, s[4:5] offset:-4096 | scratch_load_sbyte_d16_hi v2, v1, off | \
        global_store_dwordx3 v[0:1], v[0:2], off | tensor_load_to_lds s[4:7], s[0:7] | s_buffer_load_dwordx16 s[8:23], s[4:7], -4 | s_atomic_inc_x2 s[4:5], s[4:5], 0x3fc glc | \
        s_and_saveexec_b64 s[8:9], 0x7fffffff | s_bfe_i64 s[8:9], s[4:5], 0x7f003f | s_getreg_b32 s8, hwreg(HW_REG_MODE, 31, 32) | s_waitcnt vmcnt(1) & lgkmcnt(0)";
    let samples: Vec<Vec<&str>> =
        samples.split(" | ").map(|sample| sample.split(' ').collect()).collect();
    let (words, mut random, mut ran) = (samples.concat(), fastrand::Rng::with_seed(3), 0);
    let rounds =
        std::env::var("KERNEL_DSL_ROUNDS").map_or(10_000, |rounds| rounds.parse().unwrap());
    for _ in 0..rounds {
        let mut sample = samples[random.usize(..samples.len())].clone();
        for _ in 0..random.usize(..3) {
            let at = random.usize(..sample.len());
            sample[at] = words[random.usize(..words.len())];
        }
        let mut letters: Vec<char> = sample.join(" ").chars().collect();
        if random.bool() {
            let at = random.usize(..letters.len());
            letters[at] = random.choice("0123469 ,:[(-é".chars().collect::<Vec<_>>()).unwrap();
        }

        let (arch, body) = (Arch::ALL[random.usize(..6)], String::from_iter(letters));
        if !needs_assembler(&body, arch) {
            ran += usize::from(
                simulate(
                    &source(arch, &body),
                    1,
                    Options { completes_late: random.bool(), ..Options::default() },
                )
                .is_ok(),
            );
        }
    }
    assert!(ran > rounds / 10, "only {ran} kernels ran");
}

/// LLVM is too slow to be asked thousands of times.
fn needs_assembler(body: &str, arch: Arch) -> bool {
    matches!(
        Program::parse_without_llvm(&source(arch, body), "test"),
        Err(kernel_dsl_sim::Error::NeedsAssembler { .. })
    )
}

fn small_capture() -> Capture {
    let expect = Some(Expect {
        data: [2.0f32; 64].map(f32::to_le_bytes).concat(),
        rtol: 0.0,
        atol: 0.5,
        tolerances: None,
    });
    Capture {
        target: Gfx942,
        asm: source(Gfx942, "v_mov_b32 v2, 2.25 | global_store_dword v1, v2, s[4:5]"),
        symbol: "test".into(),
        launch: Launch { grid: [1; 3], block: [64, 1, 1], dynamic_lds: 0, kernarg: vec![0; 8] },
        buffers: vec![Buffer {
            name: "../d".into(),
            dtype: Dtype::F32,
            data: vec![0; 256],
            kernarg_offset: 0,
            expect,
        }],
    }
}

#[test]
fn a_capture_survives_saving_and_passes_only_within_its_tolerance() {
    let (folder, mut capture) = (tempfile::tempdir().unwrap(), small_capture());
    capture.save(&folder).unwrap();
    assert_eq!(Capture::load(&folder).unwrap(), capture);
    assert!(capture.run(&Options::default()).unwrap().passed());
    capture.buffers[0].expect.as_mut().unwrap().atol = 0.2;
    assert_eq!(capture.run(&Options::default()).unwrap().comparisons[0].wrong, 64);
}

#[test]
fn a_nan_or_an_infinity_must_be_on_both_sides() {
    let floats = |values: [f32; 5]| values.map(f32::to_le_bytes).concat();
    let expect = Some(Expect {
        data: floats([f32::NAN, f32::INFINITY, f32::NAN, 1.0, f32::INFINITY]),
        rtol: 1.0,
        atol: 1.0,
        tolerances: None,
    });
    let buffer = Buffer { expect, ..small_capture().buffers.remove(0) };
    let comparison =
        buffer.compare(&floats([-f32::NAN, f32::INFINITY, 1.0, f32::NAN, 1.0])).unwrap();
    assert_eq!((comparison.wrong, comparison.first_wrong.unwrap().index), (3, 2));
}

#[test]
fn a_damaged_capture_names_the_field() {
    let folder = tempfile::tempdir().unwrap();
    small_capture().save(&folder).unwrap();
    let manifest = folder.path().join("launch.json");
    let sound: String = fs::read_to_string(&manifest).unwrap().split_whitespace().collect();
    #[rustfmt::skip]
    let cases = [
        ("\"format\":1", "\"format\":2", "`format`"), ("gfx942", "gfx9000", "`target`"), ("gfx942", "gfx950", "`target`"),
        ("kernel.s", "other.s", "`asm`"), ("\"test\"", "\"other\"", "symbol `other`"), ("\"grid\":[1,1,1],", "", "`grid`"),
        ("[1,1,1]", "[1,-1,1]", "`grid[1]`"), ("[1,1,1]", "[1,4000000000,4000000000]", "`grid`"), ("[64,1,1]", "[64,1]", "`block`"),
        ("[64,1,1]", "[0,1,1]", "`block`"), ("\"dynamic_lds\":0", "\"dynamic_lds\":65536", "`dynamic_lds`"), ("\"00", "\"0g", "`kernarg`"),
        ("f32", "f31", "`buffers[0].dtype`"), ("0-d.bin", ".", "`buffers[0].file`"), ("offset\":0", "offset\":1", "`buffers[0].kernarg_offset`"),
        ("0-d.expect.bin", "kernel.s", "`buffers[0].expect.file`"), ("0.5", "-0.5", "`buffers[0].expect.atol`"), ("\"expect\"", "\"expekt\"", "expekt"),
    ];
    for (from, to, field) in cases {
        assert!(sound.contains(from), "{from}");
        fs::write(&manifest, sound.replacen(from, to, 1)).unwrap();
        let message = Capture::load(&folder)
            .and_then(|capture| capture.run(&Options::default()))
            .unwrap_err()
            .to_string();
        assert!(message.contains(field), "{message}");
    }
}

#[test]
fn data_among_the_instructions_is_refused_where_it_would_run() {
    for data in [".fill 1, 4, 0xbf810000", ".space 4", ".dc.l 0", ".ascii \"abcd\""] {
        let text = |body: &str| crate::source(kernel_dsl_sim::Arch::Gfx942, body);
        let run = |body: &str| crate::simulate(&text(body), 1, Default::default());
        assert!(
            run(data).unwrap_err().to_string().contains("data among the instructions"),
            "{data}"
        );
        assert!(run(&format!("s_endpgm | {data}")).is_ok(), "{data}");
    }
}
