//! Block scales and 4-bit types at their edges.

use crate::{NAN, Runner, assert_values, small};
use kernel_dsl::Inputs;
use kernel_dsl::prelude::*;
use kernel_dsl_tests::{ONE_MEMBER, devices, example, filled};

/// A power of two from 1/2 to 2, so that every product below is exact.
fn scale(index: usize) -> f64 {
    (small(index + 5) / 2.0).trunc().exp2()
}

fn last_scale<F8: Number>(device: &Device) {
    let (kernel, [m, n]) = (Runner::example(device, "quantised", "block_scaled"), [9, 130]);
    for k in [64_usize, 192, 300, 320] {
        let blocks = k.div_ceil(128);
        let (a, b) = (
            filled::<F8>(device, &[m, k], small),
            filled::<F8>(device, &[n, k], |at| small(at + 1)),
        );
        let (rows, squares) = (
            filled::<f32>(device, &[m, blocks], scale),
            filled::<f32>(device, &[2, blocks], scale),
        );
        let mut d = filled::<bf16>(device, &[m, n], NAN);
        kernel.run(&[(&a).into(), (&rows).into(), (&b).into(), (&squares).into(), (&mut d).into()]);
        assert_values(device, &d, |at| {
            let (i, j) = (at / n, at % n);
            let term = |at| {
                small(i * k + at)
                    * scale(i * blocks + at / 128)
                    * small(j * k + at + 1)
                    * scale(j / 128 * blocks + at / 128)
            };
            bf16::nearest((0..k).map(term).sum()).value()
        });
    }
}

#[test]
fn the_last_scale_covers_a_partial_block() {
    for device in devices() {
        match kernel_dsl_tests::fp8_types(device.target()) {
            Some(["f8e4m3", _]) => last_scale::<f8e4m3>(&device),
            Some(_) => last_scale::<f8e4m3fnuz>(&device),
            None => {}
        }
    }
}

#[test]
fn every_fp4_code_multiplies_rightly_in_rows_of_odd_length() {
    let [m, n, k] = [5, 19, 163];
    let code = |at: usize| f4e2m1::from_bits((at * 7 + at / 16) as u8).value();
    for device in devices() {
        let (w, scales) =
            (filled::<f4e2m1>(&device, &[n, k], code), filled::<e8m0>(&device, &[n, 6], scale));
        let weight = |row: usize, at: usize| code(row * k + at) * scale(row * 6 + at / 32);
        let (x, mut y) =
            (filled::<bf16>(&device, &[m, k], small), filled::<bf16>(&device, &[m, n], NAN));
        Runner::example(&device, "quantised", "mxfp4_weights").run(&[
            (&x).into(),
            (&w).into(),
            (&scales).into(),
            (&mut y).into(),
        ]);
        assert_values(&device, &y, |at| {
            bf16::nearest((0..k).map(|i| small(at / n * k + i) * weight(at % n, i)).sum()).value()
        });

        let mut d = filled::<bf16>(&device, &[n, n], NAN);
        Runner::example(&device, "quantised", "mxfp4").run(&[
            (&w).into(),
            (&scales).into(),
            (&w).into(),
            (&scales).into(),
            (&mut d).into(),
        ]);
        assert_values(&device, &d, |at| {
            bf16::nearest((0..k).map(|i| weight(at / n, i) * weight(at % n, i)).sum()).value()
        });
    }
}

/// Each wave fetches several trips' scales at once, on trips of its own.
#[test]
fn scales_that_are_fetched_ahead_stay_within_their_rows() {
    for (kernel, depth) in [("mxfp4_weights", 512), ("mxfp4_weights", 128), ("mxfp4", 256)] {
        let options = format!("tile(M = 32, N = 128, K = {depth}), waves(N = 4), split_k = 1");
        let source = example("quantised", kernel).on(Target::Gfx950).with(&options).unwrap();
        let kernel = source.with(ONE_MEMBER).unwrap().compile().unwrap();
        for trips in [1, 2, 3, 5, 7, 8, 9, 12, 19] {
            let problem = format!("M=3,N=128,K={}", depth * trips + 32 * (trips % 3));
            let device = Device::simulator(Target::Gfx950);
            kernel.check(&device, &problem.parse().unwrap(), &Inputs::default()).unwrap();
        }
    }
}

/// 2^-127 is below the normal numbers of `f32` and `bf16`, and the unscaled sum is above them.
#[test]
fn the_least_scale_is_not_zero_and_the_greatest_byte_is_nan() {
    for device in devices() {
        let (x, w) = (
            filled::<bf16>(&device, &[1, 128], |_| 118_f64.exp2()),
            filled::<f4e2m1>(&device, &[2, 128], |_| 4.0),
        );
        let scales =
            device.upload_bytes::<e8m0>(&[0, 0, 0, 0, 127, 127, 255, 127], [2, 4]).unwrap();
        let mut y = device.zeros::<bf16>([1, 2]).unwrap();
        Runner::example(&device, "quantised", "mxfp4_weights").run(&[
            (&x).into(),
            (&w).into(),
            (&scales).into(),
            (&mut y).into(),
        ]);
        assert_values(&device, &y, |column| [1.0, f64::NAN][column]);
    }
}

#[test]
fn quantising_leaves_the_other_half_of_a_rows_last_byte() {
    for device in devices() {
        let x = filled::<bf16>(&device, &[3, 35], |at| if at < 35 { 0.0 } else { small(at) });
        let whole = filled::<f4e2m1>(&device, &[3, 36], |_| -1.5);
        let (mut q, mut scales) =
            (whole.view(0, [3, 35], [36, 1]).unwrap(), filled::<e8m0>(&device, &[3, 2], NAN));
        Runner::example(&device, "quantised", "quantise").run(&[
            (&x).into(),
            (&mut q).into(),
            (&mut scales).into(),
        ]);
        let (x, scales) = (x.values().unwrap(), scales.values().unwrap());
        assert_eq!(scales[..3], [(-127_f64).exp2(), (-127_f64).exp2(), 0.5], "{device:?}");
        assert_values(&device, &whole, |at| match (at / 36, at % 36) {
            (_, 35) => -1.5,
            (row, column) => x[row * 35 + column] / scales[row * 2 + column / 32],
        });
    }
}

#[test]
fn a_four_bit_view_starts_on_a_byte_and_shares_its_last() {
    let device = Device::simulator(Target::Gfx950);
    let whole = device.upload_bytes::<u4>(&[0x10, 0x32, 0x54, 0x76], [2, 4]).unwrap();
    let mut left = whole.view(0, [2, 3], [4, 1]).unwrap();
    assert_eq!(left.values().unwrap(), [0.0, 1.0, 2.0, 4.0, 5.0, 6.0]);
    left.write(&[u4::from_bits(15); 6]).unwrap();
    assert_eq!(whole.to_bytes().unwrap(), [0xff, 0x3f, 0xff, 0x7f]);
    assert_eq!(device.zeros::<i4>([2, 3]).unwrap().strides(), [4, 1]);

    let refusal = |offset, stride| whole.view(offset, [2, 2], [stride, 1]).unwrap_err().to_string();
    assert!(refusal(1, 4).contains("offset 1 is odd") && refusal(0, 3).contains("stride 3 is odd"));
    let refusal = device.upload_bytes::<u4>(&[0; 3], [2, 3]).unwrap_err().to_string();
    assert!(refusal.contains("takes 4 bytes"), "{refusal}");
}
