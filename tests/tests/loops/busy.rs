//! How busy the modelled matrix pipe is.

use crate::{ATTENTION, CUBE, gemm, k_contiguous, steady};
use kernel_dsl::sim::{Program, llvm};
use kernel_dsl::{Instances, Source, Target};
use kernel_dsl_tests::{LAYOUTS, ONE_MEMBER, example, fp8_types, root};

fn assert_busy(source: Source, size: &str, least: f64) {
    let steady = steady(&source.with(ONE_MEMBER).unwrap().compile().unwrap(), size);
    assert!(steady.matrix_use >= least, "{} busy: {}", steady.matrix_use, source.attribute());
    assert_eq!(steady.bank_conflict_cycles, 0.0, "{}", source.attribute());
}

#[test]
fn every_layout_of_16_and_8_bit_inputs() {
    for target in [Target::Gfx942, Target::Gfx950] {
        for input in ["bf16", "i8", fp8_types(target).unwrap()[0]] {
            for layout in LAYOUTS {
                assert_busy(gemm(&format!("target = {target}"), input, layout), CUBE, 0.98);
            }
        }
    }
}

/// gfx950's LDS holds two such tiles, so a load that is a whole trip late stalls it.
#[test]
fn the_largest_tile_does_not_lean_on_one_reading_of_the_evidence() {
    for (target, least) in [(Target::Gfx942, 0.98), (Target::Gfx950, 0.78)] {
        let kernel = k_contiguous(&format!("target = {target}"), "bf16").compile().unwrap();
        for timing in kernel.model_readings(target, &CUBE.parse().unwrap()).unwrap() {
            let busy = timing.steady.unwrap().matrix_use;
            assert!(busy >= least, "{busy} busy on {target}");
        }
    }
}

#[test]
fn tiles_of_192_and_more() {
    for (m, n, k) in
        [(192, 192, 64), (192, 256, 32), (224, 224, 64), (256, 240, 32), (256, 224, 64)]
    {
        for layout in LAYOUTS {
            let attribute = format!("target = gfx942, tile(M = {m}, N = {n}, K = {k})");
            assert_busy(gemm(&attribute, "bf16", layout), CUBE, 0.95);
        }
    }
}

/// Each row straddles two cache lines, which at gfx950's rate is more than a CU can stream.
#[test]
fn edges_and_odd_strides_cost_only_their_cache_lines() {
    for (target, least) in [("target = gfx942", 0.98), ("target = gfx950", 0.75)] {
        assert_busy(k_contiguous(target, "bf16"), "M=4097,N=4095,K=4099", least);
    }
}

#[test]
fn an_epilogue_does_not_slow_the_loop() {
    for target in [Target::Gfx942, Target::Gfx950] {
        let plain = k_contiguous(&format!("target = {target}"), "bf16").compile().unwrap();
        let fused = example("linear", "linear_gelu").on(target).compile().unwrap();
        assert!(steady(&fused, CUBE).cycles_per_trip <= steady(&plain, CUBE).cycles_per_trip);
    }
}

/// On gfx950 these loops wait for memory, as each row's scales cost a cache line.
#[test]
fn scales_and_widening_hide_behind_products() {
    for (kernel, target, least) in [
        ("block_scaled", Target::Gfx942, 0.92),
        ("block_scaled", Target::Gfx950, 0.75),
        ("mxfp4", Target::Gfx950, 0.74),
        ("mxfp4_weights", Target::Gfx950, 0.92),
        ("int4_weights", Target::Gfx942, 0.95),
    ] {
        let instances = Instances::read(root().join("examples/src/quantised.rs"), Some(kernel));
        assert_busy(instances.unwrap().first_for(target).unwrap(), "M=4096,N=8192,K=8192", least);
    }
}

#[test]
fn softmax_hides_behind_products() {
    for (file, kernel) in [("attention", "attention"), ("causal", "causal_attention")] {
        assert_busy(example(file, kernel).on(Target::Gfx942), ATTENTION, 0.93);
        assert_busy(example(file, kernel).on(Target::Gfx950), ATTENTION, 0.93);
    }
}

#[test]
fn so_it_does_with_wider_heads() {
    for target in [Target::Gfx942, Target::Gfx950] {
        for heads in ["D = 192, E = 128", "D = 256, E = 256"] {
            let source =
                example("attention", "attention").on(target).with(&format!("tile({heads})"));
            let size = format!("H=32,M=4096,N=4096,{}", heads.replace(' ', ""));
            let kernel = source.unwrap().with(ONE_MEMBER).unwrap().compile().unwrap();
            let busy = steady(&kernel, &size).matrix_use;
            assert!(busy >= 0.92, "{busy} busy on {target} with {heads}");
        }
    }
}

/// A trip adds 8 KiB to `dq`, which takes longer than its products. No load may hold up those atomics.
#[test]
fn attention_backward_keeps_the_atomics_busy() {
    let source = example("backward", "attention_backward").with(ONE_MEMBER).unwrap();
    let kernel = source.on(Target::Gfx942).compile().unwrap();
    let busy = steady(&kernel, "H=32,G=1,M=4096,N=4096,D=128,E=128").matrix_use;
    assert!(busy >= 0.62, "{busy} busy");
}

#[test]
fn work_on_operands_hides_behind_products() {
    let programs =
        [include_str!("../../programs/bias_grad.rs"), include_str!("../../programs/dequantise.rs")];
    for (target, least) in [(Target::Gfx942, 0.95), (Target::Gfx950, 0.90)] {
        for program in programs {
            assert_busy(Source::parse(program).unwrap().on(target), CUBE, least);
        }
    }
}

#[test]
fn attention_in_base_e_or_in_f16_is_about_as_fast() {
    for (from, to) in [(".exp2()", ".exp()"), ("bf16", "f16")] {
        let text = include_str!("../../../examples/src/attention.rs").replace(from, to);
        for target in [Target::Gfx942, Target::Gfx950] {
            assert_busy(Source::parse(&text).unwrap().on(target), ATTENTION, 0.88);
        }
    }
}

#[test]
fn a_causal_mask_saves_nearly_half() {
    let size = "H=32,M=8192,N=8192,D=128,E=128".parse().unwrap();
    for target in [Target::Gfx942, Target::Gfx950] {
        let [full, causal] =
            [("attention", "attention"), ("causal", "causal_attention")].map(|(file, kernel)| {
                example(file, kernel).on(target).compile().unwrap().model(target, &size).unwrap()
            });
        assert!(
            causal.cycles < 0.57 * full.cycles,
            "{target}: {} of {}",
            causal.cycles,
            full.cycles
        );
    }
}

#[test]
fn the_largest_tile_is_under_32_kib_of_code() {
    for layout in LAYOUTS {
        let kernel = gemm("target = gfx942, tile(M = 256, N = 256, K = 64)", "bf16", layout)
            .compile()
            .unwrap();
        let listing = llvm::disassemble(kernel.code_object(Target::Gfx942).unwrap()).unwrap();
        let code = Program::parse(&listing, kernel.name()).unwrap().instructions;
        let end = code.iter().rfind(|instruction| &*instruction.mnemonic == "s_endpgm").unwrap();
        let bytes = end.address.unwrap() + 4 - code[0].address.unwrap();
        assert!(bytes < 32 << 10, "{bytes} bytes for {layout:?}");
    }
}
