//! Helpers and constants: what they leave in the IR, and the limits on them.

use kernel_dsl_compiler::ir::Kernel;
use kernel_dsl_syntax::{SourceError, parse_source};

fn lower(items: &str, body: &str) -> Result<Kernel, SourceError> {
    let text = format!(
        "#[kernels] mod m {{\n{items}\n#[gemm_kernel(target = gfx942)]\n\
         fn k<M, N>(s: f32, y: &mut Tensor<f32, (M, N)>) {{ let x = y.load(); {body} }} }}"
    );
    parse_source(&text, "test.rs").map(|mut found| found.remove(0).kernel)
}

fn operations(items: &str, body: &str) -> String {
    let kernel = lower(items, body).unwrap_or_else(|error| panic!("{error}"));
    format!(
        "{:?}",
        kernel.values.iter().map(|value| (&value.op, value.element)).collect::<Vec<_>>()
    )
}

#[track_caller]
fn assert_refused(items: &str, body: &str, reason: &str) {
    let error = lower(items, body).map(drop).unwrap_err();
    assert!(error.message.contains(reason), "{error}");
}

#[test]
fn helpers_and_constant_conditions_leave_no_trace() {
    let plain = operations("", "y.store(x * 6.0);");
    let spellings = [
        ("const SIX: f32 = 2.0 * THREE as f32; const THREE: usize = 7 / 2;", "y.store(x * SIX);"),
        (
            "fn times<const N: i32>(x: Tile<f32>) -> Tile<f32> { x * N as f32 }",
            "y.store(times::<{ 2 * 3 }>(x));",
        ),
        (
            "const ON: bool = 3 > 2 && !false;",
            "if ON || s > 0.0 { y.store(x * 6.0); } else { y.store(x.undefined()); }",
        ),
        (
            "struct By(f32); impl By { fn of(&self, x: f32) -> f32 { x * self.0 } }",
            "y.store(By(6.0).of(x));",
        ),
        (
            "",
            "let mut by = 1.0; if i32::MAX + 1 < 0 { by = 6.0; } y.store(select(true, x * by, 0.0));",
        ),
        ("use std::f32::consts::{self, PI};", "y.store(x * (6.0 + (PI - consts::PI)));"),
    ];
    for (items, body) in spellings {
        assert_eq!(operations(items, body), plain, "{body}");
    }
}

#[test]
fn a_value_in_a_helper_has_its_own_line_and_the_outermost_call() {
    let items = "fn outer(x: f32) -> f32 { inner(x) }\nfn inner(x: f32) -> f32 { x.exp() }";
    let kernel = lower(items, "y.store(outer(x));").unwrap();
    assert!(kernel.values.iter().any(|value| (value.line.own, value.line.call) == (3, 5)));
    // This mistake is found only after the helpers are gone.
    let error = lower(
        "fn total<N>(x: f32) -> f32 { (x * 2.0).sum_over::<N>() }",
        "y.store(x + total::<N>(s));",
    )
    .unwrap_err();
    assert!(
        error.line == 2 && error.message.contains("in `total`, called at test.rs:4:"),
        "{error}"
    );
}

#[test]
fn whatever_would_not_end_is_refused() {
    assert_refused("const A: f32 = B; const B: f32 = A;", "y.store(A);", "in terms of itself");
    assert_refused("type A = (A, A);", "let z: A = x; y.store(z);", "in terms of itself");
    assert_refused("", "let again = |f| f(f); y.store(again(again));", "too deep");
    assert_refused("", &format!("{} y.store(1.0);", "let x = (x, x);".repeat(40)), "parts");
    let chain = |count: usize, body: &str| {
        let helper = |n: usize| {
            format!("fn f{n}(x: f32) -> f32 {{ {} }}", body.replace('#', &format!("f{}", n + 1)))
        };
        (0..count).map(helper).collect::<String>()
            + &format!("fn f{count}(x: f32) -> f32 {{ x + x }}")
    };
    assert_refused(&chain(40, "#(x) + #(x)"), "y.store(f0(x));", "over the limit");
    assert_refused(&chain(500, "#(x)"), "y.store(f0(x));", "too deep");
    assert_refused(
        &chain(500, "let mut x = x; for _ in 0..2 { x = #(x); } x"),
        "y.store(f0(x));",
        "too deep",
    );
    assert!(lower(&chain(30, "#(x)"), "y.store(f0(x));").is_ok());
}

#[test]
fn mistakes_name_their_cause() {
    let pair = "struct Pair { a: f32, b: f32 } impl Pair { fn bump(&mut self) { self.a += 1.0; } }";
    let cases = [
        ("let p = Pair { a: x }; y.store(p.a);", "`b` is missing"),
        ("let p = Pair { a: x, b: x }; p.bump();", "declare it with `let mut`"),
        ("let mut p = Pair { a: x, b: x }; p.bmup();", "did you mean `bump`"),
        ("let mut p = Pair { a: x, b: x }; p = (x, x);", "expected `Pair`, found `(f32, f32)`"),
        ("let (a, b, c) = (x, x);", "a tuple of 3"),
        ("let t = if s > 0.0 { y.at::<M>(0) } else { y.at::<M>(1) };", "use each inside its arm"),
        (
            "let mut t = y.at::<M>(0); for i in 0..2 { t = y.at::<M>(i); }",
            "only the tiles and scalars",
        ),
        ("for _ in 0..2 { return; }", "`return` can only"),
        ("y.store(k(s, y));", "is a kernel"),
        ("y.store(super::helper(x));", "its own `#[kernels]` module"),
        ("y.store(pin(x));", "the choices are"),
        ("y.store(zeros::<f32, (M, 128)>());", "tile(D = 128)"),
    ];
    for (body, reason) in cases {
        assert_refused(pair, body, reason);
    }
}
