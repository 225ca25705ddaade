//! Runs a kernel and compares its results with the interpreter's.

use crate::error::invalid;
use crate::ir::{self, Element, Op, ParamId, ParamKind};
use crate::launch::{Call, Shaped};
use crate::number::{bytes_for, encode, scatter};
use crate::strides::Layout;
use crate::{AnyBuffer, Argument, Device, Error, Expected, Kernel, Problem, Result};
use fastrand::Rng;
use std::fmt;
use std::path::PathBuf;

/// The interpreter holds 24 bytes for each element.
const MAX_ELEMENTS: usize = 1 << 28;

/// An output of zeros has been checked if it is known to within this.
const NEGLIGIBLE: f64 = 1e-4;

/// How [`Kernel::check`] makes its buffers.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    /// Chooses the data, and the scalars that the problem leaves out.
    pub seed: u64,
    /// Elements of NaN after each row.
    pub padding: usize,
    /// Whether each tensor starts one element past an aligned address.
    pub misalign: bool,
    /// A folder in which to save the launch as a capture.
    pub capture: Option<PathBuf>,
}

/// How closely a launch's outputs match the interpreter's.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Agreement {
    /// Elements compared.
    pub elements: usize,
    /// Those that say nothing, as rounding could change them by more than the output's largest value.
    pub unbounded: usize,
    /// The largest difference among the others.
    pub max_error: f64,
}

impl Agreement {
    /// Whether at least half of the elements could have been found wrong.
    pub fn is_conclusive(&self) -> bool {
        2 * self.unbounded <= self.elements
    }
}

impl fmt::Display for Agreement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { elements, unbounded, max_error } = self;
        let checked = elements - unbounded;
        write!(f, "{checked} elements match the interpreter, largest difference {max_error:.2e}")?;
        if *unbounded > 0 {
            write!(f, "; {unbounded} more are too sensitive to rounding to check")?;
        }
        Ok(())
    }
}

/// Buffers and scalars for one launch.
pub(crate) struct Seeded(Vec<Made>);

enum Made {
    Scalar(Element, f64),
    Integer(i64),
    Tensor { view: AnyBuffer, whole: AnyBuffer },
}

impl Seeded {
    pub fn new(
        kernel: &Kernel,
        device: &Device,
        problem: &Problem,
        inputs: &Inputs,
    ) -> Result<Self> {
        let (ir, mut random) = (&kernel.source().kernel, Rng::with_seed(inputs.seed));
        let shaped = problem.arguments(ir, inputs.padding, |param| match param.element {
            integer if integer.is_integer() => random.i32(1..100).into(),
            _ => 0.1 + random.f64() / 2.0,
        })?;
        let call = Call::new(ir, kernel.family(device.target())?, shaped)?;
        let (steering, mut made) = (crate::steering::find(ir, &call.extents), Vec::new());
        for (index, (param, shaped)) in ir.params.iter().zip(&call.arguments).enumerate() {
            let element = param.element;
            made.push(match shaped {
                Shaped::Scalar(value) => Made::Scalar(element, *value),
                Shaped::Integer(value) => Made::Integer(*value),
                Shaped::Tensor { layout, .. } if layout.span() > MAX_ELEMENTS => {
                    let name = &param.name;
                    return invalid(format!(
                        "`{name}` is too large to fill; the most is {MAX_ELEMENTS} elements"
                    ));
                }
                Shaped::Tensor { layout, .. } => {
                    let tensor_id = ParamId(index);
                    let steered = steering.get(&tensor_id);
                    let values = match (problem.contents(param, &layout.shape)?, steered) {
                        (Some(given), _) => Some(given),
                        (_, Some(steering)) => {
                            let contents = steering.contents(layout.len(), &mut random);
                            Some(contents.into_iter().map(|n| element.round(n as f64)).collect())
                        }
                        _ if param.kind == ParamKind::Input || is_read(ir, tensor_id) => {
                            Some((0..layout.len()).map(|_| sample(element, &mut random)).collect())
                        }
                        _ => None,
                    };
                    let offset =
                        if inputs.misalign { 8_usize.div_ceil(element.bits() as usize) } else { 0 };
                    tensor(device, element, layout, offset, values)?
                }
            });
        }
        Ok(Self(made))
    }

    pub fn arguments(&self) -> Vec<Argument<'_>> {
        let arguments = self.0.iter().map(|made| match made {
            Made::Scalar(element, value) => Argument::Scalar(*element, *value),
            Made::Integer(value) => Argument::Integer(*value),
            Made::Tensor { view, .. } => Argument::Tensor(view),
        });
        arguments.collect()
    }
}

/// Whether a tensor's first contents reach the result.
fn is_read(ir: &ir::Kernel, tensor: ParamId) -> bool {
    ir.values.iter().any(|value| matches!(value.op, Op::Load(loaded, _) if loaded == tensor))
        || ir.stores().iter().any(|store| store.tensor == tensor && store.adds)
}

fn sample(element: Element, random: &mut Rng) -> f64 {
    match element {
        Element::I8 => random.i8(..).into(),
        Element::U8 => random.u8(..).into(),
        Element::I4 => random.i8(-8..8).into(),
        Element::U4 => random.u8(..16).into(),
        Element::F4E2M1 => element.round(13.0 * random.f64() - 6.5),
        Element::U32 => random.u32(..).into(),
        Element::I32 | Element::I64 => random.i32(-1000..=1000).into(),
        // Bell-shaped, with a variance of 1.
        _ => 2.0 * (random.f64() + random.f64() + random.f64()) - 3.0,
    }
}

/// NaN, or for integers a number that a kernel is unlikely to write.
fn poison(element: Element) -> Vec<u8> {
    let bits = match element {
        _ if element.bits() == 4 => 0x77,
        _ if element.is_integer() => -77_i64 as u64,
        _ => encode(element, f64::NAN),
    };
    bits.to_le_bytes()[..element.bytes() as usize].to_vec()
}

/// A tensor that ends where its allocation does, poisoned wherever it has no values.
fn tensor(
    device: &Device,
    element: Element,
    layout: &Layout,
    offset: usize,
    values: Option<Vec<f64>>,
) -> Result<Made> {
    let mut bytes = poison(element)
        .repeat(bytes_for(element, offset + layout.span()) / element.bytes() as usize);
    if let Some(values) = values {
        let start = bytes_for(element, offset);
        scatter(element, &values, &layout.positions(), &mut bytes[start..]);
    }
    let mut whole = device.zeros_of(element, [offset + layout.span()])?;
    whole.write_bytes(&bytes)?;
    Ok(Made::Tensor { view: whole.view(offset, &layout.shape, &layout.strides)?, whole })
}

impl Kernel {
    /// Launches the kernel on seeded data, and compares the outputs with the interpreter's.
    ///
    /// Integer tensors that the problem leaves out get valid indices, lengths or flags if the kernel
    /// uses them as such. Buffers have their exact size. Outputs and padding start as NaN, and whatever is not an
    /// output's element must be unchanged afterwards.
    pub fn check(&self, device: &Device, problem: &Problem, inputs: &Inputs) -> Result<Agreement> {
        let seeded = Seeded::new(self, device, problem, inputs)?;
        let arguments = seeded.arguments();
        if let Some(folder) = &inputs.capture {
            self.capture(device, &arguments)?.save(folder)?;
        }
        let params = self.source().kernel.params.iter();
        let tensors: Vec<_> = (params.zip(&seeded.0))
            .filter_map(|(param, made)| match made {
                Made::Tensor { view, whole } => Some((param, view, whole)),
                Made::Scalar(..) | Made::Integer(_) => None,
            })
            .collect();
        let before = tensors.iter().map(|(.., whole)| whole.read_span());
        let before = before.collect::<Result<Vec<_>>>()?;
        let agreement = self.verify(device, &arguments)?;
        for ((param, view, whole), mut before) in tensors.into_iter().zip(before) {
            let (after, size) = (whole.read_span()?, view.size());
            if param.kind == ParamKind::Output {
                let (run, starts) = view.layout.in_units(view.element).runs();
                let offset = (view.address - whole.address) as usize / size;
                for start in starts {
                    let range = (offset + start) * size..(offset + start + run) * size;
                    before[range.clone()].copy_from_slice(&after[range]);
                }
            }
            if let Some(byte) = before.iter().zip(&after).position(|(old, new)| old != new) {
                let name = &param.name;
                let message =
                    format!("byte {byte} of the memory of `{name}` changed, and is no output");
                return Err(Error::WrongResult(message));
            }
        }
        Ok(agreement)
    }

    /// Launches the kernel on these arguments, and compares the outputs with the interpreter's.
    pub fn verify(&self, device: &Device, arguments: &[Argument]) -> Result<Agreement> {
        let results = self.interpret(device, arguments)?;
        self.launch(device, arguments)?;
        let mut agreement = Agreement::default();
        for expected in results {
            if let Argument::Tensor(buffer) = arguments[expected.parameter] {
                let name = &self.source().kernel.params[expected.parameter].name;
                compare(name, buffer, &expected, &mut agreement)?;
            }
        }
        Ok(agreement)
    }
}

fn compare(
    name: &str,
    buffer: &AnyBuffer,
    expected: &Expected,
    total: &mut Agreement,
) -> Result<()> {
    let (got, mut wrong) = (buffer.values()?, Vec::new());
    total.elements += got.len();
    let finite = expected.values.iter().filter(|value| value.is_finite());
    let largest = finite.fold(0.0, |largest: f64, value| largest.max(value.abs()));
    for (index, &got) in got.iter().enumerate() {
        let error = crate::interpret::distance(got, expected.values[index]);
        match expected.tolerances[index] {
            f64::INFINITY => total.unbounded += 1,
            tolerance if error <= tolerance && tolerance > largest.max(NEGLIGIBLE) => {
                total.unbounded += 1
            }
            tolerance if error <= tolerance => total.max_error = total.max_error.max(error),
            _ => wrong.push(index),
        }
    }
    let Some(&last) = wrong.last() else { return Ok(()) };
    let dense = Layout::dense(buffer.shape())?;
    let describe = |&index: &usize| {
        let axes = dense.shape.iter().zip(&dense.strides);
        let position: Vec<usize> = axes.map(|(extent, stride)| index / stride % extent).collect();
        let (got, want, tolerance) =
            (got[index], expected.values[index], expected.tolerances[index]);
        format!("\n  {name}{position:?} is {got}, expected {want} ± {tolerance:.1e}")
    };
    let shown: String =
        wrong[..wrong.len() - 1].iter().take(5).chain([&last]).map(describe).collect();
    let (wrong, elements) = (wrong.len(), got.len());
    Err(Error::WrongResult(format!(
        "{wrong} of the {elements} elements of `{name}` are wrong:{shown}"
    )))
}
