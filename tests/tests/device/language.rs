//! Each construct of the language, against values worked out here and not by the interpreter.

use crate::{NAN, from_text, small};
use kernel_dsl::Device;
use kernel_dsl_tests::{devices, filled};

const ROWS: usize = 37;
const COLUMNS: usize = 21;

fn x(row: usize, column: usize) -> f64 {
    small(row * COLUMNS + column) / 2.0 + 0.25
}

/// Checks a body that stores `y` from the tile `x`, the row vector `v` and the scalar `s = 2`.
fn assert_body(device: &Device, body: &str, want: impl Fn(usize, usize) -> f64) {
    let signature = "fn f<M, N>(x: &Tensor<f32, (M, N)>, v: &Tensor<f32, (N,)>, s: f32, y: &mut Tensor<f32, (M, N)>)";
    let kernel =
        from_text(device, &format!("{signature} {{ let x = x.load(); let v = v.load(); {body} }}"));
    let input =
        filled::<f32>(device, &[ROWS, COLUMNS], |index| x(index / COLUMNS, index % COLUMNS));
    let (v, mut y) =
        (filled::<f32>(device, &[COLUMNS], small), filled::<f32>(device, &[ROWS, COLUMNS], NAN));
    let arguments = [(&input).into(), (&v).into(), 2.0_f32.into(), (&mut y).into()];
    kernel.verify(device, &arguments).unwrap_or_else(|error| panic!("{device:?}: {body}: {error}"));
    for (index, got) in y.values().unwrap().into_iter().enumerate() {
        let want = want(index / COLUMNS, index % COLUMNS);
        let close =
            (got - want).abs() <= 4e-6 * (1.0 + want.abs()) || got.is_nan() && want.is_nan();
        assert!(close, "{device:?}: {body}: element {index} is {got}, expected {want}");
    }
}

#[test]
fn functions_of_one_element() {
    type Case = (&'static str, fn(f64) -> f64);
    let cases: [Case; 12] = [
        ("-x", |x| -x),
        ("x.abs()", f64::abs),
        ("x.exp()", f64::exp),
        ("exp2(x)", f64::exp2),
        ("x.log2()", f64::log2),
        ("x.sqrt()", f64::sqrt),
        ("x.rsqrt()", |x| x.powf(-0.5)),
        ("x.tanh()", f64::tanh),
        ("x.sigmoid()", |x| 0.5 + 0.5 * (x / 2.0).tanh()),
        ("x.relu()", |x| x.max(0.0)),
        ("x.gelu()", |x| x / 2.0 * (1.0 + (0.797_884_560_8 * (x + 0.044715 * x.powi(3))).tanh())),
        ("x.silu()", |x| x * x.exp() / (1.0 + x.exp())),
    ];
    for device in devices() {
        for (text, function) in cases {
            assert_body(&device, &format!("y.store({text});"), |i, j| function(x(i, j)));
        }
    }
}

#[test]
fn operators_broadcast_by_name() {
    for device in devices() {
        assert_body(&device, "y.store((v - x) / s * (1.0 / 3.0) + x.min(v).max(-1.0));", |i, j| {
            (small(j) - x(i, j)) / 6.0 + x(i, j).min(small(j)).max(-1.0)
        });
        let body = "let keep = x > v && !(index::<N>() * 2 >= index::<M>() - 3) || v == 1.0;
                    y.store(select(keep, x, N::extent().cast::<f32>()));";
        assert_body(&device, body, |i, j| {
            let keep = x(i, j) > small(j) && j * 2 + 3 < i || small(j) == 1.0;
            if keep { x(i, j) } else { COLUMNS as f64 }
        });
        assert_body(&device, "y.store(v);", |_, j| small(j));
    }
}

#[test]
fn reductions_leave_out_what_is_past_the_edge() {
    for device in devices() {
        let row = |i| (0..COLUMNS).map(move |j| x(i, j));
        assert_body(&device, "let e = x.exp(); y.store(e / e.sum_over::<N>());", |i, j| {
            x(i, j).exp() / row(i).map(f64::exp).sum::<f64>()
        });
        assert_body(
            &device,
            "y.store((x - 9.0).max_over::<N>() * (x + 9.0).min_over::<M>());",
            |i, j| {
                (row(i).fold(f64::MIN, f64::max) - 9.0)
                    * ((0..ROWS).map(|i| x(i, j)).fold(f64::MAX, f64::min) + 9.0)
            },
        );
    }
}

#[test]
fn branches_are_statements_and_expressions() {
    for device in devices() {
        let body = "let mut z = v;
                    if s > 5.0 { z = -z; } else if s == 2.0 { z *= x; z += 1.0; }
                    let w: f32 = if s < 0.0 { x } else { 0.5 };
                    if s != 0.0 { y.store(z - w); } else { y.store(f32::MAX); }";
        assert_body(&device, body, |i, j| small(j) * x(i, j) + 0.5);
    }
}

#[test]
fn loops_carry_reductions_and_stop_early() {
    let text = "fn f<M, K>(x: &Tensor<f32, (M, K)>, end: i32, sum: &mut Tensor<f32, (M,)>, last: &mut Tensor<i32, (M,)>) {
        let mut total = zeros::<f32, (M,)>();
        let mut reached = -1;
        for k in K::tiles().until(end) {
            total += (x.load(k) + 1.0).sum_over::<K>();
            reached = K::tile_end();
        }
        sum.store(total);
        last.store(reached);
    }";
    for device in devices() {
        let (kernel, input) =
            (from_text(&device, text), filled::<f32>(&device, &[ROWS, 300], small));
        for (end, reached) in [(-5, -1), (0, -1), (131, 131), (i32::MAX, 300)] {
            let (mut sum, mut last) =
                (filled::<f32>(&device, &[ROWS], NAN), filled::<i32>(&device, &[ROWS], NAN));
            kernel
                .verify(
                    &device,
                    &[(&input).into(), end.into(), (&mut sum).into(), (&mut last).into()],
                )
                .unwrap();
            crate::assert_values(&device, &sum, |i| {
                (0..reached.max(0) as usize).map(|k| small(i * 300 + k) + 1.0).sum()
            });
            assert_eq!(last.to_vec().unwrap(), [reached; ROWS]);
        }
    }
}
