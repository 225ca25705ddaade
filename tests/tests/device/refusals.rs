//! Unfit arguments are refused by name, before anything is written.

use crate::{NAN, assert_values, compile, gemm};
use kernel_dsl::prelude::*;
use kernel_dsl::{Argument, Result};
use kernel_dsl_tests::{LAYOUTS, devices, example, filled};

#[track_caller]
fn assert_refused<T>(result: Result<T>, parts: &[&str]) {
    let message = result.err().expect("this should be refused").to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

#[test]
fn shapes_types_and_aliases() {
    let device = devices().remove(0);
    let kernel = gemm(&device, ["f16"; 3], LAYOUTS[0], "");
    let ones = |shape: &[usize]| filled::<f16>(&device, shape, |_| 1.0);
    let (a, b, d) = (ones(&[4, 8]), ones(&[6, 8]), filled::<f16>(&device, &[4, 6], NAN));
    let launch = |a: Argument, b: &Buffer<f16>, d: &Buffer<f16>| {
        kernel.launch(&device, &[a, b.into(), d.into()])
    };
    let first = Argument::from(&a);

    assert_refused(launch(first, &ones(&[6, 9]), &d), &["`b`", "[6, 9]", "`a` makes K = 8"]);
    assert_refused(launch(first, &ones(&[48]), &d), &["`b`", "2 dimensions"]);
    assert_refused(
        launch(1.0_f32.into(), &b, &d),
        &["`a`", "a scalar of `f32`", "a tensor of `f16`"],
    );
    assert_refused(
        launch((&filled::<bf16>(&device, &[4, 8], NAN)).into(), &b, &d),
        &["`a`", "`bf16`"],
    );
    assert_refused(kernel.launch(&device, &[first]), &["(a, b, d)", "1 were given"]);
    assert_refused(
        launch(first, &b, &b.view(20, [4, 6], [6, 1]).unwrap()),
        &["`d`", "overlaps `b`"],
    );
    assert_refused(
        launch(first, &b, &d.view(0, [4, 6], [5, 1]).unwrap()),
        &["`d`", "overlaps itself"],
    );
    let elsewhere = filled::<f16>(&Device::simulator(device.target()), &[6, 8], NAN);
    assert_refused(launch(first, &elsewhere, &d), &["`b`", "another device"]);
    let tall = a.view(0, [1 << 31, 8], [0, 1]).unwrap();
    assert_refused(launch((&tall).into(), &b, &d), &["`a`", "no extent may be over"]);
    assert_values(&device, &d, NAN);
    assert_values(&device, &b, |_| 1.0);

    // Column blocks of one matrix interleave in memory, but do not overlap.
    let both = ones(&[4, 14]);
    let (left, right) =
        (both.view(0, [4, 8], [14, 1]).unwrap(), both.view(8, [4, 6], [14, 1]).unwrap());
    launch((&left).into(), &b, &right).unwrap();
    assert_values(&device, &both, |index| if index % 14 < 8 { 1.0 } else { 8.0 });
}

#[test]
fn a_head_larger_than_its_tile() {
    let device = devices().remove(0);
    let kernel = compile(&device, &example("attention", "attention"), "");
    let [q, k, v, o] = [129, 129, 8, 8].map(|head| filled::<bf16>(&device, &[1, 2, head], NAN));
    let arguments = [(&q).into(), (&k).into(), (&v).into(), 1.0_f32.into(), (&o).into()];
    assert_refused(kernel.launch(&device, &arguments), &["`D`", "`q`", "129", "128"]);
}

#[test]
fn a_kernel_for_another_target() {
    let device = devices().remove(0);
    let [a, b, mut d] = [(); 3].map(|()| filled::<bf16>(&device, &[2, 2], NAN));
    let other = if device.target() == Target::Gfx942 { Target::Gfx950 } else { Target::Gfx942 };
    let kernel = example("matmul", "matmul").on(other).compile().unwrap();
    let launched = kernel.launch(&device, &[(&a).into(), (&b).into(), (&mut d).into()]);
    assert_refused(launched, &["`matmul`", other.name(), device.target().name()]);
}

#[test]
fn buffers_and_views_that_make_no_sense() {
    let device = devices().remove(0);
    assert_refused(device.upload(&[1.0_f32; 5], [2, 3]), &["6 elements", "5 were given"]);
    assert_refused(device.zeros::<f32>([usize::MAX, 2]), &["too large"]);
    let buffer = device.zeros::<f32>([2, 3]).unwrap();
    assert_refused(buffer.view(1, [2, 3], [3, 1]), &["needs 7 elements", "has 6"]);
    assert_refused(buffer.view(0, [3, 2], [1, 3]), &["must be 1"]);
    assert_refused(buffer.view(0, [3], [1, 1]), &["differ in length"]);
    assert_refused(
        buffer.view(0, [1 << 50, 1], [0, 1]).and_then(|view| view.to_vec()),
        &["no room"],
    );
}
