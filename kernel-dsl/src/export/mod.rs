//! A kernel as files that hosts in other languages can launch.

mod header;

use crate::abi::{Formula, Limit, MAX_EXTENT, Source};
use crate::ir::{self, DimId, ParamId, ParamKind};
use crate::{Abi, Error, Kernel, Result, Target};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

impl Kernel {
    /// Writes `NAME.TARGET.s`, the code object `.hsaco`, and two descriptions of the arguments and
    /// the grid: `.json`, and `.h` for C and C++. Returns the paths. The code object needs LLVM.
    pub fn export(&self, target: Target, folder: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
        let (folder, compiled, ir) =
            (folder.as_ref(), self.compiled(target)?, &self.source().kernel);
        let (header, description) = (header::write(ir, compiled), self.description(target)?);
        let files = [
            ("s", compiled.asm.as_bytes()),
            ("hsaco", self.code_object(target)?),
            ("json", description.as_bytes()),
            ("h", header.as_bytes()),
        ];
        std::fs::create_dir_all(folder).map_err(Error::file(folder))?;
        let write = |(extension, bytes): (&str, &[u8])| {
            let path = folder.join(format!("{}.{target}.{extension}", self.name()));
            std::fs::write(&path, bytes).map_err(Error::file(&path)).map(|()| path)
        };
        files.into_iter().map(write).collect()
    }

    /// The parameters, the argument layout, the grid and the limits, as JSON.
    ///
    /// A formula is a number, `["extent", dimension]`, `["stride", tensor, dimension]`, or one of
    /// `add`, `sub`, `mul`, `div`, `min` and `max` followed by two formulas.
    pub fn description(&self, target: Target) -> Result<String> {
        let (ir, abi) = (&self.source().kernel, &self.compiled(target)?.abi);
        let parameters = ir.params.iter().map(|param| {
            let kind = match param.kind {
                ParamKind::Scalar => "scalar",
                ParamKind::Extent => "extent",
                ParamKind::Input => "input",
                ParamKind::Output => "output",
            };
            let dims: Vec<&str> = param.dims.iter().map(|&dim| &*ir[dim].name).collect();
            json!({ "name": param.name, "kind": kind, "dtype": param.element, "dimensions": dims })
        });
        let arguments = abi.arguments.iter().map(|field| {
            let (key, value) = match &field.source {
                Source::Pointer(param) => ("pointer", json!(ir[*param].name)),
                Source::Scalar(param) => ("scalar", json!(ir[*param].name)),
                Source::Computed(formula) => ("formula", tree(ir, formula)),
                Source::Workspace { bytes, zeroed } => {
                    ("workspace", json!({ "bytes": tree(ir, bytes), "zeroed": zeroed }))
                }
            };
            json!({ "name": field.name, "offset": field.offset, "bytes": field.bytes, key: value })
        });
        let limits = limits(ir, abi).into_iter().map(|Limit { what, value, max, advice }| {
            json!({ "what": what, "formula": tree(ir, &value), "max": max, "advice": advice })
        });
        let description = json!({
            "format": 1,
            "target": target,
            "symbol": abi.symbol,
            "parameters": parameters.collect::<Value>(),
            "block": [abi.block, 1, 1],
            "grid": abi.grid.each_ref().map(|formula| tree(ir, formula)),
            "kernarg_bytes": abi.kernarg_bytes,
            "arguments": arguments.collect::<Value>(),
            "limits": limits.collect::<Value>(),
        });
        Ok(format!("{description:#}\n"))
    }
}

/// The kernel's own limits, after those that every kernel has.
fn limits(ir: &ir::Kernel, abi: &Abi) -> Vec<Limit> {
    let extents = ir.dims.iter().enumerate().map(|(index, dim)| Limit {
        what: format!("the extent of `{}`", dim.name),
        value: Formula::Extent(DimId(index)),
        max: MAX_EXTENT,
        advice: "split the problem".into(),
    });
    extents.chain(abi.limits.iter().cloned()).collect()
}

/// Whether `dim` is the tensor's contiguous dimension, whose stride no host supplies.
fn is_contiguous(ir: &ir::Kernel, tensor: ParamId, dim: DimId) -> bool {
    ir[tensor].dims.last() == Some(&dim)
}

fn tree(ir: &ir::Kernel, formula: &Formula) -> Value {
    match *formula {
        Formula::Number(n) => json!(n),
        Formula::Splits => json!(1),
        Formula::Extent(dim) => json!(["extent", ir[dim].name]),
        Formula::Stride(tensor, dim) => json!(["stride", ir[tensor].name, ir[dim].name]),
        Formula::Apply(operator, ref operands) => {
            let [x, y] = operands.each_ref().map(|operand| tree(ir, operand));
            json!([format!("{operator:?}").to_lowercase(), x, y])
        }
    }
}
