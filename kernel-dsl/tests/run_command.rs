//! `kernel-dsl run`: what it prints, and how it exits.

use kernel_dsl::sim::capture::{Buffer, Expect};
use kernel_dsl::sim::formats::Dtype;
use kernel_dsl::sim::{Arch, Capture, Launch};
use serde_json::Value;
use std::path::Path;
use std::process::Command;

const INCREMENT: &str = r#".amdgcn_target "amdgcn-amd-amdhsa--gfx942"
increment:
    s_load_dwordx2 s[0:1], s[0:1], 0
    s_waitcnt lgkmcnt(0)
    global_load_ubyte v1, v0, s[0:1]
    s_waitcnt vmcnt(0)
    v_add_u32 v1, 1, v1
    global_store_byte v0, v1, s[0:1]
    s_endpgm
.amdhsa_kernel increment
    .amdhsa_user_sgpr_kernarg_segment_ptr 1
    .amdhsa_next_free_vgpr 4
    .amdhsa_next_free_sgpr 4
    .amdhsa_accum_offset 4
.end_amdhsa_kernel
"#;

fn save(folder: &Path, asm: String) {
    let expect = Some(Expect { data: vec![2, 3, 4], rtol: 0.0, atol: 0.0, tolerances: None });
    let buffers = vec![Buffer {
        name: "x".into(),
        dtype: Dtype::U8,
        data: vec![1, 2, 3],
        kernarg_offset: 0,
        expect,
    }];
    let launch = Launch { grid: [1; 3], block: [3, 1, 1], dynamic_lds: 0, kernarg: vec![0; 8] };
    Capture { target: Arch::Gfx942, asm, symbol: "increment".into(), launch, buffers }
        .save(folder)
        .unwrap();
}

#[test]
fn the_exit_code_and_the_output_give_the_worst_outcome() {
    let folder = tempfile::tempdir().unwrap();
    let edits = [
        ("sound", "", ""),
        ("wrong", "v1, 1,", "v1, 2,"),
        ("unwaited", "vmcnt(0)", "vmcnt(1)"),
        ("unknown", "v_add_u32", "v_add_u33"),
    ];
    edits
        .iter()
        .for_each(|(name, from, to)| save(&folder.path().join(name), INCREMENT.replace(from, to)));
    let run = |arguments: &str| {
        let output = Command::new(env!("CARGO_BIN_EXE_kernel-dsl"))
            .arg("run")
            .args(arguments.split(' '))
            .current_dir(&folder)
            .output()
            .unwrap();
        (
            output.status.code().unwrap(),
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        )
    };
    for (arguments, code, message) in [
        ("sound", 0, "all 3 elements as expected"),
        ("sound/launch.json --reverse-waves --late --threads 2", 0, "passed"),
        ("wrong sound", 1, "element 0 is 3, expected 2"),
        ("unwaited", 1, "5 | global_load_ubyte"),
        ("unwaited --late", 1, "3 of 3 elements are wrong"),
        ("unknown wrong sound", 2, "line 7: unknown instruction `v_add_u33`"),
        ("absent", 2, "absent"),
    ] {
        let (found, output) = run(arguments);
        assert!(found == code && output.contains(message), "{arguments}: {found}: {output}");
    }
    let entries: Value = serde_json::from_str(&run("--json sound unwaited absent").1).unwrap();
    assert_eq!(
        [0, 1, 2].map(|index| entries[index]["status"].clone()),
        ["passed", "failed", "error"]
    );
    assert_eq!(entries[1]["findings"][0]["kind"], "missing_wait");
    assert_eq!(entries[1]["findings"][0]["lines"][1]["line"], 7);
}
