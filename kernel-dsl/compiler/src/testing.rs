//! Kernels for the tests of passes.

use crate::ir::Kernel;
use crate::{Options, Target};

/// The front end is built on another copy of this crate, whose types reach this one as JSON.
fn ours<T: serde::de::DeserializeOwned>(theirs: &impl serde::Serialize) -> T {
    serde_json::from_str(&serde_json::to_string(theirs).unwrap()).unwrap()
}

pub(crate) const TARGET: Target = Target::Gfx942;

/// A function, with the given options besides its target.
pub(crate) fn parse(options: &str, function: &str) -> (Kernel, Options) {
    let source = format!("#[gemm_kernel(target = {TARGET}, {options})] {function}");
    let definition = kernel_dsl_syntax::parse_source(&source, "test.rs").unwrap().remove(0);
    (ours(&definition.kernel), ours(&definition.options))
}

/// Stores an expression of the `(M, N)` tiles `x` and `y`, the `f32` `s` and the `i32` `i`.
pub(crate) fn elementwise(expression: &str) -> Kernel {
    let function = format!(
        "fn test<M, N>(p: &Tensor<f32, (M, N)>, q: &Tensor<f32, (M, N)>, s: f32, i: i32, o: &mut Tensor<f32, (M, N)>) {{
            let x = p.load();
            let y = q.load();
            o.store({expression});
        }}"
    );
    parse("", &function).0
}

/// A product whose trip has the tiles `a` and `b`, the variable `acc`, and `s` and `i` as above.
pub(crate) fn gemm_function(trip: &str) -> String {
    format!(
        "fn test<M, N, K>(p: &Tensor<f16, (M, K)>, q: &Tensor<f16, (N, K)>, s: f32, i: i32, o: &mut Tensor<f32, (M, N)>) {{
            let mut acc = zeros::<f32, (M, N)>();
            for k in K::tiles() {{
                let a = p.load(k);
                let b = q.load(k);
                {trip}
            }}
            o.store(acc);
        }}"
    )
}

pub(crate) fn gemm_with(trip: &str) -> Kernel {
    parse("", &gemm_function(trip)).0
}

/// The printed statements of a kernel that passes the verifier.
pub(crate) fn body_of(kernel: &Kernel) -> String {
    crate::ir::verify::verify(kernel).unwrap_or_else(|fault| panic!("{fault}\n{kernel}"));
    let text = kernel.to_string();
    text[text.find('\n').unwrap()..].into()
}

/// Attention, with a comment where a mask can go.
pub(crate) const ATTENTION: &str = "
    fn test<M, N, D, E>(q: &Tensor<bf16, (M, D)>, k: &Tensor<bf16, (N, D)>, v: &Tensor<bf16, (N, E)>, scale: f32, i: i32, o: &mut Tensor<f32, (M, E)>) {
        let q = q.load();
        let (mut top, mut total) = (full::<f32, (M,)>(f32::MIN), zeros::<f32, (M,)>());
        let mut acc = zeros::<f32, (M, E)>();
        for n in N::tiles() {
            let mut scores = dot::<D>(q, k.load(n)) * scale;
            // mask
            let new_top = top.max(scores.max_over::<N>());
            let (weights, decay) = ((scores - new_top).exp2(), (top - new_top).exp2());
            total = total * decay + weights.sum_over::<N>();
            acc = acc * decay + dot::<N>(weights.cast::<bf16>(), v.load(n));
            top = new_top;
        }
        o.store(acc / total);
    }";

/// The printed statements of a function after a pass that needs a plan.
pub(crate) fn placed(pass: &str, options: &str, function: &str) -> String {
    let (kernel, options) = parse(options, function);
    let text = crate::dump_after(&kernel, &options, TARGET, pass).unwrap();
    text[text.find('\n').unwrap()..].into()
}

/// A product of `x` and an expression of the weights `w`, their scales `s` and their zero points `z`.
pub(crate) fn quantised(options: &str, [x, w, s]: [&str; 3], operand: &str) -> (Kernel, Options) {
    let function = format!(
        "fn test<M, N, K>(x: &Tensor<{x}, (M, K)>, w: &Tensor<{w}, (N, K)>, s: &Tensor<{s}, (N, Per<K, 32>)>, z: &Tensor<u8, (N, Per<K, 32>)>, o: &mut Tensor<f32, (M, N)>) {{
            let mut acc = zeros::<f32, (M, N)>();
            for k in K::tiles() {{
                let (w, s, z) = (w.load(k), s.load(k), z.load(k));
                acc += dot::<K>(x.load(k), {operand});
            }}
            o.store(acc);
        }}"
    );
    parse(options, &function)
}
