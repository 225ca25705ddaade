//! `kernel-dsl model`, `report` and `dma`, as a user runs them.
#![cfg(feature = "cli")]

use kernel_dsl::sim::{Arch, Capture, Launch, llvm};
use serde_json::Value;
use std::fs;
use std::process::Command;
use tempfile::TempDir;

const KERNEL: &str = r#".amdgcn_target "amdgcn-amd-amdhsa--gfx942"
.text
.globl spin
.p2align 8
.type spin,@function
spin:
  s_mov_b32 s4, 100
  v_lshlrev_b32 v1, 7, v0
top:
  ; <img src=x> first group
  v_mfma_f32_32x32x8_f16 a[0:15], v[8:9], v[10:11], a[0:15] ; spin.rs:2
  ds_read_b32 v2, v1
  s_waitcnt lgkmcnt(0) ; spin.rs:1
  s_sub_u32 s4, s4, 1
  s_cmp_lg_u32 s4, 0
  s_cbranch_scc1 top
  s_endpgm
.rodata
.p2align 6
.amdhsa_kernel spin
  .amdhsa_group_segment_fixed_size 32768
  .amdhsa_next_free_vgpr 32
  .amdhsa_next_free_sgpr 8
  .amdhsa_accum_offset 16
.end_amdhsa_kernel
"#;

/// A folder that holds the kernel as a capture, as a code object and as text with CRLF line ends.
fn folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    let launch = Launch { grid: [4, 1, 1], block: [256, 1, 1], dynamic_lds: 0, kernarg: vec![] };
    let (target, asm, symbol) = (Arch::Gfx942, KERNEL.into(), "spin".into());
    Capture { target, asm, symbol, launch, buffers: vec![] }
        .save(folder.path().join("capture"))
        .unwrap();
    fs::write(folder.path().join("spin.co"), llvm::assemble(KERNEL, target).unwrap()).unwrap();
    fs::write(folder.path().join("spin.s"), KERNEL.replace('\n', "\r\n")).unwrap();
    fs::write(folder.path().join("spin.rs"), "let x = a.load(k);\nacc += dot::<K>(x, y);").unwrap();
    folder
}

/// The exit code, and all that was printed.
fn run(folder: &TempDir, arguments: &str) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kernel-dsl"));
    let output = command.args(arguments.split(' ')).current_dir(folder).output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

#[test]
fn model_finds_the_same_loop_in_a_capture_a_text_and_a_code_object() {
    let (code, json) = run(&folder(), "model --json capture spin.s spin.co missing.s");
    let entries: Value = serde_json::from_str(&json).unwrap();
    for index in 0..3 {
        let steady = &entries[index]["steady"];
        assert_eq!(steady["bank_conflict_cycles"], 4.0 * 62.0, "{json}");
        assert_eq!(steady["cycles_per_trip"], 4.0 * 64.0, "{json}");
    }
    assert!(code == 2 && entries[3]["error"].is_string());
}

#[test]
fn mistakes_are_named() {
    let folder = folder();
    for (arguments, message) in [
        ("model capture --chip mi355x", "MI355X is a gfx950, but the kernel is for gfx942"),
        ("model capture --cus 7", "7 CUs do not spread evenly over 8 dies"),
        ("model capture --clock nan", "a clock of NaN GHz"),
        ("model spin.s --resident 3", "room for 1 to 2 workgroups"),
        ("model spin.rs", "needs --size"),
        ("report spin.s", "a report needs a capture"),
        (
            "dma --engine aie-core --sizes 257,4 --strides 8,1",
            "size 257, over aie-core's limit of 255",
        ),
    ] {
        let (code, text) = run(&folder, arguments);
        assert!(code == 2 && text.contains(message), "{arguments}: {text}");
    }
}

#[test]
fn dma_prints_the_pattern_and_the_descriptor() {
    let (_, text) = run(
        &folder(),
        "dma --engine tdm --bytes 2 --sizes 128,64 --strides 70016,1 --clip 0,1 --pad 16 128",
    );
    assert!(
        text.contains("group 1: 07110000 00000000 00000000 00400000 00000080 00011180"),
        "{text}"
    );
}

#[test]
fn the_report_draws_in_a_browser_and_links_a_stall_to_its_lines() {
    let folder = folder();
    assert_eq!(run(&folder, "report capture -o page.html --source spin.rs").0, 0);
    // Pick the worst line by keyboard. Write down whether MFMAs were painted, whether the pick is on
    // screen, how many stay picked after Escape, and what was picked.
    let probe = "<script>const press = (on, key) => on.dispatchEvent(new KeyboardEvent('keydown', { key, bubbles: true }));
        press($('worst').querySelector('[tabindex=\"0\"]'), 'Enter');
        const pixels = new Uint32Array(canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data.buffer);
        const row = document.querySelector('.picked'), place = row.getBoundingClientRect();
        press(row, 'Escape');
        document.title = [pixels.includes(0xffde6f2f), place.top > 0 && place.bottom < innerHeight, picked.size, row.innerText].join();</script>";
    let page = folder.path().join("page.html");
    fs::write(&page, fs::read_to_string(&page).unwrap() + probe).unwrap();
    let profile = format!("--user-data-dir={}", folder.path().join("profile").display());
    let flags = [
        "--headless",
        "--no-sandbox",
        "--disable-background-networking",
        "--window-size=860,700",
        "--dump-dom",
        &profile,
    ];
    let output =
        Command::new("chromium").args(flags).arg(&page).output().expect("chromium is installed");
    let dom = String::from_utf8(output.stdout).unwrap();
    let title = dom.split("title>").nth(1).unwrap();
    assert!(
        title.starts_with("true,true,0,13\t") && title.contains("s_waitcnt lgkmcnt(0)\tspin.rs:1"),
        "{title}"
    );
    assert!(dom.contains(">acc += dot::&lt;K&gt;(x, y);</td>"));
    assert!(dom.contains(">grid [4, 1, 1] of [256, 1, 1] work-items</p>"));
    assert!(dom.contains(">&lt;img src=x&gt; first group</td>"));
}
