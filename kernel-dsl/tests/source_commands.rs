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
