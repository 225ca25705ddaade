//! Number formats and their corners.

use crate::{NAN, assert_values, compile, from_text, gemm};
use kernel_dsl::prelude::*;
use kernel_dsl::{Kernel, Source};
use kernel_dsl_tests::{LAYOUTS, devices, filled, fp8_types, is_cdna};

fn devices_where(keep: impl Fn(Target) -> bool) -> impl Iterator<Item = Device> {
    devices().into_iter().filter(move |device| keep(device.target()))
}

/// `a · bᵀ` for operands with `k` columns.
fn multiply<T: Number, D: Number>(
    device: &Device,
    options: &str,
    a: &[T],
    b: &[T],
    k: usize,
) -> Buffer<D> {
    let types = [T::ELEMENT, T::ELEMENT, D::ELEMENT].map(|element| element.name());
    let kernel = gemm(device, types, LAYOUTS[0], options);
    let [a, b] = [a, b].map(|data| device.upload(data, [data.len() / k, k]).unwrap());
    let mut d = filled::<D>(device, &[a.shape()[0], b.shape()[0]], NAN);
    kernel.launch(device, &[(&a).into(), (&b).into(), (&mut d).into()]).unwrap();
    d
}

fn cast<T: Number, D: Number>(device: &Device, values: &[T]) -> Vec<D> {
    let (from, to) = (T::ELEMENT, D::ELEMENT);
    let signature = format!("fn f<N>(x: &Tensor<{from}, (N,)>, y: &mut Tensor<{to}, (N,)>)");
    let kernel = from_text(device, &format!("{signature} {{ y.store(x.load().cast::<{to}>()); }}"));
    let (x, mut y) =
        (device.upload(values, [values.len()]).unwrap(), filled::<D>(device, &[values.len()], NAN));
    kernel.launch(device, &[(&x).into(), (&mut y).into()]).unwrap();
    y.to_vec().unwrap()
}

#[test]
fn scalars_reach_every_tile() {
    let source = "#[gemm_kernel(target = gfx942, precision = tf32, tile(M = 64, N = 64))]
        fn f<M, N, K>(alpha: f32, a: &Tensor<f32, (M, K)>, b: &Tensor<f32, (N, K)>, beta: f32, c: &mut Tensor<f32, (M, N)>) {
            let mut acc = zeros::<f32, (M, N)>();
            for k in K::tiles() { acc += dot::<K>(a.load(k), b.load(k)); }
            c.store(alpha * acc + beta * c.load());
        }";
    for device in devices_where(|target| target == Target::Gfx942) {
        let kernel: Kernel = compile(&device, &Source::parse(source).unwrap(), "");
        let [a, b, mut c] =
            [[64, 64], [192, 64], [64, 192]].map(|shape| filled::<f32>(&device, &shape, |_| 1.0));
        let arguments = [1.2_f32.into(), (&a).into(), (&b).into(), 1.0_f32.into(), (&mut c).into()];
        kernel.launch(&device, &arguments).unwrap();
        assert_values(&device, &c, |_| 77.8_f32.into());
    }
}

#[test]
fn bf16x3_keeps_infinities_and_nans() {
    for device in devices_where(is_cdna) {
        let run =
            |a: &[f32], b: &[f32], k| multiply::<f32, f32>(&device, "precision = bf16x3", a, b, k);
        assert_values(&device, &run(&[f32::INFINITY; 4096], &[f32::INFINITY; 4096], 64), |_| {
            f64::INFINITY
        });
        // f32::MAX rounds to an infinite bf16, and the NaN has only low bits.
        let a = [f32::NEG_INFINITY, f32::MAX, f32::from_bits(0x7f80_0001), 3.0];
        assert_values(&device, &run(&a, &[0.5, 0.0], 1), |index| {
            f64::from(a[index / 2] * [0.5, 0.0][index % 2])
        });
    }
}

#[test]
fn each_precision_has_its_error() {
    let mut random = fastrand::Rng::with_seed(3);
    let [a, b] = [(); 2].map(|()| {
        (0..32 * 1024).map(|_| (0..12).map(|_| random.f32()).sum::<f32>() - 6.0).collect::<Vec<_>>()
    });
    let exact = |index: usize| {
        (0..1024).map(|l| a[index / 32 * 1024 + l].value() * b[index % 32 * 1024 + l].value()).sum()
    };
    let exact: Vec<f64> = (0..1024).map(exact).collect();
    for (precision, expected) in [("f32", 1e-7..1e-6), ("bf16x3", 2e-6..6e-6), ("tf32", 2e-4..4e-4)]
    {
        let has_it = |target| is_cdna(target) && (precision != "tf32" || target == Target::Gfx942);
        for device in devices_where(has_it) {
            let got =
                multiply::<f32, f32>(&device, &format!("precision = {precision}"), &a, &b, 1024)
                    .values()
                    .unwrap();
            let norm = |part: &dyn Fn(usize) -> f64| {
                (0..1024).map(|i| part(i).powi(2)).sum::<f64>().sqrt()
            };
            let error = norm(&|index| got[index] - exact[index]) / norm(&|index| exact[index]);
            println!("{device:?}, {precision}: {error:.1e}");
            assert!(expected.contains(&error));
        }
    }
}

#[test]
fn tf32_rounds_and_keeps_a_nan_in_the_low_bits() {
    for device in devices_where(|target| target == Target::Gfx942) {
        let a = [
            1.0 + 3.0 / 4096.0,
            f32::from_bits(0x7f80_0001),
            f32::from_bits(0x7fff_ffff),
            f32::INFINITY,
        ];
        let want = [1.0 + 1.0 / 1024.0, f64::NAN, f64::NAN, f64::INFINITY];
        assert_values(
            &device,
            &multiply::<f32, f32>(&device, "precision = tf32", &a, &[1.0], 1),
            |i| want[i],
        );
        assert_values(
            &device,
            &multiply::<f32, f32>(&device, "precision = tf32", &[1.0], &a, 1),
            |i| want[i],
        );
    }
}

#[test]
fn bf16_rounds_to_nearest_even() {
    for device in devices() {
        let values = [0x3f80_c000, 0x3f80_8000, 0x3f81_8000, 0x7f7f_ffff, 0x7f80_0001, 0xffff_ffff]
            .map(f32::from_bits);
        let got = cast::<f32, bf16>(&device, &values);
        assert_eq!(
            got[..4].iter().map(|x| x.to_bits()).collect::<Vec<_>>(),
            [0x3f81, 0x3f80, 0x3f82, 0x7f80]
        );
        assert!(got[4].is_nan() && got[5].is_nan(), "{device:?}");
    }
}

/// Casts every byte out of fp8, and the corners into it.
fn fp8_casts<T: Number>(
    device: &Device,
    from_bits: fn(u8) -> T,
    to_bits: fn(T) -> u8,
    [negative_zero, large]: [u8; 2],
) {
    let bytes: Vec<T> = (0..=255).map(from_bits).collect();
    for (byte, got) in bytes.iter().zip(cast::<T, f32>(device, &bytes)) {
        assert!(
            got.value().to_bits() == byte.value().to_bits()
                || got.is_nan() && byte.value().is_nan()
        );
    }
    let got = cast::<f32, T>(device, &[-0.0, 466.0, 1e9, f32::NEG_INFINITY, f32::NAN]);
    assert_eq!([got[0], got[1]].map(to_bits), [negative_zero, large], "{device:?}");
    assert_eq!([got[2].value(), -got[3].value()], [T::ELEMENT.largest(); 2], "{device:?}");
    assert!(got[4].value().is_nan(), "{device:?}");
}

#[test]
fn fp8_has_each_chips_flavour() {
    for device in devices_where(|target| fp8_types(target).is_some()) {
        if device.target() == Target::Gfx942 {
            fp8_casts(&device, f8e4m3fnuz::from_bits, f8e4m3fnuz::to_bits, [0, 0x7f]);
            fp8_casts(&device, f8e5m2fnuz::from_bits, f8e5m2fnuz::to_bits, [0, 0x63]);
            let [a, b] = [[0x80, 0x40], [0x40, 0x40]].map(|bytes| bytes.map(f8e4m3fnuz::from_bits));
            assert_values(&device, &multiply::<_, f32>(&device, "", &a, &b, 2), NAN);
        } else {
            fp8_casts(&device, f8e4m3::from_bits, f8e4m3::to_bits, [0x80, 0x7e]);
            fp8_casts(&device, f8e5m2::from_bits, f8e5m2::to_bits, [0x80, 0x5f]);
            let [a, b] = [[0x80, 0x40], [0x40, 0x40]].map(|bytes| bytes.map(f8e4m3::from_bits));
            assert_values(&device, &multiply::<_, f32>(&device, "", &a, &b, 2), |_| 4.0);
        }
    }
}

#[test]
fn integers_saturate_and_round_to_even() {
    for device in devices() {
        let values = [2.5, -3.5, 200.0, -1e20, f32::NAN];
        assert_eq!(cast::<f32, i8>(&device, &values), [2, -4, 127, -128, 0], "{device:?}");
        assert_eq!(cast::<f32, i32>(&device, &values), [2, -4, 200, i32::MIN, 0], "{device:?}");
        assert_eq!(cast::<i32, i8>(&device, &[300, -300, -5]), [127, -128, -5], "{device:?}");
        let d = multiply::<i8, i32>(&device, "", &[-128; 300], &[-128; 300], 300);
        assert_values(&device, &d, |_| 300.0 * 16384.0);
    }
}

#[test]
fn subnormals_count_except_on_gfx90a() {
    for device in devices() {
        let d = multiply::<f16, f32>(
            &device,
            "",
            &[f16::nearest(0.5_f64.powi(15)); 64],
            &[f16::ONE; 64],
            64,
        );
        assert_values(&device, &d, |_| {
            if device.target() == Target::Gfx90a { 0.0 } else { 0.5_f64.powi(9) }
        });
    }
}

#[test]
fn f64_and_f32_products_keep_every_bit() {
    for device in devices_where(is_cdna) {
        let fine = 1.0 + 0.5_f64.powi(50);
        assert_values(
            &device,
            &multiply::<f64, f64>(&device, "", &[fine, 0.0], &[2.0, 5.0], 2),
            |_| 2.0 * fine,
        );
        let fine = 1.0 + f32::EPSILON;
        let d = multiply::<f32, f32>(&device, "", &[fine, 0.0], &[2.0, 5.0], 2);
        assert_values(&device, &d, |_| (2.0 * fine).into());
    }
}

/// Every operation on every pair of awkward values, against the interpreter.
fn corners<T: Number>(device: &Device) -> Vec<String> {
    let (ty, largest) = (T::ELEMENT, T::ELEMENT.largest());
    let least = ty.format().map_or(1.0, |format| format.min_positive());
    let sizes =
        [0.0, least / 4.0, least, 1e-3, 0.3, 1.0, 2.5, 11.0, 87.0, 130.0, largest, f64::INFINITY];
    let values: Vec<f64> = sizes.iter().flat_map(|&x| [x, -x]).chain([f64::NAN]).collect();
    let mut bodies =
        vec!["-x", "x.abs()", "x.relu()", "x + y", "x - y", "x * y", "x.min(y)", "x.max(y)"];
    bodies.extend(["select(x < y, x, y)", "select(x != y, x, y)", "select(!(x >= y), x, y)"]);
    bodies.extend([
        "select(index::<N>() > 20, y, x).max_over::<N>()",
        "x.cast::<i32>()",
        "x.cast::<i8>()",
    ]);
    bodies.extend(["x.cast::<f16>()", "x.cast::<bf16>()", "x.cast::<f32>()", "x.cast::<f64>()"]);
    bodies.extend((!ty.is_integer()).then_some("x / y"));
    if !ty.is_integer() && ty.bytes() < 8 {
        bodies.extend(["x.exp()", "x.exp2()", "x.log2()", "x.sqrt()", "x.rsqrt()", "x.tanh()"]);
        bodies.extend(["x.sigmoid()", "x.gelu()", "x.silu()"]);
    }
    let (n, input) = (values.len(), filled::<T>(device, &[values.len()], |index| values[index]));
    let failure = |body: &str| {
        let signature = format!(
            "fn f<M, N>(x: &Tensor<{ty}, M>, y: &Tensor<{ty}, N>, z: &mut Tensor<f64, (M, N)>)"
        );
        let text = format!(
            "{signature} {{ let x = x.load(); let y = y.load(); z.store(({body}).cast::<f64>()); }}"
        );
        let mut z = filled::<f64>(device, &[n, n], |_| 7.0);
        let verdict = from_text(device, &text)
            .verify(device, &[(&input).into(), (&input).into(), (&mut z).into()]);
        verdict.err().map(|error| format!("{device:?}, {ty}, {body}: {error}"))
    };
    bodies.into_iter().filter_map(failure).collect()
}

#[test]
fn infinities_nans_and_subnormals_in_elementwise_work() {
    let types = [
        corners::<f32>,
        corners::<f16>,
        corners::<bf16>,
        corners::<f64>,
        corners::<i32>,
        corners::<i8>,
    ];
    let failures: Vec<String> =
        devices().iter().flat_map(|device| types.map(|run| run(device))).flatten().collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
