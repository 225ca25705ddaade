//! The example hosts in C++ and Python launch exported files, through the stand-in for HIP.

use crate::{fused, matmul::matmul};
use kernel_dsl::Target;
use kernel_dsl_tests::{fake_rocm, output_of, real_rocm, root};
use std::process::Command;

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
    host.arg("matmul.gfx942.hsaco").env("LD_LIBRARY_PATH", rocm.path().join("lib"));
    assert_eq!(output_of(host.current_dir(&folder)), "96.0\n");
}

#[test]
fn python_launches_through_the_description() {
    let (folder, rocm) = (tempfile::tempdir().unwrap(), fake_rocm());
    for options in ["", "split_k = 3, tile(M = 32, N = 32, K = 32)"] {
        let kernel = matmul::kernel().source().with(options).unwrap().compile().unwrap();
        kernel.export(Target::Gfx942, &folder).unwrap();
        let mut host = Command::new("python3");
        host.arg(root().join("examples/hosts/launch.py"))
            .arg(folder.path().join("matmul.gfx942.json"));
        assert_eq!(output_of(host.env("LD_LIBRARY_PATH", rocm.path().join("lib"))), "96.0\n");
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
