//! Small hand-written kernels, each sound or with one known fault.

mod bad_input;
mod hazards;
mod memory;
mod semantics;
mod synchronisation;

use kernel_dsl_sim::{Arch, Finding, FindingKind, Launch, Memory, Options, Program, Result, run};

const BUFFER_BYTES: usize = 1024;

/// A kernel around `body`, whose statements are separated by `|`, with spaces around it.
///
/// It has a buffer of 1024 bytes at s[4:5], with a resource for it in s[4:7], and as much LDS. v0 is
/// the work-item's id, and v1 four times that.
fn source(arch: Arch, body: &str) -> String {
    let (wait, offset) = (
        if arch.is_gfx12() { "s_wait_kmcnt 0" } else { "s_waitcnt lgkmcnt(0)" },
        if arch.is_cdna() { ".amdhsa_accum_offset 64" } else { "" },
    );
    let resource = match arch {
        Arch::Gfx1250 => "s_mov_b32 s6, 8 | s_mov_b32 s7, 0",
        Arch::Gfx1100 | Arch::Gfx1201 => "s_movk_i32 s6, 1024 | s_mov_b32 s7, 0x31027000",
        _ => "s_movk_i32 s6, 1024 | s_mov_b32 s7, 0x27000",
    };
    let vgprs = if arch == Arch::Gfx1250 { 512 } else { 96 };
    format!(
        ".amdgcn_target \"amdgcn-amd-amdhsa--{arch}\" | .text | .globl test | .p2align 8 | .type test,@function | test: | \
         s_load_dwordx2 s[4:5], s[0:1], 0 | v_lshlrev_b32 v1, 2, v0 | {resource} | {wait} | {body} | s_endpgm | .rodata | .p2align 6 | \
         .amdhsa_kernel test | .amdhsa_user_sgpr_kernarg_segment_ptr 1 | .amdhsa_kernarg_size 8 | .amdhsa_group_segment_fixed_size 1024 | \
         .amdhsa_next_free_vgpr {vgprs} | .amdhsa_next_free_sgpr 32 | .amdhsa_float_denorm_mode_32 3 | {offset} | .end_amdhsa_kernel | "
    )
    .replace(" | ", "\n")
}

/// Runs one workgroup on a buffer whose dwords count up. Returns the findings and the buffer.
fn simulate(text: &str, waves: u32, options: Options) -> Result<(Vec<Finding>, Vec<u32>)> {
    let (program, mut memory) = (Program::parse(text, "test")?, Memory::new());
    let mut bytes: Vec<u8> = (0..BUFFER_BYTES as u32 / 4).flat_map(u32::to_le_bytes).collect();
    let address = memory.upload("data", &bytes)?;
    let block = [waves * program.arch.wave_size() as u32, 1, 1];
    let outcome = run(
        &program,
        &Launch { grid: [1; 3], block, dynamic_lds: 0, kernarg: address.to_le_bytes().into() },
        &mut memory,
        &options,
    )?;
    memory.read(address, &mut bytes)?;
    Ok((
        outcome.findings,
        bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect(),
    ))
}

fn findings(arch: Arch, waves: u32, body: &str) -> Vec<Finding> {
    simulate(&source(arch, body), waves, Options { loop_limit: 1 << 18, ..Options::default() })
        .unwrap()
        .0
}

/// `body` has a fault of this kind with `wrong` in place of its `?`, and none at all with `right`.
#[track_caller]
fn assert_fixed_by(
    arch: Arch,
    waves: u32,
    kind: FindingKind,
    body: &str,
    [wrong, right]: [&str; 2],
) {
    let found = findings(arch, waves, &body.replace('?', wrong));
    assert!(
        found.iter().any(|finding| finding.kind == kind),
        "no {kind} on {arch} with `{wrong}` in `{body}`: {found:#?}"
    );
    assert_eq!(
        findings(arch, waves, &body.replace('?', right)),
        [],
        "on {arch} with `{right}` in `{body}`"
    );
}

/// The buffer after one wave has run a sound `body`.
#[track_caller]
fn buffer_after(arch: Arch, body: &str) -> Vec<u32> {
    let (found, buffer) = simulate(&source(arch, body), 1, Options::default()).unwrap();
    assert_eq!(found, [], "in `{body}`");
    buffer
}
