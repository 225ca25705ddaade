//! Checks a launch's arguments against the kernel, and packs them.

use crate::abi::{Formula, Source};
use crate::device::{Pointee, Pointer, Request};
use crate::family::{self, Build, Chosen, Family};
use crate::ir::{self, DimId, Element, Param, ParamId, ParamKind};
use crate::kernel::listed;
use crate::number::{bits_at, encode};
use crate::strides::Layout;
use crate::{AnyBuffer, Buffer, Device, Error, Kernel, Number, Result};
use kernel_dsl_compiler::Choice;
use kernel_dsl_sim::Launch;
use std::sync::Arc;

/// What fills a workspace that need not be zeroed. Four of them are an f32 NaN.
pub(crate) const GARBAGE: u8 = 0xff;

/// One argument of [`Kernel::launch`]. Numbers and references to buffers convert into it.
#[derive(Clone, Copy, Debug)]
pub enum Argument<'a> {
    /// A scalar of this type, nearest to this value.
    Scalar(Element, f64),
    /// An `i64` scalar, or an `Extent`.
    Integer(i64),
    /// A `&Tensor` or a `&mut Tensor`.
    Tensor(&'a AnyBuffer),
}

impl<T: Number> From<T> for Argument<'_> {
    fn from(number: T) -> Self {
        match T::ELEMENT {
            Element::I64 => Self::Integer(bits_at(T::ELEMENT, number.as_bytes(), 0) as i64),
            element => Self::Scalar(element, number.value()),
        }
    }
}

impl From<usize> for Argument<'_> {
    fn from(extent: usize) -> Self {
        Self::Integer(extent.try_into().unwrap_or(i64::MAX))
    }
}

impl<'a, T> From<&'a Buffer<T>> for Argument<'a> {
    fn from(buffer: &'a Buffer<T>) -> Self {
        Self::Tensor(buffer)
    }
}

impl<'a, T> From<&'a mut Buffer<T>> for Argument<'a> {
    fn from(buffer: &'a mut Buffer<T>) -> Self {
        Self::Tensor(buffer)
    }
}

/// An argument without its data.
#[derive(Clone, Debug)]
pub(crate) enum Shaped {
    Scalar(f64),
    Integer(i64),
    Tensor { layout: Arc<Layout>, address: u64 },
}

impl Shaped {
    fn layout(&self) -> Option<&Layout> {
        match self {
            Self::Tensor { layout, .. } => Some(layout),
            Self::Scalar(_) | Self::Integer(_) => None,
        }
    }
}

/// A kernel, and arguments that it accepts.
pub(crate) struct Call<'a> {
    pub ir: &'a ir::Kernel,
    pub build: &'a Build,
    pub arguments: Vec<Shaped>,
    pub extents: Vec<u64>,
    choice: Choice<u64>,
    /// The value of each of the member's launch formulas.
    values: Vec<u64>,
}

impl Kernel {
    /// Runs the kernel with one argument for each parameter, as `name::launch` does.
    ///
    /// Unfit arguments are refused by name before anything is written. On a GPU this returns once
    /// the launch is queued. With `KERNEL_DSL_CAPTURE=DIR` set, it is also saved under `DIR`.
    pub fn launch(&self, device: &Device, arguments: &[Argument]) -> Result<()> {
        let call = self.bind(device, arguments)?;
        let Some(request) = call.request()? else { return Ok(()) };
        if let Some(folder) = std::env::var_os("KERNEL_DSL_CAPTURE").filter(|dir| !dir.is_empty()) {
            crate::capture::save_numbered(&call, arguments, folder.as_ref())?;
        }
        if device.is_simulator() {
            call.print_debug_tiles(arguments)?;
        }
        call.submit(device, request, arguments)
    }

    pub(crate) fn bind(&self, device: &Device, arguments: &[Argument]) -> Result<Call<'_>> {
        let (ir, family) = (&self.source().kernel, self.family(device.target())?);
        let call = Call::new(ir, family, shapes(ir, device, arguments)?)?;
        let pairs = || ir.params.iter().zip(arguments.iter().copied());
        let tensors = || {
            pairs().filter_map(|(param, argument)| match argument {
                Argument::Tensor(buffer) => Some((param, buffer)),
                Argument::Scalar(..) | Argument::Integer(_) => None,
            })
        };
        for (output, written) in tensors().filter(|(param, _)| param.kind == ParamKind::Output) {
            if written.layout.may_overlap_itself() {
                let Layout { shape, strides } = &*written.layout;
                let reason =
                    format!("overlaps itself: it has shape {shape:?} and strides {strides:?}");
                return Err(unfit(ir, output, reason));
            }
            let mut others = tensors().filter(|(other, _)| other.name != output.name);
            if let Some((other, _)) =
                others.find(|&(_, other)| written.footprint().may_overlap(&other.footprint()))
            {
                let reason = format!("is an output, but overlaps `{}` in memory", other.name);
                return Err(unfit(ir, output, reason));
            }
        }
        Ok(call)
    }
}

/// Checks the number and the types of the arguments.
pub(crate) fn shapes(
    ir: &ir::Kernel,
    device: &Device,
    arguments: &[Argument],
) -> Result<Vec<Shaped>> {
    if arguments.len() != ir.params.len() {
        let (names, given) = (listed(ir.params.iter().map(|p| &p.name)), arguments.len());
        return Err(over_limit(
            ir,
            format!("its parameters are ({names}), but {given} were given"),
        ));
    }
    let shaped = ir.params.iter().zip(arguments).map(|(param, &argument)| {
        shape(param, argument, device).map_err(|reason| unfit(ir, param, reason))
    });
    shaped.collect()
}

fn shape(param: &Param, argument: Argument, device: &Device) -> Result<Shaped, String> {
    let describe =
        |scalar, element| format!("a {} of `{element}`", if scalar { "scalar" } else { "tensor" });
    if param.kind == ParamKind::Extent {
        return match argument {
            Argument::Integer(extent) => Ok(Shaped::Integer(extent)),
            Argument::Scalar(element, extent) if element.is_integer() => {
                Ok(Shaped::Integer(extent as i64))
            }
            _ => Err("must be an extent, a `usize`".into()),
        };
    }
    let wanted = (param.kind == ParamKind::Scalar, param.element);
    let given = match argument {
        Argument::Scalar(element, _) => (true, element),
        Argument::Integer(_) => (true, Element::I64),
        Argument::Tensor(buffer) => (false, buffer.element),
    };
    if given != wanted {
        let [given, wanted] = [given, wanted].map(|(scalar, element)| describe(scalar, element));
        return Err(format!("is {given}, but must be {wanted}"));
    }
    match argument {
        Argument::Scalar(element, value) => Ok(Shaped::Scalar(element.round(value))),
        Argument::Integer(value) => Ok(Shaped::Integer(value)),
        Argument::Tensor(buffer) if buffer.allocation.device.shares_memory_with(device) => {
            Ok(Shaped::Tensor { layout: buffer.layout.clone(), address: buffer.address })
        }
        Argument::Tensor(buffer) => {
            Err(format!("is in the memory of another device, a {:?}", buffer.allocation.device))
        }
    }
}

pub(crate) fn unfit(ir: &ir::Kernel, param: &Param, reason: String) -> Error {
    Error::Argument { kernel: ir.name.clone(), argument: param.name.clone(), reason }
}

fn over_limit(ir: &ir::Kernel, reason: String) -> Error {
    Error::Limit { kernel: ir.name.clone(), reason }
}

/// The value of an extent or a stride.
fn size(ir: &ir::Kernel, arguments: &[Shaped], extents: &[u64], leaf: &Formula) -> u64 {
    match *leaf {
        Formula::Extent(dim) => extents[dim.0],
        Formula::Stride(tensor, dim) => {
            let axis = ir[tensor].dims.iter().position(|&own| own == dim);
            let layout = arguments[tensor.0].layout();
            layout.zip(axis).map_or(0, |(layout, axis)| layout.strides[axis] as u64)
        }
        _ => unreachable!("{leaf:?} is no size"),
    }
}

impl<'a> Call<'a> {
    /// Takes the extents from the shapes, and checks them against each other, and picks a member.
    pub fn new(ir: &'a ir::Kernel, family: &'a Family, arguments: Vec<Shaped>) -> Result<Self> {
        let extents = crate::extents::of(ir, &arguments)?;
        match family.choose(|leaf| size(ir, &arguments, &extents, leaf)) {
            Ok(Chosen { build, choice, values }) => {
                Ok(Self { ir, build, arguments, extents, choice, values })
            }
            Err((crate::abi::Limit { what, max, advice, .. }, value)) => {
                Err(over_limit(ir, format!("{what} is {value}, over {max}; {advice}")))
            }
        }
    }

    /// How many workgroups share each walk.
    pub fn splits(&self) -> u32 {
        self.choice.splits as u32
    }

    pub fn layout(&self, tensor: ParamId) -> Option<&Layout> {
        self.arguments[tensor.0].layout()
    }

    pub fn evaluate(&self, formula: &Formula) -> u64 {
        let size = |leaf: &Formula| size(self.ir, &self.arguments, &self.extents, leaf);
        formula.evaluate(&|leaf| family::input(leaf, self.choice, size))
    }

    /// What to ask of a device, unless there is nothing to do.
    pub fn request(&self) -> Result<Option<Request<'a>>> {
        let abi = &self.build.compiled.abi;
        let is_empty = |dim: &DimId| self.extents[dim.0] == 0;
        let has_elements = |tensor: &Param| !tensor.dims.iter().any(is_empty);
        let mut outputs = self.ir.params.iter().filter(|param| param.kind == ParamKind::Output);
        if !outputs.any(has_elements) {
            return Ok(None);
        }
        let mut values = self.values.iter().copied();
        let mut value = || values.next().expect("each launch formula has a value");
        let grid = [(); 3].map(|()| value());
        if grid.contains(&0) {
            // No tokens to scatter, or no shares to add, is no work. A store that is left to the
            // first workgroup along the empty dimension would be lost.
            let is_lost = |store: &&ir::Store| {
                has_elements(&self.ir[store.tensor]) && store.repeats.iter().any(is_empty)
            };
            let Some(lost) = self.ir.stores().into_iter().find(is_lost) else { return Ok(None) };
            let reason = "has elements, but an empty dimension of another output leaves no workgroup to write them";
            return Err(unfit(self.ir, &self.ir[lost.tensor], reason.into()));
        }
        // A dispatch packet counts each axis in work-items, in 32 bits.
        if [grid[0].saturating_mul(abi.block.into()), grid[1], grid[2]].iter().any(|&n| n >> 32 > 0)
        {
            return Err(over_limit(
                self.ir,
                format!("{grid:?} workgroups are too many for one launch"),
            ));
        }
        let (mut kernarg, mut pointers) = (vec![0; abi.kernarg_bytes as usize], Vec::new());
        for field in &abi.arguments {
            let (name, offset, size) = (&*field.name, field.offset as usize, field.bytes as usize);
            let mut point = |to| {
                pointers.push(Pointer { name, offset, to });
                0
            };
            let bits = match &field.source {
                Source::Pointer(param) | Source::Scalar(param) => match self.arguments[param.0] {
                    Shaped::Scalar(value) => encode(self.ir[*param].element, value),
                    Shaped::Integer(value) => value as u64,
                    Shaped::Tensor { address, .. } => point(Pointee::Address(address)),
                },
                Source::Computed(_) => value(),
                Source::Workspace { zeroed, .. } => {
                    point(Pointee::Workspace { bytes: value(), zeroed: *zeroed })
                }
            };
            kernarg[offset..][..size].copy_from_slice(&bits.to_le_bytes()[..size]);
        }
        let (grid, block) = (grid.map(|n| n as u32), [abi.block, 1, 1]);
        let launch = Launch { grid, block, dynamic_lds: 0, kernarg };
        Ok(Some(Request { code: &self.build.code, launch, pointers }))
    }
}
