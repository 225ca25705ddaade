//! Miscompiles, and places where the compiler disagreed with LLVM about the hardware.

use crate::case;
use kernel_dsl::{Device, Inputs, Source, Target};
use kernel_dsl_tests::ONE_MEMBER;
use kernel_dsl_tests::gemm_source;

#[track_caller]
fn assert_right(source: &Source, target: Target, options: &str, size: &str) {
    let kernel =
        source.on(target).with(options).unwrap().with(ONE_MEMBER).unwrap().compile().unwrap();
    let (device, problem) = (Device::simulator(target), size.parse().unwrap());
    let checked = kernel.check(&device, &problem, &Inputs::default());
    let agreement = checked.unwrap_or_else(|error| panic!("{target}, {options}: {error}"));
    assert!(agreement.elements > 0 && agreement.unbounded == 0, "{agreement}");
}

fn assembly(source: &Source, target: Target) -> String {
    source
        .on(target)
        .with(ONE_MEMBER)
        .unwrap()
        .compile()
        .unwrap()
        .compiled(target)
        .unwrap()
        .asm
        .to_string()
}

fn product(attribute: &str) -> Source {
    Source::parse(&gemm_source(attribute, ["f16", "f16", "f32"], ["M, K", "N, K", "M, N"])).unwrap()
}

#[test]
fn a_copied_tile_may_feed_several_dots() {
    for (target, options) in [
        (Target::Gfx950, ""),
        (Target::Gfx1250, ""),
        (Target::Gfx1250, "load(k = async_copy)"),
        (Target::Gfx942, "load(k = direct_to_lds)"),
    ] {
        assert_right(&case("two_uses"), target, options, "M=64,N=384,D=128");
    }
}

#[test]
fn asynchronous_stores_reach_registers_past_255() {
    assert_right(&case("async_store"), Target::Gfx1250, "", "M=256,N=256,K=64");
}

#[test]
fn gfx1100_enables_16_user_and_system_sgprs() {
    let source = product("target = gfx1100, tile(M = 32, N = 32)");
    assert!(assembly(&source, Target::Gfx1100).contains(".amdhsa_user_sgpr_count 15\n"));
    assert_right(&source, Target::Gfx1100, "", "M=70,N=70,K=32");
}

#[test]
fn a_workgroup_fits_once_its_registers_are_rounded_up() {
    // Six waves share a SIMD's 1536 registers, which are given out 24 at a time.
    let source = product("target = gfx1100, waves(M = 6, N = 4), tile(M = 384, N = 256, K = 32)");
    match source.compile() {
        Ok(kernel) => assert!(kernel.compiled(Target::Gfx1100).unwrap().report.vgprs <= 240),
        Err(error) => assert!(error.to_string().contains("has 240"), "{error}"),
    }
}
