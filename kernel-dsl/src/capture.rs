//! Saves launches as captures, with the interpreter's results as the expected ones.

use crate::abi::Source;
use crate::error::invalid;
use crate::ir::{Element, ParamId};
use crate::launch::{Call, GARBAGE};
use crate::number::{bytes_for, dtype, scatter};
use crate::{AnyBuffer, Argument, Device, Error, Expected, Kernel, Result};
use kernel_dsl_sim::Capture;
use kernel_dsl_sim::capture::{Buffer, Expect};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, io};

/// A capture's buffers are dense files, and are held in memory while they are written.
const MAX_BYTES: u64 = 1 << 30;

impl Kernel {
    /// The launch as a capture, without running it. The interpreter gives the expected results.
    ///
    /// Its buffers may span 1 GiB in all.
    pub fn capture(&self, device: &Device, arguments: &[Argument]) -> Result<Capture> {
        filled(&self.bind(device, arguments)?, arguments)
    }
}

impl Call<'_> {
    /// A capture whose buffers have no data yet, with each one's size and parameter.
    pub(crate) fn outline(&self) -> Result<(Capture, Vec<u64>, Vec<&Source>)> {
        let Some(request) = self.request()? else {
            return invalid(format!(
                "the outputs of `{}` are empty, so nothing is launched",
                self.ir.name
            ));
        };
        let (mut buffers, mut sizes, mut sources) = (Vec::new(), Vec::new(), Vec::new());
        for field in &self.build.compiled.abi.arguments {
            let (element, bytes) = match &field.source {
                Source::Pointer(tensor) => {
                    let (element, span) =
                        (self.ir[*tensor].element, self.layout(*tensor).map_or(0, |l| l.span()));
                    (element, bytes_for(element, span) as u64)
                }
                Source::Workspace { bytes, .. } => (Element::I8, self.evaluate(bytes)),
                Source::Scalar(_) | Source::Computed(_) => continue,
            };
            buffers.push(Buffer {
                name: field.name.clone(),
                dtype: dtype(element),
                data: Vec::new(),
                kernarg_offset: field.offset as usize,
                expect: None,
            });
            sizes.push(bytes);
            sources.push(&field.source);
        }
        let code = request.code;
        let (asm, symbol) = (code.asm.clone(), code.symbol.clone());
        Ok((
            Capture { target: code.arch()?, asm, symbol, launch: request.launch, buffers },
            sizes,
            sources,
        ))
    }
}

fn filled(call: &Call, arguments: &[Argument]) -> Result<Capture> {
    let (mut capture, sizes, sources) = call.outline()?;
    let total: u64 = sizes.iter().sum();
    if total > MAX_BYTES {
        let name = &call.ir.name;
        return invalid(format!(
            "the buffers of `{name}` span {total} bytes; a capture takes {MAX_BYTES}"
        ));
    }
    let results = call.interpret(arguments)?;
    for ((buffer, size), source) in capture.buffers.iter_mut().zip(sizes).zip(sources) {
        match *source {
            Source::Pointer(ParamId(index)) => {
                let Argument::Tensor(tensor) = arguments[index] else { continue };
                buffer.data = tensor.read_span()?;
                let expected = results.iter().find(|expected| expected.parameter == index);
                buffer.expect = expected.map(|expected| expect(expected, tensor, &buffer.data));
            }
            Source::Workspace { zeroed: true, .. } => buffer.data = vec![0; size as usize],
            _ => buffer.data = vec![GARBAGE; size as usize],
        }
    }
    Ok(capture)
}

/// Each element has its own tolerance. For readers that ignore those, `rtol` is one step of the
/// output's type, and `atol` the least that then covers them all.
fn expect(expected: &Expected, tensor: &AnyBuffer, before: &[u8]) -> Expect {
    let (mut data, positions) = (before.to_vec(), tensor.layout.positions());
    scatter(tensor.element, &expected.values, &positions, &mut data);
    let rtol = tensor.element.format().map_or(0.0, |format| format.epsilon());
    let pairs = expected.values.iter().zip(&expected.tolerances);
    let excess = pairs.map(|(value, tolerance)| tolerance - rtol * value.abs());
    let atol = excess.filter(|excess| excess.is_finite()).fold(0.0, f64::max);
    let mut tolerances = vec![0.0; data.len() * 8 / dtype(tensor.element).bits()];
    for (position, &tolerance) in positions.into_iter().zip(&expected.tolerances) {
        let nearest = tolerance as f32;
        tolerances[position] =
            if f64::from(nearest) < tolerance { nearest.next_up() } else { nearest };
    }
    Expect { data, rtol, atol, tolerances: Some(tolerances) }
}

/// Saves the launch in the first of `0000`, `0001`, … that no process has taken.
pub(crate) fn save_numbered(call: &Call, arguments: &[Argument], parent: &Path) -> Result<()> {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let capture = match filled(call, arguments) {
        // The variable is set for a whole program, which one huge launch should not stop.
        Err(Error::Invalid(reason)) => {
            eprintln!("warning: KERNEL_DSL_CAPTURE skips a launch: {reason}");
            return Ok(());
        }
        other => other?,
    };
    fs::create_dir_all(parent).map_err(Error::file(parent))?;
    loop {
        let folder = parent.join(format!("{:04}", NEXT.fetch_add(1, Ordering::Relaxed)));
        match fs::create_dir(&folder) {
            Ok(()) => return Ok(capture.save(folder)?),
            Err(taken) if taken.kind() == io::ErrorKind::AlreadyExists => {}
            Err(cause) => return Err(Error::file(folder)(cause)),
        }
    }
}
