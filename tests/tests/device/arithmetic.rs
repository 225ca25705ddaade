//! Elementwise operations on awkward numbers, against Rust's own.

use crate::from_text;
use kernel_dsl::prelude::*;
use kernel_dsl_tests::devices;
use std::fmt::Debug;

/// The value of each expression for every pair of `x` and `y`. All of a row shares its `y`.
fn evaluate<T: Number, R: Number>(
    device: &Device,
    expressions: &[&str],
    numbers: &[T],
) -> Vec<Vec<R>> {
    let (t, r, count) = (T::ELEMENT, R::ELEMENT, numbers.len());
    let outputs: String =
        (0..expressions.len()).map(|n| format!(", o{n}: &mut Tensor<{r}, (M, N)>")).collect();
    let stores: String =
        expressions.iter().enumerate().map(|(n, text)| format!("o{n}.store({text});")).collect();
    let text = format!(
        "fn f<M, N>(xs: &Tensor<{t}, (M, N)>, ys: &Tensor<{t}, (M,)>{outputs}) {{
            let x = xs.load(); let y = ys.load(); {stores} }}"
    );
    let xs = device.upload(&numbers.repeat(count), [count, count]).unwrap();
    let ys = device.upload(numbers, [count]).unwrap();
    let mut results: Vec<Buffer<R>> =
        expressions.iter().map(|_| device.zeros([count, count]).unwrap()).collect();
    let mut arguments = vec![(&xs).into(), (&ys).into()];
    arguments.extend(results.iter_mut().map(kernel_dsl::Argument::from));
    from_text(device, &text).launch(device, &arguments).unwrap();
    results.iter().map(|result| result.to_vec().unwrap()).collect()
}

type Rule<'a, T, R> = (&'a str, fn(T, T) -> R);

/// Compares as text, so that a NaN equals a NaN and the sign of a zero counts.
fn assert_rules<T: Number + Debug, R: Number + Debug>(numbers: &[T], rules: &[Rule<T, R>]) {
    let expressions: Vec<&str> = rules.iter().map(|rule| rule.0).collect();
    for device in devices() {
        for (results, (text, rule)) in
            evaluate::<T, R>(&device, &expressions, numbers).iter().zip(rules)
        {
            for (index, got) in results.iter().enumerate() {
                let (x, y) = (numbers[index % numbers.len()], numbers[index / numbers.len()]);
                let [got, want] = [*got, rule(x, y)].map(|number| format!("{number:?}"));
                assert_eq!(got, want, "{device:?}: {text} for x = {x:?}, y = {y:?}");
            }
        }
    }
}

/// Numbers near the powers of two that matter, and some others, to be cut down to any width.
fn integers() -> Vec<i64> {
    let mut random = fastrand::Rng::with_seed(5);
    let powers = [0, 3, 7, 24, 31, 32, 53, 63].map(|bit| 1i64 << bit);
    let near = powers
        .into_iter()
        .flat_map(|n| [n.wrapping_sub(1), n, n.wrapping_add(1), n.wrapping_neg()]);
    let halfway = [(1 << 60) + (1 << 36), (1 << 60) + (1 << 36) + 1];
    near.chain(halfway).chain((0..14).map(|_| random.i64(..) >> random.u32(..60))).collect()
}

macro_rules! integer_tests {
    ($($name:ident: $ty:ty),*) => {$(
        #[test]
        fn $name() {
            let numbers: Vec<$ty> = integers().into_iter().map(|n| n as $ty).collect();
            assert_rules::<$ty, $ty>(&numbers, &[
                ("x * y + x - y", |x, y| x.wrapping_mul(y).wrapping_add(x).wrapping_sub(y)),
                ("x / y", |x, y| if y == 0 { 0 } else { x.wrapping_div(y) }),
                ("y % x", |x, y| if x == 0 { 0 } else { y.wrapping_rem(x) }),
                ("x / 7 + x % 16 + y % 100", |x, y| (x / 7).wrapping_add(x % 16).wrapping_add(y % 100)),
                ("(x << y) ^ (x >> y)", |x, y| x.wrapping_shl(y as u32) ^ x.wrapping_shr(y as u32)),
                ("(!x & y) | (x.min(y) - x.max(y))", |x, y| !x & y | x.min(y).wrapping_sub(x.max(y))),
                ("select(x < y, x, 5) + select((x >= y) ^ (x == 1), y, 3)", |x, y| {
                    (if x < y { x } else { 5 }).wrapping_add(if (x >= y) ^ (x == 1) { y } else { 3 })
                }),
            ]);
            assert_rules::<$ty, i64>(&numbers, &[
                ("x.cast::<u8>().cast::<i64>()", |x, _| i64::from(x).clamp(0, 255)),
                ("x.cast::<i4>().cast::<i64>()", |x, _| i64::from(x).clamp(-8, 7)),
                ("x.cast::<u32>().cast::<i64>()", |x, _| i64::from(x).clamp(0, u32::MAX.into())),
                ("x.cast::<i32>().cast::<i64>()", |x, _| i64::from(x).clamp(i32::MIN.into(), i32::MAX.into())),
                ("x.cast::<f32>().to_bits().cast::<i64>()", |x, _| (x as f32).to_bits().into()),
                ("x.cast::<f64>().to_bits()", |x, _| (x as f64).to_bits() as i64),
            ]);
        }
    )*};
}

integer_tests!(i8s: i8, u8s: u8, i32s: i32, u32s: u32, i64s: i64);

#[test]
fn scalars_divide_as_tiles_do() {
    let text = "fn f<N>(x: i32, y: i32, o: &mut Tensor<i32, (N,)>) {
        o.store(select(index::<N>() == 0, x / y, x % y + index::<N>() / y)); }";
    for device in devices() {
        let (kernel, mut o) = (from_text(&device, text), device.zeros::<i32>([2]).unwrap());
        for (x, y) in [(17, 5), (-17, 5), (17, -1), (i32::MIN, -1), (i32::MAX, 65_537), (9, 0)] {
            kernel.launch(&device, &[x.into(), y.into(), (&mut o).into()]).unwrap();
            let want =
                if y == 0 { [0, 0] } else { [i32::wrapping_div(x, y), x.wrapping_rem(y) + 1 / y] };
            assert_eq!(o.to_vec().unwrap(), want, "{device:?}: {x} and {y}");
        }
    }
}

fn floats() -> Vec<f32> {
    let subnormals = [1, 3, 147, 0x40_0000, 0x40_0001].map(f32::from_bits);
    let halves = [0.0, 0.25, 0.5f32.next_down(), 0.5, 0.75, 1.0, 2.0, 2.5, 6.0, 98.0, 8_388_609.0];
    let large = [3e9, 1e19, f32::MAX, f32::INFINITY];
    let all = subnormals.into_iter().chain(halves).chain(large);
    all.flat_map(|x| [x, -x]).chain([f32::NAN]).collect()
}

#[test]
fn floats_divide_and_round_exactly() {
    assert_rules::<f32, f32>(
        &floats(),
        &[
            ("x / y", |x, y| x / y),
            ("y / x", |x, y| y / x),
            ("x / y.cast::<e8m0>().cast::<f32>()", |x, y| {
                x / e8m0::nearest(y.into()).value() as f32
            }),
            ("x.floor()", |x, _| x.floor()),
            ("x.round()", |x, _| x.round()),
            ("f32::from_bits(x.to_bits() ^ 0x80000000)", |x, _| -x),
        ],
    );
    assert_rules::<f32, i64>(
        &floats(),
        &[
            ("x.cast::<i64>()", |x, _| x.round_ties_even() as i64),
            ("x.cast::<u32>().cast::<i64>()", |x, _| (x.round_ties_even() as u32).into()),
            ("x.cast::<u4>().cast::<i64>()", |x, _| (x.round_ties_even() as i64).clamp(0, 15)),
        ],
    );
}

#[test]
fn functions_are_as_accurate_as_the_manual_says() {
    // By Simpson's rule.
    let erf = |x: f64| {
        let (x, weight) =
            (x.clamp(-6.0, 6.0), |n: u32| if n.is_multiple_of(600) { 1 } else { 2 << (n % 2) });
        let terms =
            (0..=600).map(|n| f64::from(weight(n)) * (-(x * f64::from(n) / 600.0).powi(2)).exp());
        terms.sum::<f64>() * x / 1800.0 * std::f64::consts::FRAC_2_SQRT_PI
    };
    let sizes = (0..40).map(|n| 0.11 * n as f32).chain([1e-40, 1e-20, 1e3, 123_456.7, 1e7]);
    let numbers: Vec<f32> = sizes.flat_map(|x| [x, -x]).chain([f32::INFINITY, f32::NAN]).collect();
    for device in devices() {
        let results =
            evaluate::<f32, f32>(&device, &["x.ln()", "x.erf()", "x.sin()", "x.cos()"], &numbers);
        for (index, x) in numbers.iter().map(|&x| f64::from(x)).enumerate() {
            for (function, want) in [x.ln(), erf(x), x.sin(), x.cos()].into_iter().enumerate() {
                let got = f64::from(results[function][index]);
                let bound = if function < 2 { want.abs() * 3e-7 + 1e-44 } else { 5e-7 };
                let agrees =
                    got == want || (got - want).abs() <= bound || got.is_nan() && want.is_nan();
                assert!(agrees, "{device:?}: function {function} of {x} is {got}, not {want}");
            }
        }
    }
}
