//! The commands that read a kernel from a Rust file, and `import`.
#![cfg(feature = "cli")]

use std::process::Command;
use tempfile::TempDir;

const KERNELS: &str = "
#[gemm_kernel(target = gfx942, tile(M = 32, N = 32, K = 32))]
fn product<M, N, K>(a: &Tensor<f16, (M, K)>, b: &Tensor<f16, (N, K)>, d: &mut Tensor<f32, (M, N)>) {
    let mut acc = zeros::<f32, (M, N)>();
    for k in K::tiles() { acc += dot::<K>(a.load(k), b.load(k)); }
    d.store(acc);
}
#[gemm_kernel(target = gfx942)]
fn fill<N>(d: &mut Tensor<f32, (N,)>) { d.store(1.0); }";

const LOGIC: &str =
    "[{}, x, gfx950, [], {DataType: 7}, [{MacroTile0: 64, MacroTile1: 32, DepthU: 64}]]";

fn folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let misspelt = KERNELS.replace("d.store(acc)", "d.store(ac)");
    for (name, text) in [("k.rs", KERNELS), ("bad.rs", &misspelt), ("logic.yaml", LOGIC)] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    folder
}

/// Runs the program, checks its exit code, and returns its standard output and standard error.
fn run(folder: &TempDir, arguments: &str, code: i32) -> [String; 2] {
    let mut program = Command::new(env!("CARGO_BIN_EXE_kernel-dsl"));
    let output = program.args(arguments.split(' ')).current_dir(folder).output().unwrap();
    let texts = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(code), "{arguments}: {texts:?}");
    texts
}

#[test]
fn build_check_and_export() {
    let folder = folder();
    let [asm, report] =
        run(&folder, "build k.rs --kernel product --set tile(M=64) --size M=512,N=512,K=512", 0);
    assert!(
        asm.contains("v_mfma")
            && report.contains("tile(M = 64, N = 32, K = 32)")
            && report.contains("modelled")
    );
    let dump = |pass| run(&folder, &format!("build k.rs --kernel product --dump-after {pass}"), 0);
    let [early, late] = ["simplify", "grid"].map(|pass| dump(pass)[0].clone());
    assert!(
        early.contains("dot") && late.len() > early.len() && !late.contains("v_mfma"),
        "{late}"
    );
    let check = "check k.rs --kernel product --target gfx90a,GFX1201 --size M=33,N=5,K=70 --pad 1 --misalign --capture out";
    assert_eq!(run(&folder, check, 0)[0].matches("165 elements match").count(), 2);
    assert!(run(&folder, "run out/0000 out/0001", 0)[0].contains("2 of 2 captures passed"));
    let [paths, _] = run(&folder, "export k.rs --kernel fill -o files", 0);
    assert!(paths.lines().all(|path| folder.path().join(path).is_file()));
    for end in ["s", "hsaco", "1.hsaco", "json", "h"] {
        assert!(paths.contains(&format!("files/fill.gfx942.{end}\n")), "{paths}");
    }
}

#[test]
fn tune_keeps_pinned_options_unless_told() {
    let folder = folder();
    let tune = "tune k.rs --kernel product --size M=2048,N=2048,K=512 --budget 4";
    assert!(run(&folder, tune, 0)[0].contains("tile(M = 32, N = 32, K = 32)"));
    let [json, _] = run(&folder, &format!("{tune} --fresh --json"), 0);
    let json: serde_json::Value = serde_json::from_str(&json).unwrap();
    assert!(json[0]["tried"] == 4 && !json[0]["attribute"].as_str().unwrap().contains("M = 32"));
}

#[test]
fn an_imported_kernel_passes_check() {
    let folder = folder();
    let [source, _] = run(&folder, "import logic.yaml", 0);
    std::fs::write(folder.path().join("imported.rs"), source).unwrap();
    assert!(run(&folder, "check imported.rs --size M=70,N=9,K=99", 0)[0].contains("on gfx950"));
}

#[test]
fn refusals_name_their_cause() {
    let folder = folder();
    let cases = [
        ("build missing.rs", "missing.rs: "),
        ("build k.rs", "name one: product, fill"),
        ("build k.rs --kernel sum", "no kernel `sum`"),
        ("build bad.rs --kernel product", "bad.rs:6:13: unknown name `ac`; did you mean `acc`?"),
        ("build k.rs --kernel fill --target gfx803", "the choices are"),
        ("build k.rs --kernel fill --set tiles(N=4)", "did you mean `tile`?"),
        ("check k.rs --kernel product --size M=1,N=1", "`K` is missing"),
        ("check k.rs --kernel product --size M=100000,N=1,K=100000", "too large"),
        ("tune k.rs --kernel product --target gfx1250 --size M=1,N=1,K=1", "gfx1250"),
        ("import k.rs", "k.rs: "),
        ("import logic.yaml --solution 1", "no solution 1"),
        ("import logic.yaml --nearest 1x1x1", "no table of sizes"),
    ];
    for (arguments, cause) in cases {
        let [_, message] = run(&folder, arguments, 2);
        assert!(message.contains(cause), "{arguments}: {message}");
    }
}

/// A NumPy file of version 1.0.
fn npy(descr: &str, is_fortran: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if is_fortran { "True" } else { "False" };
    let header = format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': {shape}, }}");
    [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes(), data].concat()
}

#[test]
fn integer_tensors_that_steer_are_given_or_asked_for() {
    let folder = folder();
    let kernel = "#[gemm_kernel(target = gfx942, tile(N = 64), split_k = 1)]
        fn f<A, B, N>(x: &Tensor<f32, (A, B, N)>, len: &Tensor<i32, (A, B)>, y: &mut Tensor<f32, (A, B)>) {
            let mut sum = 0.0;
            for n in N::tiles().until(len.load()) { sum += x.load(n).sum_over::<N>(); }
            y.store(sum);
        }";
    let words = |values: [i32; 6]| values.map(i32::to_be_bytes).concat();
    let files = [
        ("f.rs", kernel.as_bytes().to_vec()),
        ("rows.npy", npy(">i4", false, "(2, 3)", &words([1, 2, 3, 4, 5, 6400]))),
        ("columns.npy", npy(">i4", true, "(2, 3)", &words([1, 4, 2, 5, 3, 6400]))),
        ("flat.npy", npy(">i4", false, "(6,)", &words([0; 6]))),
        ("floats.npy", npy("<f4", false, "(2, 3)", &words([0; 6]))),
        ("cut.npy", npy("<i8", false, "(2, 3)", &words([0; 6]))),
    ];
    files.iter().for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
    let size = "f.rs --size A=2,B=3,N=6400";
    let time = |given: &str| {
        let [json, _] = run(&folder, &format!("model --json {size}{given}"), 0);
        serde_json::from_str::<serde_json::Value>(&json).unwrap()[0]["cycles"].as_f64().unwrap()
    };
    assert!(time(" --data len=rows.npy") > 5.0 * time(",len=64"));
    let saved = |file: &str| {
        run(&folder, &format!("check {size} --data len={file}.npy --capture {file}"), 0);
        std::fs::read(folder.path().join(file).join("1-len.bin")).unwrap()
    };
    let expected = [1, 2, 3, 4, 5, 6400].map(i32::to_le_bytes).concat();
    assert_eq!([saved("rows"), saved("columns")], [expected.clone(), expected]);
    for (command, given, cause) in [
        ("model", "", "the contents of `len`"),
        ("tune", "", "the contents of `len`"),
        ("model", ",len=0.5", "cannot hold 0.5"),
        ("model", " --data len=flat.npy", "`len` has shape [2, 3], but its data has [6]"),
        ("model", " --data len=floats.npy", "not integers"),
        ("model", " --data len=cut.npy", "cut short"),
        ("model", " --data len=f.rs", "not a NumPy file"),
        ("model", " --data x=rows.npy", "no integer tensor `x`"),
    ] {
        let [_, message] = run(&folder, &format!("{command} {size}{given}"), 2);
        assert!(message.contains(cause), "{given}: {message}");
    }
}
