//! What the integration tests share.

pub mod foreign;
pub mod judge;
mod manual;
pub mod mutation;

use kernel_dsl::{Agreement, Buffer, Device, Inputs, Kernel, Number, Result, Source, Target};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

/// The option that builds only the member for large problems, which then takes every size.
pub const ONE_MEMBER: &str = "variants(_ => ())";

/// Compiles the one kernel in `source`, runs it on the simulator for each of its targets at `size`
/// (`"M=33,N=17,K=8,beta=0"`), and compares it with the interpreter.
pub fn check(source: &str, size: &str, inputs: &Inputs) -> Result<Vec<Agreement>> {
    let (kernel, problem) = (Source::parse(source)?.compile()?, size.parse()?);
    let on = |&target| kernel.check(&Device::simulator(target), &problem, inputs);
    kernel.source().targets.iter().map(on).collect()
}

/// Compiles each member again from the options that it prints, which must give the same code.
pub fn reproduce(kernel: &Kernel, target: Target) -> Result<(), String> {
    // A header names the options, and notes what the planner tried first.
    let code = |asm: &str| {
        asm.lines().skip_while(|line| line.starts_with(';')).collect::<Vec<_>>().join("\n")
    };
    for member in kernel.members(target).unwrap() {
        let options = kernel.source_of(member).options();
        let again = kernel.source_of(member).with(&options).and_then(|source| source.compile());
        let again = again.map_err(|error| format!("`{options}` is refused: {error}"))?;
        if again.members(target).unwrap().iter().any(|own| code(&own.asm) != code(&member.asm)) {
            return Err(format!("`{options}` gives other code"));
        }
    }
    Ok(())
}

/// The devices that the device-independent suite runs on: the first GPU if `KERNEL_DSL_DEVICE=hip`,
/// and otherwise a simulator of each target.
pub fn devices() -> Vec<Device> {
    match std::env::var("KERNEL_DSL_DEVICE").as_deref() {
        Ok("hip") => vec![Device::hip(0).unwrap()],
        Ok("simulator") | Err(_) => Target::ALL.iter().copied().map(Device::simulator).collect(),
        Ok(other) => panic!("KERNEL_DSL_DEVICE is `hip` or `simulator`, not `{other}`"),
    }
}

/// Whether a target has MFMA instructions, and with them f32 and f64 products.
pub fn is_cdna(target: Target) -> bool {
    matches!(target, Target::Gfx90a | Target::Gfx942 | Target::Gfx950)
}

/// The names of a target's own e4m3 and e5m2, if it has fp8.
pub fn fp8_types(target: Target) -> Option<[&'static str; 2]> {
    match target {
        Target::Gfx90a | Target::Gfx1100 => None,
        Target::Gfx942 => Some(["f8e4m3fnuz", "f8e5m2fnuz"]),
        _ => Some(["f8e4m3", "f8e5m2"]),
    }
}

/// The dimensions of A and of B in each of the four layouts.
pub const LAYOUTS: [[&str; 2]; 4] =
    [["M, K", "N, K"], ["M, K", "K, N"], ["K, M", "N, K"], ["K, M", "K, N"]];

/// The text of a plain product, given the types and the dimensions of A, B and D.
pub fn gemm_source(attribute: &str, [a, b, d]: [&str; 3], [x, y, z]: [&str; 3]) -> String {
    let sum = match a {
        "i8" => "i32",
        "f64" => "f64",
        _ => "f32",
    };
    format!(
        "#[gemm_kernel({attribute})]
fn gemm<M, N, K>(a: &Tensor<{a}, ({x})>, b: &Tensor<{b}, ({y})>, d: &mut Tensor<{d}, ({z})>) {{
    let mut acc = zeros::<{sum}, (M, N)>();
    for k in K::tiles() {{
        acc += dot::<K>(a.load(k), b.load(k));
    }}
    d.store(acc.cast::<{d}>());
}}"
    )
}

/// A dense buffer whose element at each flat index is the nearest to `value`'s.
pub fn filled<T: Number>(
    device: &Device,
    shape: &[usize],
    value: impl Fn(usize) -> f64,
) -> Buffer<T> {
    let data: Vec<T> = (0..shape.iter().product()).map(|index| T::nearest(value(index))).collect();
    device.upload(&data, shape).unwrap()
}

/// The top of the workspace.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Runs a command that must succeed, and returns its standard output.
pub fn output_of(command: &mut Command) -> String {
    let output =
        command.output().unwrap_or_else(|cause| panic!("{command:?}: {cause}; run .ci/test"));
    let [out, errors] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?} failed:\n{out}{errors}");
    out.into_owned()
}

/// A ROCm folder whose HIP runtime is the stand-in, which Cargo builds beside the test programs.
pub fn fake_rocm() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let built = std::env::current_exe().unwrap().with_file_name("libfake_hip.so");
    std::fs::create_dir(folder.path().join("lib")).unwrap();
    for name in ["lib/libamdhip64.so", "lib/libfake_hip.so"] {
        std::os::unix::fs::symlink(&built, folder.path().join(name)).unwrap();
    }
    folder
}

/// A ROCm folder with the real HIP runtime and its headers, which are installed on first use.
pub fn real_rocm() -> PathBuf {
    output_of(Command::new(root().join(".ci/setup")).arg("hip"));
    root().join("target/tools/rocm")
}

/// Runs some tests of the current test program again, in a process with these variables set.
pub fn rerun(tests: &[&str], variables: &[(&str, &OsStr)]) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    let output = output_of(command.args(tests).arg("--exact").envs(variables.iter().copied()));
    assert!(output.contains(&format!("ok. {} passed", tests.len())), "{output}");
}

/// A kernel from one of the examples' files, to compile at run time.
pub fn example(file: &str, kernel: &str) -> Source {
    Source::read(root().join(format!("examples/src/{file}.rs")), Some(kernel)).unwrap()
}

/// One of several kernels in some text.
pub fn kernel_in(text: &str, kernel: &str) -> Source {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    Source::read(&file, Some(kernel)).unwrap_or_else(|error| panic!("{error}\n{text}"))
}
