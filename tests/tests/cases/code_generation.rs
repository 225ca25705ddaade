//! Miscompiles, and places where the compiler disagreed with LLVM about the hardware.

use crate::{assert_right, case};
use kernel_dsl::{Device, Source, Target};
use kernel_dsl_tests::{ONE_MEMBER, gemm_source, judge, root};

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

#[test]
fn fp8_is_widened_by_sdwa_on_gfx942() {
    let assembly = assembly(&case("widen_fp8"), Target::Gfx942);
    assert!(assembly.contains("v_cvt_f32_fp8_sdwa") && !assembly.contains("v_cvt_f32_fp8 "));
    assert_right(&case("widen_fp8"), Target::Gfx942, "", "M=5,N=64");
}

#[test]
fn f64_arithmetic_keeps_its_distance_from_f64_products() {
    let kernels = [Target::Gfx90a, Target::Gfx942, Target::Gfx950]
        .map(|target| (target.to_string(), assembly(&case("f64_divide"), target)));
    assert_eq!(judge::additions(&kernels), "");
}

#[test]
fn gfx1250_waits_for_its_invalidation() {
    let assembly = assembly(&product("target = gfx1250, split_k = 2"), Target::Gfx1250);
    let after = assembly.split_once("global_inv").unwrap().1;
    assert!(after.find("s_wait_loadcnt 0").unwrap() < after.find("buffer_load").unwrap());
}

#[test]
fn a_halfway_quotient_rounds_to_even() {
    let text = "#[gemm_kernel(target = gfx942)]
        fn f<N>(x: &Tensor<f32, (N,)>, s: f32, y: &mut Tensor<f32, (N,)>) { y.store(x.load() / s); }";
    let (kernel, device) =
        (Source::parse(text).unwrap().compile().unwrap(), Device::simulator(Target::Gfx942));
    for half in [3, 49, 4093] {
        let numbers: Vec<f32> = (0..512).map(|n| f32::from_bits(n * half)).collect();
        let (x, mut y) =
            (device.upload(&numbers, [512]).unwrap(), device.zeros::<f32>([512]).unwrap());
        let divisor = 2.0 * half as f32;
        kernel.launch(&device, &[(&x).into(), divisor.into(), (&mut y).into()]).unwrap();
        assert_eq!(y.to_vec().unwrap(), Vec::from_iter(numbers.iter().map(|x| x / divisor)));
    }
}

#[test]
fn the_largest_f32_stays_finite_in_tf32() {
    let text =
        gemm_source("target = gfx942, precision = tf32", ["f32"; 3], ["M, K", "N, K", "M, N"]);
    let (kernel, device) =
        (Source::parse(&text).unwrap().compile().unwrap(), Device::simulator(Target::Gfx942));
    let a = device.upload(&[f32::MAX, f32::MIN, f32::INFINITY], [3, 1]).unwrap();
    let (b, mut d) =
        (device.upload(&[0.001f32], [1, 1]).unwrap(), device.zeros::<f32>([3, 1]).unwrap());
    kernel.launch(&device, &[(&a).into(), (&b).into(), (&mut d).into()]).unwrap();
    let d = d.to_vec().unwrap();
    assert!((d[0] / 3.4e35 - 1.0).abs() < 2e-3 && d[1] == -d[0] && d[2] == f32::INFINITY, "{d:?}");
}

#[test]
fn a_store_under_a_branch_that_differs_between_workgroups_is_refused() {
    let file = root().join("tests/tests/cases/kernels/flag.rs");
    let refusal = Source::read(file, None).and_then(|source| source.compile()).unwrap_err();
    assert!(refusal.to_string().contains("differs along `B`"), "{refusal}");
}

#[test]
fn the_greatest_of_a_scaled_row_cancels_exactly() {
    assert_right(&case("exp_scaled"), Target::Gfx942, "", "M=32,N=32,c=300000");
}

#[test]
fn twelve_tensors_fit_the_scalar_registers() {
    for target in [Target::Gfx942, Target::Gfx1100] {
        assert_right(&case("twelve_tensors"), target, "", "M=40,N=40,K=70");
    }
}

#[test]
fn the_last_of_an_odd_number_of_halves_can_be_added_to() {
    let text = "#[gemm_kernel(target = gfx942)]
        fn f<M, N>(x: &Tensor<f16, (M, N)>, y: &mut Tensor<f16, (M, N)>) { y.store_add(x.load()); }";
    for target in [Target::Gfx942, Target::Gfx1201] {
        assert_right(&Source::parse(text).unwrap(), target, "", "M=3,N=5");
    }
}
