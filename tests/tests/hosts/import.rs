//! Importing TensileLite's solutions.

use kernel_dsl::import::Library;
use kernel_dsl::{Device, Inputs, Source, Target};

const LOGIC: &str = include_str!("logic.yaml");

#[test]
fn solutions_become_kernels_that_run() {
    let library = Library::parse(LOGIC).unwrap();
    assert_eq!(
        [[8192, 2048, 1024], [16, 16, 65536]].map(|size| library.nearest(size).unwrap()),
        [0, 1]
    );
    let cases = [
        (["tile(M = 96, N = 32, K = 64)", "lds_buffers = 1", "band = 4"], ["UseE", "StaggerU"]),
        (["waves(M = 1, N = 2)", "mma = (32, 32, 8)", "split_k = 3"], ["UseE", "WorkGroupMapping"]),
    ];
    for (index, (options, left_out)) in cases.into_iter().enumerate() {
        let imported = library.import(index).unwrap();
        let text = imported.to_string();
        assert!(options.iter().all(|option| text.contains(option)), "{text}");
        assert!(
            text.contains("a: &Tensor<f8e4m3fnuz, (B, M, K)>")
                && text.contains("d: &mut Tensor<bf16, (B, N, M)>")
        );
        assert_eq!(
            imported.left_out.iter().map(|each| &each.parameter).collect::<Vec<_>>(),
            left_out
        );
        let kernel = Source::parse(&text).unwrap().compile().unwrap();
        let problem = "B=2,M=100,N=40,K=200,activation=2".parse().unwrap();
        kernel.check(&Device::simulator(Target::Gfx942), &problem, &Inputs::default()).unwrap();
    }
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let first = |text: &str| Library::parse(text).unwrap().import(0).unwrap().to_string();
    assert_eq!(first(&format!("\u{feff}{}", LOGIC.replace('\n', "\r\n"))), first(LOGIC));
}

#[test]
fn damage_is_named() {
    let cases = [
        ("- gfx942", "- gfx803", "gfx803"),
        ("DepthU: 64", "DepthU: deep", "`DepthU` must be a whole number"),
        ("[2, 1]", "[2]", "`MIWaveGroup` must list 2"),
        ("DataType: 4", "DataType: 2", "`DataType` is 2"),
        ("UseE: true", "Sparse: 1", "`Sparse` is set"),
        ("    MacroTile0: 96\n", "", "`MacroTile0`"),
        ("[Device 0049]", "[Device", "not valid YAML"),
    ];
    for (old, new, expected) in cases {
        let error = Library::parse(&LOGIC.replace(old, new))
            .and_then(|library| library.import(0))
            .unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn text_from_the_file_stays_in_its_comment() {
    let odd = LOGIC.replace("StaggerU: 8", "\"Odd\\nfn f() {}\": \"x\\nfn g() {}\"");
    let text = Library::parse(&odd).unwrap().import(0).unwrap().to_string();
    assert!(
        text.lines().filter(|line| line.contains("() {}")).map(|line| &line[..2]).eq(["//"]),
        "{text}"
    );
}

#[test]
fn rocblas_numbers_its_types_one_lower() {
    let imported = |problem: &str| {
        let text = format!(
            "[{{MinimumRequiredVersion: 4.36.0}}, aquavanjaram942, gfx942, [Device 0049],
              {{{problem}, DestDataType: 0, TransposeA: true}},
              [{{MacroTile0: 32, MacroTile1: 32, DepthU: 32}}]]"
        );
        Library::parse(&text).unwrap().import(0).unwrap().to_string()
    };
    let cases: [(&str, &[&str]); 6] = [
        ("DataType: 10", &["a: &Tensor<f8e4m3fnuz", "b: &Tensor<f8e4m3fnuz"]),
        ("DataType: 11, Fp16AltImpl: false", &["a: &Tensor<f8e5m2fnuz"]),
        ("DataType: 12, Fp16AltImpl: false", &["a: &Tensor<f8e4m3fnuz", "b: &Tensor<f8e5m2fnuz"]),
        ("DataType: 11, Fp16AltImpl: false, UseBias: 0", &["a: &Tensor<f8e4m3fnuz"]),
        ("DataType: 0, F32XdlMathOp: 9", &["precision = tf32"]),
        (
            "DataType: 4, Fp16AltImpl: true, StridedBatched: false",
            &["//   Fp16AltImpl: true", "//   StridedBatched: false"],
        ),
    ];
    for (problem, expected) in cases {
        let text = imported(problem);
        assert!(expected.iter().all(|part| text.contains(part)), "{problem}:\n{text}");
    }
}
