//! The simulator gives NumPy's answers on Triton's kernels, and finds the two faults that they have.

use kernel_dsl::sim::{Capture, FindingKind, Options, WaveOrder};
use kernel_dsl_tests::foreign::triton_captures;

/// LLVM reads an MFMA's result one wait state early.
const SHORT_PADDING: &str = "gfx950_f8e4m3_gemm_256x256x128";
/// Half the waves run one barrier behind, so their wait for a direct-to-LDS load comes one barrier too late.
const LATE_WAIT: &str = "gfx950_f16_attn_256x64x128";

fn late(wave_order: WaveOrder) -> Options<'static> {
    Options { completes_late: true, wave_order, ..Options::default() }
}

fn passes_when_late(capture: &Capture) -> bool {
    [WaveOrder::Forward, WaveOrder::Reverse]
        .iter()
        .all(|&order| capture.run(&late(order)).unwrap().passed())
}

fn named(name: &str) -> Capture {
    triton_captures().into_iter().find(|(found, _)| found == name).unwrap().1
}

#[test]
fn every_result_is_right_and_the_sound_kernels_have_no_finding() {
    let captures = triton_captures();
    assert!(captures.len() >= 53);
    for (name, capture) in captures {
        let verdict = capture.run(&Options::default()).unwrap();
        verdict.comparisons.iter().for_each(|each| assert_eq!(each.wrong, 0, "{name}: {each}"));
        if ![SHORT_PADDING, LATE_WAIT].contains(&&*name) {
            // Triton's LLVM leaves less room behind gfx1250's scaled products than LLVM 22 does.
            let has_notes = name.starts_with("gfx1250") && name.contains("_mx");
            assert!(
                verdict.findings.iter().all(|each| has_notes && !each.is_error()),
                "{name}: {verdict:?}"
            );
            assert!(passes_when_late(&capture), "{name}");
        }
    }
}

#[test]
fn the_fp8_gemm_is_one_wait_state_short() {
    let findings = named(SHORT_PADDING).run(&Options::default()).unwrap().findings;
    assert_eq!(
        findings.iter().map(|finding| &finding.message).collect::<Vec<_>>(),
        ["v16 is read after 19 wait states, where 20 are due"]
    );
}

#[test]
fn the_race_in_ping_pong_attention_is_real() {
    let mut capture = named(LATE_WAIT);
    let verdict = capture.run(&late(WaveOrder::Forward)).unwrap();
    assert!(
        !verdict.findings.is_empty()
            && verdict.findings.iter().all(|finding| finding.kind == FindingKind::LdsRace)
    );
    assert!(
        verdict.comparisons[0].wrong > 10_000,
        "loads that take as long as their waits allow spoil the result"
    );
    capture.asm = capture.asm.replace("s_waitcnt vmcnt(4)", "s_waitcnt vmcnt(2)");
    assert!(passes_when_late(&capture), "waiting for one more tile mends it");
}
