//! The example hosts in C++ and Python launch exported files, through the stand-in for HIP.

use crate::{fused, matmul::matmul};
use kernel_dsl::{Kernel, Source, Target};
use kernel_dsl_tests::{fake_rocm, output_of, real_rocm, root};
use std::path::Path;
use std::process::Command;

/// The member that Rust's `launch` takes, which is not the first.
fn member(size: &str) -> usize {
    let (kernel, target) = (matmul::kernel(), Target::Gfx942);
    let own = kernel.member(target, &size.parse().unwrap()).unwrap();
    1 + kernel.members(target).unwrap()[1..].iter().position(|&member| member == own).unwrap()
}

fn python(script: &str, description: &Path) -> String {
    let (mut host, rocm) = (Command::new("python3"), fake_rocm());
    host.arg("-B").arg(root().join(script)).arg(description);
    output_of(
        host.env("PYTHONPATH", root().join("examples/hosts"))
            .env("LD_LIBRARY_PATH", rocm.path().join("lib")),
    )
}

#[test]
fn cpp_launches_through_the_header() {
    let (folder, rocm) = (tempfile::tempdir().unwrap(), fake_rocm());
    matmul::kernel().export(Target::Gfx942, &folder).unwrap();
    let mut compiler = Command::new("g++");
    compiler
        .args(["-Wall", "-Werror", "-D__HIP_PLATFORM_AMD__", "-I.", "-isystem"])
        .arg(real_rocm().join("include"));
    compiler.arg(root().join("examples/hosts/launch.cpp")).arg("-L").arg(rocm.path().join("lib"));
    output_of(compiler.arg("-lamdhip64").current_dir(&folder));
    let mut host = Command::new(folder.path().join("a.out"));
    host.env("LD_LIBRARY_PATH", rocm.path().join("lib"));
    assert_eq!(
        output_of(host.current_dir(&folder)),
        format!("4096.0 from member {}\n", member("M=7,N=50,K=4096"))
    );
}

#[test]
fn python_takes_dlpack_tensors_and_a_stream_and_never_waits() {
    let folder = tempfile::tempdir().unwrap();
    matmul::kernel().export(Target::Gfx942, &folder).unwrap();
    let printed = python("tests/tests/hosts/engine.py", &folder.path().join("matmul.gfx942.json"));
    let expected = format!(
        "1.0
8192.0 matmul.gfx942.{}.hsaco 2
`a` is of f16, but must be of bf16
`a` is not in the memory of an AMD GPU
`b` disagrees with an earlier argument about K
`a` must be a tensor, not float
",
        member("M=3,N=16,K=8192")
    );
    assert_eq!(printed, expected);
}

/// Exports of 0.1 have only these fields, and hosts written for them read no others.
#[test]
fn the_top_level_of_a_description_launches_by_itself() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("matmul.gfx942.json");
    for options in
        ["variants(M < 99 => (tile(M = 16)))", "split_k = 3, tile(M = 32, N = 32, K = 32)"]
    {
        let kernel = matmul::kernel().source().with(options).unwrap().compile().unwrap();
        kernel.export(Target::Gfx942, &folder).unwrap();
        assert_eq!(python("examples/hosts/launch.py", &path), "96.0\n");
        let mut fields: serde_json::Map<_, _> =
            serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        fields.retain(|name, _| !["members", "terms", "blocks"].contains(&&**name));
        std::fs::write(&path, serde_json::to_vec(&fields).unwrap()).unwrap();
        assert_eq!(python("examples/hosts/launch.py", &path), "96.0\n");
    }
}

#[test]
fn a_header_with_scalars_and_workspaces_is_plain_c() {
    let folder = tempfile::tempdir().unwrap();
    let kernel = fused::gemm::kernel()
        .source()
        .with("target = gfx950, split_k = 2")
        .unwrap()
        .compile()
        .unwrap();
    let header = kernel.export(Target::Gfx950, &folder).unwrap().pop().unwrap();
    let flags = [
        "-std=c99",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-fsyntax-only",
        "-xc",
        "/dev/null",
        "-include",
    ];
    output_of(Command::new("gcc").args(flags).arg(&header));
    assert!(std::fs::read_to_string(header).unwrap().contains("uint64_t workspace0_bytes;"));
}

fn lookup() -> Kernel {
    Source::parse(include_str!("kernels/lookup.rs")).unwrap().compile().unwrap()
}

const ODD_STRIDE: &str = "the stride of `codes` along `P`, modulo 2, is over 0; `u4` has two elements in a byte, and each row starts on one";

#[test]
fn python_takes_packed_codes_blocks_and_extents() {
    let folder = tempfile::tempdir().unwrap();
    lookup().export(Target::Gfx942, &folder).unwrap();
    let printed = python("tests/tests/hosts/lookup.py", &folder.path().join("lookup.gfx942.json"));
    assert_eq!(printed, format!("5.0 24.0 40.0 0.0\n{ODD_STRIDE}\nK_per_32 is 1, but K is 64\n"));
}

#[test]
fn c_packs_the_same_launch_as_rust_and_refuses_the_same_mistakes() {
    let (folder, kernel) = (tempfile::tempdir().unwrap(), lookup());
    kernel.export(Target::Gfx942, &folder).unwrap();
    let program = r#"#include "lookup.gfx942.h"
        #include <stdio.h>
        int main(void) {
            lookup_gfx942_problem p = {.P_extent = 9, .M_extent = 300, .R_extent = 3, .K_extent = 70,
                .K_per_32_extent = 3, .codes_stride_P = 70, .scales_stride_P = 3, .y_stride_M = 70};
            lookup_gfx942_launch launch;
            if (lookup_gfx942_prepare_member(lookup_gfx942_choose(&p), &p, &launch)) return 1;
            printf("%u ", launch.grid[0]);
            for (size_t at = 0; at < sizeof launch.kernarg; at++) printf("%02x", launch.kernarg[at]);
            p.codes_stride_P = 71;
            printf("\n%s\n", lookup_gfx942_prepare(&p, &launch));
            p.K_per_32_extent = 2;
            puts(lookup_gfx942_prepare(&p, &launch));
        }"#;
    std::fs::write(folder.path().join("main.c"), program).unwrap();
    output_of(Command::new("gcc").args(["-Wall", "-Werror", "main.c"]).current_dir(&folder));
    let printed = output_of(&mut Command::new(folder.path().join("a.out")));
    let lines: Vec<&str> = printed.lines().collect();

    let launch =
        kernel.outline(Target::Gfx942, &"P=9,M=300,R=3,K=70".parse().unwrap()).unwrap().0.launch;
    let kernarg: String = launch.kernarg.iter().map(|byte| format!("{byte:02x}")).collect();
    assert!(lines[0].starts_with(&format!("{} {kernarg}", launch.grid[0])), "{printed}");
    assert_eq!(lines[1], ODD_STRIDE);
    assert!(lines[2].ends_with("it must be that of `K` over 32, rounded up"), "{printed}");
}
