//! A problem type, as the text of a kernel function.
//!
//! TensileLite's matrices are column-major, so M is the contiguous dimension of C and D.

use super::{LeftOut, Parameters, XFLOAT32};
use crate::error::invalid;
use crate::ir::Element;
use crate::{Result, Target};

/// Features of a problem that the function leaves out.
const UNSUPPORTED: [&str; 7] = [
    "UseE",
    "Gradient",
    "GroupedGemm",
    "OutputAmaxD",
    "StochasticRounding",
    "Fp16AltImpl",
    "Fp16AltImplRound",
];

/// The types of A and B that one of TensileLite's type codes stands for.
fn elements(problem: &Parameters, name: &str, target: Target) -> Result<Option<[Element; 2]>> {
    let fnuz = [Element::F8E4M3Fnuz, Element::F8E5M2Fnuz];
    let [f8, b8] = if target == Target::Gfx942 { fnuz } else { [Element::F8E4M3, Element::F8E5M2] };
    let Some(code) = problem.type_code(name)? else { return Ok(None) };
    Ok(Some(match code {
        0 | XFLOAT32 => [Element::F32; 2],
        1 => [Element::F64; 2],
        4 => [Element::F16; 2],
        6 => [Element::I32; 2],
        7 => [Element::Bf16; 2],
        8 => [Element::I8; 2],
        // Later files number the two flavours apart, and use the chip's own.
        11 | 15 => [f8, f8],
        12 | 16 => [b8, b8],
        13 | 17 => [f8, b8],
        14 | 18 => [b8, f8],
        _ => {
            let code = problem.number(name)?.unwrap_or(code);
            return invalid(format!("`{name}` is {code}, a type that kernels here do not have"));
        }
    }))
}

fn cast(expression: &str, from: Element, to: Element) -> String {
    if from == to { expression.into() } else { format!("{expression}.cast::<{to}>()") }
}

pub(super) fn write(
    problem: &Parameters,
    target: Target,
    index: usize,
) -> Result<(String, Vec<LeftOut>)> {
    let unlike = ["Sparse", "SwizzleTensorA", "SwizzleTensorB", "MXBlockA", "MXBlockB"];
    if let Some(name) = unlike.into_iter().find(|name| problem.is_set(name)) {
        return invalid(format!(
            "`{name}` is set, and kernels here take only plain dense operands"
        ));
    }
    let types = |name| elements(problem, name, target);
    let Some(multiplied) = types("DataType")? else {
        return invalid("the problem type has no `DataType`");
    };
    let (a, b) = (
        types("DataTypeA")?.unwrap_or(multiplied)[0],
        types("DataTypeB")?.unwrap_or(multiplied)[1],
    );
    let (d, sum) = (types("DestDataType")?.unwrap_or(multiplied)[0], multiplied[0].widened());
    let scalar = types("ComputeDataType")?.map_or(sum, |[compute, _]| compute.widened());
    let zero = if scalar.is_integer() { "0" } else { "0.0" };

    let batch = if problem.is_set("Batched") { "B, " } else { "" };
    let tensor =
        |name: &str, element, dims: &str| format!("{name}: &Tensor<{element}, ({batch}{dims})>");
    let vector = |name: &str, dim: &str| format!("{name}: &Tensor<{scalar}, ({dim},)>");
    let along =
        |name| Ok::<_, crate::Error>(if problem.number(name)? == Some(2) { "N" } else { "M" });
    let mut parameters = vec![
        format!("alpha: {scalar}"),
        tensor("a", a, if problem.is_set("TransposeA") { "M, K" } else { "K, M" }),
        tensor("b", b, if problem.is_set("TransposeB") { "K, N" } else { "N, K" }),
    ];
    let mut product = cast("acc", sum, scalar) + " * alpha";
    if problem.0.get("UseScaleAB").and_then(|how| how.as_str()) == Some("Vector") {
        parameters.extend([vector("scale_a", "M"), vector("scale_b", "N")]);
        product += " * scale_a.load() * scale_b.load()";
    } else if problem.is_set("UseScaleAB") {
        parameters.extend([format!("scale_a: {scalar}"), format!("scale_b: {scalar}")]);
        product += " * scale_a * scale_b";
    }
    if problem.is_set("UseScaleAlphaVec") {
        parameters.push(vector("scale_alpha", along("UseScaleAlphaVec")?));
        product += " * scale_alpha.load()";
    }

    let (mut steps, scaled) = (Vec::new(), problem.is_set("UseScaleCD"));
    if problem.number("UseBeta")? != Some(0) {
        parameters.extend([format!("beta: {scalar}"), tensor("c", d, "N, M")]);
        parameters.extend(scaled.then(|| format!("scale_c: {scalar}")));
        let (factor, c) =
            (if scaled { "beta * scale_c" } else { "beta" }, cast("c.load()", d, scalar));
        steps.push(format!("if beta != {zero} {{\n        result += {factor} * {c};\n    }}"));
    }
    let mut left_out = UNSUPPORTED.to_vec();
    // With `Gradient`, the bias is an output and the activation a derivative.
    if problem.is_set("Gradient") {
        left_out.extend(["UseBias", "ActivationType"]);
    } else {
        if problem.is_set("UseBias") {
            parameters.push(vector("bias", along("UseBias")?));
            steps.push("result += bias.load();".into());
        }
        if problem.is_set("ActivationType") {
            parameters.push("activation: i32".into());
            let gelu = " else if activation == 2 {\n        result = result.gelu();\n    }";
            let gelu = if scalar == Element::F32 { gelu } else { "" };
            steps.push(format!(
                "if activation == 1 {{\n        result = result.relu();\n    }}{gelu}"
            ));
        }
    }
    if scaled {
        parameters.push(format!("scale_d: {scalar}"));
        steps.push("result *= scale_d;".into());
    }
    parameters.push(format!("d: &mut Tensor<{d}, ({batch}N, M)>"));
    steps.push(format!("d.store({});", cast("result", scalar, d)));

    let (x, y) = (cast("a.load(k)", a, multiplied[0]), cast("b.load(k)", b, multiplied[1]));
    let (parameters, steps) = (parameters.join(",\n    "), steps.join("\n    "));
    let function = format!(
        "\
pub fn solution_{index}<{batch}M, N, K>(
    {parameters},
) {{
    let mut acc = zeros::<{sum}, (M, N)>();
    if alpha != {zero} {{
        for k in K::tiles() {{
            acc += dot::<K>({x}, {y});
        }}
    }}
    let mut result = {product};
    {steps}
}}
"
    );
    left_out.retain(|name| problem.is_set(name));
    // The function takes strided batches, not an array of pointers.
    if problem.number("StridedBatched")? == Some(0) {
        left_out.push("StridedBatched");
    }
    Ok((function, left_out.into_iter().map(|name| problem.left_out(name, None)).collect()))
}
